"""Loading Attile source."""

import os
from collections.abc import Iterable, Iterator

from attile import _native
from attile._kernel import Kernel, Loaded


class Module:
    """One source file. Its kernels are its attributes, and iterating over it yields them."""

    def __init__(self, entries: "Iterable[_native.Entry]") -> None:
        vars(self).update({entry[0]: Kernel(Loaded(*entry)) for entry in entries})

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(f"there is no kernel {name!r} in {self!r}", name=name, obj=self)

    def __iter__(self) -> Iterator[Kernel]:
        return iter(vars(self).values())

    def __repr__(self) -> str:
        return f"<attile.Module of {', '.join(vars(self)) or 'no kernels'}>"


def load(path: str | os.PathLike[str]) -> Module:
    """Reads a file, or a name from the built-in library such as "attention"."""
    return Module(_native.load(os.fsencode(path)))


def compile(text: str, path: str | os.PathLike[str] = "<text>") -> Module:
    """Reads source text. Errors name `path`, and imports are looked for beside it."""
    return Module(_native.compile(text, os.fsencode(path)))
