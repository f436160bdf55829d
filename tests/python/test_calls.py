"""Loading kernels and calling them from Python."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from attile.kernels.attention import causal

import attile
from reference import assert_attention, assert_identical, attention

SOURCE = '''
@kernel
def affine(x, scale=2.0, shift=None, dtype=f32):
    """Scales and shifts."""
    out = empty(x.shape, dtype)
    for i in grid(tiles(x.shape[0])):
        out[i] = x[i] * scale if shift is None else x[i] * scale + shift
    return out

@kernel
def increment(x):
    for i in grid(tiles(x.shape[0])):
        x[i] += 1

@kernel
def aliases(x):
    out = zeros((2,), i32)
    return out, x, out

@kernel
def positive(x):
    for b in grid(x.shape[0]):
        assert x[b] > 0, "x must be positive"
'''


@pytest.fixture(scope="module")
def module():
    return attile.compile(SOURCE)


@pytest.fixture
def x(device):
    return torch.arange(5.0, device=device.memory)


def test_kernels_are_attributes(module):
    assert [kernel.__name__ for kernel in module] == ["affine", "increment", "aliases", "positive"]
    assert module.affine.__doc__ == "Scales and shifts."
    assert copy.deepcopy(module.affine) is module.affine
    with pytest.raises(AttributeError, match=r"no kernel 'afine'.*affine, increment"):
        _ = module.afine


def test_positional_keyword_and_default_arguments(device, module, x):
    assert_identical(device.run(module.affine, x), x * 2)
    assert_identical(device.run(module.affine, x, 3, 0.5), x * 3 + 0.5)
    assert_identical(device.run(module.affine, shift=np.int32(1), x=x), x * 2 + 1)
    assert_identical(device.run(module.affine, x, np.float32(0.5)), x * 0.5)


@pytest.mark.parametrize(
    "dtype",
    [torch.float16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int64, torch.int8, torch.bool],
    ids=str,
)
def test_dtypes_as_arguments(device, module, x, dtype):
    out = device.run(module.affine, x, dtype=dtype)
    assert out.dtype == dtype
    assert_identical(out.float(), (x * 2).to(dtype).float())


def test_stores_update_an_argument(device, module, x):
    assert device.run(module.increment, x[1::2]) is None
    assert x.tolist() == [0, 2, 2, 4, 4]


def test_a_tensor_returned_twice_is_one_object(device, module, x):
    for first, argument, again in device.run(module.aliases, x), device.run(module.aliases, x=x):
        assert argument is x
        assert first is again
        assert first.tolist() == [0, 0]


def test_calls_leak_no_references(module):
    x = torch.ones(3)
    before = sys.getrefcount(x)
    for _ in range(10):
        module.aliases(x)
        with pytest.raises(TypeError):
            module.affine(x, "two")
    assert sys.getrefcount(x) == before


def test_a_failed_assertion_leaves_the_device_usable(device, module, x):
    with pytest.raises(attile.Error, match="x must be positive"):
        # Outside CUDA there is nothing to wait for, so the next call reports it at the latest.
        [device.run(module.positive, x) for _ in range(2)]
    assert_identical(device.run(module.affine, x), x * 2)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, attile.Error, "missing argument 'x'"),
        ((torch.ones(2), 1, 2, 3, 4), {}, attile.Error, "too many"),
        ((torch.ones(2),), {"scael": 1}, attile.Error, "no parameter 'scael'"),
        ((torch.ones(2),), {"x": 1}, attile.Error, "'x' twice"),
        ((torch.ones(2).double(),), {}, attile.Error, "argument 'x' has the type"),
        ((torch.ones(2, 2),), {}, attile.Error, r"<text>:\d+:\d+: error"),
        ((np.ones(2),), {}, TypeError, "argument 'x' of affine is of type ndarray"),
        ((torch.ones(2),), {"dtype": torch.float64}, TypeError, "argument 'dtype'"),
        ((torch.ones(2), 2**63), {}, OverflowError, "argument 'scale'"),
        ((torch.ones(2, dtype=torch.cfloat).conj().imag,), {}, attile.Error, "resolve_neg"),
    ],
)
def test_bad_calls(module, args, kwargs, error, message):
    with pytest.raises(error, match=message):
        module.affine(*args, **kwargs)


def test_shapes_that_disagree(device):
    q, k, v = device.qkv(8, 8, heads=3, groups=2)
    with pytest.raises(attile.Error, match="multiple of key heads"):
        device.run(causal, q, k, v)
    with pytest.raises(attile.Error, match=r"\bN\b"):
        device.run(causal, k, k, v[:, :7])


def test_a_result_too_large_for_memory(module):
    with pytest.raises(torch.OutOfMemoryError):
        module.affine(torch.ones(1).expand(2**50))


def test_bad_options(module):
    with pytest.raises(ValueError, match="device must be"):
        module.affine.with_options(device="gpu")
    with pytest.raises(attile.Error, match="nonsense"):
        module.affine.with_options(schedule="nonsense=1").ir(torch.ones(3), stage="ptx")
    with pytest.raises(attile.Error, match="no stage 'cubin'"):
        module.affine.ir(torch.ones(3), stage="cubin")


def test_bad_sources(tmp_path):
    with pytest.raises(attile.Error, match=r"missing\.attile"):
        attile.load(tmp_path / "missing.attile")
    with pytest.raises(attile.Error, match=r"mine\.attile:2:\d+: error"):
        attile.compile("@kernel\ndef broken(x:\n", "mine.attile")


def test_a_schedule_override_changes_the_program_and_not_the_result(device):
    q, k, v = device.qkv(150, 300)
    narrow = causal.with_options(schedule="j=32")
    assert "j=32" in narrow.explain(q, k, v).schedule
    assert narrow.ir(q, k, v, stage="fused") != causal.ir(q, k, v, stage="fused")
    assert_attention(device.run(narrow, q, k, v), attention(q, k, v, causal=True))


def test_eight_threads_on_an_uncached_and_then_a_cached_kernel(device):
    kernel = attile.compile(f"{SOURCE}# Only this test, on {device.name}, has this text.").affine
    inputs = [device.randn(100 + thread, dtype=torch.float32) for thread in range(8)]
    for _ in range(2):
        with ThreadPoolExecutor(8) as threads:
            outputs = list(threads.map(lambda x: device.run(kernel, x), inputs))
        assert_identical(outputs, [x * 2 for x in inputs])


@pytest.mark.devices("cpu", "emulator")
def test_autograd_notices_a_store_to_a_saved_tensor(device):
    copy = attile.compile("""
        @kernel
        def copy(source, target):
            for i in grid(tiles(source.shape[0])):
                target[i] = source[i]
    """).copy
    weight, source, target = torch.ones(5, requires_grad=True), torch.zeros(5), torch.ones(5)
    untouched, spoiled = (weight * source).sum(), (weight * target).sum()
    device.run(copy, source, target=target)
    untouched.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spoiled.backward()
    with torch.inference_mode():
        device.run(copy, source, torch.ones(5))
