"""Any kernel as one of two PyTorch operators, for `torch.compile`, export and dispatch modes.

`attile::call` returns the new tensors of a call, and has a gradient. `attile::update` is for a
kernel that stores to its arguments. Both take the kernel's key, and its arguments sorted by kind.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import SymFloat, SymInt, Tensor

from attile._autograd import Arguments, gradients_of, needing_gradients
from attile._kernel import Kernel
from attile._native import Error

__all__: list[str] = []

SORTED = "str kernel, str form, Tensor[] tensors, SymInt[] integers, float[] floats"
CONSTANTS = {
    str(value): value
    for value in (None, False, True, *vars(torch).values())
    if value is None or isinstance(value, (bool, torch.dtype))
}
SAVED_ROW_STEP = 8
UNKNOWN_SIZE = 64
"""The example that stands for a size that depends on data."""

in_graphs: dict[str, Kernel] = {}
"""A graph holds only a key, and may run at any later time."""


class Output(NamedTuple):
    dtype: torch.dtype
    formulas: tuple[str, ...]
    parameter: str
    """The argument that it is, if any."""
    earlier: int
    """The output that it repeats, or -1."""
    is_saved: bool

    @property
    def is_new(self) -> bool:
        return not self.parameter and self.earlier < 0


class Description:
    """What a call would do. Making one adds its conditions to the guards of symbolic sizes."""

    def __init__(self, kernel: Kernel, arguments: Arguments) -> None:
        outputs, self.is_tuple, self.written, conditions = describe(kernel, arguments)
        self.arguments, self.outputs = arguments, [*map(Output._make, outputs)]
        self.results = sum(not output.is_saved for output in self.outputs)
        for condition in conditions:
            bool(self.evaluate(condition))

    def evaluate(self, formula: str) -> Any:
        return eval(formula, {}, self.arguments)

    def allocate(self) -> list[Tensor]:
        devices = (it.device for it in self.arguments.values() if isinstance(it, Tensor))
        device = next(devices, "cpu")
        return [
            torch.empty([*map(self.evaluate, output.formulas)], dtype=output.dtype, device=device)
            for output in self.outputs
            if output.is_new
        ]

    def all_outputs(self, new: Sequence[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = []
        remaining = iter(new)
        for output in self.outputs:
            if output.parameter:
                outputs.append(self.arguments[output.parameter])
            else:
                outputs.append(next(remaining) if output.is_new else outputs[output.earlier])
        return outputs


def describe(kernel: Kernel, arguments: Arguments) -> tuple[Any, ...]:
    if not kernel._is_backward:
        return kernel._describe(**{name: example_of(value) for name, value in arguments.items()})

    # How a backward pass is specialised changes nothing that a graph sees.
    def gradient(name: str) -> Output:
        sizes = tuple(f"{name}.shape[{dim}]" for dim in range(arguments[name].ndim))
        return Output(arguments[name].dtype, sizes, "", -1, False)

    return [*map(gradient, kernel._wanted)], True, (), ()


def example_of(value: Any) -> object:
    """An argument as `Kernel._describe` takes it."""
    if isinstance(value, Tensor):
        return value.dtype, (*map(example_of, value.shape),), (*map(example_of, value.stride()),)
    if isinstance(value, SymInt):
        return UNKNOWN_SIZE if value.node.hint is None else value.node.hint
    return value


def by_kind(arguments: Arguments, written: Sequence[str]) -> tuple[str, dict[str, list[Any]]]:
    """A form such as "q=tensor n=int causal=True", and the values of each kind."""
    words = []
    kinds: dict[str, list[Any]] = {"tensor": [], "int": [], "float": [], "written": []}
    for name, value in arguments.items():
        if value is None or isinstance(value, (bool, torch.dtype)):
            words.append(f"{name}={value}")
            continue
        if isinstance(value, Tensor):
            kind = "written" if name in written else "tensor"
        else:
            kind = "int" if hasattr(value, "__index__") else "float"
        words.append(f"{name}={kind}")
        kinds[kind].append(value)
    return " ".join(words), kinds


def unsorted(key: str, form: str, *lists: Sequence[object]) -> tuple[Kernel, Arguments]:
    """The call that an operator's operands stand for."""
    if (kernel := in_graphs.get(key)) is None:
        raise Error(f"the graph with the kernel {key} was made by another process; trace it again")
    kinds = dict(zip(("tensor", "int", "float", "written"), map(iter, lists), strict=False))
    pairs = (word.split("=") for word in form.split())
    return kernel, {name: next(kinds[it]) if it in kinds else CONSTANTS[it] for name, it in pairs}


