"""Combinations of features that no test of a single one would meet. The fuzzer finds these."""

import torch
from attile.kernels.attention import attend

import attile
from reference import assert_attention, attention


@attile.kernel
def biased_before(q, k, v, bias, key_bias, end):
    score = lambda s, b, h, i, j: s + bias[i, j] + key_bias[j]  # noqa: E731
    return attend(q, k, v, score, mask=lambda b, h, i, j: j < end)


def test_an_empty_loop_loads_from_aligned_addresses(device):
    q, k, v = device.qkv(9, 7)
    bias, key_bias = device.randn(9, 8), device.randn(8, dtype=torch.float32)
    results = device.run(biased_before, q, k, v, bias, key_bias, 0)
    assert_attention(results, attention(q, k, v, keep=torch.zeros_like(bias[:, :7]).bool()))
