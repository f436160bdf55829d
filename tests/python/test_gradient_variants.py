"""The gradients of the library's variants and of the manual's, against float64."""

import math
from pathlib import Path

import pytest
import torch

import attile
from gradients import check_gradients, gradients_of
from reference import assert_identical, attention, causal_mask, uniform

library = attile.load("attention")
examples = attile.load(Path(__file__).parents[2] / "docs/examples/variants.attile")
HEADS = 2
# A head's gradient sums those of all its scores, which cancel along each row.
PER_HEAD = 8


@pytest.fixture
def qkv(device):
    batch, n, d = (2, 1400, 128) if device.name == "cuda" else (1, 200, 64)
    return device.qkv(n, n, batch=batch, heads=HEADS, d=d)


def positions(q):
    j = torch.arange(q.shape[1], device=q.device)
    return j[:, None], j


def floats(device, *values):
    return torch.tensor(values, device=device.memory)


def check_mask(device, kernel, keep, qkv, *more):
    check_gradients(device, kernel, lambda *it: attention(*it[:3], keep=keep)[:2], *qkv, *more)


def check_score(device, kernel, score, qkv, *more, **options):
    """Causal. `score` takes all the scores, and the arguments that follow q, k and v."""

    def define(q, k, v, *rest):
        return attention(q, k, v, causal=True, score=lambda s: score(s, *rest))[:2]

    return check_gradients(device, kernel, define, *qkv, *more, **options)


def check_weights(device, kernel, weigh, qkv, **options):
    def define(q, k, v):
        scores = torch.einsum("bihd,bjhd->bhij", q, k) / q.shape[3] ** 0.5
        return torch.einsum("bhij,bjhe->bihe", weigh(scores, causal_mask(q, k)), v)

    check_gradients(device, kernel, define, *qkv, **options)


def test_sliding_window(device, qkv):
    i, j = positions(qkv[0])
    check_mask(device, library.sliding_window, (j >= i - 37) & (j <= i + 5), qkv, 37, 5)


def test_prefix(device, qkv):
    i, j = positions(qkv[0])
    check_mask(device, library.prefix, (j <= i) | (j < 140), qkv, device.ints([140] * len(qkv[0])))


