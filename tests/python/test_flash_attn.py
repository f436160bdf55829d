"""`attile.flash_attn` against FlashAttention's documented meaning, in float64."""

import itertools
import random

import pytest
import torch

import attile
from attile import flash_attn
from attile.flash_attn import flash_attn_func, flash_attn_varlen_func
from reference import assert_identical, attention
from standins import assert_matches, assert_near, dtype_for, seeds


def expected(q, k, v, slopes=None, qv=None, gate=1, **options):
    m, n = q.shape[1], k.shape[1]
    own = torch.arange(m, device=q.device)[:, None] + n - m
    j = torch.arange(n, device=q.device)
    left, right = options.get("window_size", (-1, -1))
    right = 0 if options.get("causal") else right
    keep = ((j >= own - left) | (left < 0)) & ((j <= own + right) | (right < 0))
    if chunk := options.get("attention_chunk"):
        keep &= j // chunk == own // chunk
    if qv is not None:
        q, k = torch.cat([q, qv], 3), torch.cat([k, v], 3)

    def score(s):
        if cap := options.get("softcap"):
            s = cap * torch.tanh(s / cap)
        return s if slopes is None else s - slopes[..., None, None] * (own - j).abs()

    scale = options.get("softmax_scale")
    return attention(q, k, v, keep=keep, score=score, scale=scale, gate=gate)[:2]


def draw_options(rng):
    choices = {
        "causal": True,
        "softmax_scale": rng.uniform(-0.3, 0.3),
        "window_size": (rng.choice([-1, 0, 5, 70]), rng.choice([-1, 0, 9])),
        "softcap": rng.uniform(1, 30),
        "attention_chunk": rng.choice([0, 7, 64]),
        "deterministic": True,
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.4}


def draw_heads(rng):
    groups = rng.choice([1, 2])
    sizes = rng.choice([(16, 16), (64, 64), (40, 24)])
    return {"heads": groups * rng.choice([1, 2]), "groups": groups, "d": sizes[0], "e": sizes[1]}


def draw_slopes(rng, device, batch, heads):
    shape = rng.choice([None, None, (heads,), (batch, heads)])
    return shape and torch.rand(shape, device=device.memory) * 0.3


def test_dense_batches(routed):
    for seed in seeds(routed, 24, 5):
        rng = random.Random(seed)
        options, batch = draw_options(rng), rng.choice([1, 2])
        m, n = (rng.choice([1, 17, 64, 150]) for _ in range(2))
        inputs = routed.qkv(m, n, batch=batch, dtype=dtype_for(routed, rng), **draw_heads(rng))
        slopes = draw_slopes(rng, routed, batch, inputs[0].shape[2])
        if rng.random() < 0.2:
            inputs += (
                routed.randn(*inputs[0].shape[:3], inputs[2].shape[3], dtype=inputs[0].dtype),
            )

        def ours(q, k, v, qv=None, options=options, slopes=slopes):
            return flash_attn_func(
                q, k, v, alibi_slopes=slopes, qv=qv, return_attn_probs=True, **options
            )[:2]

        def reference(q, k, v, qv=None, options=options, slopes=slopes):
            return expected(q, k, v, slopes, qv, **options)

        assert_matches(ours, reference, *inputs)


def check_ragged(device, rng):
    options, batch = draw_options(rng), 3
    rooms = [[rng.choice([0, 1, 20, 90]) for _ in range(batch)] for _ in range(2)]
    starts = [list(itertools.accumulate(room, initial=0)) for room in rooms]
    used = [
        [rng.randint(0, size) for size in room] if rng.random() < 0.4 else None for room in rooms
    ]
    sizes = (offsets[-1] + rng.choice([1, 5]) for offsets in starts)
    inputs = [t[0] for t in device.qkv(*sizes, dtype=dtype_for(device, rng), **draw_heads(rng))]
    slopes = draw_slopes(rng, device, batch, inputs[0].shape[1])

    def ours(q, k, v):
        seqused_q, seqused_k = (lengths and device.ints(lengths) for lengths in used)
        return flash_attn_varlen_func(
            *(q, k, v, *map(device.ints, starts), *map(max, rooms)),
            **dict(alibi_slopes=slopes, seqused_q=seqused_q, seqused_k=seqused_k, **options),
            return_attn_probs=True,
        )[:2]

    def reference(q, k, v):
        out = q.new_zeros(*q.shape[:2], v.shape[2])
        lse = q.new_full((q.shape[1], q.shape[0]), -torch.inf)
        for b in range(batch):
            i, j = (
                slice(start[b], start[b] + (lengths or room)[b])
                for start, lengths, room in zip(starts, used, rooms, strict=True)
            )
            own = slopes if slopes is None or slopes.ndim == 1 else slopes[b]
            results = expected(q[None, i], k[None, j], v[None, j], own, **options)
            out[i], lse[:, i] = (result[0] for result in results)
        return out, lse

    assert_matches(ours, reference, *inputs)


def test_ragged_batches(routed):
    for seed in seeds(routed, 24, 5):
        check_ragged(routed, random.Random(seed))


