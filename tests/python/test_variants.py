"""The library's masks, biases, sinks and dropout against float64."""

import pytest
import torch
from torch import inf

import attile
from reference import assert_attention, assert_identical, attention, uniform

library = attile.load("attention")
BATCH, HEADS = 2, 2
with_and_without_causal = pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])


@pytest.fixture(params=["fewer queries", "more queries"])
def qkv(request, device):
    short, long, d = (4300, 4700, 128) if device.name == "cuda" else (140, 400, 64)
    m, n = (short, long) if request.param == "fewer queries" else (long // 2, short // 2)
    return device.qkv(m, n, batch=BATCH, heads=HEADS, groups=1, d=d)


def positions(q, k):
    """Where queries stand among the keys, as a column; and the keys, as a row."""
    keys = torch.arange(k.shape[1], device=q.device)
    return torch.arange(k.shape[1] - q.shape[1], k.shape[1], device=q.device)[:, None], keys


def test_sliding_window(device, qkv):
    i, j = positions(*qkv[:2])
    for before, after in ((0, 0), (2, 0), (128, 0), (37, 150), (10**6, 10**6), (-5, 9), (3, -4)):
        results = device.run(library.sliding_window, *qkv, before, after)
        assert_attention(results, attention(*qkv, keep=(j >= i - before) & (j <= i + after)))


def test_prefix(device, qkv):
    i, j = positions(*qkv[:2])
    for lengths in map(device.ints, ([0, len(j) * 7 // 8], [10**6, 33])):
        keep = (j <= i) | (j < lengths.view(-1, 1, 1, 1))
        assert_attention(device.run(library.prefix, *qkv, lengths), attention(*qkv, keep=keep))


def test_chunked(device, qkv):
    i, j = positions(*qkv[:2])
    for size in (1, 50, 128, 10**6):
        keep = (j <= i) & (i // size == j // size)
        assert_attention(device.run(library.chunked, *qkv, size), attention(*qkv, keep=keep))


@with_and_without_causal
def test_document(device, qkv, causal):
    q, k, v = qkv
    q = q[:, : k.shape[1]]
    i, j = positions(q, k)
    runs = (torch.rand(BATCH, len(j), device=device.memory) < 4 / len(j)).cumsum(1)
    for ids in (runs, runs % 2 - 1, torch.randint_like(runs, 5)):
        keep = (ids[:, i] == ids[:, None])[:, None] & ((j <= i) | (not causal))
        results = device.run(library.document, q, k, v, ids.int(), causal)
        assert_attention(results, attention(q, k, v, keep=keep))


@with_and_without_causal
def test_alibi(device, qkv, causal):
    i, j = positions(*qkv[:2])
    slopes = torch.tensor([0.5, 0.004], device=device.memory)
    bias = -slopes.double().view(-1, 1, 1) * (i - j).abs()
    results = device.run(library.alibi, *qkv, slopes, causal)
    assert_attention(results, attention(*qkv, causal=causal, bias=bias))


@with_and_without_causal
def test_relative_position(device, qkv, causal):
    i, j = positions(*qkv[:2])
    for reach in (16, 5000):
        table = device.randn(HEADS, 2 * reach + 1, dtype=torch.float32)
        bias = table.double()[:, (j - i).clamp(-reach, reach) + reach]
        results = device.run(library.relative_position, *qkv, table, causal)
        assert_attention(results, attention(*qkv, causal=causal, bias=bias))


@with_and_without_causal
def test_soft_cap(device, qkv, causal):
    q, k, v = qkv
    for cap in (2.0, 50.0):
        expected = attention(q, 4 * k, v, causal=causal, score=lambda s, c=cap: c * (s / c).tanh())
        assert_attention(device.run(library.soft_cap, q, 4 * k, v, cap, causal), expected)


@with_and_without_causal
def test_sinks(device, qkv, causal):
    q, k, v = qkv
    i, j = positions(q, k)
    with_sink = [torch.nn.functional.pad(t, (0, 0, 0, 0, 0, 1)) for t in (k, v)]
    keep = torch.nn.functional.pad((j <= i) | (not causal), (0, 1), value=True)
    for values in ([5.0, -1.0], [-inf, 30.0]):
        logits = torch.tensor(values, device=device.memory)
        bias = torch.nn.functional.pad(logits.double().view(-1, 1, 1), (len(j), 0))
        results = device.run(library.sinks, q, k, v, logits, causal)
        assert_attention(results, attention(q, *with_sink, keep=keep, bias=bias))


@with_and_without_causal
def test_dropout(device, qkv, causal):
    q, k, v = qkv
    for rate, seed in ((0.1, 1), (0.75, -12345)):
        kept = uniform(seed, BATCH, HEADS, q.shape[1], k.shape[1]).to(q.device) >= rate
        assert kept.double().mean().item() == pytest.approx(1 - rate, abs=0.01)
        results = device.run(library.dropout, q, k, v, rate, seed, causal)
        assert_attention(
            results, attention(q, k, v, causal=causal, gate=kept.double() / (1 - rate))
        )


def shape_of(dimensions, q, k):
    sizes = {"B": BATCH, "H": HEADS, "M": q.shape[1], "N": k.shape[1], "1": 1}
    return [sizes[name] for name in dimensions]


@pytest.mark.parametrize(
    ("dimensions", "dtype", "causal"),
    [
        ("BHMN", torch.bfloat16, False),
        ("HMN", torch.bfloat16, True),
        ("B11N", torch.float32, False),
        ("M1", torch.float32, False),
    ],
    ids=str,
)
def test_dense_bias(device, qkv, dimensions, dtype, causal):
    bias = 3 * device.randn(*shape_of(dimensions, *qkv[:2]), dtype=dtype)
    bias[bias < -4] = -inf
    results = device.run(library.dense_bias, *qkv, bias, causal)
    assert_attention(results, attention(*qkv, causal=causal, bias=bias.double()))


@pytest.mark.parametrize("dimensions", ["BHMN", "MN", "B11N"])
def test_dense_mask(device, qkv, dimensions):
    keep = torch.rand(shape_of(dimensions, *qkv[:2]), device=device.memory) < 0.5
    # Whole tiles that are skipped, and whole tiles that are kept.
    keep[..., 128:256], keep[..., 256:384] = False, True
    assert_attention(device.run(library.dense_mask, *qkv, keep), attention(*qkv, keep=keep))


@pytest.mark.devices("cuda")
def test_a_bias_of_more_than_32_bits_of_elements(device):
    q, k, v = device.qkv(66000, 66000)
    bias = torch.empty(66000, 66000, dtype=torch.bfloat16, device=device.memory).normal_()
    out, lse = device.run(library.dense_bias, q, k, v, bias)
    expected = attention(q[:, -200:], k, v, bias=bias[-200:].double())
    assert_attention((out[:, -200:], lse[..., -200:]), expected)


@pytest.mark.devices("cpu")
def test_dropout_at_a_rate_of_zero_changes_nothing(device):
    qkv = device.qkv(9, 40)
    assert_identical(device.run(library.dropout, *qkv, 0.0, 3), device.run(library.full, *qkv))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("chunked", [0], "size must be positive"),
        ("prefix", [torch.zeros(3, dtype=torch.int32)], "'B'"),
        ("document", [torch.zeros(1, 5, dtype=torch.int32)], "needs a key of its own"),
        ("alibi", [torch.zeros(3)], "'H'"),
        ("sinks", [torch.zeros(3)], "'H'"),
        ("relative_position", [torch.zeros(2, 8)], r"2R \+ 1"),
        ("soft_cap", [0.0], "cap must be positive"),
        ("dropout", [1.0, 0], "less than 1"),
        ("dense_bias", [torch.zeros(5, 7)], "must broadcast"),
        ("dense_bias", [torch.zeros(1, 1, 1, 7, 5)], "at most the four"),
        ("dense_bias", [torch.zeros(7, 5, dtype=torch.bool)], "must hold numbers"),
        ("dense_mask", [torch.zeros(7, 5)], "must be a bool tensor"),
    ],
)
@pytest.mark.devices("cpu")
def test_bad_arguments(device, name, arguments, message):
    with pytest.raises(attile.Error, match=message):
        device.run(getattr(library, name), *device.qkv(7, 5, heads=2), *arguments)