@pytest.mark.devices("cpu", "emulator")
def test_chunked(device, qkv):
    i, j = positions(qkv[0])
    check_mask(device, library.chunked, (j <= i) & (i // 50 == j // 50), qkv, 50)


def test_document(device, qkv):
    i, j = positions(qkv[0])
    ids = (j // 70 % 2).int().repeat(len(qkv[0]), 1)
    check_mask(device, library.document, (j <= i) & (ids[0, i] == ids[0, j]), qkv, ids, True)


@pytest.mark.devices("cpu", "emulator")
def test_dense_mask(device, qkv):
    keep = torch.rand(200, 200) < 0.5
    keep[:64, 128:] = keep[7] = False
    check_mask(device, library.dense_mask, keep, qkv, keep)


def test_alibi(device, qkv):
    i, j = positions(qkv[0])

    def score(s, slopes, _):
        return s - slopes.view(-1, 1, 1) * (i - j)

    check_score(device, library.alibi, score, qkv, floats(device, 0.5, 0.004), True, slack=PER_HEAD)


def test_soft_cap(device, qkv):
    check_score(device, library.soft_cap, lambda s, cap, _: cap * (s / cap).tanh(), qkv, 2.0, True)


@pytest.mark.parametrize("deterministic", [False, True])
def test_relative_position(device, qkv, deterministic):
    i, j = positions(qkv[0])
    kernel = library.relative_position.with_options(deterministic=deterministic)
    for reach in 16, 2000:
        table = device.randn(HEADS, 2 * reach + 1, dtype=torch.float32)

        def score(s, table, _, r=reach):
            return s + table[:, (j - i).clamp(-r, r) + r]

        *_, gradient = check_score(device, kernel, score, qkv, table, True)
        assert not gradient[:, reach + 1 :].any()
    if deterministic and device.name == "cuda":
        incoming, first = gradients_of(kernel, (*qkv, table, True))
        assert_identical(gradients_of(kernel, (*qkv, table, True), incoming)[1], first)


@pytest.mark.parametrize(
    ("dimensions", "dtype"),
    [("BHNN", torch.bfloat16), ("NN", torch.bfloat16), ("B11N", torch.float32)],
    ids=str,
)
def test_dense_bias(device, qkv, dimensions, dtype):
    sizes = {"B": len(qkv[0]), "H": HEADS, "N": qkv[0].shape[1], "1": 1}
    bias = device.randn(*map(sizes.get, dimensions), dtype=dtype)
    bias[..., 5::7] = -torch.inf
    check_score(device, library.dense_bias, lambda s, bias, _: s + bias, qkv, bias, True)


def test_a_row_whose_bias_is_huge_and_finite(device, qkv):
    bias = torch.zeros(qkv[0].shape[1], 1, device=device.memory)
    bias[3] = torch.finfo(torch.float32).min

    def define(q, k, v, bias):
        return attention(q, k, v, bias=bias)[:2]

    check_gradients(device, library.dense_bias, define, *qkv, bias, wanted=[2])


def test_sinks(device, qkv):
    def define(q, k, v, logits, _):
        out, lse, _ = attention(q, k, v, causal=True)
        total = lse.logaddexp(logits[:, None])
        return out * (lse - total).exp().mT[..., None], total

    check_gradients(device, library.sinks, define, *qkv, floats(device, 5.0, -1.0), True)


def test_dropout(device, qkv):
    batch, n, _, _ = qkv[0].shape
    gate = (uniform(5, batch, HEADS, n, n).to(device.memory) >= 0.25) / 0.75

    def define(*it):
        return attention(*it[:3], causal=True, gate=gate)[:2]

    check_gradients(device, library.dropout, define, *qkv, 0.25, 5, True)


def test_forgetting(device, qkv):
    batch, n, _, _ = qkv[0].shape
    decay = (device.randn(batch, HEADS, n, dtype=torch.float32) + 4).sigmoid().log().cumsum(-1)

    def score(s, decay):
        return s + decay[..., None] - decay[..., None, :]

    check_score(device, examples.forgetting, score, qkv, decay)


@pytest.mark.devices("cpu", "emulator")
def test_scalable_softmax(device, qkv):
    lengths = (positions(qkv[0])[0] + 1).double().log()

    def score(s, gains):
        return s * gains.view(-1, 1, 1) * lengths

    gains = floats(device, 0.2, 0.43)
    check_score(device, examples.scalable_softmax, score, qkv, gains, slack=PER_HEAD)


@pytest.mark.devices("cpu", "emulator")
def test_kerple(device, qkv):
    i, j = positions(qkv[0])

    def score(s, depth, rate):
        return s - depth.view(-1, 1, 1) * (rate.view(-1, 1, 1) * (i - j).abs()).log1p()

    tables = floats(device, 0.5, 2.0), floats(device, 1.0, 0.1)
    check_score(device, examples.kerple, score, qkv, *tables, slack=PER_HEAD)


@pytest.mark.devices("cpu", "emulator")
def test_neighbourhood(device, qkv):
    i, j = positions(qkv[0])

    def near(query, key, size):
        return (query.clamp(2, size - 3) - key).abs() <= 2

    keep = near(i // 20, j // 20, 10) & near(i % 20, j % 20, 20)
    check_mask(device, examples.neighbourhood, keep, qkv, 20, 2)


@pytest.mark.devices("cpu", "emulator")
def test_block_diffusion(device, qkv):
    i, j = (x // 4 for x in positions(qkv[0][:, ::2]))
    noised, clean = torch.cat([j == i, j < i], 1), torch.cat([torch.zeros_like(j < i), j <= i], 1)
    check_mask(device, examples.block_diffusion, torch.cat([noised, clean]), qkv, 4)


def test_qk_norm(device, qkv):
    def normal(t):
        return torch.rms_norm(t, t.shape[3:], eps=1e-6)

    def define(q, k, v):
        return attention(normal(q), normal(k), v, causal=True).out

    check_gradients(device, examples.qk_norm, define, 5 * qkv[0], qkv[1] / 3, qkv[2])


def test_latent(device, qkv):
    def define(q, k, v, q_rope, k_rope):
        joined = torch.cat([q, q_rope], 3), torch.cat([k, k_rope[:, :, None].expand_as(q_rope)], 3)
        return attention(*joined, v, causal=True).out

    shape = qkv[0].shape
    ropes = device.randn(*shape[:3], 64), device.randn(*shape[:2], 64)
    check_gradients(device, examples.latent, define, *qkv, *ropes)


def test_differential(device, qkv):
    def define(q1, k1, q2, k2, v, balance):
        signal, noise = attention(q1, k1, v, causal=True), attention(q2, k2, v, causal=True)
        return signal.out - balance * noise.out

    (q1, q2), (k1, k2) = qkv[0].chunk(2, 3), qkv[1].chunk(2, 3)
    check_gradients(device, examples.differential, define, q1, k1, q2, k2, qkv[2], 0.3)


def test_sigmoid_attention(device, qkv):
    def weigh(s, keep):
        return (s - math.log(s.shape[3])).sigmoid() * keep

    check_weights(device, examples.sigmoid_attention, weigh, qkv)


@pytest.mark.devices("cpu", "emulator")
def test_softpick(device, qkv):
    def weigh(s, keep):
        return (s.expm1() * keep).relu() / (s.expm1() * keep).abs().sum(-1, keepdim=True)

    check_weights(device, examples.softpick, weigh, qkv, slack=2)


def test_matmul(device):
    a, b = device.randn(150, 200), device.randn(200, 136)
    check_gradients(device, attile.load("matmul").matmul, torch.matmul, a, b)


def test_rms_norm(device):
    def define(x, weight):
        return torch.rms_norm(x, x.shape[1:], weight, 1e-6)

    inputs = device.randn(70, 300, dtype=torch.float32), device.randn(300, dtype=torch.float32)
    check_gradients(device, attile.load("norm").rms_norm, define, *inputs)


@pytest.mark.devices("cpu", "emulator")
def test_paged_and_latent_caches(device):
    table, lengths = device.ints([[3, 0, 1], [2, 0, -1]]), device.ints([40, 20])

    def attend(q, k, v, *_):
        own = lengths.view(-1, 1, 1, 1) - 3 + torch.arange(3)[:, None]
        keys, values = k[table].flatten(1, 2), v[table].flatten(1, 2)
        return attention(q, keys, values, keep=torch.arange(48) <= own)[:2]

    def attend_latent(q, cache, *_):
        return attend(q, cache[:, :, None], cache[:, :, None, :32])

    q, (k, v) = device.randn(2, 3, 4, 64), device.randn(2, 5, 16, 2, 64)
    check_gradients(device, attile.load("paged").causal, attend, q, k, v, table, lengths)
    latent = attile.load("latent").causal
    check_gradients(device, latent, attend_latent, q, k[:, :, 0], table, lengths, None, 32)


@pytest.mark.devices("cpu", "emulator")
def test_8_bit_attention(device, qkv):
    def define(q, k, v, q_scale, k_scale, v_scale):
        scaled = (t * it[:, None, :, None] for t, it in ((q, q_scale), (k, k_scale), (v, v_scale)))
        return attention(*scaled)[:2]

    narrow = (t.to(torch.float8_e4m3fn) for t in qkv)
    scales = 0.5 + torch.rand(3, 1, HEADS)
    check_gradients(device, attile.load("fp8").per_head, define, *narrow, *scales)
