"""Python's stand-ins for names that exist only in Attile source."""

from dataclasses import dataclass
from typing import Any, NoReturn


@dataclass(frozen=True)
class Symbol:
    """A built-in name, or a function or constant of the library."""

    module: str
    name: str

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{self.module}.{self.name} can be called only inside a kernel")


def stand_in(module: str, name: str) -> Any:
    """The front end decides whether the name exists, when a kernel uses it."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return Symbol(module, name)
