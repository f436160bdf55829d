"""`attile.flex` against PyTorch's mods evaluated on whole tensors, in float64."""

import pytest
import torch
from torch import inf
from torch.nn import functional as F
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    and_masks,
    create_block_mask,
    or_masks,
)

import attile
from attile._mods.kernels import family_of, kernel_for
from attile.flex import flex_attention
from standins import assert_matches, assert_near, causal, flex_reference


def inputs(device, m=20, n=24, batch=2, heads=2, groups=2, dtype=None):
    dtype = dtype or (torch.float32 if device.name == "cpu" else torch.bfloat16)
    shape = {"batch": batch, "heads": heads, "groups": groups, "d": 16, "dtype": dtype}
    return [t.transpose(1, 2) for t in device.qkv(m, n, **shape)]


SCORES = {
    "alibi": lambda s, b, h, i, j: s + (j - i) * torch.exp2(-((h + 1) * 8.0 / 2)),
    "no score": lambda s, b, h, i, j: (i - j) % 3,
    "signs": lambda s, b, h, i, j: s.abs() - (-s).square() / 9 + torch.sign(i - j) + 2.0**-h,
    "logs": lambda s, b, h, i, j: (1 + s**2).log() - (j + 1).log10() + torch.log1p(i) * s.tanh(),
    "waves": lambda s, b, h, i, j: s.sin() + s.cos() + (s / 9).tan() + s.sinh() / s.cosh(),
    "rectifiers": lambda s, b, h, i, j: F.relu(s) + F.elu(s, 0.5) - F.leaky_relu(s) + F.silu(s),
    "smooth": lambda s, b, h, i, j: F.softplus(s, 2) + F.logsigmoid(s) + F.gelu(s) + s.erf(),
    "gelu": lambda s, b, h, i, j: F.gelu(s, approximate="tanh") + torch.ops.aten.sigmoid(s),
    "division": lambda s, b, h, i, j: (
        s + (i - j) // 7 + torch.div(i - j, 5, rounding_mode="trunc") + (i - j).fmod(3) + j / 8
    ),
    "rounding": lambda s, b, h, i, j: (
        s + ((i - j) / 4).round() - ((i - j) / 4).trunc() + (j / 8).ceil() - (j.floor() & 3)
    ),
    "choices": lambda s, b, h, i, j: (
        torch.where(i > j, s, 0.5).masked_fill(j == 3, -inf).where(b == 0, s.clamp(-1, 1))
        + torch.max(s, torch.zeros_like(s)).clamp(max=1)
    ),
    "booleans": lambda s, b, h, i, j: s + ((i > 3) + (j > 3)) - 1.0 * ~((i > j) * (j > 2)),
    "casts": lambda s, b, h, i, j: s.float() + (j / 3).long().to(s.dtype) + (i % 2).bool().int(),
    "others": lambda s, b, h, i, j: (
        F.hardtanh(+s, -0.5) + torch.special.expit(s.clone()) + s.lerp(s * s, 0.3)
    ),
    "detach": lambda s, b, h, i, j: s * s.detach().sigmoid(),
}
MASKS = {
    "window": and_masks(causal, lambda b, h, i, j: i - j <= 5),
    "prefix": or_masks(causal, lambda b, h, i, j: j < 4 + b),
    "bits": lambda b, h, i, j: ((i >> 1 ^ j << 1) & 4 | h) != 0,
    "logic": lambda b, h, i, j: torch.logical_xor(i % 2, j > 9) | torch.logical_not(i),
    "empty rows": lambda b, h, i, j: i > 7,
}


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", [*SCORES, *MASKS])
def test_operations(device, name):
    mods = {"score_mod": SCORES.get(name), "mask_mod": MASKS.get(name)}
    assert_matches(
        lambda *qkv: flex_attention(*qkv, **mods, return_lse=True),
        lambda *qkv: flex_reference(*qkv, **mods)[:2],
        *inputs(device),
    )


