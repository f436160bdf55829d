"""Few queries against long caches: packed rows, split loops, pages and latent attention."""

import itertools
from pathlib import Path

import pytest
import torch
from attile.kernels.attention import causal

import attile
from attile.kernels import latent, paged
from caches import each_sequence, end_to_end, paginate, spoiled
from reference import assert_attention, assert_identical, attention

USERS = attile.load(Path(__file__).with_name("decoding.attile"))


def packed_and_split(device, kernel, *arguments):
    """A GPU must choose both. The evaluator runs the tile passes only if it is given a schedule."""
    if device.name == "cpu":
        return device.run(kernel.with_options(schedule="pack=1,split=132,j=64"), *arguments)
    schedule = kernel.with_options(device=device.name).explain(*arguments).schedule
    assert "pack=1" in schedule
    assert "split=0" not in schedule
    return device.run(kernel, *arguments)


@pytest.mark.parametrize("m", [1, 5])
def test_a_few_queries(device, m):
    q, k, v = device.qkv(m, 1500, batch=2, heads=6, groups=2, d=128)
    assert_attention(packed_and_split(device, causal, q, k, v), attention(q, k, v, causal=True))


def test_masks_and_scores_that_differ_by_head(device):
    q, k, v = device.qkv(2, 1100, heads=4, groups=1)
    windows, slopes = device.ints([-1, 3, 700, 2000]), torch.rand(4, device=device.memory) / 99
    i, j = (torch.arange(n, device=device.memory) for n in (2, 1100))
    keep = 1100 - j <= windows[:, None, None] + i[:, None]
    expected = attention(q, k, v, keep=keep, bias=slopes.double()[:, None, None] * (j - 1100))
    results = packed_and_split(device, USERS.windows_by_head, q, k, v, windows, slopes)
    assert_attention(results, expected)


def test_a_kernel_without_rows(device):
    q, k, v = device.qkv(1, 1000, batch=2, heads=4, groups=2)
    out, (peak, total) = packed_and_split(
        device, USERS.one_query, q[:, 0], k.transpose(1, 2), v.transpose(1, 2)
    )
    expected = attention(q, k, v)
    assert_attention((out[:, None], expected.lse.float()), expected)
    scores = torch.einsum("bhd,bjhd->bhj", q[:, 0].double(), k.double().repeat_interleave(2, 2)) / 8
    torch.testing.assert_close(peak.double(), scores.amax(-1), atol=1e-4, rtol=0)
    torch.testing.assert_close(total.double(), 5 + scores.sum(-1), atol=1e-2, rtol=0)


def test_extreme_scores_keep_to_their_rows_in_a_split_loop(device):
    q, k, v = device.qkv(6, 1000, heads=2, groups=1)
    bias = torch.zeros(6, 1000, device=device.memory)
    bias[0, :900] = bias[1] = -3.4e38
    bias[2] = -torch.inf
    bias[4, 999], q[0, 3, :, 0] = torch.inf, torch.nan
    out, lse = packed_and_split(device, USERS.biased, q, k, v, bias)
    assert out[0, 3:5].isnan().all()
    rows = [0, 1, 2, 5]
    assert_attention((out[:, rows], lse[..., rows]), attention(q[:, rows], k, v, bias=bias[rows]))


@pytest.mark.parametrize("page", [None, 1, 24, 16, 256])
def test_unused_slots_and_pages_may_hold_anything(device, page):
    lengths = [1, 0, 37, 900]
    q, k, v = device.qkv(2, 1000, batch=4, heads=4, groups=2)
    caches = (
        paginate((k, v), lengths, page) if page else (*(spoiled(t, lengths) for t in (k, v)), None)
    )
    results = device.run(paged.causal, q, *caches, device.ints(lengths))
    assert_attention(end_to_end(results), each_sequence(q, k, v, lengths, causal=True))


