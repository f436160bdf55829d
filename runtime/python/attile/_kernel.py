"""Kernels as Python objects. The call itself is in the extension."""

import itertools
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol
from weakref import WeakValueDictionary

import torch
from torch._C import _len_torch_dispatch_stack as count_dispatch_modes
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from attile import _autograd, _native

is_jit_tracing = getattr(torch._C, "_is_tracing", bool)  # PyTorch is retiring its JIT.

Device = Literal["auto", "cpu", "cuda", "emulator"]
Stage = Literal["tile", "fused", "warp", "llvm", "ptx", "sass"]


class Origin(Protocol):
    """Where a kernel comes from. Its variants share one origin, and so its compiled programs."""

    name: str
    doc: str
    definition: object
    """What stands for the kernel when a decorated function calls it."""

    def load(self) -> "_native.Handle": ...

    def locate(self, message: str) -> str:
        """The message, with its places as the user knows them."""


@dataclass
class Loaded:
    """The origin of a kernel that was written as Attile source."""

    name: str
    doc: str
    handle: "_native.Handle"
    definition: object = None

    def load(self) -> "_native.Handle":
        return self.handle

    def locate(self, message: str) -> str:
        return message


@dataclass
class Derived:
    """The origin of a pass of another kernel's gradient."""

    name: str
    doc: str
    handle: "_native.Handle"
    source: Origin
    definition: object = None

    def load(self) -> "_native.Handle":
        return self.handle

    def locate(self, message: str) -> str:
        return self.source.locate(message)


class Explanation(NamedTuple):
    """What the compiler chose for a call."""

    arch: str
    schedule: str
    resources: str
    """The assembler's words on registers, spills and shared memory."""
    remarks: tuple[str, ...]
    """Each optimisation that declined, with its reason."""
    text: str
    """All that `attile explain` prints, with the pictures of masks."""

    def __str__(self) -> str:
        return self.text


class Trial(NamedTuple):
    """One schedule that tuning tried."""

    schedule: str
    seconds: float
    """For one call; infinite if there is an `error`."""
    error: str


class Tuning(NamedTuple):
    """What tuning found."""

    best: Trial
    before: Trial
    trials: tuple[Trial, ...]
    """The fastest first."""
    tuned_for: str
    """The card and the class of shapes."""


KERNELS: "WeakValueDictionary[str, Kernel]" = WeakValueDictionary()
"""By the keys that stand for them in PyTorch's graphs."""
SERIALS = itertools.count()


