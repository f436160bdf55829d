"""Joins a kernel's two derived passes to PyTorch's autograd."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from attile._native import Error

if TYPE_CHECKING:
    from attile._kernel import Kernel


@dataclass
class Call:
    """What both passes know of a call, apart from its values."""

    forward: "Kernel"
    names: tuple[str, ...]
    """Of the values, in the order in which they were given."""
    wanted: tuple[str, ...]
    """In the order of the parameters."""
    is_tuple: bool = False


class Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *values: object) -> tuple[Tensor, ...]:
        arguments = dict(zip(call.names, values, strict=True))
        outputs, saved, call.is_tuple = call.forward._call_saving(**arguments)
        results = outputs[: len(outputs) - saved]
        ctx.call, ctx.saved = call, saved
        ctx.others = {name: it for name, it in arguments.items() if not isinstance(it, Tensor)}
        tensors = (it for it in values if isinstance(it, Tensor))
        ctx.save_for_backward(*tensors, *outputs[len(results) :])
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        call, tensors = ctx.call, ctx.saved_tensors
        names = [name for name in call.names if name not in ctx.others]
        names += [f"saved{index}" for index in range(ctx.saved)]
        arguments = {**ctx.others, **dict(zip(names, tensors, strict=True))}
        for index, gradient in enumerate(incoming):
            if gradient is not None:
                arguments[f"grad_result{index}"] = gradient.resolve_neg()
        backward = call.forward.backward(len(incoming), ctx.saved)
        if torch.is_grad_enabled():
            gradients = Final.apply(backward, tuple(arguments), *arguments.values())  # type: ignore[no-untyped-call]
        else:
            gradients = backward(**arguments)
        return None, *map(dict(zip(call.wanted, gradients, strict=True)).get, call.names)


class Final(torch.autograd.Function):
    """A backward pass under `create_graph`: only differentiating it again is an error."""

    @staticmethod
    def forward(ctx: Any, backward: "Kernel", names: tuple[str, ...], *values: object) -> Any:
        ctx.kernel_name = backward.__name__
        return backward(**dict(zip(names, values, strict=True)))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> None:
        raise Error(f"{ctx.kernel_name} has no gradient: Attile has no second derivatives")


def record(kernel: "Kernel", args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    """Calls `kernel`, one of whose tensors needs a gradient."""
    parameters = kernel._parameter_names()
    arguments = {**dict(zip(parameters, args, strict=False)), **kwargs}
    if len(arguments) < len(args) + len(kwargs):
        # The runtime has the words for an argument that is given twice, or is one too many.
        with torch.no_grad():
            return kernel(*args, **kwargs)
    wanted = tuple(
        name for name in parameters if getattr(arguments.get(name), "requires_grad", False)
    )
    call = Call(kernel.forward(*wanted), tuple(arguments), wanted)
    results = Recorded.apply(call, *arguments.values())  # type: ignore[no-untyped-call]
    return results if call.is_tuple else next(iter(results), None)