@pytest.mark.devices("emulator", "cuda")
def test_all_operations_in_one_kernel(routed):
    mods = {
        "score_mod": lambda *args: sum(score(*args) for score in SCORES.values()) / len(SCORES),
        "mask_mod": or_masks(MASKS["window"], and_masks(*MASKS.values())),
    }
    assert_matches(
        lambda *qkv: flex_attention(*qkv, **mods),
        lambda *qkv: flex_reference(*qkv, **mods)[0],
        *inputs(routed),
    )


def check_captured(device, make_score, *tensors, mask_mod=None, **shape):
    def call(attend):
        return lambda q, k, v, *tensors: attend(q, k, v, make_score(*tensors), mask_mod=mask_mod)

    assert_matches(
        call(lambda *args, **kwargs: flex_attention(*args, enable_gqa=True, **kwargs)),
        call(lambda *args, **kwargs: flex_reference(*args, **kwargs)[0]),
        *inputs(device, **shape),
        *tensors,
    )


def test_captured_tensors_wrap_negative_subscripts(routed):
    def make_score(table, gain, slopes):
        return lambda s, b, h, i, j: gain * s + table[h][j - i] + slopes[-1] * slopes[h] * j / 20

    tensors = (routed.randn(*shape, dtype=torch.float32) for shape in ((4, 44), (), (4,)))
    ids = routed.ints([0] * 9 + [1] * 15)
    check_captured(
        routed, make_score, *tensors, mask_mod=lambda b, h, i, j: ids[i] == ids[j], heads=4
    )


def test_each_call_keeps_the_values_that_it_captured(routed):
    def two_calls(attend):
        def call(q, k, v, *tables):
            def score(s, b, h, i, j):
                return s * gain + table[(i + j) % 5]

            gain, table = 0.5, tables[0]
            first = attend(q, k, v, score)
            gain, table = 1.5, tables[1]
            return first, attend(q, k, v, score)

        return call

    assert_matches(
        two_calls(flex_attention),
        two_calls(lambda *args: flex_reference(*args)[0]),
        *inputs(routed),
        *routed.randn(2, 5, dtype=torch.float32),
    )


