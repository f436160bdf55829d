"""A case in the making: its lines, arguments and schedule. The generators build on this."""

from contextlib import contextmanager

from case import Case, Tensor
from choices import Chooser
from tiles import DTYPES

SETTINGS = {
    "warpgroups": (1, 2, 3, 4),
    "cores": (0, 1),
    "stages": (0, 1, 2, 3, 5),
    "prefetch": (1, 2),
    "hold": (0, 1),
    "overlap": (0, 1, 2),
    "turns": (0, 1),
    "tensorize": (0, 1),
    "send": (0, 1, 2, 16),
    "assist": (0, 1, 2, 3),
    "pack": (0, 1),
    "split": (0, 5, 132),
}


class Draft(Chooser):
    def __init__(self, choices):
        super().__init__(choices)
        self.arguments, self.schedule, self.results = {}, {}, []
        self.preamble, self.lines = [], []
        self.depth = self.names = 0
        self.untidiness = self.pick(0, 0, 0.2, 0.7)
        self.is_overridden = self.chance(0.5)
        if self.is_overridden:
            self.schedule = {k: self.pick(*v) for k, v in SETTINGS.items() if self.chance(0.25)}

    def length(self, most):
        """Seldom 0 or 1, and often next to a multiple of a tile size."""
        edge = self.pick(8, 16, 64, 128) * self.between(1, 3) + self.between(-1, 1)
        usual = edge if edge <= most and self.chance(0.4) else self.between(2, most)
        return self.pick(0, 1, 1) if self.chance(0.05) else usual

    def name(self, stem):
        self.names += 1
        return f"{stem}_{self.names}"

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def bind(self, stem, text):
        name = self.name(stem)
        self.emit(f"{name} = {text}")
        return name

    def declare(self, stem, text):
        """Binds a name before the first grid."""
        name = self.name(stem)
        self.preamble.append(f"{name} = {text}")
        return name

    @contextmanager
    def block(self, header):
        self.emit(header + ":")
        self.depth += 1
        yield
        self.depth -= 1

    def number(self, value):
        """A literal, or an argument."""
        if not self.chance(0.7):
            return f"({value})" if value < 0 else str(value)
        name = self.name("n")
        self.arguments[name] = value
        return name

    def tensor(self, dtype, shape, least, most, unit=1, *, rising=False, distinct=False):
        """A new argument: contiguous, padded, permuted, off its alignment or expanded."""
        order, step, offset, padding = range(len(shape)), 1, 0, 16 // DTYPES[dtype].itemsize
        is_tidy = not self.chance(self.untidiness)
        if not is_tidy:
            order, step = self.shuffled(order), self.pick(1, 1, 1, 2)
            offset, padding = self.pick(0, 0, 1, 4, 16), self.pick(1, padding)
        strides = [0] * len(shape)
        for dim in reversed(order):
            strides[dim] = 0 if not (is_tidy or distinct) and self.chance(0.1) else step
            step = -(-step * max(shape[dim], 1) // padding) * padding
        name = self.name("t")
        self.arguments[name] = Tensor(
            dtype, tuple(shape), tuple(strides), offset, least, most, unit, rising
        )
        return name

    def finish(self, *parameters, tolerances=()):
        body = [*self.preamble, *self.lines, f"return ({', '.join(self.results)},)"]
        source = f"@kernel\ndef fuzzed({', '.join([*self.arguments, *parameters])}):\n"
        source += "".join(f"    {line}\n" for line in body)
        return Case(source, self.arguments, self.schedule, tuple(tolerances))


def subscripted(tensor, subscripts):
    return f"{tensor}[{', '.join(subscripts) or '()'}]"
