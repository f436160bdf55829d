"""Attile source pieced together from Python files, and the way back from its places to theirs."""

import ast
import linecache
import re
from functools import lru_cache
from types import FunctionType
from typing import NamedTuple

from attile._native import Error

Definition = ast.FunctionDef | ast.Lambda


class Line(NamedTuple):
    """A line of the source, and where it stands in the user's file."""

    text: str
    path: str
    number: int
    dedent: int = 0


def error_at(path: str, node: ast.expr | ast.stmt, message: str, remedy: str) -> Error:
    line = linecache.getline(path, node.lineno).rstrip()
    before = line.encode()[: node.col_offset].decode()
    place, caret = f"{path}:{node.lineno}:{len(before) + 1}", re.sub(r"\S", " ", before) + "^"
    return Error(f"{place}: error: {message}\n{line}\n{caret}\nnote: {remedy}")


@lru_cache(maxsize=8)
def _definitions(text: str) -> list[Definition]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]


def _encloses(node: ast.expr, function: FunctionType) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in function.__code__.co_positions()
        if end_column
    )


def find_definition(function: FunctionType) -> Definition:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    # Outer definitions come first, and a lambda's code also lies within those around it.
    for node in reversed(_definitions(text)):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                return node
        elif ("<lambda>", node.lineno) == (code.co_name, code.co_firstlineno) and _encloses(
            node.body, function
        ):
            return node
    raise Error(
        f"cannot find the source of {function.__qualname__} in {code.co_filename}; "
        "define it in a file, or hand its text to attile.compile"
    )


class Excerpt:
    """The text of one function, without its decorators."""

    def __init__(self, function: FunctionType) -> None:
        self.path = function.__code__.co_filename
        self.node = find_definition(function)
        assert self.node.end_lineno
        # The syntax tree counts columns in bytes.
        self._lines = {
            number: bytearray(linecache.getline(self.path, number).rstrip("\n").encode())
            for number in range(self.node.lineno, self.node.end_lineno + 1)
        }

    def flatten(self, node: ast.expr) -> str:
        """Rewrites `a.b` as the name `a_b`, which moves no column, and returns that name."""
        line, span = self._lines[node.lineno], slice(node.col_offset, node.end_col_offset)
        line[span] = re.sub(rb"[.()\s]", b"_", line[span])
        return line[span].decode()

    def defining(self, name: str) -> list[Line]:
        """A top-level statement that binds the function to `name`."""
        node, lines = self.node, self._lines
        if isinstance(node, ast.Lambda):
            del lines[max(lines)][node.end_col_offset :]
            start = len(lines[node.lineno][: node.col_offset].decode())
            lines[node.lineno][: node.col_offset] = b" " * start
            body = [Line(text.decode(), self.path, number) for number, text in lines.items()]
            return [body[0]._replace(text=f"{name} = ("), *body, body[-1]._replace(text=")")]
        lines[node.lineno] = lines[node.lineno].replace(
            b"def " + node.name.encode(), b"def " + name.encode(), 1
        )
        result = []
        for number, text in lines.items():
            dedent = min(node.col_offset, len(text) - len(text.lstrip()))
            result.append(Line(text[dedent:].decode(), self.path, number, dedent))
        return result


def relocate(message: str, path: str, lines: list[Line]) -> str:
    """Rewrites each place in `path`, which holds `lines`, with its quoted line and its caret."""

    def replace(match: re.Match[str]) -> str:
        line = lines[min(int(match["line"]), len(lines)) - 1]
        place = f"{line.path}:{line.number}:{int(match['column']) + line.dedent}{match['text']}"
        if not match["caret"]:
            return place
        quoted = linecache.getline(line.path, line.number).rstrip()
        return f"{place}\n{quoted}\n{quoted[: line.dedent]}{match['caret']}"

    place = re.escape(path) + r":(?P<line>\d+):(?P<column>\d+)(?P<text>:.*|)"
    return re.sub(place + r"(\n.*\n(?P<caret>[ \t]*\^.*))?", replace, message)