class Kernel(_native.Kernel):
    """Call it with tensors, numbers, booleans, None or dtypes; it compiles when it needs to."""

    def __init__(
        self,
        origin: Origin,
        *,
        schedule: str = "",
        backward_schedule: str = "",
        device: Device = "auto",
        deterministic: bool = False,
    ) -> None:
        self._origin, self._schedule, self._device = origin, schedule, device
        self._backward_schedule, self._deterministic = backward_schedule, deterministic
        self._passes: dict[tuple[object, ...], Kernel] = {}
        self.__name__, self.__doc__ = origin.name, origin.doc
        self._wanted: tuple[str, ...] = ()
        self._is_backward = False
        self._key = f"{origin.name}.{next(SERIALS)}"
        KERNELS[self._key] = self

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if is_dynamo_compiling():
            # This imports PyTorch's compiler, which `import attile` must not wait for.
            from attile._dynamo import call_kernel

            return call_kernel(self._key, args, kwargs)
        if is_jit_tracing() or forward_ad._current_level >= 0:
            self._refuse_unseen(*args, *kwargs.values())
        if count_dispatch_modes():
            return self._dispatch(args, kwargs)
        return self._call(*args, **kwargs)

    def with_options(
        self,
        *,
        schedule: str | None = None,
        backward_schedule: str | None = None,
        device: Device | None = None,
        deterministic: bool | None = None,
    ) -> "Kernel":
        """The same kernel, with another schedule ("j=64,stages=3"), route or repeatability."""
        return Kernel(
            self._origin,
            schedule=self._schedule if schedule is None else schedule,
            backward_schedule=(
                self._backward_schedule if backward_schedule is None else backward_schedule
            ),
            device=self._device if device is None else device,
            deterministic=self._deterministic if deterministic is None else deterministic,
        )

    def forward(self, *wanted: str) -> "Kernel":
        """The forward pass of the gradients of these parameters, as autograd runs it."""
        if wanted not in self._passes:
            forward = self._derived("", self._forward(*wanted), self._schedule)
            forward._wanted = tuple(name for name in self._parameters if name in wanted)
            self._passes[wanted] = forward
        return self._passes[wanted]

    def call_saving(self, /, *args: object, **kwargs: object) -> tuple[Any, tuple[Any, ...]]:
        """Calls a forward pass. Returns the kernel's results, and the tensors that it saves."""
        outputs, saved, is_tuple = self._call_saving(self._bind(args, kwargs), torch.empty)
        results = outputs[: len(outputs) - saved]
        return results if is_tuple else next(iter(results), None), outputs[len(results) :]

    def backward(self, results: int, saved: int) -> "Kernel":
        """The backward pass of a forward pass with so many results and saved tensors.

        It takes the kernel's arguments, the saved tensors, and a gradient or None for each result.
        """
        if (results, saved) not in self._passes:
            handle = self._backward(results, saved)
            backward = self._derived("_backward", handle, self._backward_schedule)
            backward._wanted, backward._is_backward = self._wanted, True
            self._passes[results, saved] = backward
        return self._passes[results, saved]

    def ir(self, /, *args: object, stage: Stage = "tile", arch: str = "", **kwargs: object) -> str:
        """The text of one stage of the compilation for these arguments. Needs no GPU."""
        return self._ir(args, kwargs, arch, stage)

    def html(self, /, *args: object, arch: str = "", **kwargs: object) -> str:
        """One web page with the source and all stages side by side. Needs no GPU."""
        return self._html(args, kwargs, arch)

    def explain(self, /, *args: object, arch: str = "", **kwargs: object) -> Explanation:
        """Compiles for these arguments without running. Needs no GPU."""
        arch, schedule, resources, remarks, text = self._explain(args, kwargs, arch)
        remarks = tuple(map(self._locate, remarks))
        return Explanation(arch, schedule, resources, remarks, self._locate(text))

    def tune(
        self, /, *args: object, seconds: float = 30, progress: bool = True, **kwargs: object
    ) -> Tuning:
        """Times schedules for about `seconds`. Later calls with like shapes use the best."""
        best, before, trials, tuned_for, problem = self._tune(args, kwargs, seconds, progress)
        if problem:
            warnings.warn(f"only this process will know the tuning ({problem})", stacklevel=2)
        return Tuning(Trial(*best), Trial(*before), tuple(map(Trial._make, trials)), tuned_for)

    def __repr__(self) -> str:
        return f"<attile.Kernel {self.__name__}>"

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self

    def _derived(self, suffix: str, handle: "_native.Handle", schedule: str) -> "Kernel":
        return Kernel(
            Derived(self.__name__ + suffix, self._origin.doc, handle, self._origin),
            schedule=schedule,
            backward_schedule=self._backward_schedule,
            device=self._device,
            deterministic=self._deterministic,
        )

    @cached_property
    def _parameters(self) -> tuple[str, ...]:
        return self._parameter_names()

    def _bind(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, Any]:
        arguments = dict(zip(self._parameters, args, strict=False)) | kwargs
        if len(arguments) < len(args) + len(kwargs):
            # The runtime has the words for an argument that is given twice, or is one too many.
            self._describe(*[None] * len(args), **dict.fromkeys(kwargs))
        return arguments

    def _record(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        return _autograd.record(self, self._bind(args, kwargs))

    def _dispatch(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        from attile.operators import dispatch

        return dispatch(self, self._bind(args, kwargs))

    def _refuse_unseen(self, *values: object) -> None:
        """These parts of PyTorch would take a kernel's results for constants."""
        if is_jit_tracing():
            raise _native.Error(f"torch.jit.trace cannot record {self.__name__}; use torch.export")
        tensors = (it for it in values if isinstance(it, torch.Tensor))
        if any(forward_ad.unpack_dual(it).tangent is not None for it in tensors):  # type: ignore[no-untyped-call]
            raise _native.Error(f"{self.__name__} has no forward-mode derivative; use backward()")

    def _load(self) -> "_native.Handle":
        return self._origin.load()

    def _locate(self, message: str) -> str:
        return self._origin.locate(message)


def synchronize(device: torch.device | str = "cuda") -> None:
    """Waits for the device's current stream, and raises if a kernel's assertion has failed."""
    device = torch.device(device)
    if device.type == "cuda":
        _native.synchronize(torch.cuda.current_stream(device).device_index)
