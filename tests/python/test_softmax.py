"""`online_softmax` on hard scores: as accurate as a classic softmax, and each row on its own."""

import statistics
from pathlib import Path

import pytest
import torch
from attile.kernels.attention import dropout, full
from torch import inf, nan

import attile
from reference import assert_identical, uniform

KEYS, ROWS, COLUMNS = 2048, 64, 64
LOWEST = torch.finfo(torch.float32).min
WORST_RATIO = {torch.bfloat16: 1.27, torch.float16: 1.20}
MEDIAN_RATIO = 1.02
ERROR_FLOOR = 1e-33

kernels = attile.load(Path(__file__).with_name("softmax.attile"))
both_types = pytest.mark.parametrize("dtype", WORST_RATIO, ids=["bf16", "f16"])
all_forms = pytest.mark.parametrize(
    ("kernel", "schedule"),
    [
        (kernels.with_lse, "tensorize=1"),
        (kernels.without_lse, "tensorize=1"),
        (kernels.with_lse, "tensorize=0"),
    ],
    ids=["lse", "no lse", "plain"],
)


def noise(std=1.0):
    return torch.randn(ROWS, KEYS) * std


def values(size=1.0):
    return torch.randn(KEYS, COLUMNS) * size


def replaced(tensor, value, count, dim=-1):
    tensor.narrow(dim, 0, count).fill_(value)
    return tensor


def step(height):
    return noise() + height * (torch.arange(KEYS) >= 1000)


def hard_inputs(dtype):
    """Pairs of scores and values, by name."""
    scores = {f"std {std}": noise(std) for std in (1, 3, 10, 30, 1e9, 1e20, 5e37)}
    scores["std 7e37"] = noise(7e37).clamp(LOWEST, -LOWEST)
    scores |= {f"near {x}": x + noise(1e36) for x in (3e38, -3e38)}
    scores |= {f"sink at {x}": replaced(noise(), x, 1) for x in (8, 14, 20)}
    scores |= {f"ramp of {x}": noise() + x * torch.arange(KEYS) for x in (0.004, 0.02, 0.1, 0.5)}
    scores |= {f"step of {x}": step(x) for x in (10, 30, 60, 90)}
    scores |= {f"300 keys at {x}": replaced(noise(), x, 300) for x in (-inf, -200, -1e4, LOWEST)}
    scores["live keys at the lowest"] = replaced(torch.full_like(noise(), LOWEST), -inf, 300)
    inputs = {name: (s, values()) for name, s in scores.items()}
    for x in (8, 14, 20):
        inputs[f"sink at {x}, of value 0"] = replaced(noise(), x, 1), replaced(values(), 0, 1, 0)
    for size in (1e-30, 1e30, 1e36) if dtype == torch.bfloat16 else (1e-3, 1e4):
        inputs[f"values of {size}"] = noise(), values(size)
        inputs[f"values of {size}, step of 30"] = step(30), values(size)
    return inputs


def in_both_orders(inputs):
    return inputs | {f"{name}, reversed": (s.flip(1), v.flip(0)) for name, (s, v) in inputs.items()}


def run(device, kernel, schedule, scores, v, keep=None, scale=1.0):
    """Gives `out`, and `lse` or None."""
    keep = torch.ones(v.shape[:2], dtype=torch.bool) if keep is None else keep
    tensors = (tensor.to(device.memory) for tensor in (scores, keep, v))
    results = device.run(kernel.with_options(schedule=schedule), *tensors, scale)
    return [x.cpu() for x in results] if isinstance(results, tuple) else (results.cpu(), None)


def error_ratios(out, scores, v, scale=1.0, gate=1):
    """For each batch entry, the error of `out` over that of a classic softmax in f32."""
    weights = ((scores - scores.amax(-1, keepdim=True)) * scale).exp()
    classic = (weights * gate).to(v.dtype).float() @ v.float() / weights.sum(-1, keepdim=True)
    exact = ((scores.double() * scale).softmax(-1) * gate) @ v.double()
    ours, theirs = (
        (x.double() - exact).square().mean((1, 2)).sqrt() for x in (out, classic.to(v.dtype))
    )
    return (ours.clamp(min=ERROR_FLOOR) / theirs.clamp(min=ERROR_FLOOR)).tolist()


def assert_ratios(names, ratios, dtype):
    assert not {n: r for n, r in zip(names, ratios, strict=True) if not r <= WORST_RATIO[dtype]}


def assert_lse(lse, scores):
    if lse is not None:
        exact = scores.logsumexp(-1)
        assert ((lse - exact).abs() / exact.abs().clamp(min=1)).max() <= 2e-6


@both_types
@all_forms
def test_each_form_is_what_it_claims_to_be(dtype, kernel, schedule):
    inputs = noise()[None], torch.ones(1, KEYS, dtype=torch.bool), values()[None].to(dtype), 1.0
    fused = kernel.with_options(schedule=schedule, device="emulator").ir(*inputs, stage="fused")
    assert ("j.ones" in fused) == (schedule == "tensorize=1")


@both_types
@all_forms
def test_hard_scores_and_values(device, dtype, kernel, schedule):
    inputs = in_both_orders(hard_inputs(dtype))
    scores, v = map(torch.stack, zip(*inputs.values(), strict=True))
    out, lse = run(device, kernel, schedule, scores, v.to(dtype))
    ratios = error_ratios(out, scores, v.to(dtype))
    assert_ratios(inputs, ratios, dtype)
    assert statistics.median(ratios) <= MEDIAN_RATIO
    assert_lse(lse, scores.double())


