"""`attile.scaled_dot_product_attention` against PyTorch's, in float64."""

import csv
import random
import runpy
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import attile
from attile import scaled_dot_product_attention as ours
from reference import assert_identical
from standins import assert_matches, assert_near, dtype_for, seeds


def theirs(*args, **kwargs):
    with sdpa_kernel(SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def broadcastable(rng, sizes):
    """Some sizes become 1, and some leading ones go."""
    return [rng.choice([size, size, 1]) for size in sizes][rng.choice([0, 0, 0, 1, 2]) :]


def check_drawn_call(device, rng):
    dtype = dtype_for(device, rng)
    m, n = (rng.choice([1, 5, 70]) for _ in range(2))
    d, e = rng.choice([(16, 16), (64, 32)])
    leading = [3, 2, 6][rng.choice([0, 1, 1, 1, 2, 3]) :]
    options = {"scale": rng.choice([None, 0.2]), "enable_gqa": bool(leading) and rng.random() < 0.3}
    if options["enable_gqa"]:
        shapes = [leading, *([*leading[:-1], rng.choice([1, 2, 2, 3])] for _ in "kv")]
    else:
        shapes = [leading, broadcastable(rng, leading), broadcastable(rng, leading)]
        shapes[:2] = rng.sample(shapes[:2], 2)

    def draw(*shape):
        if len(shape) > 2 and rng.random() < 0.5:
            return draw_transposed(shape)
        return device.randn(*shape, dtype=dtype)

    def draw_transposed(shape):
        *batch, heads, rows, size = shape
        return device.randn(*batch, rows, heads, size, dtype=dtype).transpose(-2, -3)

    inputs = [draw(*shapes[0], m, d), draw(*shapes[1], n, d), draw(*shapes[2], n, e)]
    mask_shape = broadcastable(rng, [*leading, m, n])
    match rng.choice(["none", "causal", "bool", "float"]):
        case "causal":
            options["is_causal"] = True
        case "bool":
            options["attn_mask"] = torch.rand(mask_shape, device=device.memory) < 0.7
        case "float":
            inputs.append(device.randn(*mask_shape, dtype=rng.choice([dtype, torch.float32])))

    def call(attend):
        # The gradient of a mask that is the same for all keys is 0, plus every row's rounding.
        return lambda q, k, v, *mask: attend(
            q, k, v, *(t if t.shape[-1:] > (1,) else t.detach() + 0 * t for t in mask), **options
        )

    assert_matches(call(ours), call(theirs), *inputs)


def test_ranks_broadcasts_layouts_and_masks(routed):
    for seed in seeds(routed, 80, 6):
        check_drawn_call(routed, random.Random(seed))


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("variant", ["upper_left", "lower_right"])
def test_causal_biases(device, variant):
    from torch.nn.attention import bias

    mask = getattr(bias, f"causal_{variant}")(5, 9)
    keep = torch.ones(5, 9, dtype=torch.bool, device=device.memory)
    keep = keep.tril(4 if variant == "lower_right" else 0)
    q, k, v = (t.transpose(1, 2) for t in device.qkv(5, 9, heads=2))
    assert_matches(partial(ours, attn_mask=mask), partial(theirs, attn_mask=keep), q, k, v)
    with pytest.raises(attile.Error, match="was made for the lengths"):
        ours(k, k, v, mask)


@pytest.mark.devices("cpu", "cuda")
def test_a_row_of_the_least_float_averages_and_an_empty_one_is_zero(device):
    q, k, v = (t.transpose(1, 2) for t in device.qkv(2, 4, dtype=torch.float32))
    rows = torch.tensor([[torch.finfo(torch.float32).min], [-torch.inf]], device=device.memory)
    out = ours(q, k, v, rows)[0, 0]
    torch.testing.assert_close(out[0], v[0, 0].mean(0))
    assert not out[1].any()


def test_results_and_gradients_have_the_layout_of_their_inputs(routed):
    q, k, v = (t.transpose(1, 2) for t in routed.qkv(20, 30, batch=2, heads=3))
    assert ours(q, k, v).stride() == q.stride()
    assert ours(q.contiguous(), k, v).is_contiguous()
    out = ours(*(leaves := [t.detach().requires_grad_() for t in (q, k, v)]))
    assert_near(out, ours(q, k, v), q.dtype)
    gradients = torch.autograd.grad(out, leaves, q)
    assert [t.stride() for t in (out, *gradients)] == [t.stride() for t in (q, q, k, v)]


@pytest.mark.devices("cpu", "cuda")
def test_dropout_follows_the_seed(device):
    q, k, _ = (t.transpose(1, 2) for t in device.qkv(64, 64, heads=2))
    v = torch.eye(64, dtype=q.dtype, device=q.device).expand(1, 2, 64, 64)
    torch.manual_seed(3)
    first, second = ours(q, k, v, dropout_p=0.5), ours(q, k, v, dropout_p=0.5)
    torch.manual_seed(3)
    assert_identical(ours(q, k, v, dropout_p=0.5), first)
    assert ((first == 0) != (second == 0)).float().mean().item() == pytest.approx(0.5, abs=0.03)
    assert not ours(q, k, v, dropout_p=1.0).any()


@pytest.mark.devices("cpu", "cuda")
def test_autocast(device):
    q, k, v = device.qkv(4, 4, heads=20, dtype=torch.float32)
    with torch.autocast(device.memory, torch.bfloat16):
        out = ours(q, k, v.bfloat16())
    assert_identical(out, ours(q.bfloat16(), k.bfloat16(), v.bfloat16()))


@pytest.mark.devices("cpu")
def test_jagged_tensors(device):
    offsets = torch.tensor([0, 3, 10])

    def jagged(*rows):
        nested = (torch.nested.nested_tensor_from_jagged(t, offsets).transpose(1, 2) for t in rows)
        return ours(*nested, is_causal=True).transpose(1, 2).values()

    def apart(*rows):
        parts = zip(*(t.transpose(0, 1).split([3, 7], 1) for t in rows), strict=True)
        return torch.cat([theirs(*part, is_causal=True) for part in parts], 1).transpose(0, 1)

    assert_matches(jagged, apart, *torch.randn(3, 10, 2, 16))


def test_bad_arguments_are_errors():
    q, k = torch.zeros(1, 4, 3, 8), torch.zeros(1, 2, 5, 8)
    with pytest.raises(RuntimeError, match="broadcast"):
        ours(q, k, k)
    with pytest.raises(attile.Error, match="must broadcast"):
        ours(q, k, k, torch.zeros(3, 4), enable_gqa=True)
    with pytest.raises(attile.Error, match="booleans or floats"):
        ours(q, q, q, torch.zeros(3, 3, dtype=torch.int64))
    with pytest.raises(attile.Error, match="at least 2 dimensions"):
        ours(*torch.zeros(3, 8))


def test_the_training_example_learns_as_pytorch_does(monkeypatch, capsys, tmp_path):
    (text := tmp_path / "text").write_text("attention " * 10)
    example = Path(__file__).parents[2] / "docs/examples/train_gpt.py"
    options = "--seeds 0 --steps 6 --batch 1 --context 16"
    monkeypatch.setattr(sys, "argv", [example.name, str(text), *options.split()])
    runpy.run_path(example, run_name="__main__")
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["Attile, seed 0", "PyTorch, seed 0"]
    actual, expected = torch.tensor([[*map(float, row)] for row in rows]).T
    assert actual[-1] < 0.9 * actual[0]
    torch.testing.assert_close(actual, expected, atol=0, rtol=0.01)


@pytest.mark.parametrize(
    "attend",
    [
        lambda x, scale: attile.scaled_dot_product_attention(x, x, x, scale=scale),
        lambda x, scale: attile.flex.flex_attention(x, x, x, scale=scale),
        lambda x, scale: attile.flash_attn.flash_attn_func(x, x, x, softmax_scale=scale),
        lambda x, scale: attile.flash_attn.flash_attn_with_kvcache(x, x, x, softmax_scale=scale),
    ],
)
def test_a_scale_may_be_a_tensor_unless_it_needs_a_gradient(attend):
    x = torch.randn(1, 3, 3, 4)
    assert torch.equal(attend(x, torch.tensor(0.25)), attend(x, 0.25))
    with pytest.raises(attile.Error, match="scale gets no gradient"):
        attend(x, torch.tensor(0.25, requires_grad=True))
