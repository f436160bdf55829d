"""The rest of the library against float64."""

import pytest
import torch
from attile.kernels.matmul import matmul
from attile.kernels.norm import rms_norm

from reference import assert_within, roundoff


def check_product(device, a, b):
    expected, magnitude = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    out = device.run(matmul, a, b)
    assert out.dtype == a.dtype
    assert_within(out, expected, roundoff(a.dtype) * expected.abs() + 2e-6 * magnitude)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(
    "shape", [(256, 320, 512), (200, 136, 264), (1, 77, 3), (5, 0, 7)], ids=str
)
def test_matmul(device, dtype, shape):
    m, k, n = shape
    check_product(device, device.randn(m, k, dtype=dtype), device.randn(k, n, dtype=dtype))


def test_matmul_in_f32(device):
    a, b = (device.randn(*shape, dtype=torch.float32) for shape in ((33, 70), (70, 45)))
    check_product(device, a, b)


def test_matmul_of_transposes(device):
    check_product(device, device.randn(192, 136).T, device.randn(264, 192).T)


@pytest.mark.devices("cuda")
def test_matmul_of_more_tiles_than_multiprocessors(device):
    check_product(device, device.randn(4100, 2048), device.randn(2048, 3000))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("shape", [(70, 1024), (3, 4097), (130, 1)], ids=str)
def test_rms_norm(device, dtype, shape):
    x, weight = device.randn(*shape, dtype=dtype), device.randn(shape[1], dtype=dtype)
    expected = torch.rms_norm(x.double(), shape[1:], weight.double(), eps=1e-3)
    out = device.run(rms_norm, x, weight, eps=1e-3)
    assert_within(out, expected, (roundoff(dtype) + 1e-5) * expected.abs())
