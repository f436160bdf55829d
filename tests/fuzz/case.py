"""One call of a generated kernel, and how a route's results are compared with the evaluator's."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import model
import torch
from tiles import DTYPES, Memory, widened

import attile

# What a schedule of the user's may run into. The compiler's own must always fit.
LIMITS = ("bytes of shared memory", "fit no schedule")


class DoesNotFit(Exception):
    pass


@dataclass
class Tensor:
    """Random whole numbers from `least` to `most`, times `unit`. The gaps between them hold NaN."""

    dtype: str
    shape: tuple
    strides: tuple
    offset: int
    least: int
    most: int
    unit: float = 1
    rising: bool = False
    values: tuple = ()
    """The numbers in order, if they are not random."""
    used: tuple = ()
    """For each index of the first dimension, the length of the second after which NaN follows."""

    def storage(self, seed):
        dtype = DTYPES[self.dtype]
        last = sum(max(n - 1, 0) * step for n, step in zip(self.shape, self.strides, strict=True))
        gap = math.nan if dtype.is_floating_point else 99
        storage = torch.full((self.offset + last + 9,), gap, dtype=torch.float64)
        distinct = [n if s else min(n, 1) for n, s in zip(self.shape, self.strides, strict=True)]
        generator = torch.Generator().manual_seed(seed)
        values = torch.randint(self.least, self.most + 1, distinct, generator=generator)
        for dim in range(values.ndim)[-2:] if self.rising else ():
            values = values.sort(dim).values
        values = torch.tensor(self.values).view(distinct) if self.values else values
        view = storage.as_strided(distinct, self.strides, self.offset).copy_(values * self.unit)
        for index, length in enumerate(self.used):
            view[index, length:] = gap
        return storage.to(dtype)


@dataclass
class Case:
    """Results must be equal, unless there are `tolerances`: a (relative, absolute) for each.

    The kernel then has a parameter `envelope`, under which it sums the magnitudes of its terms.
    Errors are relative to those sums, so that cancellation cannot fail a case.
    """

    source: str
    arguments: dict
    schedule: dict
    tolerances: tuple = ()

    @cached_property
    def kernel(self):
        return attile.compile(self.source).fuzzed

    def __str__(self):
        arguments = "".join(f"        {name!r}: {it},\n" for name, it in self.arguments.items())
        return (
            f'Case(\n    """\n{self.source}""",\n    {{\n{arguments}    }},\n'
            f"    {self.schedule},\n    {self.tolerances},\n)"
        )

    def inputs(self, memory):
        """The arguments, and the storage of each tensor among them."""
        arguments, storages = dict(self.arguments), {}
        for seed, (name, it) in enumerate(self.arguments.items()):
            if isinstance(it, Tensor):
                storages[name] = it.storage(seed).to(memory)
                arguments[name] = storages[name].as_strided(it.shape, it.strides, it.offset)
        return arguments, storages

    def modelled(self):
        arguments, _ = self.inputs("cpu")
        return {
            name: Memory(it, it.dtype) if torch.is_tensor(it) else it
            for name, it in arguments.items()
        }

    def overrides(self):
        """Without the axes that only dead code had. An axis has a digit in its name."""
        ir = self.kernel.ir(**self.inputs("cpu")[0])
        return ",".join(
            f"{name}={value}"
            for name, value in self.schedule.items()
            if name.isalpha() or re.search(rf"\b{name}:", ir)
        )

    def run(self, device, schedule="", **more):
        """Every result, then the storage of every argument."""
        if device == "model":
            results = model.run(self.source, self.modelled())
            return {f"result{number}": it.data for number, it in enumerate(results)}
        if device == "fused":
            # Given any schedule, the evaluator runs what the tile passes leave.
            device, schedule = "cpu", schedule or "prefetch=1"
        memory = "cuda" if device == "cuda" else "cpu"
        arguments, storages = self.inputs(memory)
        kernel = self.kernel.with_options(device=device, schedule=schedule)
        try:
            results = kernel(**arguments, **more)
        except attile.Error as error:
            if self.schedule and any(limit in str(error) for limit in LIMITS):
                raise DoesNotFit from error
            raise
        attile.synchronize(memory)
        tensors = {f"result{number}": it for number, it in enumerate(results)} | storages
        return {name: widened(it.cpu()) for name, it in tensors.items()}

    def check(self, *devices):
        expected = self.run("cpu")
        bounds = dict.fromkeys(expected, 0)
        if any(map(any, self.tolerances)):
            envelopes = self.run("cpu", envelope=True)
            for name, (relative, absolute) in zip(expected, self.tolerances, strict=False):
                bounds[name] = relative * envelopes[name].abs().nan_to_num(0, 0) + absolute
        schedule = self.overrides()
        for device in devices:
            for name, actual in self.run(device, schedule).items():
                compare(f"{name} on {device}", actual, expected[name], bounds[name])


def compare(what, actual, expected, bound):
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if actual.is_floating_point():
        same |= (actual - expected).abs() <= bound
    if not same.all():
        wrong = (~same).nonzero()
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{what}: {len(wrong)} elements of {tuple(same.shape)} are wrong, from {first} to "
            f"{tuple(wrong[-1].tolist())}; the first is {actual[first]}, not {expected[first]}"
        )
