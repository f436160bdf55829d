"""Every construct of the language, on every route. Data are whole numbers where that is exact."""

from pathlib import Path

import pytest
import torch

import attile
from reference import assert_identical, assert_within, attention, roundoff

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]
INTEGERS = [torch.int64, torch.int32, torch.int8, torch.uint8]


@pytest.fixture(scope="module")
def kernels():
    return attile.load(Path(__file__).with_name("constructs.attile"))


def whole(device, *shape, dtype=torch.bfloat16):
    """Small whole numbers."""
    least = 0 if dtype in (torch.uint8, torch.bool) else -2
    return torch.randint(least, 3, shape, device=device.memory).to(dtype)


def attend(q, k, v):
    """The result and its magnitude, for one head."""
    expected = attention(*(t[None, :, None] for t in (q, k, v)), scale=1 / 8)
    return expected.out[0, :, 0], expected.magnitude[0, :, 0]


def assert_attends(actual, q, k, v):
    out, magnitude = attend(q, k, v)
    assert_within(actual, out, 2 * roundoff(v.dtype) * magnitude)


def test_two_softmaxes_in_a_loop(device, kernels):
    q1, q2, k1, k2, v = (device.randn(n, 64) for n in (130, 130, 200, 200, 200))
    (x, x_size), (y, y_size) = attend(q1, k1, v), attend(q2, k2, v)
    out = device.run(kernels.differential, q1, k1, q2, k2, v)
    assert_within(out, x - y / 2, 2 * roundoff(v.dtype) * (x_size + y_size / 2))


def test_two_products_in_a_score(device, kernels):
    q, k, v = device.randn(130, 96), device.randn(200, 96), device.randn(200, 64)
    out = device.run(kernels.two_products, q[:, :64], k[:, :64], q[:, 64:], k[:, 64:], v)
    assert_attends(out, q, k, v)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    "name", ["nested_loops", "two_sources", "running_softmax", "second_loop", "whole_softmax"]
)
def test_attention_written_another_way(device, kernels, name, dtype):
    q, k, v = (device.randn(*shape, dtype=dtype) for shape in ((70, 80), (150, 80), (150, 48)))
    assert_attends(device.run(getattr(kernels, name), q, k, v), q, k, v)


def test_softmaxes_under_run_time_branches(device, kernels):
    q, k, v = (device.randn(n, 64) for n in (70, 250, 250))
    modes = device.ints([1, 0, 2, 1])
    out, plain_lse, lse = device.run(kernels.branching_softmax, q, k, v, modes)
    plain, negated = (modes.repeat_interleave(64)[:250] == mode for mode in (1, 2))
    (x, x_size), (y, y_size) = attend(q, k[plain], v[plain]), attend(-q, k[negated], v[negated])
    assert_within(out, x + y, 2 * roundoff(v.dtype) * (x_size + y_size))
    s = q.double() @ k.double().T / 8
    assert_within(plain_lse, s[:, plain].logsumexp(1), 1e-4)
    assert_within(lse, torch.cat([s[:, plain], -s[:, negated]], 1).logsumexp(1), 1e-4)


@pytest.mark.parametrize(("dtype", "chunk"), [(torch.float16, 64), (torch.float32, 20)], ids=str)
def test_chunked_linear_attention(device, kernels, dtype, chunk):
    q, k, v = whole(device, 3, 2, 150, 32, dtype=dtype)
    expected = (q.double() @ k.double().mT).tril() @ v.double()
    assert_identical(device.run(kernels.linear_attention, q, k, v, chunk).double(), expected)


@pytest.mark.parametrize(
    ("dtype", "batch", "rows", "depth"),
    [(dtype, (), 7, 23) for dtype in FLOATS] + [(torch.bfloat16, (3,), 16, 16)],
    ids=str,
)
def test_products_in_pinned_tiles(device, kernels, dtype, batch, rows, depth):
    a, b = whole(device, *batch, 30, 80, dtype=dtype), whole(device, *batch, 80, 24, dtype=dtype)
    out = device.run(kernels.product, a, b, rows, depth)
    assert_identical(out.double(), a.double() @ b.double())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(("k", "n"), [(1, 1), (1024, 8), (8, 1024), (300, 300), (1024, 1024)])
