"""`flash_attn_with_kvcache` and vLLM's `flash_attn_varlen_func`, against float64."""

import random

import pytest
import torch

import attile
from attile.flash_attn import flash_attn_varlen_func, flash_attn_with_kvcache
from caches import each_sequence, paginate, spoiled
from reference import assert_identical
from standins import assert_near, dtype_for, seeds
from test_flash_attn import draw_heads, draw_options, draw_slopes, expected


def turned(x, positions, cos, sin, interleaved):
    """x [M, H, D] with the rotary embedding of positions [M], rounded to its own type."""
    half = cos.shape[1]
    pairs = (slice(0, 2 * half, 2), slice(1, 2 * half, 2))
    first, second = pairs if interleaved else (slice(half), slice(half, 2 * half))
    z = torch.complex(x[..., first].double(), x[..., second].double())
    z *= torch.complex(cos.double(), sin.double())[positions, None]
    x = x.clone()
    x[..., first], x[..., second] = z.real, z.imag
    return x


def check_cache(device, rng):
    batch, m, room = 3, rng.choice([1, 1, 4, 70]), 96 * rng.choice([1, 9])
    options, dtype, heads = draw_options(rng), dtype_for(device, rng), draw_heads(rng)
    added, page = rng.choice([0, m, m]), rng.choice([0, 0, 1, 16, 48])
    q, k, v = device.qkv(m, room, batch=batch, dtype=dtype, **heads)
    _, new_k, new_v = device.qkv(0, added, batch=batch, dtype=dtype, **heads)
    ends = [rng.choice([0, room - added, rng.randint(0, room - added)]) for _ in range(batch)]
    starts = [rng.randint(0, end) for end in ends] if rng.random() < 0.4 else None
    order = rng.sample(range(batch), batch) if rng.random() < 0.4 else None
    slopes, interleaved = draw_slopes(rng, device, batch, q.shape[2]), rng.random() < 0.5
    angles = device.randn(room + m, rng.choice([4, 8]), dtype=torch.float32)
    rotary = (
        (angles.cos().to(dtype), angles.sin().to(dtype)) if added and rng.random() < 0.6 else ()
    )

    def stored(k, v):
        """The caches and their table, with the sequences in the rows that `order` names."""
        rows = device.ints(order or range(batch)).argsort()
        torch.manual_seed(1)
        if not page:
            return k[rows], v[rows], None
        *caches, table = paginate((k, v), [end + added for end in ends], page)
        return *caches, table[rows]

    k, v = spoiled(k, ends, starts), spoiled(v, ends, starts)
    *caches, table = stored(k, v)
    out, lse = flash_attn_with_kvcache(
        *(q, *caches, *((new_k, new_v) if added else ()), *rotary),
        cache_seqlens=device.ints(ends),
        cache_batch_idx=order and device.ints(order),
        cache_leftpad=starts and device.ints(starts),
        block_table=table,
        rotary_interleaved=interleaved,
        alibi_slopes=slopes,
        return_softmax_lse=True,
        **options,
    )

    is_local = max(options.get("window_size", [-1])) >= 0 or options.get("attention_chunk")
    steps = torch.arange(m, device=device.memory)
    for b, end in enumerate(ends):
        queries, keys = q[b], new_k[b]
        if rotary:
            keys = turned(keys, end + steps, *rotary, interleaved)
            moves = bool(options.get("causal") or is_local)
            queries = turned(queries, end + steps * moves, *rotary, interleaved)
        k[b, end : end + added], v[b, end : end + added] = keys, new_v[b]
        j = slice(starts[b] if starts else 0, end + added)
        own = slopes if slopes is None or slopes.ndim == 1 else slopes[b]
        wanted = expected(queries[None], k[b, None, j], v[b, None, j], own, **options)
        for actual, it in zip((out, lse), wanted, strict=True):
            assert_near(actual[b], it[0], dtype)
    torch.testing.assert_close(caches, [*stored(k, v)[:2]], equal_nan=True)


def test_caches(routed):
    for seed in seeds(routed, 30, 6):
        check_cache(routed, random.Random(seed))


@pytest.mark.devices("cpu")
def test_one_length_for_all_or_none(device):
    q, k, v = device.qkv(1, 40, batch=2, dtype=torch.float32)
    q.requires_grad_()
    for length in (None, 17, 0):
        out = flash_attn_with_kvcache(q, k, v, cache_seqlens=length)
        assert not out.requires_grad
        assert_near(out, expected(q, k[:, :length], v[:, :length])[0], torch.float32)


