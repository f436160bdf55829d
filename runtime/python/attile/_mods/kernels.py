"""Kernels made of a library function and two traced mods."""

from functools import lru_cache
from typing import Any

from torch import Tensor

from attile._kernel import Kernel
from attile._mods.source import Step, function_source
from attile._mods.tracing import Trace
from attile._module import compile

Steps = tuple[Step, ...]
MOST_KERNELS = 256


def kernel_source(
    function: str, parameters: str, score: Steps, mask: Steps, constant: tuple[bool, ...]
) -> str:
    score_lines, score_captured = function_source("score", score)
    mask_lines, mask_captured = function_source("mask", mask)
    captured = "".join(
        f", {name}: constexpr" if is_constant else f", {name}"
        for name, is_constant in zip(score_captured + mask_captured, constant, strict=True)
    )
    body = [*score_lines, *mask_lines, f"return {function}(score, mask, {parameters})"]
    return "\n".join(
        [
            f"from attile.kernels.pytorch import shared_axis, wrapped, {function}",
            "@kernel",
            f"def {function}_attention({parameters}{captured}):",
            *(f"    {line}" for line in body),
        ]
    )


@lru_cache(MOST_KERNELS)
def kernel_for(*description: Any) -> Kernel:
    [kernel] = compile(kernel_source(*description), "<mods>")
    return kernel


class Family:
    """The kernel for mods that differ only in what they capture.

    A number is a constant until it first changes. So `// 128` is cheap and skips tiles exactly,
    while a temperature that changes at each step compiles only twice.
    """

    def __init__(self, *description: Any) -> None:
        self.description = description
        self.state: tuple[dict[int, object], Kernel] | None = None

    def kernel(self, captured: tuple[Any, ...]) -> Kernel:
        if self.state is None:
            constants = {n: x for n, x in enumerate(captured) if not isinstance(x, Tensor)}
        else:
            known, kernel = self.state
            constants = {n: x for n, x in known.items() if captured[n] == x}
            if len(constants) == len(known):
                return kernel
        constant = tuple(n in constants for n in range(len(captured)))
        self.state = constants, kernel_for(*self.description, constant)
        return self.state[1]


family_of = lru_cache(MOST_KERNELS)(Family)


class Modded:
    """A function of the library's `pytorch`, whose first parameters are `score` and `mask`."""

    def __init__(self, function: str, parameters: str) -> None:
        self.function, self.parameters = function, parameters

    def __call__(self, score: Trace, mask: Trace, *arguments: object) -> Any:
        description = self.function, self.parameters, score.steps, mask.steps
        captured = score.captured + mask.captured
        return family_of(*description).kernel(captured)(*arguments, *captured)
