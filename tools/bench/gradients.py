"""Backward passes as workloads. One counts as 2.5 times the work of its forward pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor

import attile
from variants import KERNELS, Function, Variant, dense, load
from workloads import Errors, Inputs, Results, relative_error

JUDGED_ROWS = 2048
"""How many queries the float64 reference takes at a time."""


class Plain(Variant):
    """A shape of the dense set."""

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.shape.label

    @property
    def kernel(self) -> attile.Kernel:
        module = load(KERNELS)
        kernel: attile.Kernel = module.causal if self.shape.causal else module.full
        return kernel

    def mask(self, *tables: Tensor) -> Function:
        return super().mask() if self.shape.causal else lambda b, h, i, j: (j >= 0) & (i >= 0)

    def shrunk(self) -> Self:
        return replace(self, shape=self.shape.shrunk())


@dataclass(frozen=True)
class Backward:
    """The gradients of q, k and v; if it is `learned`, also that of the variant's table."""

    variant: Variant
    learned: bool = False

    @property
    def label(self) -> str:
        return self.variant.label

    @property
    def flop(self) -> float:
        return 2.5 * self.variant.flop

    def inputs(self, device: str) -> Inputs:
        """Those of the variant, and then the gradient of its result."""
        inputs = self.variant.inputs(device)
        for tensor in inputs[: 3 + self.learned]:
            tensor.requires_grad_()
        return *inputs, torch.randn_like(inputs[2])

    def gated(self) -> dict[str, Self]:
        return {kind: replace(self, variant=it) for kind, it in self.variant.gated().items()}

    def judge(self, inputs: Inputs) -> Callable[[Results], Errors]:
        *given, incoming = (self._first_head(tensor.detach()) for tensor in inputs)
        exact = [tensor.double() if tensor.is_floating_point() else tensor for tensor in given]
        leaves = [tensor.requires_grad_() for tensor in exact[: 3 + self.learned]]
        attend = partial(dense, mask=self.variant.mask(*exact[3:]))
        expected = [torch.zeros_like(leaf) for leaf in leaves]
        queries = torch.arange(incoming.shape[1], device=incoming.device)
        for rows in torch.split(queries, JUDGED_ROWS):
            out = self.variant.define(partial(attend, rows=rows), *exact)
            parts = torch.autograd.grad(out, leaves, incoming[:, rows].double())
            expected = [total + part for total, part in zip(expected, parts, strict=True)]

        def measure(gradients: Results) -> Errors:
            errors = map(relative_error, map(self._first_head, gradients), expected)
            return dict(zip(("dq", "dk", "dv", "table"), errors, strict=False))

        return measure

    def shrunk(self) -> Self:
        return replace(self, variant=self.variant.shrunk())

    def _first_head(self, tensor: Tensor) -> Tensor:
        """Of the first sequence; but a learned table may sum over all of them."""
        batch, shape = None if self.learned else 1, self.variant.shape
        if tensor.shape[1:3] == (shape.length, shape.heads):
            return tensor[:batch, :, :1]
        return tensor[:batch, :1] if tensor.ndim == 4 else tensor[:1]


class BackwardOf:
    """A contender that runs `forward` once for each new set of inputs, and then only backward."""

    def __init__(self, forward: Callable[..., Results]) -> None:
        self._forward = forward
        self._incoming: Tensor | None = None

    def __call__(self, *inputs: Tensor) -> Results:
        *given, incoming = inputs
        if incoming is not self._incoming:
            self._out, self._incoming = self._forward(*given), incoming
        leaves = [tensor for tensor in given if tensor.requires_grad]
        return torch.autograd.grad(self._out, leaves, incoming, retain_graph=True)