def test_reductions_of_short_captured_rows(routed):
    chosen = torch.randint(6, (2, 20, 3), device=routed.memory)

    def mask(b, h, i, j):
        return (chosen[b, i] == (j // 4).unsqueeze(-1)).any(-1) | torch.all(chosen[h, i] > 1)

    def make_score(left, right, gains):
        return lambda s, b, h, i, j: s - (0.5 * (gains * left[i] - right[j] * gains).abs()).sum(-1)

    points = (routed.randn(*shape, dtype=torch.float32) for shape in ((20, 2), (24, 2), (2,)))
    check_captured(routed, make_score, *points, mask_mod=mask)


def test_dot_products_of_captured_rows(routed):
    def make_score(left, right):
        return lambda s, b, h, i, j: s + 0.2 * torch.dot(left[b, h, i], right[b, h // 2, j])

    left, right, _ = inputs(routed, groups=1)
    check_captured(routed, make_score, left, right)


@pytest.mark.devices("cpu")
def test_a_changing_number_compiles_only_once_more(device):
    q, k, v = inputs(device)
    family_of.cache_clear()
    kernel_for.cache_clear()
    for step in range(5):

        def score(s, b, h, i, j, step=step):
            return s * (0.5 + step / 10) + (j // 4 == step)

        assert_near(flex_attention(q, k, v, score), flex_reference(q, k, v, score)[0], q.dtype)
    assert kernel_for.cache_info().misses == 2


def test_block_masks_of_functions(routed):
    def mask(b, h, i, j):
        return (j <= i) & (i - j < 200 + 50 * b)

    q, k, v = inputs(routed, 300, 330, heads=1, groups=1)
    blocks = create_block_mask(mask, 2, None, 300, 330, routed.memory)
    assert_matches(
        lambda q, k, v: flex_attention(q, k[:1], v[:1], block_mask=blocks),
        lambda q, k, v: flex_reference(q, *(t[[0, 0]] for t in (k, v)), mask_mod=mask)[0],
        *(q, k, v),
    )


@pytest.mark.devices("cpu")
def test_a_block_mask_keeps_the_tiles_of_its_function(device, monkeypatch):
    def tiles(kernel, *args):
        return kernel.explain(*args).schedule.split(";")[-1].split(",warpgroups")[0]

    monkeypatch.setattr(attile.Kernel, "_call", tiles)
    qkv = torch.empty(3, 2, 16, 2048, 128, dtype=torch.bfloat16)
    blocks = create_block_mask(causal, None, None, 2048, 2048, "cpu")
    assert flex_attention(*qkv, block_mask=blocks) == flex_attention(*qkv, mask_mod=causal)


@pytest.mark.parametrize("mask_mod", [None, causal])
def test_block_masks_keep_only_their_lists(routed, mask_mod):
    partial = routed.ints([1, 0, 1]), routed.ints([[0, 2, 2], [1, 1, 1], [2, 0, 0]])
    full = routed.ints([1, 0, 1]), routed.ints([[2, 0, 0], [0, 0, 0], [0, 1, 1]])
    blocks = BlockMask.from_kv_blocks(
        *(t[None, None] for t in (*partial, *full)), (16, 32), mask_mod, (40, 90)
    )
    kinds = routed.ints([[1, 0, 2], [0, 0, 0], [2, 0, 1]])

    def kept(b, h, i, j):
        kind = kinds[i // 16, j // 32]
        return (kind == 2) | (kind == 1) & (mask_mod(b, h, i, j) if mask_mod else True)

    assert_matches(
        lambda *qkv: flex_attention(*qkv, block_mask=blocks),
        lambda *qkv: flex_reference(*qkv, mask_mod=kept)[0],
        *inputs(routed, 40, 90),
    )


def test_auxiliary_results(routed):
    q, k, v = (t.contiguous() for t in inputs(routed))
    mods = {"score_mod": SCORES["alibi"], "mask_mod": MASKS["empty rows"], "scale": 0.1}
    out, extra = flex_attention(q, k, v, **mods, return_aux=AuxRequest(lse=True, max_scores=True))
    assert out.is_contiguous()
    for actual, expected in zip((out, *extra), flex_reference(q, k, v, **mods), strict=True):
        assert_near(actual, expected, q.dtype)
    assert flex_attention(q, k, v, return_aux=AuxRequest())[1] == (None, None)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda s, b, h, i, j: s if i > j else 0, "branch on its arguments"),
        (lambda s, b, h, i, j: torch.lgamma(s), "cannot use 'lgamma'"),
        (lambda s, b, h, i, j: s.max(), "this form of 'maximum'"),
        (lambda s, b, h, i, j: torch.add(s, j, alpha=2), "this form of 'add'"),
        (lambda s, b, h, i, j: torch.tanh(input=s), "'tanh' by keyword"),
        (lambda s, b, h, i, j: None, "return None"),
        (lambda s, b, h, i, j: s + torch.ones(3), "a whole tensor"),
        (lambda s, b, h, i, j: s + torch.ones(3, 3)[i], "partly subscripted"),
        (lambda s, b, h, i, j: s + torch.ones(3, 3)[:, i], "as a subscript"),
        (lambda s, b, h, i, j: StraightThrough.apply(s), "autograd.Function"),
    ],
)
def test_what_a_mod_cannot_do_is_an_error(score, message):
    with pytest.raises(attile.Error, match=message):
        flex_attention(*torch.zeros(3, 1, 1, 3, 4), score)


def test_bad_arguments_are_errors():
    q, k = torch.zeros(1, 2, 3, 4), torch.zeros(1, 1, 5, 4)
    blocks = create_block_mask(causal, None, None, 3, 5, "cpu")
    with pytest.raises(attile.Error, match="enable_gqa"):
        flex_attention(q, k, k)
    with pytest.raises(attile.Error, match=r"made for the lengths \(3, 5\)"):
        flex_attention(q, q, q, block_mask=blocks)
    with pytest.raises(attile.Error, match="block_mask or mask_mod"):
        flex_attention(q, q, q, block_mask=blocks, mask_mod=causal)
    with pytest.raises(attile.Error, match="pass a function as mask_mod"):
        flex_attention(q, q, q, None, causal)