@pytest.mark.devices("cpu", "emulator")
def test_rows_outside_every_sequence_have_no_sink(routed):
    offsets, lengths, rows = routed.ints([1, 5, 9]), routed.ints([2, 4]), ([1, 2], [5, 6, 7, 8])

    def ours(x, sinks):
        options = {"seqused_q": lengths, "seqused_k": lengths, "return_softmax_lse": True}
        return flash_attn_varlen_func(x, x, x, offsets, offsets, s_aux=sinks, **options)

    def reference(x, sinks):
        out, lse = torch.zeros_like(x), x.new_full((2, 12), -torch.inf)
        for own in rows:
            scores = torch.einsum("ihd,jhd->hij", x[own], x[own]) / 4
            total = scores.logsumexp(-1).logaddexp(sinks[:, None])
            out[own] = torch.einsum("hij,jhd->ihd", (scores - total[..., None]).exp(), x[own])
            lse[:, own] = total
        return out, lse

    x = routed.randn(12, 2, 16, dtype=dtype_for(routed, random.Random(0)))
    assert_matches(ours, reference, x / 2, routed.randn(2, dtype=torch.float32))


@pytest.mark.parametrize("ragged", [False, True])
def test_dropout_reports_the_weights_that_it_used(routed, ragged):
    def call(q, k, v):
        torch.manual_seed(1)
        options = {"dropout_p": 0.25, "causal": True, "return_attn_probs": True}
        if not ragged:
            return flash_attn_func(q, k, v, **options)
        offsets = routed.ints([0, 40, 80]), routed.ints([0, 50, 100])
        out, lse, probs = flash_attn_varlen_func(
            *(t.flatten(0, 1) for t in (q, k, v)), *offsets, 40, 50, **options
        )
        return out.unflatten(0, (2, 40)), lse.unflatten(1, (2, 40)).transpose(0, 1), probs

    q, k, v = routed.qkv(40, 50, batch=2, heads=2)
    probs = call(q, k, v)[2]
    assert ((probs < 0).sum() / (probs != 0).sum()).item() == pytest.approx(0.25, abs=0.03)
    one_hot = torch.eye(50, device=q.device)[None, :, None].expand(2, 50, 2, 50)
    assert_near(probs.abs(), expected(q, k, one_hot, causal=True)[0].transpose(1, 2), q.dtype)
    assert_matches(
        lambda *inputs: call(*inputs)[:2],
        lambda *inputs: expected(*inputs, gate=(probs > 0) / 0.75, causal=True),
        *(q, k, v),
    )


@pytest.mark.devices("cpu", "cuda")
def test_packed_forms_are_the_plain_ones(device):
    qkv, offsets = device.randn(1, 30, 3, 2, 16), device.ints([0, 11, 30])
    q, k, v = qkv.unbind(2)
    dense = flash_attn_func(q, k, v, 0.0, 0.5, True)
    assert_identical(flash_attn.flash_attn_qkvpacked_func(qkv, 0.0, 0.5, True), dense)
    assert_identical(flash_attn.flash_attn_kvpacked_func(q, qkv[:, :, 1:], 0.0, 0.5, True), dense)
    assert_identical(
        flash_attn.flash_attn_qkvpacked_func(qkv.flatten(2, 3), 0.0, 0.5, True, num_heads_q=2),
        dense,
    )
    lengths = offsets, offsets, 19, 19
    ragged = flash_attn_varlen_func(q[0], k[0], v[0], *lengths, causal=True)
    assert_identical(
        flash_attn.flash_attn_varlen_qkvpacked_func(qkv[0], offsets, 19, causal=True), ragged
    )
    assert_identical(
        flash_attn.flash_attn_varlen_kvpacked_func(q[0], qkv[0, :, 1:], *lengths, causal=True),
        ragged,
    )


@pytest.mark.devices("cpu", "cuda")
def test_each_interface_keeps_its_own_diagonal(device):
    def seen(attend, m, n, row):
        q, k, _ = device.qkv(m, n, d=16)
        v = torch.eye(n, 16, dtype=q.dtype, device=q.device)[None, :, None]
        return attend(q, k, v)[0, row, 0].nonzero().flatten().tolist()

    def sdpa(*inputs):
        inputs = (t.transpose(1, 2) for t in inputs)
        return attile.scaled_dot_product_attention(*inputs, is_causal=True).transpose(1, 2)

    assert seen(sdpa, 2, 5, row=0) == [0]
    assert seen(lambda *x: flash_attn_func(*x, causal=True), 2, 5, row=0) == [0, 1, 2, 3]
    assert seen(lambda *x: flash_attn_func(*x, window_size=(2, 0)), 5, 5, row=4) == [2, 3, 4]
    window = torch.tensor([1, 0])
    assert seen(lambda *x: flash_attn_func(*x, window_size=window), 5, 5, row=4) == [3, 4]


@pytest.mark.devices("cpu")
def test_bad_arguments_are_errors(device):
    q, k, v = device.qkv(8, 8, heads=2)
    offsets = device.ints([0, 3, 8])
    with pytest.raises(attile.Error, match="same type"):
        flash_attn_func(q, k.float(), v)
    with pytest.raises(attile.Error, match=r"slopes must be \[H\] or \[B, H\]"):
        flash_attn_func(q, k, v, alibi_slopes=torch.ones(3))
    with pytest.raises(attile.Error, match="rate of dropout"):
        flash_attn_func(q, k, v, dropout_p=-0.1)
    with pytest.raises(attile.Error, match="length must fit"):
        flash_attn_varlen_func(q[0], k[0], v[0], offsets, offsets, 5, 5, seqused_k=offsets[1:])
