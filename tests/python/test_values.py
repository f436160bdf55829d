"""Attention on values that break naive softmaxes and careless tile edges."""

import pytest
import torch
from attile.kernels.attention import causal, full
from torch import inf, nan

from reference import assert_attention, assert_identical, attention, causal_mask


def test_rows_with_no_keys(device):
    q, k, v = device.qkv(5, 2)
    out, lse = device.run(causal, q, k, v)
    assert (out[:, :3] == 0).all()
    assert (lse[..., :3] == -inf).all()
    assert_attention((out, lse), attention(q, k, v, causal=True))


def test_a_huge_finite_bias_is_not_a_mask(device, variants):
    q, k, v = device.qkv(9, 200)
    bias = torch.zeros(9, 200, device=device.memory)
    bias[:, :128] = bias[4] = -3.4e38
    out, lse = device.run(variants.biased, q, k, v, bias)
    assert lse.isfinite().all()
    torch.testing.assert_close(out[:, 4].float(), v.float().mean(1), atol=1e-4, rtol=2**-7)
    assert_attention((out, lse), attention(q, k, v, bias=bias.double()))


@pytest.mark.parametrize("scale", [0.0, -1.0])
def test_masked_keys_stay_masked_at_a_scale_of_zero_or_below(device, variants, scale):
    q, k, v = device.qkv(5, 5)
    results = device.run(variants.scaled_causal, q, k, v, scale)
    assert_attention(results, attention(q, k, v, causal=True, scale=scale))


@pytest.mark.parametrize("size", [1e4, 1e9, 1e18])
def test_huge_scores_stay_finite(device, size):
    q, k, v = device.qkv(20, 300)
    q, k = q * size, k * size
    out, lse = device.run(causal, q, k, v)
    assert_attention((out, lse), attention(q, k, v, causal=True))


def test_missing_keys_of_a_partial_tile_cause_no_overflow(device):
    q, k, v = device.qkv(1, 1, d=16, dtype=torch.float16)
    out, lse = device.run(full, q.fill_(8), k.fill_(-8), v)
    assert_identical(out, v)
    assert lse.item() == pytest.approx(-256, abs=1e-4)


def cache_with_nan(device):
    """Lengths 1 and 37 in 128 slots, and the attention over them."""
    q, k, v = device.qkv(1, 128, batch=2, heads=2)
    lengths = device.ints([1, 37])
    used = torch.arange(128, device=device.memory) < lengths[:, None]
    expected = attention(q, k, v, keep=used[:, None, None])
    k[~used] = v[~used] = nan
    return q, k, v, lengths, expected


def test_nan_in_an_unused_cache(device, variants):
    *inputs, expected = cache_with_nan(device)
    assert_attention(device.run(variants.cached, *inputs), expected)


def test_nan_in_spare_pages(device, variants):
    q, k, v, lengths, expected = cache_with_nan(device)
    order = torch.randperm(16, device=device.memory)
    k, v = (t.view(16, 16, 2, 64)[order] for t in (k, v))
    table = order.argsort().view(2, 8).int()
    table[0, 1:] = table[1, 3:] = -1
    assert_attention(device.run(variants.paged, q, k, v, lengths, table), expected)


def test_nan_and_inf_spoil_their_own_rows_only(device, variants):
    q, k, v = device.qkv(130, 130)
    bias = torch.zeros(130, 130, device=device.memory)
    clean, clean_lse = device.run(variants.biased, q, k, v, bias)
    q[0, 3, 0, 5], bias[70, 129] = nan, inf
    out, lse = device.run(variants.biased, q, k, v, bias)
    spoiled, others = [3, 70], [row for row in range(130) if row not in (3, 70)]
    assert out[:, spoiled].isnan().all()
    assert lse[..., spoiled].isnan().all()
    assert_identical(out[:, others], clean[:, others])
    assert_identical(lse[..., others], clean_lse[..., others])


def test_nan_in_a_masked_key_does_not_reach_the_result(device):
    q, k, v = device.qkv(100, 100)
    expected = attention(q[:, :99], k, v, keep=causal_mask(q, k)[:99])
    k[:, 99] = nan
    out, lse = device.run(causal, q, k, v)
    assert_attention((out[:, :99], lse[..., :99]), expected)
