"""The library's attention against float64, over types, heads and lengths."""

import random

import pytest
import torch
from attile.kernels.attention import causal, full

from reference import assert_attention, assert_identical, attention

both_masks = pytest.mark.parametrize("kernel", [full, causal], ids=["full", "causal"])
both_types = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "f16"])
both_sizes = pytest.mark.parametrize("d", [64, 128])


def check(device, kernel, q, k, v):
    out, lse = device.run(kernel, q, k, v)
    assert out.dtype == q.dtype
    assert_attention((out, lse), attention(q, k, v, causal=kernel is causal))


@both_masks
@both_types
@both_sizes
def test_grouped_heads(device, kernel, dtype, d):
    check(device, kernel, *device.qkv(150, 300, batch=2, heads=4, groups=2, d=d, dtype=dtype))


@both_masks
@both_sizes
@pytest.mark.parametrize(
    ("m", "n"), [(1, 1), (1, 4097), (77, 77), (77, 4097), (1000, 1000), (1000, 1), (4097, 77)]
)
def test_odd_and_unequal_lengths(device, kernel, d, m, n):
    check(device, kernel, *device.qkv(m, n, d=d))


@pytest.mark.devices("cuda")
@both_masks
@both_types
@both_sizes
@pytest.mark.parametrize(("m", "n"), [(4097, 4097), (1000, 4097), (4097, 1000)])
def test_more_tiles_than_multiprocessors(device, kernel, dtype, d, m, n):
    check(device, kernel, *device.qkv(m, n, batch=2, heads=4, groups=1, d=d, dtype=dtype))


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes(device, seed):
    pick = random.Random(seed)
    groups = pick.randint(1, 3)
    inputs = device.qkv(
        pick.randint(1, 270),
        pick.randint(1, 400),
        batch=pick.randint(1, 2),
        heads=groups * pick.randint(1, 2),
        groups=groups,
        d=pick.choice([64, 128]),
        dtype=pick.choice([torch.bfloat16, torch.float16]),
    )
    check(device, pick.choice([full, causal]), *inputs)


@both_types
def test_peaked_scores(device, dtype):
    q, k, v = device.qkv(200, 600, dtype=dtype)
    check(device, causal, q, k * 6, v)


def test_f32(device):
    check(device, causal, *device.qkv(40, 77, d=32, dtype=torch.float32))


def test_score_and_mask_functions(device, variants):
    q, k, v = device.qkv(400, 400, heads=2)
    slopes = torch.tensor([0.5, 0.02], device=device.memory)
    positions = torch.arange(400, device=device.memory)
    distance = positions - positions[:, None]
    keep, bias = (distance >= -100) & (distance <= 0), slopes.double()[:, None, None] * distance
    results = device.run(variants.windowed_alibi, q, k, v, slopes, window=100)
    assert_attention(results, attention(q, k, v, keep=keep, bias=bias))


def test_a_row_repeats_bit_for_bit_whatever_its_neighbours_hold(device):
    q, k, v = device.qkv(130, 500)
    out, lse = device.run(causal, q, k, v)
    q[:, 1::2] *= 30
    out_again, lse_again = device.run(causal, q, k, v)
    assert_identical(out_again[:, ::2], out[:, ::2])
    assert_identical(lse_again[..., ::2], lse[..., ::2])


@pytest.mark.devices("cuda")
def test_128k_tokens_need_little_memory(device):
    q, k, v = device.qkv(2**17, 2**17, heads=2, d=128)
    torch.cuda.reset_peak_memory_stats()
    out, lse = device.run(causal, q, k, v)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= q.nbytes
    assert_attention((out[:, -64:], lse[..., -64:]), attention(q[:, -64:], k, v, causal=True))
