"""The backward pass of plain attention, through autograd, against float64."""

import pytest
import torch
from attile.kernels.attention import causal, full

import attile
from attile.kernels import ragged
from gradients import check_gradients, gradients_of
from reference import assert_identical, attention


def definition(kernel):
    return lambda q, k, v: attention(q, k, v, causal=kernel is causal)[:2]


def check(device, kernel, *qkv, deterministic=False, **options):
    chosen = kernel.with_options(deterministic=deterministic)
    return check_gradients(device, chosen, definition(kernel), *qkv, **options)


def lengths(device):
    return (2100, 2300) if device.name == "cuda" else (150, 270)


@pytest.mark.parametrize(
    ("kernel", "d", "e", "groups", "dtype"),
    [
        (full, 64, 64, 4, torch.bfloat16),
        (causal, 64, 64, 2, torch.float16),
        (causal, 128, 128, 4, torch.bfloat16),
        (full, 128, 128, 1, torch.bfloat16),
        (causal, 256, 256, 2, torch.bfloat16),
        (causal, 192, 128, 4, torch.bfloat16),
        (causal, 72, 40, 4, torch.bfloat16),
    ],
    ids=lambda it: getattr(it, "__name__", str(it)),
)
def test_head_sizes_and_groups(device, kernel, d, e, groups, dtype):
    batch = 3 if device.name == "cuda" else 1
    sizes = {"batch": batch, "heads": 4, "groups": groups, "d": d, "e": e, "dtype": dtype}
    check(device, kernel, *device.qkv(*lengths(device), **sizes))


@pytest.mark.parametrize(("m", "n"), [(1, 300), (77, 77), (300, 2), (256, 256)])
def test_odd_and_unequal_lengths(device, m, n):
    check(device, causal, *device.qkv(m, n, batch=2), slack=2)


@pytest.mark.devices("cpu")
def test_many_rows_and_few_keys(device):
    check(device, full, *device.qkv(17000, 5, heads=2, groups=1, d=128))


def test_f32(device):
    check(device, causal, *device.qkv(40, 77, d=32, dtype=torch.float32))


def test_peaked_scores(device):
    q, k, v = device.qkv(150, 270)
    check(device, causal, q, 6 * k, v, slack=2)


@pytest.mark.parametrize("wanted", [[0], [1], [2], [0, 2]], ids=["q", "k", "v", "qv"])
@pytest.mark.devices("cpu", "emulator")
def test_only_some_gradients(device, wanted):
    check(device, causal, *device.qkv(70, 140), wanted=wanted)


@pytest.mark.parametrize(
    ("wanted", "products"), [("q", 3), ("k", 3), ("v", 2), ("kv", 4), ("qkv", 5)]
)
def test_only_what_is_asked_for_is_computed(wanted, products):
    qkv = [torch.zeros(1, 8, 2, 128, dtype=torch.bfloat16)] * 3
    forward = causal.forward(*wanted)
    (out, _), saved = forward.call_saving(*qkv)
    assert forward.backward(2, len(saved)).ir(*qkv, *saved, out).count("tile.mma") == products


def test_rows_with_no_keys(device):
    dq, _, _ = check(device, causal, *device.qkv(5, 2), slack=2)
    assert not dq[:, :3].any()


@pytest.mark.parametrize("sizes", [(0, 5, 5), (1, 0, 5), (1, 5, 0)], ids=str)
def test_empty_inputs(device, sizes):
    batch, m, n = sizes
    for gradient in check(device, causal, *device.qkv(m, n, batch=batch)):
        assert not gradient.any()


def test_strided_incoming_gradients(device):
    qkv = device.qkv(70, 140, heads=2)
    expanded = device.randn().expand(1, 70, 2, 64)
    check(device, causal, *qkv, incoming=[expanded, None])
    check(device, causal, *qkv, incoming=[device.randn(1, 64, 2, 70).transpose(1, 3), None])


