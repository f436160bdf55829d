"""8-bit products and 8-bit caches, against float64 on the same rounded inputs."""

import random

import pytest
import torch
from attile.kernels.matmul import matmul

from attile.flash_attn import flash_attn_func, flash_attn_with_kvcache
from attile.kernels import fp8
from caches import each_sequence, end_to_end, paginate
from reference import assert_attention, attention, causal_mask
from standins import seeds

E4M3 = torch.float8_e4m3fn


def scales(device, *shape):
    return 0.5 + torch.rand(shape, device=device.memory)


def assert_as_good_as_rounded_weights(results, q, k, v, causal=False):
    """The yardstick is exact but for its weights, which are rounded with the largest at 256."""
    out, lse = results
    expected = attention(q, k, v, causal=causal)
    k, v = (t.double().repeat_interleave(q.shape[2] // t.shape[2], 2) for t in (k, v))
    scores = torch.einsum("bihd,bjhd->bhij", q.double(), k) * q.shape[3] ** -0.5
    if causal:
        scores = scores.masked_fill(~causal_mask(q, k), -torch.inf)
    weights = 256 * (scores - scores.amax(-1, keepdim=True)).exp()
    weights = weights.to(E4M3).double() / weights.sum(-1, keepdim=True)
    plain = torch.einsum("bhij,bjhe->bihe", weights, v).bfloat16()
    assert out.dtype == torch.bfloat16
    assert (out - expected.out).norm() <= 1.25 * (plain - expected.out).norm()
    # The tensor cores sum 8-bit products in 14 bits.
    torch.testing.assert_close(lse.double(), expected.lse, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("d", "causal"), [(128, False), (128, True), (256, True), (64, False)])
def test_scales_for_each_head(routed, d, causal):
    q, k, v = routed.qkv(200, 300, batch=2, heads=2, groups=1, d=d, dtype=E4M3)
    factors = [scales(routed, 2, 1) for _ in range(3)]
    # A factor above 1 takes another way.
    factors[0][0] *= 16
    options = dict(zip(("q_descale", "k_descale", "v_descale"), factors, strict=True))
    results = flash_attn_func(q, k, v, causal=causal, return_attn_probs=True, **options)[:2]
    real = (t.double() * it[:, None, :, None] for t, it in zip((q, k, v), factors, strict=True))
    assert_as_good_as_rounded_weights(results, *real, causal)


def test_a_nan_keeps_to_its_row(device):
    q, k, v = device.qkv(200, 300, d=128, dtype=E4M3)
    spoiled = q.clone()
    spoiled[0, 3, 0, 0] = torch.nan
    clean, out = (device.run(fp8.per_head, it, k, v)[0] for it in (q, spoiled))
    clean[0, 3] = torch.nan
    torch.testing.assert_close(out, clean, atol=0, rtol=0, equal_nan=True)


def test_scales_for_each_block(device):
    inputs = device.qkv(200, 400, heads=2, groups=1, d=128, dtype=E4M3)
    factors = scales(device, 1, 2, 2), scales(device, 1, 1, 4), 100 * scales(device, 1, 1, 4)
    # Peaked scores show whether a row's largest weight is rounded.
    factors[0].mul_(3)
    factors[2][0, 0, 1:3] *= device.ints([0, -1])
    results = device.run(fp8.per_block, *inputs, *factors, causal=True)
    real = (
        t.double() * it.repeat_interleave(128, 2)[..., : t.shape[1], None].transpose(1, 2)
        for t, it in zip(inputs, factors, strict=True)
    )
    assert_as_good_as_rounded_weights(results, *real, causal=True)


@pytest.mark.parametrize(("e", "loss"), [(128, 2**-8), (256, 0.025)])
def test_long_sums_stay_accurate(device, e, loss):
    """Even weights on values of one sign show what the tensor cores drop.

    A narrow sum leaves them after each tile, and a wide one after 1,024 keys.
    """
    n = 2**17 if device.name == "cuda" else 3100
    q, k, v = device.qkv(64, n, d=64, e=e, dtype=torch.float32)
    q, k, v = (t.to(E4M3) for t in (q / 4, k, v + 2))
    out, _ = device.run(fp8.per_head.with_options(schedule="split=0"), q, k, v)
    expected = attention(q, k, v).out
    assert (out - expected).norm() <= loss * expected.norm()


@pytest.mark.parametrize(
    ("wide", "narrow", "page"),
    [(torch.bfloat16, E4M3, 16), (torch.float16, torch.float8_e5m2, 1)],
    ids=["bf16-e4m3", "f16-e5m2"],
)
def test_a_narrow_cache_under_wide_queries(routed, wide, narrow, page):
    lengths = [700, 0, 37]
    q, k, v = routed.qkv(1, 704, batch=3, heads=8, groups=2, d=128, dtype=wide)
    k, v, k_scale, v_scale = k.to(narrow), v.to(narrow), scales(routed, 3, 2), scales(routed, 3, 2)
    *caches, table = paginate((k.float(), v.float()), lengths, page)
    results = flash_attn_with_kvcache(
        *(q, *(cache.to(narrow) for cache in caches)),
        cache_seqlens=routed.ints(lengths),
        block_table=table,
        return_softmax_lse=True,
        k_descale=k_scale,
        v_descale=v_scale,
    )
    k, v = k.double() * k_scale[:, None, :, None], v.double() * v_scale[:, None, :, None]
    assert_attention(end_to_end(results), each_sequence(q, k, v, lengths))


def test_matrix_product(device):
    a, b = device.randn(130, 300, dtype=E4M3)[:, :288], device.randn(288, 144, dtype=E4M3)
    out, expected = device.run(matmul, a.contiguous(), b), a.double() @ b.double()
    assert out.dtype == E4M3
    torch.testing.assert_close(out.double(), expected, atol=0.02, rtol=2**-4)


def test_random_shapes_and_pages(routed):
    for seed in seeds(routed, 8, 3):
        pick = random.Random(seed)
        m, groups, page = pick.choice([1, 3, 70, 200]), pick.choice([1, 2]), pick.choice([0, 1, 16])
        n, (d, e) = m + pick.randint(100, 1200), pick.choices([32, 48, 64, 100, 128, 192], k=2)
        q, k, v = routed.qkv(m, n, heads=4, groups=groups, d=d, e=e, dtype=E4M3)
        *caches, table = paginate((k.float(), v.float()), [n], page) if page else (k, v, None)
        results = flash_attn_with_kvcache(
            *(q, *(cache.to(E4M3) for cache in caches)),
            cache_seqlens=routed.ints([n]),
            block_table=table,
            causal=True,
            return_softmax_lse=True,
        )
        assert_as_good_as_rounded_weights(results, q, k, v, causal=True)
