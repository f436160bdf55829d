"""The built-in library, with a module for each of its files.

A kernel imported from one can be called on tensors; anything in it can be used inside a kernel.
"""

import sys
from functools import cache
from types import ModuleType
from typing import Any

from attile import _native
from attile._kernel import Kernel, Loaded
from attile._symbol import stand_in


@cache
def _member(module: str, name: str) -> Any:
    symbol = stand_in(module, name)
    for entry in _native.load(module.rpartition(".")[2].encode()):
        if entry[0] == name:
            return Kernel(Loaded(*entry, definition=symbol))
    return symbol


class _LibraryFile(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return _member(self.__name__, name)


for _name in _native.library_names():
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = _LibraryFile(f"{__name__}.{_name}")
