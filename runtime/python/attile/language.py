"""The language's built-in names, for functions under `@attile.kernel`: `al.mma`, `al.f32`."""

from typing import Any

from attile._symbol import stand_in


def __getattr__(name: str) -> Any:
    return stand_in(__name__, name)
