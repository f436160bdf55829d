"""Records what a mod does to its arguments."""

from collections.abc import Callable
from functools import partial, partialmethod, reduce
from numbers import Integral, Real
from operator import and_, or_
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor, is_grad_enabled

from attile._mods.operations import ARITHMETIC_OPERATORS, COMPARISONS, EXPRESSIONS, SYNONYMS
from attile._mods.source import INPUTS, Step, types_of
from attile._native import Error

Mod = Callable[..., Any]


class Trace(NamedTuple):
    """A mod's steps, the last of which is its result, and the values that they capture."""

    steps: tuple[Step, ...]
    captured: tuple[Any, ...]


EMPTY = Trace((), ())
FIRST_INPUTS = {"score": 0, "mask": 1}
LONGEST_VECTOR = 128
NEAREST_TYPES = {torch.float64: torch.float32, torch.int16: torch.int32}
NUMBERS: dict[type, Step] = {
    **dict.fromkeys((bool, torch.SymBool), ("number", torch.bool)),
    **dict.fromkeys((int, torch.SymInt), ("number", torch.int64)),
    **dict.fromkeys((float, torch.SymFloat), ("number", torch.float32)),
}


def refuse(what: str) -> NoReturn:
    raise Error(
        f"a score_mod or mask_mod cannot {what}; it may use element-wise operations, "
        "subscripts of captured tensors, and torch.dot, sum, any and all of their last dimensions"
    )


class Tape:
    __slots__ = ("captured", "device", "grad_mode", "steps", "tensors")

    def __init__(self, device: torch.device) -> None:
        self.device, self.grad_mode = device, is_grad_enabled()
        self.steps: list[Step] = list(INPUTS)
        self.captured: list[Any] = []
        self.tensors: list[tuple[Tensor, int]] = []

    def inputs(self) -> tuple["Value", ...]:
        return Value(self, 0), Value(self, 1), Value(self, 2), Value(self, 3), Value(self, 4)

    def record(self, step: Step) -> "Value":
        self.steps.append(step)
        return Value(self, len(self.steps) - 1)

    def apply(self, operation: str, *operands: object) -> "Value":
        if is_grad_enabled() != self.grad_mode:
            refuse("use an autograd.Function or no_grad, whose gradients Attile cannot see")
        return self.record((operation, *map(self.place_of, operands)))

    def place_of(self, operand: object) -> int:
        """The step that gives an operand."""
        if isinstance(operand, Value):
            return operand.place
        if step := NUMBERS.get(type(operand)):
            self.captured.append(operand)
            self.steps.append(step)
            return len(self.steps) - 1
        if isinstance(operand, Tensor):
            if operand.numel() != 1:
                refuse("use a whole tensor")
            return self.load(operand, (0,) * operand.ndim).place
        if isinstance(operand, Traced):
            refuse("take a partly subscripted tensor for one value")
        if not isinstance(operand, Real):
            refuse(f"use or return {operand!r}, which is no number")
        return self.place_of(int(operand) if isinstance(operand, Integral) else float(operand))

    def capture(self, tensor: Tensor) -> int:
        for known, place in self.tensors:
            if known is tensor:
                return place
        self.tensors.append((tensor, len(self.steps)))
        if tensor.ndim == 0 or tensor.dtype in NEAREST_TYPES:
            tensor = tensor.to(self.device, NEAREST_TYPES.get(tensor.dtype, tensor.dtype))
        self.captured.append(tensor)
        self.steps.append(("tensor", tensor.dtype))
        return len(self.steps) - 1

    def load(self, tensor: Tensor, subscripts: tuple[object, ...]) -> "Value":
        return self.record(("load", self.capture(tensor), *map(self.place_of, subscripts)))

    def subscript(self, tensor: Tensor, subscripts: tuple[object, ...]) -> "Value | Row":
        for subscript in subscripts:
            if not isinstance(subscript, (Value, int, Tensor)):
                refuse(f"use {subscript} as a subscript")
        if len(subscripts) < tensor.ndim:
            return Row(self, tensor, subscripts)
        return self.load(tensor, subscripts)

    def finish(self, result: object) -> Trace:
        self.steps.append(("return", self.place_of(result)))
        return Trace(tuple(self.steps), tuple(self.captured))