def test_a_loss_on_lse_alone(device):
    incoming = [None, device.randn(1, 1, 70, dtype=torch.float32)]
    dq, dk, dv = check(device, causal, *device.qkv(70, 140), incoming=incoming)
    assert dq.any()
    assert dk.any()
    assert not dv.any()


def test_views(device):
    q, k, v = device.randn(2, 70, 3, 2, 64).unbind(2)
    check(device, causal, q, k[:1].expand_as(k), v)
    check(
        device,
        causal,
        device.randn(2, 70, 2, 65)[..., 1:],
        k,
        device.randn(2, 70, 2, 128)[..., ::2],
    )


def test_the_missing_keys_of_a_partial_tile_cause_no_overflow(device):
    q = torch.full((1, 1, 1, 16), 8.0, dtype=torch.float16, device=device.memory)
    v, incoming = device.randn(2, 1, 1, 1, 16, dtype=torch.float16)
    _, (dq, dk, dv) = gradients_of(full.with_options(device=device.name), (q, -q, v), [incoming])
    assert_identical(dv, incoming)
    assert max(dq.abs().max(), dk.abs().max()) < 1e-4


@pytest.mark.parametrize("deterministic", [False, True])
def test_ragged_batch(device, deterministic):
    q_offsets, k_offsets = [0, 0, 3, 140, 200], [2, 6, 6, 139, 290]

    def define(q, k, v, *_):
        out, lse = torch.zeros_like(q), q.new_zeros(2, len(q))
        for b in range(4):
            rows, keys = slice(*q_offsets[b : b + 2]), slice(*k_offsets[b : b + 2])
            part = attention(q[None, rows], k[None, keys], v[None, keys], causal=True)
            out[rows], lse[:, rows] = part.out[0], part.lse[0]
        return out, lse

    q, k, v = (t[0] for t in device.qkv(203, 300, heads=2, groups=1))
    q[200:] = k[290:] = v[290:] = k[:2] = torch.nan
    kernel = ragged.causal.with_options(deterministic=deterministic)
    offsets = map(device.ints, (q_offsets, k_offsets))
    dq, dk, dv = check_gradients(device, kernel, define, q, k, v, *offsets)
    for unused in dq[200:], dk[:6], dv[:6], dk[290:], dv[290:]:
        assert not unused.any()


def test_deterministic_gradients_repeat_bit_for_bit(device):
    n, runs = (1000, 20) if device.name == "cuda" else (140, 1)
    qkv = device.qkv(n, n, heads=4, groups=1, d=128)
    incoming = [device.randn(*qkv[0].shape)]
    first = check(device, causal, *qkv, incoming=incoming, deterministic=True)
    kernel = causal.with_options(device=device.name, deterministic=True)
    for _ in range(runs):
        assert_identical(gradients_of(kernel, qkv, incoming)[1], first)


@pytest.mark.devices("cuda")
def test_128k_tokens_train_in_little_memory(device):
    q, k, v = (t.requires_grad_() for t in device.qkv(2**17, 2**17, heads=2, d=128))
    incoming = device.randn(*q.shape)
    out, _ = causal(q, k, v)
    torch.cuda.reset_peak_memory_stats()
    out.backward(incoming)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 2.1 * q.nbytes
    last = [t.detach().double() for t in (q[:, -64:], k, v)]
    _, expected = gradients_of(definition(causal), last, [incoming[:, -64:]])
    for leaf, exact in zip((q, k, v), expected, strict=True):
        assert (leaf.grad[:, -64:] - exact[:, -64:]).norm() <= 2**-7 * exact[:, -64:].norm()


def test_second_derivatives_are_an_error():
    q = torch.randn(1, 4, 1, 8, requires_grad=True)
    (gradient,) = torch.autograd.grad(causal(q, q, q)[0].sum(), q, create_graph=True)
    with pytest.raises(attile.Error, match="no second derivatives"):
        gradient.sum().backward()


def test_changing_a_saved_result_is_an_error():
    q = torch.randn(1, 4, 1, 8, requires_grad=True)
    out, _ = causal(q, q, q)
    with pytest.raises(RuntimeError, match="inplace"):
        out.mul_(2).sum().backward()
