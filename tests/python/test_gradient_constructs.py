"""The gradient of each construct of the language, and the errors where there is none."""

from pathlib import Path

import pytest
import torch
from torch import inf

import attile
from gradients import check_gradients, gradients_of
from reference import assert_identical, attention

constructs = attile.load(Path(__file__).with_name("constructs.attile"))
kernels = attile.load(Path(__file__).with_name("gradients.attile"))
pytestmark = pytest.mark.devices("cpu", "emulator")
in_any_order = pytest.mark.parametrize("deterministic", [False, True], ids=["fast", "repeatable"])


def floats(device, *shape):
    return device.randn(*shape, dtype=torch.float32)


def softmax(q, k):
    return (q @ k.T / 8).softmax(-1)


@in_any_order
@pytest.mark.parametrize("name", ["nested_loops", "two_sources", "second_loop", "whole_softmax"])
def test_other_ways_to_write_attention(device, name, deterministic):
    kernel = getattr(constructs, name).with_options(deterministic=deterministic)
    inputs = device.randn(70, 64), device.randn(150, 64), device.randn(150, 32)
    check_gradients(device, kernel, lambda q, k, v: softmax(q, k) @ v, *inputs)


def test_two_softmaxes_into_one_accumulator(device):
    def define(q1, k1, q2, k2, v):
        return (softmax(q1, k1) - 0.5 * softmax(q2, k2)) @ v

    inputs = (device.randn(n, 64) for n in (70, 150, 70, 150, 150))
    check_gradients(device, constructs.differential, define, *inputs)


def test_softmaxes_under_branches(device):
    def define(q, k, v, modes):
        mode, scores = modes.repeat_interleave(64)[:200], q @ k.T / 8
        plain = scores.masked_fill(mode != 1, -inf)
        negated = (-scores).masked_fill(mode != 2, -inf)
        return (plain.softmax(-1) + negated.softmax(-1)) @ v, plain.logsumexp(-1)

    inputs = device.randn(70, 64), device.randn(200, 64), device.randn(200, 32)
    incoming = [floats(device, 70, 32), floats(device, 70)]
    modes = device.ints([1, 0, 2, 1])
    check_gradients(device, constructs.branching_softmax, define, *inputs, modes, incoming=incoming)


@in_any_order
def test_paged_keys(device, variants, deterministic):
    table, lengths = device.ints([[3, 0, 3], [1, 0, -1]]), device.ints([40, 20])

    def define(q, k, v, *_):
        keep = torch.arange(48, device=q.device) < lengths.view(-1, 1, 1, 1)
        return attention(q, k[table].flatten(1, 2), v[table].flatten(1, 2), keep=keep)[:2]

    q, (k, v) = device.randn(2, 9, 1, 32), device.randn(2, 5, 16, 1, 32)
    kernel = variants.paged.with_options(deterministic=deterministic)
    _, dk, _ = check_gradients(device, kernel, define, q, k, v, lengths, table)
    assert not dk[[2, 4]].any()


def test_reductions_and_running_sums(device):
    def define(x):
        return x.cumsum(1), x.sum(1), x.amin(1)

    check_gradients(device, constructs.row_statistics, define, floats(device, 9, 20).round())


def test_ties_share_the_gradient_of_a_running_extreme(device):
    def define(x):
        return x.amax(1), (2 * x).amin(1).clamp(max=0)

    x = floats(device, 9, 300).round() + 0.5
    x[0] = x[0].abs()
    check_gradients(device, kernels.extremes, define, x)


def test_atomic_adds(device):
    def define(bins, weights, count):
        return weights.new_zeros(count).index_add(0, bins[bins < count], weights[bins < count])

    bins = torch.randint(9, (200,), dtype=torch.int32, device=device.memory)
    check_gradients(device, constructs.histogram, define, bins, floats(device, 200), 7)
    check_gradients(device, constructs.centred, lambda x: 9 * x - x.sum(0), floats(device, 9, 70))


@in_any_order
def test_scratch_between_grids(device, deterministic):
    def define(x, w):
        return ((x @ w).tanh() * (x @ w).flip(0)).sum(1)

    kernel = kernels.scratch_between_grids.with_options(deterministic=deterministic)
    check_gradients(device, kernel, define, floats(device, 70, 8), floats(device, 8, 5) / 3)


