"""Gathers a Python function, and everything that it refers to, into one Attile source."""

import ast
import dis
import inspect
import math
import numbers
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType

import torch

from attile import language
from attile._excerpts import Excerpt, Line, error_at
from attile._kernel import Kernel
from attile._symbol import Symbol

TYPE_NAMES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.bool: "bool",
}
LANGUAGE = "_attile_language"
"""The source's own name for the built-ins, which the user's names cannot shadow."""

Scope = dict[str, object]


def literal(value: object) -> str | None:
    """An expression for a constant, if the language has such a value."""
    match value:
        case None | bool():
            return repr(value)
        case numbers.Integral():
            return repr(int(value))
        case numbers.Real() if math.isfinite(value):
            return repr(float(value))
        case numbers.Real():
            inf = f"{LANGUAGE}.inf"
            return {"inf": inf, "-inf": f"-{inf}", "nan": f"({inf} - {inf})"}[repr(float(value))]
        case torch.dtype() if value in TYPE_NAMES:
            return f"{LANGUAGE}.{TYPE_NAMES[value]}"
        case Symbol(language.__name__, name):
            return f"{LANGUAGE}.{name}"
        case tuple() if None not in (items := [literal(item) for item in value]):
            return f"({''.join(f'{item}, ' for item in items)})"
    return None


def global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from global_names(inner)


def body_scope(function: FunctionType) -> Scope:
    """The values of the names that the body takes from outside, except for built-in ones."""
    code, known = function.__code__, function.__globals__
    scope = {name: known[name] for name in global_names(code) if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    return scope


def references(node: ast.AST, scope: Scope) -> Iterator[tuple[ast.expr, object]]:
    """Each name from `scope`, with as many attributes as Python must look up, and its value."""
    chain = [node]
    while isinstance(chain[0], ast.Attribute):
        chain.insert(0, chain[0].value)
    root, *attributes = chain
    if not (isinstance(root, ast.Name) and root.id in scope):
        for child in ast.iter_child_nodes(node):
            yield from references(child, scope)
        return
    reference: ast.expr = root
    value = scope[root.id]
    for part in attributes:
        assert isinstance(part, ast.Attribute)
        if value is language or part.lineno != part.end_lineno or not hasattr(value, part.attr):
            break
        reference, value = part, getattr(value, part.attr)
    yield reference, value


def signature_references(
    function: FunctionType, arguments: ast.arguments
) -> Iterator[tuple[ast.expr, object]]:
    """What defaults and annotations refer to. The scope that Python read them in may be gone."""
    scope = function.__globals__ | body_scope(function)
    defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for default, value in zip(defaults, values, strict=True):
        yield from (
            [(default, value)] if isinstance(default, ast.Name) else references(default, scope)
        )
    for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
        for node, value in references(argument, scope):
            if value is language or isinstance(value, Symbol):
                yield node, value


class Capture:
    """The source of one kernel: what it refers to first, in an order that defines before use."""

    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        self._bound: Scope = {code.co_name: function}
        start = Line(f"import attile.language as {LANGUAGE}", code.co_filename, code.co_firstlineno)
        self.lines = [start]
        definition = self._define(code.co_name, function)
        self.lines += [start._replace(text="@kernel"), *definition]

    def _define(self, name: str, function: FunctionType) -> list[Line]:
        excerpt, scope = Excerpt(function), body_scope(function)
        node = excerpt.node
        uses = list(signature_references(function, node.args))
        for part in [node.body] if isinstance(node, ast.Lambda) else node.body:
            uses += references(part, scope)
        for use, value in uses:
            self._bind(excerpt, use, value)
        return excerpt.defining(name)

    def _bind(self, excerpt: Excerpt, use: ast.expr, value: object) -> None:
        name, shown = excerpt.flatten(use), ast.unparse(use)
        if isinstance(value, Kernel):
            value = value._origin.definition or value
        if name in self._bound:
            bound = self._bound[name]
            if bound is value or (literal(bound) and literal(bound) == literal(value)):
                return
            message = f"'{shown}' has another value elsewhere in this kernel"
            raise error_at(excerpt.path, use, message, "rename one of the two")
        self._bound[name] = value

        if inspect.isfunction(value):
            definition = self._define(name, value)
            self.lines += definition
            return
        if value is language:
            statement = f"import attile.language as {name}"
        elif text := literal(value):
            statement = f"{name} = {text}"
        elif isinstance(value, Symbol):
            statement = f"from {value.module} import {value.name} as {name}"
        else:
            raise error_at(
                excerpt.path,
                use,
                f"a kernel cannot use '{shown}', which is of type {type(value).__name__}",
                "kernels use numbers, dtypes, tuples and functions; pass tensors as arguments",
            )
        self.lines.append(Line(statement, excerpt.path, use.lineno, use.col_offset))
