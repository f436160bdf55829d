"""Joins a kernel's two derived passes to PyTorch's autograd."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from attile._native import Error

if TYPE_CHECKING:
    from attile._kernel import Kernel

Arguments = dict[str, Any]


def needing_gradients(kernel: "Kernel", arguments: Arguments) -> list[str]:
    """In the order of the parameters."""
    return [
        name for name in kernel._parameters if getattr(arguments.get(name), "requires_grad", False)
    ]


def gradients_of(
    forward: "Kernel",
    arguments: Arguments,
    saved: Sequence[Tensor],
    incoming: Sequence[Tensor | None],
) -> dict[str, Tensor]:
    """Runs the backward pass of a call of `forward`."""
    backward = forward.backward(len(incoming), len(saved))
    added = (*saved, *(it if it is None else it.resolve_neg() for it in incoming))
    arguments = arguments | dict(zip(backward._parameters[-len(added) :], added, strict=True))
    if torch.is_grad_enabled():
        gradients = Final.apply(backward, tuple(arguments), *arguments.values())  # type: ignore[no-untyped-call]
    else:
        gradients = backward(**arguments)
    return dict(zip(forward._wanted, gradients, strict=True))


@dataclass
class Call:
    """What both passes know of a call, apart from its tensors."""

    forward: "Kernel"
    arguments: Arguments
    """With None for each tensor."""
    tensors: list[str]
    is_tuple: bool = False


class Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        arguments = call.arguments | dict(zip(call.tensors, tensors, strict=True))
        outputs, saved, call.is_tuple = call.forward._call_saving(arguments, torch.empty)
        results = outputs[: len(outputs) - saved]
        ctx.call = call
        ctx.save_for_backward(*tensors, *outputs[len(results) :])
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        call, tensors = ctx.call, ctx.saved_tensors
        arguments = call.arguments | dict(zip(call.tensors, tensors, strict=False))
        found = gradients_of(call.forward, arguments, tensors[len(call.tensors) :], incoming)
        return None, *map(found.get, call.tensors)


class Final(torch.autograd.Function):
    """A backward pass under `create_graph`: only differentiating it again is an error."""

    @staticmethod
    def forward(ctx: Any, backward: "Kernel", names: tuple[str, ...], *values: object) -> Any:
        ctx.kernel_name = backward.__name__
        return backward(**dict(zip(names, values, strict=True)))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> None:
        raise Error(f"{ctx.kernel_name} has no gradient: Attile has no second derivatives")


def record(kernel: "Kernel", arguments: Arguments) -> Any:
    """Calls `kernel`, one of whose tensors needs a gradient."""
    tensors = {name: it for name, it in arguments.items() if isinstance(it, Tensor)}
    forward = kernel.forward(*needing_gradients(kernel, tensors))
    call = Call(forward, arguments | dict.fromkeys(tensors), list(tensors))
    results = Recorded.apply(call, *tensors.values())  # type: ignore[no-untyped-call]
    return results if call.is_tuple else next(iter(results), None)
