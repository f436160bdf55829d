"""Kernels made of a library function and two traced mods."""

from functools import lru_cache
from typing import Any, NamedTuple

from torch.compiler import is_dynamo_compiling

from attile._kernel import Kernel
from attile._mods.source import Step, function_source
from attile._mods.tracing import Mod, Trace, trace
from attile._module import compile

Steps = tuple[Step, ...]
MOST_KERNELS = 256


def kernel_source(modded: "Modded", score: Steps, mask: Steps, constant: tuple[bool, ...]) -> str:
    function, parameters, _ = modded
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
def kernel_for(modded: "Modded", *mods: Any) -> Kernel:
    [kernel] = compile(kernel_source(modded, *mods), "<mods>")
    return kernel.with_options(deterministic=modded.deterministic)


class Family:
    """The kernel for mods that differ only in what they capture.

    A number is a constant until it first changes. So `// 128` is cheap and skips tiles exactly,
    while a temperature that changes at each step compiles only twice.
    """

    def __init__(self, *description: Any) -> None:
        self.description = description
        self.state: tuple[dict[int, float], Kernel] | None = None

    def kernel(self, captured: tuple[Any, ...]) -> Kernel:
        # The symbolic numbers of `torch.compile` are of other types, and so never constants.
        numbers = {n: x for n, x in enumerate(captured) if type(x) in (bool, int, float)}
        if self.state is not None and self.state[0].items() <= numbers.items():
            return self.state[1]
        constants = dict(numbers.items() & self.state[0].items()) if self.state else numbers
        constant = tuple(n in constants for n in range(len(captured)))
        self.state = constants, kernel_for(*self.description, constant)
        return self.state[1]


family_of = lru_cache(MOST_KERNELS)(Family)


class Modded(NamedTuple):
    """A function of the library's `pytorch`, whose first parameters are `score` and `mask`."""

    function: str
    parameters: str
    deterministic: bool = False

    def attend(self, score: Mod | Trace | None, mask: Mod | Trace | None, *arguments: Any) -> Any:
        device = arguments[0].device
        if is_dynamo_compiling():
            from attile._dynamo import call_recorded, recorded

            mods = recorded(score, "score", device), recorded(mask, "mask", device)
            return call_recorded((*self,), mods, *arguments)
        score, mask = trace(score, "score", device), trace(mask, "mask", device)
        family = family_of(self, score.steps, mask.steps)
        captured = score.captured + mask.captured
        return family.kernel(captured)(*arguments, *captured)