class Traced:
    """Takes the calls of PyTorch's functions that have one of these among their arguments."""

    __slots__ = ("tape",)
    tape: Tape

    def __bool__(self) -> NoReturn:
        refuse("branch on its arguments: for 'if', 'and' and 'or' write torch.where, & and |")

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: tuple[Any, ...], kwargs: Any = None
    ) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if not args:
            refuse(f"give all operands of '{name}' by keyword")
        first = args[0]
        if name == "__getitem__":
            subscripts = args[1] if isinstance(args[1], tuple) else (args[1],)
            return tape_among(subscripts).subscript(first, subscripts)
        tape = first.tape if isinstance(first, Traced) else tape_among((*args, *kwargs.values()))
        if name == "dot":
            return tape.record(("dot", *(as_row(tape, x).last_dimension() for x in args)))
        if is_whole_row(first) and any(isinstance(x, Vector) for x in args):
            first = as_row(tape, first)
        elif not isinstance(first, Traced):
            first = Value(tape, tape.place_of(first))
        if operator := getattr(function, "_qualified_op_name", None):
            return first.apply_operator(operator, *args[1:], **kwargs)
        return getattr(first, TORCH_NAMES.get(name, name))(*args[1:], **kwargs)


def tape_among(operands: tuple[object, ...]) -> Tape:
    return next(operand.tape for operand in operands if isinstance(operand, Traced))


class Vector(Traced):
    """A few values, as the left operand of element-wise operations that end in a reduction."""

    __slots__ = ("values",)

    def __init__(self, tape: Tape, values: list["Value"]) -> None:
        self.tape, self.values = tape, values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self.each, name)

    def elements(self) -> list["Value"]:
        return self.values

    def each(self, name: str, *others: Any, **options: object) -> "Vector":
        values = self.elements()
        others = tuple(as_row(self.tape, x) if is_whole_row(x) else x for x in others)
        columns = (x.elements() if isinstance(x, Vector) else [x] * len(values) for x in others)
        rows = zip(values, *columns, strict=True)
        return Vector(self.tape, [getattr(x, name)(*rest, **options) for x, *rest in rows])

    def any(self, dim: int = -1) -> Any:
        return reduce(or_, (x.bool() for x in self.elements()))

    def all(self, dim: int = -1) -> Any:
        return reduce(and_, (x.bool() for x in self.elements()))

    def sum(self, dim: int = -1) -> Any:
        return sum(self.elements())


class Row(Vector):
    """A captured tensor with some of its subscripts."""

    __slots__ = ("subscripts", "tensor")

    def __init__(self, tape: Tape, tensor: Tensor, subscripts: tuple[object, ...]) -> None:
        self.tape, self.tensor, self.subscripts = tape, tensor, subscripts

    def __getitem__(self, more: object) -> "Value | Row":
        more = more if isinstance(more, tuple) else (more,)
        return self.tape.subscript(self.tensor, self.subscripts + more)

    def __matmul__(self, other: Any) -> Any:
        return self.__torch_function__(torch.dot, (), (self, other))

    dot = __matmul__

    def elements(self) -> list["Value"]:
        *others, length = self.tensor.shape[len(self.subscripts) :]
        if others or not 0 < length <= LONGEST_VECTOR:
            refuse(f"compute with more than one dimension, or {LONGEST_VECTOR} values, of a tensor")
        return [self.tape.load(self.tensor, (*self.subscripts, n)) for n in range(length)]

    def last_dimension(self) -> tuple[int, ...]:
        if len(self.subscripts) != self.tensor.ndim - 1:
            refuse("take the dot product of anything but vectors")
        return self.tape.capture(self.tensor), *map(self.tape.place_of, self.subscripts)


def is_whole_row(operand: object) -> bool:
    return isinstance(operand, Tensor) and operand.ndim == 1 and operand.numel() > 1


def as_row(tape: Tape, vector: Any) -> Row:
    return vector if isinstance(vector, Row) else Row(tape, vector, ())


TORCH_NAMES = {"where": "choose", "divide": "div", "clip": "clamp"}
"""Where a function is not the method of its name."""