def test_an_append_to_a_full_cache_changes_nothing_outside_it(routed):
    whole = routed.randn(2, 4, 24, 1, 16)
    before, (k, v) = whole.clone(), whole[:, 1:3, :16]
    q, new_k, new_v = routed.qkv(2, 2, batch=2, d=16)
    out = flash_attn_with_kvcache(q, k, v, new_k, new_v, cache_seqlens=routed.ints([16, 15]))
    before[0, 2, 15], before[1, 2, 15] = new_k[1, 0], new_v[1, 0]
    assert_identical(whole, before)
    assert_near(out, expected(q, k, v)[0], q.dtype)


def test_the_call_of_vllm(routed):
    counts, lengths = [1, 40, 1], [300, 50, 1]
    _, k, v = routed.qkv(0, 304, batch=3, heads=2)
    q, sinks = routed.randn(42, 8, 64), routed.randn(8)
    pages, table = paginate([torch.cat([k, v], 3)], lengths, 16)
    ones = torch.ones((), device=routed.memory).expand(3, 2)
    out = torch.full_like(q, torch.nan)
    result, lse = flash_attn_varlen_func(
        q=q,
        k=pages[..., :64],
        v=pages[..., 64:],
        out=out,
        block_table=table,
        cu_seqlens_q=routed.ints([0, 1, 41, 42]),
        seqused_k=routed.ints(lengths),
        max_seqlen_q=40,
        max_seqlen_k=300,
        softmax_scale=0.1,
        causal=True,
        softcap=0,
        alibi_slopes=None,
        window_size=[99, 0],
        scheduler_metadata=None,
        fa_version=3,
        q_descale=ones,
        k_descale=ones,
        v_descale=ones,
        num_splits=0,
        s_aux=sinks,
        dynamic_causal=None,
        mask_mod=None,
        aux_tensors=None,
        return_softmax_lse=True,
    )
    assert result is out

    def window(b, m, n):
        return {"keep": torch.ones(m, n, device=q.device).tril(n - m).triu(n - m - 99) > 0}

    plain = each_sequence(q.split(counts), k, v, lengths, window, scale=0.1)
    total = torch.logaddexp(plain.lse, sinks[:, None])
    assert_near(out, plain.out * (plain.lse - total).exp().T[..., None], q.dtype)
    assert_near(lse, total, torch.float32)


@pytest.mark.devices("cpu")
def test_pages_with_offsets_for_lengths(device):
    q, k, v = device.qkv(3, 32, batch=2, dtype=torch.float32)
    *caches, table = paginate((k, v), [5, 32], 16)
    offsets = device.ints([0, 3, 6]), device.ints([0, 5, 37])
    out = flash_attn_varlen_func(q.flatten(0, 1), *caches, *offsets, 3, 32, block_table=table)
    assert_near(out, each_sequence(q, k, v, [5, 32]).out, torch.float32)


@pytest.mark.devices("cpu")
def test_mistakes(device):
    q, k, v = device.qkv(1, 16, batch=2, d=16)
    lengths, table, angles = device.ints([3, 4]), device.ints([[0], [1]]), device.randn(4, 8)
    for message, options in {
        "go together": {"k": q},
        "need new keys": {"rotary_cos": angles, "rotary_sin": angles},
        "needs lengths": {"k": q, "v": q, "cache_seqlens": None},
        "logit of a sink": {"s_aux": angles[0]},
        "B lengths": {"cache_seqlens": lengths[:1]},
        "page table": {"block_table": table.float()},
        "past the rotary": {"k": q, "v": q, "rotary_cos": angles, "rotary_sin": angles},
    }.items():
        with pytest.raises(attile.Error, match=message):
            flash_attn_with_kvcache(q, k, v, **{"cache_seqlens": lengths} | options)
    ragged = q[:, 0], k, v, device.ints([0, 1, 2])
    with pytest.raises(ValueError, match="cu_seqlens_k is needed"):
        flash_attn_varlen_func(*ragged, block_table=table)
    with pytest.raises(TypeError, match="'mask_mod'"):
        flash_attn_varlen_func(*ragged, block_table=table, seqused_k=lengths, mask_mod=print)
    with pytest.raises(ValueError, match="out has the shape"):
        flash_attn_varlen_func(*ragged, block_table=table, seqused_k=lengths, out=q)
