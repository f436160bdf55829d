"""Attention in float64, from its definition, and how far a result may be from it."""

from typing import NamedTuple

import numpy
import torch


class Attention(NamedTuple):
    out: torch.Tensor
    lse: torch.Tensor
    magnitude: torch.Tensor
    """`out` for the absolute values of V, which bounds the effect of rounding the weights."""


def causal_mask(q, k):
    m, n = q.shape[1], k.shape[1]
    return torch.ones(m, n, dtype=torch.bool, device=q.device).tril(n - m)


def attention(q, k, v, *, causal=False, keep=None, bias=0, scale=None, score=None, gate=1):
    """`keep`, `bias` and `gate` broadcast against scores of [batch, head, query, key].

    `score` is a function of all the scores, and `gate` multiplies their softmax.
    """
    k, v = (t.double().repeat_interleave(q.shape[2] // t.shape[2], 2) for t in (k, v))
    scale = q.shape[3] ** -0.5 if scale is None else scale
    scores = torch.einsum("bihd,bjhd->bhij", q.double(), k) * scale + bias
    scores = score(scores) if score else scores
    keep = causal_mask(q, k) if causal else keep
    if keep is not None:
        scores = scores.masked_fill(~keep, -torch.inf)
    lse = scores.logsumexp(-1)
    weights = scores.softmax(-1).masked_fill(lse.isneginf()[..., None], 0) * gate
    out, magnitude = (torch.einsum("bhij,bjhe->bihe", weights, t) for t in (v, v.abs()))
    return Attention(out, lse, magnitude)


def uniform(seed, *sizes):
    """The language's `uniform(seed, x, y, ...)` at each index of a tensor, as in the manual."""

    def mix(z):
        z = z + 0x9E3779B97F4A7C15
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
        return z ^ z >> 31

    *leading, last = numpy.indices(sizes, numpy.uint64, sparse=True)
    state = mix(mix(numpy.zeros(1, numpy.uint64)) + seed % 2**64)
    for x in leading:
        state = mix(state + x)
    p = (state ^ last) % 2**32 * 0xD2511F53
    q = (p ^ p >> 32 ^ state >> 32) % 2**32 * 0xCD9E8D57
    return torch.from_numpy((q ^ q >> 32) % 2**24 / 2**24)


def roundoff(dtype):
    """The relative error of one rounding; for f32, of a long sum."""
    return max(torch.finfo(dtype).eps / 2, 1e-5)


def assert_within(actual, expected, bound):
    assert actual.shape == expected.shape
    error = (actual.double() - expected).abs()
    wrong = ~(error <= bound + torch.finfo(actual.dtype).tiny * roundoff(actual.dtype))
    assert not wrong.any(), (
        f"{int(wrong.sum())} of {wrong.numel()} elements are wrong, by up to {error.max():.3g}; "
        f"the first is at {wrong.nonzero()[0].tolist()}"
    )


def assert_attention(results, expected):
    out, lse = results
    unit = roundoff(out.dtype)
    # One rounding each of the weights, their sum and the result.
    assert_within(out, expected.out, 3 * unit * expected.magnitude)
    # That worst case is far off for long rows, where errors cancel.
    assert (out.double() - expected.out).norm() <= unit * expected.out.norm()
    assert lse.dtype == torch.float32
    torch.testing.assert_close(lse.double(), expected.lse, atol=1e-4, rtol=2e-6)


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