class Value(Traced):
    """A score, an index, or something computed from them. It acts as a tensor of rank 0."""

    __slots__ = ("place",)
    shape, ndim = torch.Size(), 0

    def __init__(self, tape: Tape, place: int) -> None:
        self.tape, self.place = tape, place

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"use '{name}'")

    @property
    def device(self) -> torch.device:
        return self.tape.device

    @property
    def dtype(self) -> torch.dtype:
        return types_of(tuple(self.tape.steps))[self.place]

    def apply_operator(self, operator: str, *args: object, **kwargs: object) -> Any:
        """One of `torch.ops`. attention-gym's faster tanh is the only foreign one that is known."""
        if operator == "approx::tanh":
            return self.tape.record(("tanh", self.place))
        if not operator.startswith("aten::"):
            refuse(f"use the operator {operator}")
        return getattr(self, operator.removeprefix("aten::"))(*args, **kwargs)

    def to(self, *targets: object, dtype: object = None, **_: object) -> "Value":
        for target in targets:
            if isinstance(target, (torch.dtype, Tensor, Value)):
                dtype = target if isinstance(target, torch.dtype) else target.dtype
        if not isinstance(dtype, torch.dtype):
            return self
        return self.tape.record(("to", self.place, NEAREST_TYPES.get(dtype, dtype)))

    type = type_as = to

    def full_like(self, fill_value: object, dtype: object = None, **_: object) -> "Value":
        return Value(self.tape, self.tape.place_of(fill_value)).to(dtype or self.dtype)

    def new_full(self, size: object, fill_value: object, **options: object) -> "Value":
        return self.full_like(fill_value, **options)

    def ones_like(self, size: object = (), **options: object) -> "Value":
        return self.full_like(True, **options)

    def zeros_like(self, size: object = (), **options: object) -> "Value":
        return self.full_like(False, **options)

    new_ones, new_zeros = ones_like, zeros_like

    def unsqueeze(self, dim: int) -> "Value":
        """A value broadcasts against a vector as it is."""
        return self

    def clone(self) -> "Value":
        return self

    __pos__ = contiguous = clone

    def lerp(self, end: Any, weight: object) -> Any:
        return self + (end - self) * weight

    def hardtanh(self, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> "Value":
        return self.clamp(min_val, max_val)

    def choose(self, input: object, other: object) -> "Value":
        return self.tape.apply("select", input, other, self)

    def where(self, condition: object, other: object) -> "Value":
        return self.tape.apply("select", self, other, condition)

    def masked_fill(self, mask: object, value: object) -> "Value":
        return self.tape.apply("select", value, self, mask)

    def clamp(self, min: object = None, max: object = None) -> "Value":
        raised = self if min is None else self.tape.apply("maximum", self, min)
        return raised if max is None else self.tape.apply("minimum", raised, max)

    clip = clamp

    def div(self, other: Any, *, rounding_mode: str | None = None) -> Any:
        if rounding_mode == "trunc":
            return (self - self.fmod(other)) // other
        return self.floor_divide(other) if rounding_mode else self.true_divide(other)

    def gelu(self, approximate: str = "none") -> Any:
        return getattr(self, f"gelu_{approximate}")()

    def elu(self, alpha: float = 1.0, inplace: bool = False) -> "Value":
        return self.tape.apply("elu", self, alpha)

    def leaky_relu(self, negative_slope: float = 0.01, inplace: bool = False) -> "Value":
        return self.tape.apply("leaky_relu", self, negative_slope)

    def softplus(self, beta: float = 1.0, threshold: float = 20.0) -> "Value":
        return self.tape.apply("softplus", self, beta, threshold)


def method(operation: str) -> Mod:
    count = max(EXPRESSIONS[operation].count("{}"), 1 + ("{1}" in EXPRESSIONS[operation]))

    def call(self: Value, *others: object, inplace: bool = False, **options: object) -> Value:
        if len(others) + 1 != count or inplace or options:
            refuse(f"use this form of '{operation}'")
        return self.tape.apply(operation, self, *others)

    return call


def infix(operation: str) -> Mod:
    """`method` for two operands, with `Tape.apply` written out: tracing is mostly spent here."""

    def call(self: Value, other: object) -> Value:
        tape = self.tape
        if is_grad_enabled() != tape.grad_mode:
            return tape.apply(operation, self, other)
        steps = tape.steps
        place = other.place if type(other) is Value else tape.place_of(other)
        steps.append((operation, self.place, place))
        return Value(tape, len(steps) - 1)

    return call


def reflected(operation: str) -> Mod:
    return lambda self, other: self.tape.apply(operation, other, self)


def cast(dtype: torch.dtype) -> Mod:
    return lambda self: self.to(dtype)


for _name, _operation in ({name: name for name in EXPRESSIONS} | SYNONYMS).items():
    if _name not in vars(Value) and _name != "select":
        setattr(Value, _name, method(_operation))
for _name, _operation in (ARITHMETIC_OPERATORS | COMPARISONS).items():
    setattr(Value, f"__{_name}__", infix(_operation))
for _name, _operation in ARITHMETIC_OPERATORS.items():
    setattr(Value, f"__r{_name}__", reflected(_operation))
for _name in (*SYNONYMS, *(f"__r{name}__" for name in ARITHMETIC_OPERATORS)):
    if _name.startswith("__"):
        setattr(Vector, _name, partialmethod(Vector.each, _name))
for _name in ("bool", "int", "long", "half", "bfloat16", "float", "double"):
    setattr(Value, _name, cast(getattr(torch, _name)))


def trace(mod: Mod | Trace | None, kind: str, device: torch.device) -> Trace:
    """`kind` is "score" or "mask"."""
    if mod is None or isinstance(mod, Trace):
        return mod or EMPTY
    tape = Tape(device)
    return tape.finish(mod(*tape.inputs()[FIRST_INPUTS[kind] :]))
