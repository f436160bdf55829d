"""What `torch.compile` puts in its graph unread. Later stages run these, down to operators.

Dynamo records a mod as operations on tensors of rank 0. When its graph runs, `mod_inputs` gives
the values of a tape in their place, so those operations are traced as they are in eager mode.
"""

from typing import Any

import torch
from torch import Tensor
from torch._dynamo.utils import get_current_node
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from attile._kernel import KERNELS
from attile._mods import Mod, Modded, Trace
from attile._mods.tracing import FIRST_INPUTS, Tape, Value


def wants_examples() -> bool:
    """Whether Dynamo is only asking for the shapes that a node of its graph will give."""
    return get_current_node() is not None


def call_kernel(key: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    return KERNELS[key](*args, **kwargs)


def mod_inputs(device: torch.device) -> tuple[Any, ...]:
    if not wants_examples():
        return Tape(device).inputs()
    # If the score needed no gradient, Dynamo would drop the backward of an autograd.Function.
    score = torch.zeros((), device=device, requires_grad=True)
    return score, *(torch.zeros((), dtype=torch.int32, device=device) for _ in "bhij")


def subscript(tensor: Any, subscripts: tuple[object, ...]) -> Any:
    return tensor[tuple(0 if is_scalar(x) and wants_examples() else x for x in subscripts)]


def is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0


class Subscripts(TorchFunctionMode):
    """Keeps PyTorch from reading the value of a subscript of rank 0, which an example lacks."""

    def __torch_function__(
        self, function: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.__getitem__:
            subscripts = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(map(is_scalar, subscripts)):
                return subscript(args[0], subscripts)
        return function(*args, **kwargs or {})


def recorded(mod: Mod | Trace | None, kind: str, device: torch.device) -> tuple[Any, Any] | None:
    """A mod as a graph can pass it on: one of its inputs and its result, or a plain trace."""
    if mod is None or isinstance(mod, Trace):
        return mod and (mod.steps, mod.captured)
    inputs = mod_inputs(device)
    with Subscripts():
        return inputs[0], mod(*inputs[FIRST_INPUTS[kind] :])


def call_recorded(modded: tuple[Any, ...], mods: tuple[Any, ...], *arguments: object) -> Any:
    def trace(first: Any, second: Any) -> Trace:
        if isinstance(first, tuple):
            # With `dynamic=True`, Dynamo takes even the places of steps for sizes.
            return Trace(tree_map_only(torch.SymInt, int, first), second)
        return (first.tape if isinstance(first, Value) else Tape(first.device)).finish(second)

    score, mask = (mod and trace(*mod) for mod in mods)
    return Modded(*modded).attend(score, mask, *arguments)


torch.compiler.allow_in_graph([call_kernel, mod_inputs, subscript, call_recorded])  # type: ignore[no-untyped-call]
