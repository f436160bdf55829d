"""The manual's ten variants against their definitions in float64."""

import math
import re
import runpy
from pathlib import Path

import pytest
import torch

import attile
from reference import assert_within, attention, causal_mask, roundoff

ROOT = Path(__file__).parents[2]
examples = attile.load(ROOT / "docs/examples/variants.attile")
HEADS = 2


@pytest.fixture
def qkv(device):
    batch, n, d = (2, 4400, 128) if device.name == "cuda" else (1, 280, 64)
    return device.qkv(n, n, batch=batch, heads=HEADS, d=d)


def assert_out(out, expected, magnitude):
    assert_within(out, expected, 3 * roundoff(out.dtype) * magnitude)
    assert (out.double() - expected).norm() <= roundoff(out.dtype) * expected.norm()


def check(out, expected):
    assert_out(out, expected.out, expected.magnitude)


def check_weights(out, q, k, v, weigh):
    """`weigh` turns causal scores into weights, in place of a softmax."""
    scores = torch.einsum("bihd,bjhd->bhij", q.double(), k.double()) / q.shape[3] ** 0.5
    weights = weigh(scores, causal_mask(q, k))
    assert_out(out, *(torch.einsum("bhij,bjhe->bihe", weights, t.double()) for t in (v, v.abs())))


def positions(q):
    j = torch.arange(q.shape[1], device=q.device)
    return j[:, None], j


def per_head(device, *values):
    """As an argument, and against scores."""
    tensor = torch.tensor(values, device=device.memory)
    return tensor, tensor.double().view(-1, 1, 1)


def test_forgetting(device, qkv):
    batch, n, heads, _ = qkv[0].shape
    decay = (device.randn(batch, heads, n, dtype=torch.float32) + 4).sigmoid().log().cumsum(-1)
    bias = decay.double()[..., None] - decay.double()[..., None, :]
    check(device.run(examples.forgetting, *qkv, decay), attention(*qkv, causal=True, bias=bias))


def test_scalable_softmax(device, qkv):
    gains, gain = per_head(device, 0.2, 0.43)
    factor = gain * (positions(qkv[0])[0] + 1).double().log()
    expected = attention(*qkv, causal=True, score=lambda s: s * factor)
    check(device.run(examples.scalable_softmax, *qkv, gains), expected)


def test_kerple(device, qkv):
    (depths, depth), (rates, rate) = per_head(device, 0.5, 2.0), per_head(device, 1.0, 0.1)
    i, j = positions(qkv[0])
    expected = attention(*qkv, causal=True, bias=-depth * (rate * (i - j).abs()).log1p())
    check(device.run(examples.kerple, *qkv, depths, rates), expected)


@pytest.mark.parametrize(("width", "schedule"), [(20, ""), (32, "j=32")])
def test_neighbourhood(device, qkv, width, schedule):
    qkv = [t[:, : t.shape[1] // width * width] for t in qkv]

    def window(size):
        keep = torch.zeros(size, size, dtype=torch.bool, device=device.memory)
        for centre in range(size):
            start = min(max(centre - 2, 0), size - 5)
            keep[centre, start : start + 5] = True
        return keep

    keep = torch.kron(window(qkv[0].shape[1] // width), window(width))
    kernel = examples.neighbourhood.with_options(schedule=schedule)
    check(device.run(kernel, *qkv, width, 2), attention(*qkv, keep=keep))


def test_block_diffusion(device, qkv):
    i, j = (x // 4 for x in positions(qkv[0][:, ::2]))
    noised, clean = torch.cat([j == i, j < i], 1), torch.cat([torch.zeros_like(j < i), j <= i], 1)
    expected = attention(*qkv, keep=torch.cat([noised, clean]))
    check(device.run(examples.block_diffusion, *qkv, 4), expected)


def test_qk_norm(device, qkv):
    q, k, v = 5 * qkv[0], qkv[1] / 3, qkv[2]
    normal = (torch.rms_norm(t.double(), t.shape[3:], eps=1e-6) for t in (q, k))
    check(device.run(examples.qk_norm, q, k, v), attention(*normal, v, causal=True))


def test_latent(device, qkv):
    q, k, v = qkv
    q_rope, k_rope = device.randn(*q.shape[:3], 64), device.randn(*q.shape[:2], 64)
    joined = torch.cat([q, q_rope], 3), torch.cat([k, k_rope[:, :, None].expand_as(q_rope)], 3)
    check(device.run(examples.latent, *qkv, q_rope, k_rope), attention(*joined, v, causal=True))


def test_differential(device, qkv):
    (q1, q2), (k1, k2), v = qkv[0].chunk(2, 3), qkv[1].chunk(2, 3), qkv[2]
    signal, noise = attention(q1, k1, v, causal=True), attention(q2, k2, v, causal=True)
    out = device.run(examples.differential, q1, k1, q2, k2, v, 0.3)
    assert_out(out, signal.out - 0.3 * noise.out, signal.magnitude + 0.3 * noise.magnitude)


def test_sigmoid_attention(device, qkv):
    out = device.run(examples.sigmoid_attention, *qkv)
    check_weights(out, *qkv, lambda s, keep: (s - math.log(s.shape[3])).sigmoid() * keep)


@pytest.mark.parametrize("size", [1, 32])
def test_softpick(device, qkv, size):
    def weigh(s, keep):
        return (s.expm1() * keep).relu() / (s.expm1() * keep).abs().sum(-1, keepdim=True)

    q, k, v = size * qkv[0], *qkv[1:]
    check_weights(device.run(examples.softpick, q, k, v), q, k, v, weigh)


@pytest.mark.devices("cpu", "cuda")
def test_the_readme(device, tmp_path):
    source, script = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    qkv = device.qkv(70, 70, heads=HEADS)
    check(device.run(attile.compile(source).causal, *qkv), attention(*qkv, causal=True))

    script = script.replace("4096", "40").replace('"cuda"', repr(device.memory))
    (tmp_path / "readme.py").write_text(script)
    names = runpy.run_path(str(tmp_path / "readme.py"))
    assert names["out"].grad_fn is not None