@both_types
@all_forms
@pytest.mark.parametrize("scale", [0.0, -0.3, 128**-0.5])
def test_scales_with_a_mask(device, dtype, kernel, schedule, scale):
    inputs = in_both_orders({f"std {std}": (noise(std), values()) for std in (10, 100)})
    scores, v = map(torch.stack, zip(*inputs.values(), strict=True))
    keep = replaced(torch.rand(2, KEYS) < 0.7, False, 300)
    keep = torch.cat([keep, keep.flip(1)])
    out, lse = run(device, kernel, schedule, scores, v.to(dtype), keep, scale)
    scaled = (scores.double() * scale).masked_fill(~keep[:, None], -inf)
    assert_ratios(inputs, error_ratios(out, scaled.float(), v.to(dtype)), dtype)
    assert_lse(lse, scaled)


@both_types
@all_forms
def test_empty_single_and_spoiled_rows(device, dtype, kernel, schedule):
    scores, v = noise()[None], values()[None].to(dtype)
    clean, _ = run(device, kernel, schedule, scores, v)
    places = torch.tensor([0, 1000, KEYS - 1])
    empty, (single, with_nan, with_inf) = 0, torch.arange(1, 10).view(3, 3)
    scores[0, empty] = scores[0, single] = -inf
    scores[0, single, places], scores[0, with_nan, places], scores[0, with_inf, places] = (
        3.7,
        nan,
        inf,
    )
    out, lse = run(device, kernel, schedule, scores, v)
    spoiled = torch.cat([with_nan, with_inf])
    assert (out[0, empty] == 0).all()
    assert_identical(out[0, single], v[0, places])
    assert out[0, spoiled].isnan().all()
    assert_identical(out[0, 10:], clean[0, 10:])
    if lse is not None:
        assert lse[0, empty] == -inf
        assert lse[0, spoiled].isnan().all()
        assert_lse(lse[0, single], scores[0, single].double())


def ordinary_and_hard_rows(dtype):
    scores = [noise(), noise(10), noise(1e9), step(30), noise() + 0.1 * torch.arange(KEYS)]
    return torch.stack(scores), torch.stack([values() for _ in scores]).to(dtype)


@both_types
@all_forms
def test_a_row_keeps_its_bits_when_its_neighbours_change(device, dtype, kernel, schedule):
    scores, v = ordinary_and_hard_rows(dtype)
    before = run(device, kernel, schedule, scores, v)
    # The last two make the whole warp redo every step with care.
    for neighbours in (noise(0), step(60), noise() + torch.arange(KEYS), noise(1e9)):
        scores[:, 1::2] = neighbours[1::2]
        for old, new in zip(before, run(device, kernel, schedule, scores, v), strict=True):
            if old is not None:
                assert_identical(new[:, ::2], old[:, ::2])


@both_types
@all_forms
def test_a_row_keeps_its_bits_when_masked_tiles_are_added(device, dtype, kernel, schedule):
    scores, v = ordinary_and_hard_rows(dtype)
    # Only the place of the masked tiles moves, by whole tiles.
    schedule += ",j=128"
    first, *others = (
        run(
            device,
            kernel,
            schedule,
            torch.cat([scores[..., :at], torch.full_like(scores, fill), scores[..., at:]], -1),
            torch.cat([v[:, :at], v, v[:, at:]], 1),
            (torch.arange(2 * KEYS).expand(len(v), -1) - at).floor_divide(KEYS).ne(0) | (fill < 0),
        )
        for at, fill in ((KEYS, 0), (0, 0), (0, -inf), (KEYS // 2, -inf), (KEYS, -inf))
    )
    for results in others:
        assert_identical(results, first)


def as_product(device, inputs, dtype):
    """The q, k and v whose products are the scores, as rounded to the type."""
    scores, v = (torch.stack(x).to(dtype) for x in zip(*inputs.values(), strict=True))
    q = torch.eye(ROWS, dtype=dtype).expand(len(v), -1, -1)
    k = scores.mT
    return [x[:, :, None].contiguous().to(device.memory) for x in (q, k, v)], scores.float(), v


def hard_products():
    scores = {"std 1": noise(), "std 10": noise(10), "step": step(60), "std 1000": noise(1000)}
    scores |= {"sink": replaced(noise(), 14, 1), "ramp": noise() + 0.1 * torch.arange(KEYS)}
    return in_both_orders({name: (8 * s, values()) for name, s in scores.items()})


@both_types
def test_hard_scores_from_a_product(device, dtype):
    inputs = hard_products()
    qkv, scores, v = as_product(device, inputs, dtype)
    out, lse = device.run(full, *qkv)
    assert_ratios(inputs, error_ratios(out[:, :, 0].cpu(), scores, v, 1 / 8), dtype)
    assert_lse(lse[:, 0].cpu(), scores.double() / 8)


@both_types
def test_hard_scores_with_dropout(device, dtype):
    inputs = hard_products()
    qkv, scores, v = as_product(device, inputs, dtype)
    out, lse = device.run(dropout, *qkv, rate=0.5, seed=7)
    gate = 2.0 * (uniform(7, len(v), 1, ROWS, KEYS)[:, 0] >= 0.5)
    assert_ratios(inputs, error_ratios(out[:, :, 0].cpu(), scores, v, 1 / 8, gate), dtype)
    assert_lse(lse[:, 0].cpu(), scores.double() / 8)
