"""What is timed: the inputs, the work they stand for, and their float64 results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self, TypeVar

import torch
from torch import Tensor

Inputs = tuple[Tensor, ...]
Results = Tensor | tuple[Tensor, ...]
Errors = dict[str, float]
Scores = Literal["normal", "peaked", "sink"]

SAMPLED_ROWS = 128
SAMPLED_HEADS = 4


class Shrinkable(Protocol):
    def shrunk(self) -> Self:
        """A version small enough for the CPU."""


Shape = TypeVar("Shape", bound=Shrinkable)


def fitted(workload: Shape, device: str) -> Shape:
    return workload.shrunk() if device == "cpu" else workload


class Workload(Shrinkable, Protocol):
    @property
    def label(self) -> str: ...

    @property
    def flop(self) -> float: ...

    def inputs(self, device: str) -> Inputs: ...

    def gated(self) -> dict[str, Self]:
        """The variants on which accuracy is measured, by name."""

    def judge(self, inputs: Inputs) -> Callable[[Results], Errors]:
        """A function that measures results against float64, on sampled rows."""


def sample_rows(count: int, device: torch.device) -> Tensor:
    """Random rows, with the first and the last."""
    return torch.cat([torch.tensor([0, count - 1]), torch.randperm(count)[:SAMPLED_ROWS]]).to(
        device
    )


def relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual.double() - expected).square().sum().div(expected.square().sum()).sqrt())


@dataclass(frozen=True)
class Attention:
    batch: int
    length: int
    heads: int
    key_size: int
    value_size: int
    causal: bool = False
    dtype: torch.dtype = torch.bfloat16
    scores: Scores = "normal"

    @property
    def label(self) -> str:
        size = "/".join(map(str, dict.fromkeys([self.key_size, self.value_size])))
        length = self.length if self.length % 1024 else f"{self.length // 1024}k"
        return f"D={size} {'causal' if self.causal else 'full'} {length}"

    @property
    def flop(self) -> float:
        pairs = self.length * (self.length + 1) / 2 if self.causal else self.length**2
        return 2 * (self.key_size + self.value_size) * pairs * self.batch * self.heads

    def inputs(self, device: str) -> Inputs:
        q, k, v = (
            torch.randn(self.batch, self.length, self.heads, size, dtype=self.dtype, device=device)
            for size in (self.key_size, self.key_size, self.value_size)
        )
        if self.scores == "peaked":
            k *= 6
        elif self.scores == "sink":
            # Every query scores the first key about 14 above the others.
            q[..., 0], k[..., 0] = 4, 0
            k[:, 0, :, 0] = 14 / 4 * self.key_size**0.5
        return q, k, v

    def gated(self) -> dict[str, Self]:
        kinds: list[Scores] = ["normal", "peaked", "sink"]
        return {kind: replace(self, scores=kind) for kind in kinds}

    def judge(self, inputs: Inputs) -> Callable[[Results], Errors]:
        device = inputs[0].device
        rows = sample_rows(self.length, device)
        b = torch.linspace(0, self.batch - 1, SAMPLED_HEADS, device=device).round().long()
        h = torch.linspace(0, self.heads - 1, SAMPLED_HEADS, device=device).round().long()
        q, k, v = (tensor[b, :, h].double() for tensor in inputs)
        scores = q[:, rows] @ k.mT * self.key_size**-0.5
        if self.causal:
            scores.masked_fill_(
                torch.arange(self.length, device=device) > rows[:, None], -torch.inf
            )
        expected, expected_lse = scores.softmax(-1) @ v, scores.logsumexp(-1)

        def measure(results: Results) -> Errors:
            out, *lse = results if isinstance(results, tuple) else (results,)
            errors = {"out": relative_error(out[b, :, h][:, rows], expected)}
            if lse and self.scores == "normal":
                errors["lse"] = float((lse[0][b, h][:, rows] - expected_lse).abs().max())
            return errors

        return measure

    def shrunk(self) -> Self:
        return replace(self, batch=1, heads=1, length=16 + self.length.bit_length())


@dataclass(frozen=True)
class Product:
    size: int

    @property
    def label(self) -> str:
        return f"{self.size} cubed"

    @property
    def flop(self) -> float:
        return 2 * self.size**3

    def inputs(self, device: str) -> Inputs:
        return tuple(torch.randn(2, self.size, self.size, dtype=torch.bfloat16, device=device))

    def gated(self) -> dict[str, Self]:
        return {"normal": self}

    def judge(self, inputs: Inputs) -> Callable[[Results], Errors]:
        a, b = inputs
        rows = sample_rows(self.size, a.device)
        expected = a[rows].double() @ b.double()

        def measure(results: Results) -> Errors:
            assert isinstance(results, Tensor)
            return {"out": relative_error(results[rows], expected)}

        return measure

    def shrunk(self) -> Self:
        return replace(self, size=64)
