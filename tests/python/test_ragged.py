"""The library's ragged batches against float64, one sequence at a time."""

import itertools
import random

import pytest
import torch
from attile.kernels.ragged import attend_ragged, causal, full
from torch import inf, nan

import attile
from reference import Attention, assert_attention, attention

both_masks = pytest.mark.parametrize("kernel", [full, causal], ids=["full", "causal"])


def packed(device, m, n, heads=2, groups=1, **shape):
    return [t[0] for t in device.qkv(m, n, heads=heads, groups=groups, **shape)]


def expected_of(q, k, v, q_offsets, k_offsets, options):
    """`options(b, m, n)` gives the arguments of `attention` for a sequence."""
    out = q.new_zeros((1, *q.shape[:2], v.shape[2]), dtype=torch.float64)
    whole = Attention(out, out.new_full((1, q.shape[1], len(q)), -inf), out.clone())
    spans = (itertools.starmap(slice, itertools.pairwise(x)) for x in (q_offsets, k_offsets))
    for b, (rows, keys) in enumerate(zip(*spans, strict=True)):
        arguments = options(b, len(q[rows]), len(k[keys]))
        part = attention(q[None, rows], k[None, keys], v[None, keys], **arguments)
        whole.out[:, rows], whole.lse[..., rows], whole.magnitude[:, rows] = part
    return whole


def check(device, kernel, qkv, q_offsets, k_offsets, *arguments, options=None):
    options = options or (lambda b, m, n: {"causal": kernel is causal})
    expected = expected_of(*qkv, q_offsets, k_offsets, options)
    # Results are likely to take over this memory.
    leftovers = [torch.full_like(x, nan, dtype=qkv[0].dtype) for x in expected]
    del leftovers
    out, lse = device.run(kernel, *qkv, device.ints(q_offsets), device.ints(k_offsets), *arguments)
    assert_attention((out[None], lse[None]), expected)


@both_masks
@pytest.mark.parametrize(
    ("m", "n", "q_offsets", "k_offsets"),
    [
        pytest.param(5, 9, [0, 0, 3, 5], [0, 4, 4, 9], id="empty sequences"),
        pytest.param(12, 12, [0, 4, 9], [0, 4, 9], id="unused rows"),
        pytest.param(400, 300, [150, 151, 200], [7, 140, 141], id="unused rows at both ends"),
        pytest.param(6, 6, [2], [3], id="no sequences"),
        pytest.param(0, 6, [0, 0], [0, 6], id="no queries"),
        pytest.param(6, 0, [0, 6], [0, 0], id="no keys"),
        pytest.param(460, 700, [0, 128, 329, 330, 460], [0, 128, 200, 500, 700], id="many tiles"),
    ],
)
def test_sequences_among_nan(device, kernel, m, n, q_offsets, k_offsets):
    q, k, v = packed(device, m, n)
    for tensor, offsets in ((q, q_offsets), (k, k_offsets), (v, k_offsets)):
        tensor[: offsets[0]] = tensor[offsets[-1] :] = nan
    check(device, kernel, (q, k, v), q_offsets, k_offsets)


@both_masks
def test_nan_in_one_sequence_reaches_no_other(device, kernel):
    q, k, v = packed(device, 200, 200)
    expected = expected_of(q, k, v, [0, 70], [0, 70], lambda *_: {"causal": kernel is causal})
    q[70:] = k[70:] = v[70:] = nan
    offsets = device.ints([0, 70, 200])
    out, lse = device.run(kernel, q, k, v, offsets, offsets)
    assert out[70:].isnan().all()
    out[70:], lse[:, 70:] = 0, -inf
    assert_attention((out[None], lse[None]), expected)


def random_offsets(pick, count, longest):
    return [0, *itertools.accumulate(int(longest ** pick.random()) - 1 for _ in range(count))]


@both_masks
@pytest.mark.parametrize("seed", range(2))
def test_random_lengths(device, kernel, seed):
    pick = random.Random(seed)
    count, longest, heads, d = (150, 3000, 6, 128) if device.name == "cuda" else (6, 300, 2, 64)
    q_offsets, k_offsets = (random_offsets(pick, count, longest) for _ in "qk")
    qkv = packed(device, q_offsets[-1], k_offsets[-1], heads=heads, groups=2, d=d)
    check(device, kernel, qkv, q_offsets, k_offsets)


@attile.kernel
def tilted_window(q, k, v, q_offsets, k_offsets, slopes):
    return attend_ragged(
        q,
        k,
        v,
        q_offsets,
        k_offsets,
        score=lambda s, b, h, i, j: s + slopes[b, h] * j,
        mask=lambda b, h, i, j: i - 40 <= j <= i,
        scale=0.2,
    )


def test_functions_see_positions_within_the_sequence(device):
    slopes = device.randn(3, 2, dtype=torch.float32) / 20

    def options(b, m, n):
        keep = torch.ones(m, n, dtype=torch.bool, device=device.memory).tril().triu(-40)
        bias = slopes[b].double().view(-1, 1, 1) * torch.arange(n, device=device.memory)
        return {"keep": keep, "bias": bias, "scale": 0.2}

    offsets = [3, 50, 350, 400], [0, 90, 390, 410]
    check(device, tilted_window, packed(device, 410, 410), *offsets, slopes, options=options)


def test_row_offsets_past_32_bits(device):
    q, k, v = packed(device, 3, 3)
    # On the host, pages that nothing touches take no memory.
    memory = torch.empty(2**31 + 128, dtype=torch.bfloat16, device=device.memory)
    k, v = (memory.as_strided(t.shape, (2**30, 64, 1), at).copy_(t) for t, at in ((k, 0), (v, 64)))
    check(device, causal, (q, k, v), [0, 1, 3], [0, 2, 3])


@pytest.mark.parametrize("offsets", [[0, 5, 3], [-1, 2, 8], [0, 4, 9]], ids=str)
@pytest.mark.parametrize("name", ["q_offsets", "k_offsets"])
def test_bad_offsets_are_reported(device, name, offsets):
    good = dict.fromkeys(["q_offsets", "k_offsets"], device.ints([0, 4, 8]))
    with pytest.raises(attile.Error, match=f"{name} must rise"):
        device.run(full, *packed(device, 8, 8), **good | {name: device.ints(offsets)})
