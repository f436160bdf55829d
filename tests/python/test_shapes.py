"""Attention on unusual shapes and on views."""

import pytest
import torch
from attile.kernels.attention import causal, full
from torch import nan

from reference import assert_attention, attention


@pytest.mark.parametrize(("batch", "m", "n"), [(0, 5, 5), (2, 0, 5), (2, 5, 0)])
def test_empty_inputs(device, batch, m, n):
    q, k, v = device.qkv(m, n, batch=batch, heads=2)
    assert_attention(device.run(causal, q, k, v), attention(q, k, v, causal=True))


@pytest.mark.parametrize(
    ("m", "n", "q_offsets", "k_offsets"),
    [(5, 9, [0, 0, 3, 5], [0, 4, 4, 9]), (12, 12, [0, 4, 9], [0, 4, 9])],
    ids=["empty sequences", "unused rows"],
)
def test_ragged_batches(device, variants, m, n, q_offsets, k_offsets):
    q, k, v = device.qkv(m, n, heads=2)
    keep = torch.zeros(m, n, dtype=torch.bool, device=device.memory)
    for b in range(len(q_offsets) - 1):
        keep[q_offsets[b] : q_offsets[b + 1], k_offsets[b] : k_offsets[b + 1]] = True
    expected = attention(q, k, v, keep=keep)
    k[:, k_offsets[-1] :] = v[:, k_offsets[-1] :] = nan
    results = device.run(variants.ragged, q, k, v, device.ints(q_offsets), device.ints(k_offsets))
    assert_attention(results, expected)


def test_row_offsets_past_32_bits(device):
    q, k, v = device.qkv(3, 3)
    # On the host, pages that nothing touches take no memory.
    memory = torch.empty(2**31 + 128, dtype=torch.bfloat16, device=device.memory)
    far_k, far_v = (
        memory.as_strided(t.shape, (0, 2**30, 64, 1), start).copy_(t)
        for t, start in ((k, 0), (v, 64))
    )
    assert_attention(device.run(causal, q, far_k, far_v), attention(q, k, v, causal=True))


@pytest.mark.devices("cuda")
def test_a_mask_of_more_than_32_bits_of_elements(device, variants):
    q, k, v = device.qkv(66000, 66000)
    keep = torch.randint(2, (66000, 66000), dtype=torch.bool, device=device.memory)
    out, lse = device.run(variants.masked, q, k, v, keep)
    expected = attention(q[:, -200:], k, v, keep=keep[-200:])
    assert_attention((out[:, -200:], lse[..., -200:]), expected)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(("batch", "heads"), [(70000, 1), (1, 70000)])
def test_large_grids(device, batch, heads):
    q, k, v = device.qkv(2, 2, batch=batch, heads=heads, d=16)
    assert_attention(device.run(full, q, k, v), attention(q, k, v))


def packed(q, k, v):
    return torch.stack([q, k, v], 2).unbind(2)


def heads_first(*tensors):
    return [t.transpose(1, 2).contiguous().transpose(1, 2) for t in tensors]


def off_alignment(*tensors):
    return [t.new_empty(t.numel() + 1)[1:].view(t.shape).copy_(t) for t in tensors]


def last_stride_of_two(*tensors):
    return [torch.stack([t, torch.full_like(t, nan)], -1)[..., 0] for t in tensors]


def keys_expanded(q, k, v):
    return q, k[:1].expand_as(k), v


@pytest.mark.parametrize(
    "view", [packed, heads_first, off_alignment, last_stride_of_two, keys_expanded]
)
def test_views_right_after_a_contiguous_call(device, view):
    inputs = device.qkv(140, 140, batch=2, heads=2)
    device.run(causal, *inputs)
    views = view(*inputs)
    assert_attention(device.run(causal, *views), attention(*views, causal=True))


def test_a_bias_with_unaligned_rows(device, variants):
    q, k, v = device.qkv(70, 43)
    bias = device.randn(70, 43)
    results = device.run(variants.biased, q, k, v, bias)
    assert_attention(results, attention(q, k, v, bias=bias.double()))


@pytest.mark.parametrize(("d", "e"), [(1, 1), (72, 40), (24, 264)])
def test_odd_head_sizes_cut_from_nan(device, d, e):
    def cut(tensor):
        return torch.nn.functional.pad(tensor, (0, 8), value=nan)[..., :-8]

    q, k, v = map(cut, device.qkv(77, 140, heads=2, d=d, e=e))
    assert_attention(device.run(causal, q, k, v), attention(q, k, v, causal=True))