def dispatch(kernel: Kernel, arguments: Arguments) -> Any:
    """Calls `kernel` by way of an operator."""
    if torch._C._are_functorch_transforms_active():
        raise Error(f"torch.func cannot transform {kernel.__name__}; use a batch, or backward()")
    for name, value in arguments.items():
        if isinstance(value, (SymFloat, torch.SymBool)):
            arguments[name] = float(value) if isinstance(value, SymFloat) else bool(value)
    if torch.is_grad_enabled() and (wanted := needing_gradients(kernel, arguments)):
        kernel = kernel.forward(*wanted)
    description = Description(kernel, arguments)
    # PyTorch's caches on disk know a graph by its text, which must change with the results' shapes.
    key = f"{kernel._key}.{zlib.crc32(repr(description.outputs).encode()):08x}"
    in_graphs[key] = kernel

    form, kinds = by_kind(arguments, description.written)
    *read, written = kinds.values()
    if written:
        torch.ops.attile.update(key, form, *read, written, new := description.allocate())
    else:
        new = torch.ops.attile.call(key, form, *read)
    results = description.all_outputs(new)[: description.results]
    return tuple(results) if description.is_tuple else next(iter(results), None)


def clearing_padding(arguments: Arguments) -> Callable[..., Tensor]:
    """A `torch.empty` that clears what may be saved rows with padding, which no kernel writes.

    An operator must give the same results each time, even where nothing reads them.
    """
    sizes = {size for it in arguments.values() if isinstance(it, Tensor) for size in it.shape}
    padded = {(size + -size % SAVED_ROW_STEP,) for size in sizes if size % SAVED_ROW_STEP}

    def empty(shape: tuple[int, ...], dtype: torch.dtype, device: Any) -> Tensor:
        make = torch.zeros if dtype == torch.float32 and shape[-1:] in padded else torch.empty
        return make(shape, dtype=dtype, device=device)

    return empty


def call(*operands: Any) -> list[Tensor]:
    kernel, arguments = unsorted(*operands)
    is_forward = kernel._wanted and not kernel._is_backward
    empty = clearing_padding(arguments) if is_forward else torch.empty
    outputs = {id(output): output for output in kernel._call_saving(arguments, empty)[0]}
    given = set(map(id, arguments.values()))
    return [output for identity, output in outputs.items() if identity not in given]


def update(*operands: Any) -> None:
    """PyTorch cannot trace an operator that both stores and returns a list, so this fills one."""
    for result, output in zip(operands[-1], call(*operands[:-1]), strict=True):
        result.copy_(output)


def save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    key, form, tensors, *numbers = inputs
    ctx.operands = key, form, len(tensors), numbers
    description = Description(*unsorted(*inputs))
    ctx.results = description.outputs[: description.results]
    ctx.save_for_backward(*tensors, *description.all_outputs(output)[description.results :])
    ctx.set_materialize_grads(False)


def backward(ctx: Any, incoming: list[Tensor | None]) -> tuple[object, ...]:
    key, form, count, numbers = ctx.operands
    tensors = ctx.saved_tensors
    forward, arguments = unsorted(key, form, tensors[:count], *numbers)
    names = [name for name, value in arguments.items() if isinstance(value, Tensor)]
    for name, is_needed in zip(names, ctx.needs_input_grad[2], strict=True):
        if is_needed and name not in forward._wanted:
            raise Error(f"'{name}' needed no gradient when this graph was traced; trace it again")
    # Autograd itself serves the results that are arguments or repeats.
    remaining = iter(incoming)
    gradients = [next(remaining) if result.is_new else None for result in ctx.results]
    found = gradients_of(forward, arguments, tensors[count:], gradients)
    return None, None, [*map(found.get, names)], *(None if it else [] for it in numbers)


for _function, _schema in (
    (call, f"({SORTED}) -> Tensor[]"),
    (update, f"({SORTED}, Tensor(a!)[] written, Tensor(b!)[] results) -> ()"),
):
    _name = f"attile::{_function.__name__}"
    torch.library.define(_name, _schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(_name, "default", _function)
torch.library.register_fake("attile::call", lambda *it: Description(*unsorted(*it)).allocate())
torch.library.register_fake("attile::update", lambda *_: None)
torch.library.register_autograd("attile::call", backward, setup_context=save_for_backward)
