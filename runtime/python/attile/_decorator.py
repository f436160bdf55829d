"""`@attile.kernel`: a Python function's source, handed to the one front end."""

import inspect
from collections.abc import Callable
from types import FunctionType

from attile import _native
from attile._capture import Capture
from attile._excerpts import Line, relocate
from attile._kernel import Kernel


class Decorated:
    """The origin of a kernel that was written as a Python function."""

    def __init__(self, function: FunctionType) -> None:
        self.name, self.doc = function.__code__.co_name, function.__doc__ or ""
        self.definition: object = function
        self._function = function
        self._path = f"<kernel {self.name}>"
        self._lines: list[Line] = []
        self._handle: _native.Handle | None = None

    def load(self) -> "_native.Handle":
        if self._handle is None:
            self._lines = Capture(self._function).lines
            text = "".join(line.text + "\n" for line in self._lines)
            try:
                [(_, _, self._handle)] = _native.compile(text, self._path.encode())
            except _native.Error as error:
                raise _native.Error(self.locate(str(error))) from None
        return self._handle

    def locate(self, message: str) -> str:
        return relocate(message, self._path, self._lines)


def kernel(function: Callable[..., object]) -> Kernel:
    """Makes a kernel of a function whose body is in the Attile language.

    The constants and functions that it refers to are read once, when it is first used.
    """
    if not inspect.isfunction(function) or function.__code__.co_name == "<lambda>":
        raise TypeError("attile.kernel takes a function defined with def")
    return Kernel(Decorated(function))