def test_overwritten_elements_and_a_returned_argument(device):
    def define(x, y):
        out = x * x
        out[:-1:2] = y[:35].sin()
        return out + x * y, x

    check_gradients(device, kernels.overwriting, define, *floats(device, 2, 71))


def test_branches_in_a_scalar_loop(device):
    def define(x, w):
        terms = torch.where(w[:, None] > 0, w[:, None] * x, x.exp())
        return w[0] * x[0] + terms[1::2].sum(0)

    w = torch.tensor([0.5, 2.0, 1.0, -1.0, 0.0, 3.0], device=device.memory)
    check_gradients(device, kernels.scalar_loop, define, floats(device, 6, 70), w)


@in_any_order
def test_a_value_from_outside_an_inner_grid(device, deterministic):
    def define(x, gains, offsets):
        return x * gains.exp().repeat_interleave(offsets.diff())

    kernel = kernels.inner_grid.with_options(deterministic=deterministic)
    inputs = floats(device, 300), floats(device, 3), device.ints([0, 7, 7, 300])
    check_gradients(device, kernel, define, *inputs)


FUNCTIONS = {
    "x / y - x * y": lambda x, y: x / y - x * y,
    "y**x + x**3 + 2**x": lambda x, y: y**x + x**3 + 2**x,
    "x % y + abs(x)": lambda x, y: x % y + x.abs(),
    "minimum(x, y) + clamp(x, -0.5, y)": lambda x, y: x.minimum(y) + x.clamp(min=-0.5).minimum(y),
    "exp(x) + exp2(y) * expm1(x)": lambda x, y: x.exp() + y.exp2() * x.expm1(),
    "log(y) * x + log2(y) + log1p(y)": lambda x, y: y.log() * x + y.log2() + y.log1p(),
    "sqrt(y) * x + rsqrt(y)": lambda x, y: y.sqrt() * x + y.rsqrt(),
    "tanh(x) + sigmoid(y) * softplus(x)": lambda x, y: x.tanh() + y.sigmoid() * x.exp().log1p(),
    "erf(x) + sin(y) * cos(x)": lambda x, y: x.erf() + y.sin() * x.cos(),
    "logaddexp(x, -y)": lambda x, y: x.logaddexp(-y),
}


@pytest.mark.parametrize("formula", FUNCTIONS)
@pytest.mark.devices("cpu")
def test_elementwise_functions(device, formula):
    kernel = attile.compile(f"""
@kernel
def apply(xs, ys):
    out = empty(xs.shape, f32)
    for i in grid(tiles(xs.shape[0])):
        x, y = xs[i], ys[i]
        out[i] = {formula}
    return out
""").apply
    x, y = floats(device, 2, 100)
    check_gradients(device, kernel, FUNCTIONS[formula], x, y.abs() + 0.3)


def test_infinite_derivatives_that_are_not_taken(device):
    x, y = torch.tensor([[0.0, -1.0, 4.0], [-inf, -inf, 0.0]], device=device.memory)
    kernel = kernels.untaken_sides.with_options(device=device.name)
    _, (dx, dy) = gradients_of(kernel, (x, y), [torch.ones_like(x)])
    assert dx.tolist() == pytest.approx([0, 0, 0.5])
    assert dy.tolist() == pytest.approx([0, 0, 3.25])


def test_detach_floor_and_casts(device):
    x = floats(device, 50)
    kernel = kernels.detached.with_options(device=device.name)
    assert_identical(gradients_of(kernel, [x], [torch.ones_like(x)])[1][0], x + 1)


def test_a_scan_is_refused_at_its_line():
    q, k, v = torch.randn(3, 8, 8, requires_grad=True)
    message = r"(?s)constructs.attile:\d+:\d+: error: .*the loop is a scan.*maximum\(peak"
    with pytest.raises(attile.Error, match=message):
        constructs.running_softmax(q, k, v)


def test_a_store_to_an_argument_is_refused_at_its_line():
    x = torch.randn(2, 8, requires_grad=True)
    with pytest.raises(attile.Error, match=r"(?s)stores to an argument.*x\[b, n\] = "):
        constructs.rotate_in_place(x, torch.ones(2, dtype=torch.int32))
