"""Kernels as Python objects. The call itself is in the extension."""

import warnings
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import torch

from attile import _native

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


class Kernel(_native.Kernel):
    """Call it with tensors, numbers, booleans, None or dtypes; it compiles when it needs to."""

    def __init__(
        self,
        origin: Origin,
        *,
        schedule: str = "",
        device: Device = "auto",
        deterministic: bool = False,
    ) -> None:
        self._origin, self._schedule, self._device = origin, schedule, device
        self._deterministic = deterministic
        self.__name__, self.__doc__ = origin.name, origin.doc

    def with_options(
        self,
        *,
        schedule: str | None = None,
        device: Device | None = None,
        deterministic: bool | None = None,
    ) -> "Kernel":
        """The same kernel, with another schedule ("j=64,stages=3"), route or repeatability."""
        return Kernel(
            self._origin,
            schedule=self._schedule if schedule is None else schedule,
            device=self._device if device is None else device,
            deterministic=self._deterministic if deterministic is None else deterministic,
        )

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

    def _load(self) -> "_native.Handle":
        return self._origin.load()

    def _locate(self, message: str) -> str:
        return self._origin.locate(message)


def synchronize(device: torch.device | str = "cuda") -> None:
    """Waits for the device's current stream, and raises if a kernel's assertion has failed."""
    device = torch.device(device)
    if device.type == "cuda":
        _native.synchronize(torch.cuda.current_stream(device).device_index)