@pytest.mark.parametrize("counts", [[1, 1, 0, 3, 1], [1, 200, 0, 1, 70]], ids=["short", "mixed"])
def test_ragged_queries(device, counts):
    lengths = [2200, 260, 9, 0, 70]
    _, k, v = device.qkv(0, 2304, batch=5, heads=1)
    q = device.randn(sum(counts) + 3, 4, 64)
    offsets = device.ints([*itertools.accumulate(counts, initial=0)])
    out, lse = device.run(
        paged.causal, q, *paginate((k, v), lengths, 16), device.ints(lengths), offsets
    )
    expected = each_sequence(q[:-3].split(counts), k, v, lengths, causal=True)
    assert_attention((out[:-3], lse[:, :-3]), expected)
    assert not out[-3:].any()
    assert lse[:, -3:].isneginf().all()


def test_an_append_stays_inside_its_cache(device):
    lengths = [0, 31, 32, 15]
    _, k, v = device.qkv(0, 32, batch=4, heads=2, d=16)
    *caches, table = paginate((k, v), [32, 32, 32, 16], 16)
    new = device.qkv(0, 2, batch=4, heads=2, d=16)[1:]
    expected = [cache.clone() for cache in caches]
    for cache, rows in zip(expected, new, strict=True):
        for b, t in [(0, 0), (0, 1), (1, 0), (3, 0)]:
            cache[table[b, (lengths[b] + t) // 16], (lengths[b] + t) % 16] = rows[b, t]
    device.run(paged.append, *caches, table, device.ints(lengths), *new)
    torch.testing.assert_close(caches, expected, atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize(("m", "heads"), [(2, 16), (1, 128)])
def test_latent_attention(device, m, heads):
    lengths = [450, 0, 3]
    q, cache = device.randn(3, m, heads, 576), device.randn(3, 512, 576)
    results = device.run(latent.causal, q, *paginate([cache], lengths, 64), device.ints(lengths))
    keys = cache[:, :, None]
    expected = each_sequence(q, keys, keys[..., :512], lengths, causal=True)
    assert_attention(end_to_end(results), expected)


def test_a_deterministic_row_has_the_same_bits_in_any_batch(device):
    lengths, counts = [700, 1300, 40], [150, 1, 3]
    _, k, v = device.qkv(0, 1312, batch=3, heads=1)
    q, (*caches, table) = device.randn(154, 4, 64), paginate((k, v), lengths, 16)
    kernel, offsets = paged.causal.with_options(deterministic=True), [0, 150, 151, 154]
    out, lse = device.run(kernel, q, *caches, table, device.ints(lengths), device.ints(offsets))
    assert_attention((out, lse), each_sequence(q.split(counts), k, v, lengths, causal=True))
    # Rows of the prompt come out as they would have if each had been decoded.
    for b, row, length in [(1, 150, 1300), (2, 153, 40), (0, 149, 700), (0, 77, 628)]:
        rows = slice(row, row + 1)
        alone = device.run(
            kernel, q[rows], *caches, table[b : b + 1], device.ints([length]), device.ints([0, 1])
        )
        assert_identical(alone, (out[rows], lse[:, rows]))


@pytest.mark.devices("cuda")
def test_a_graph_replays_with_new_lengths(device):
    q, k, v = device.qkv(1, 16384, batch=3, heads=8, groups=2, d=128)
    caches, lengths = paginate((k, v), [16384] * 3, 16), device.ints([1, 1, 1])
    paged.causal(q, *caches, lengths)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = paged.causal(q, *caches, lengths)
    for now in ([16384, 0, 777], [5, 9000, 16383]):
        for batch in (1, 2):
            paged.causal(q[:batch], *caches[:2], caches[2][:batch], lengths[:batch])
        lengths.copy_(device.ints(now))
        graph.replay()
        assert_attention(end_to_end(results), each_sequence(q, k, v, now, causal=True))


@pytest.mark.devices("emulator")
def test_growing_lengths_need_a_handful_of_schedules(device):
    q, k, v = device.qkv(1, 2000, heads=4, groups=1)
    kernel = causal.with_options(device=device.name)
    assert len({kernel.explain(q, k[:, :n], v[:, :n]).schedule for n in range(1, 2000, 97)}) <= 2