def test_products_over_whole_axes(device, kernels, dtype, k, n):
    a, b = whole(device, 3, k, dtype=dtype), whole(device, k, n, dtype=dtype)
    assert_identical(device.run(kernels.whole_product, a, b).double(), a.double() @ b.double())


@pytest.mark.parametrize(
    ("n", "dtype"), [(1, torch.int32), (33, torch.int8), (1000, torch.float16), (1024, FLOATS[0])]
)
def test_sums_along_whole_axes(device, kernels, n, dtype):
    x = whole(device, 5, n, dtype=dtype)
    running, total, low = device.run(kernels.row_statistics, x)
    assert_identical((running, total, low), (x.float().cumsum(1), x.float().sum(1), x.amin(1)))


def test_reductions_across_warps_outside_any_grid(device, kernels):
    x = whole(device, 50, 20, 3, dtype=torch.int32)
    expected = x.sum(), x.amax((0, 2)), (x > -2).all(2)
    assert_identical(device.run(kernels.whole_reductions, x), expected)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.bool], ids=str)
def test_a_page_table_over_strided_pages(device, kernels, dtype):
    pages = whole(device, 4, 16, 49, dtype=dtype)[:, :, 1::2]
    out = device.run(kernels.gather_pages, pages, device.ints([2, -1, 0, 4, 2]), 75)
    padded = torch.cat([pages.double(), torch.zeros_like(pages[:1].double())])
    assert_identical(out.double(), padded[[2, 4, 0, 4, 2]].flatten(0, 1)[:75])


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_atomic_adds(device, kernels, dtype):
    # Four terms to a bin, whose sums even e5m2 holds. Bins -1 and 45 do not exist.
    bins = torch.randperm(4 * 47, device=device.memory) % 47 - 1
    weights = whole(device, len(bins), dtype=dtype)
    expected = torch.zeros(47, device=device.memory).index_add(0, bins + 1, weights.float())
    out = device.run(kernels.histogram, bins, weights, 45)
    assert_identical(out.float(), expected[1:-1].to(dtype).float())


def test_grids_with_scratch_between_them(device, kernels):
    x = whole(device, 150, 70).T
    assert_identical(device.run(kernels.centred, x), 70 * x.float() - x.float().sum(0))


def test_a_ragged_grid_with_an_assertion(device, kernels):
    with pytest.raises(attile.Error, match="offsets must rise"):
        device.run(kernels.segment_numbers, device.ints([0, 9, 4]), 10)
    out = device.run(kernels.segment_numbers, device.ints([2, 2, 5000, 5003]), 5004)
    assert out.tolist() == [-1] * 2 + [1] * 4998 + [2] * 3 + [-1]


def test_a_grid_under_a_branch_stays_parallel(device, kernels):
    arguments = device.ints([0, 2, 5, 6]), 6, 1
    assert device.run(kernels.segment_numbers, *arguments).tolist() == [0, 0, -1, -1, -1, 2]
    assert "one thread block" not in str(kernels.segment_numbers.explain(*arguments))
    assert "one thread block" in str(kernels.top_level.explain(device.ints([3, 5, 8, 1])))


def test_loads_and_stores_keep_their_order(device, kernels):
    x = device.randn(3, 300)
    expected = torch.stack([row.roll(-times) for row, times in zip(x, (0, 1, 5), strict=True)])
    device.run(kernels.rotate_in_place, x, device.ints([0, 1, 5]))
    assert_identical(x, expected)


def test_control_on_loads_outside_any_grid(device, kernels):
    x = device.ints([3, 5, 8, 1])
    out = device.run(kernels.top_level, x)
    assert x.tolist() == [0, 4, 10, -4]
    assert out.tolist() == [3 + 12, 5 + 12, 8 + 12, 1 + 12]


def test_wide_accesses_of_booleans(device, kernels):
    x = whole(device, 40, 256, dtype=torch.bool)
    assert_identical(device.run(kernels.negated, x), ~x)


@pytest.mark.parametrize("start", [2**28 - 300, 2**31 - 100, 2**40])
def test_sizes_and_positions_past_32_bits(device, kernels, start):
    x = device.ints([3]).expand(start + 100)
    base = sum(range(start - 70, start))
    out = device.run(kernels.far_positions, x, start)
    assert out.tolist() == [base + 210] * 100 + [base] * 100
