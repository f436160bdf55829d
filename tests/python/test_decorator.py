"""`@attile.kernel`: what a Python function may refer to, and where its errors point."""

import inspect
import linecache
import math
import re

import attile.kernels.attention
import pytest
import torch
from attile.kernels.attention import attend

import attile
import attile.language as al
import reference
from attile.language import constexpr, tiles
from attile.language import where as select

WINDOW = 20
LIMITS = (-math.inf, 0.5)
TABLE = torch.ones(3)


def near(b, h, i, j):
    return select(j <= i, i - j < WINDOW, False)


@attile.kernel
def windowed(q, k, v):
    """Attends to the last few keys."""
    return attend(q, k, v, mask=near)


@attile.kernel
def mapped(x, sign: constexpr = 1, dtype=torch.float32):
    out = al.empty(x.shape, dtype)
    for i in al.grid(tiles(x.shape[0])):
        value = defined_later(x[i]) * math.pi
        out[i] = value if sign > 0 else -value
    return out


def defined_later(x):
    return al.clamp(x, LIMITS[0], LIMITS[1])


def test_library_functions_helpers_and_constants(device):
    q, k, v = device.qkv(70, 70)
    keep = reference.causal_mask(q, k).triu(1 - WINDOW)
    results = device.run(windowed, q, k, v)
    reference.assert_attention(results, reference.attention(q, k, v, keep=keep))
    assert (windowed.__name__, windowed.__doc__) == ("windowed", "Attends to the last few keys.")


def test_defaults_annotations_attributes_and_later_definitions():
    x = torch.tensor([-1e9, 0.25, 3])
    torch.testing.assert_close(mapped(x), x.clamp(max=0.5) * math.pi)
    torch.testing.assert_close(mapped(x, -1), x.clamp(max=0.5) * -math.pi)


def elementwise(function, times=1):
    @attile.kernel
    def apply(x, factor=times):
        out = al.empty(x.shape, x.dtype)
        for i in al.grid(tiles(x.shape[0])):
            out[i] = function(x[i]) * factor
        return out

    return apply


def test_closures_and_lambdas():
    offset = 3
    add, multiply = (lambda é: é + offset), (lambda x: (lambda y: x * y)(offset))
    x = torch.tensor([1.0, 2.0])
    assert elementwise(add)(x).tolist() == [4, 5]
    assert elementwise(multiply, times=2)(x).tolist() == [6, 12]
    torch.testing.assert_close(elementwise(al.exp)(x), x.exp())


def test_kernels_call_kernels():
    @attile.kernel
    def both(q, k, v):
        return windowed(q, k, v)[0], attile.kernels.attention.full(q, k, v)[0]

    q, k, v = torch.randn(3, 1, 30, 1, 16).bfloat16()
    expected = windowed(q, k, v)[0], attile.load("attention").full(q, k, v)[0]
    torch.testing.assert_close(both(q, k, v), expected)


def assert_points_at(kernel, function, text):
    """The kernel's error has the file, line and column of `text` in `function`, and quotes it."""
    lines, first = inspect.getsourcelines(function)
    index, line = next((n, line.rstrip()) for n, line in enumerate(lines) if text in line)
    column = line.index(text)
    place = f"{inspect.getfile(function)}:{first + index}:{column + 1}: error: "
    with pytest.raises(attile.Error, match=re.escape(place)) as caught:
        kernel(torch.ones(3))
    assert f"\n{line}\n{' ' * column}^" in str(caught.value)
    assert "<kernel" not in str(caught.value)


def test_an_unknown_name_is_reported_at_its_own_line():
    def helper(x):
        return x * math.e + misspelt  # noqa: F821

    assert_points_at(elementwise(helper), helper, "misspelt")


def test_bad_syntax_is_reported_at_its_own_line():
    def loops(x):
        while x:
            pass

    assert_points_at(attile.kernel(loops), loops, "while")


def test_a_captured_tensor_is_refused():
    def helper(x):
        return x + TABLE[0]

    assert_points_at(elementwise(helper), helper, "TABLE")


def test_an_error_in_another_file_names_that_file():
    with pytest.raises(attile.Error, match=r"reference\.py:\d+:\d+: error"):
        elementwise(reference.roundoff)(torch.ones(3))


def test_one_name_for_two_values_is_refused():
    def adding(amount, inner):
        return lambda x: inner(x) + amount

    with pytest.raises(attile.Error, match="has another value"):
        elementwise(adding(1, adding(2, al.abs)))(torch.ones(3))


def test_a_function_without_source():
    scope = {}
    exec("def hidden(x): return x", scope)
    with pytest.raises(attile.Error, match="cannot find the source of hidden"):
        attile.kernel(scope["hidden"])(torch.ones(3))


def test_built_ins_do_not_run_in_python():
    with pytest.raises(TypeError, match="only inside a kernel"):
        al.exp(1.0)


def test_a_notebook_cell_is_a_source(monkeypatch):
    cell = "@attile.kernel\ndef twice(x):\n    return x, x.shape[1]\n"
    entry = len(cell), None, cell.splitlines(keepends=True), "<cell 3>"
    monkeypatch.setitem(linecache.cache, "<cell 3>", entry)
    scope = {"attile": attile}
    exec(compile(cell, "<cell 3>", "exec"), scope)
    with pytest.raises(attile.Error, match=r"<cell 3>:3:\d+: error"):
        scope["twice"](torch.ones(3))
