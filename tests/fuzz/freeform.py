"""Kernels of any shape: grids, loops, branches, reductions, products, gathers and stores.

Every float is a whole number, and a bound on it is kept below 2^20. Sums are then exact in any
order, so every route must give the same values.
"""

import math
from contextlib import contextmanager
from dataclasses import dataclass

from draft import Draft, subscripted

EXACT = 2**20
TYPES = {
    "float": ("f32", "f32", "bf16", "bf16", "f16", "e4m3", "e5m2"),
    "int": ("i32", "i32", "i64", "i8", "u8"),
    "bool": ("bool",),
}
# The elements of one tile, and of one value over all the points and turns that compute it.
MOST_HELD, MOST_COMPUTED = 8192, 150_000


@dataclass(frozen=True)
class Index:
    """A variable that runs below `extent`. An axis has `held` positions at a time; a scalar, 0."""

    name: str
    extent: int
    held: int = 0
    is_whole: bool = False
    # Whether results may depend on its tile size.
    is_pinned: bool = True


@dataclass(frozen=True)
class Value:
    text: str
    # On the magnitude of a float.
    bound: int = 0

    def __str__(self):
        return self.text

    def within(self, most):
        return self if self.bound <= most else Value(f"clamp({self}, -{most}, {most})", most)


class Freeform(Draft):
    def __init__(self, choices):
        super().__init__(choices)
        self.wholes = [self.arange() for _ in range(self.between(1, 3))]
        # The indices of the enclosing grids and loops, and (axes, kind, value) of each variable.
        self.open, self.variables = [], []
        # (name, rank, kind, bound) of the tensors that earlier grids, and this one, have stored.
        self.finished, self.stored = [], []

    def case(self):
        for _ in range(self.pick(1, 1, 1, 2, 3)):
            self.grid(self.pick(1, 2, 2, 3))
            self.finished += self.stored
            self.stored = []
        return self.finish()

    # Indices

    def arange(self):
        size = self.pick(1, 2, 8, 16, 32, 64, 64, 128, self.between(1, 40), self.between(1, 200))
        size = self.between(200, 1024) if self.chance(0.03) else size
        return Index(self.declare("d", f"arange({size})"), size, size, is_whole=True)

    def fits(self, axes):
        computed = math.prod(max(index.extent, 1) for index in {*self.open, *axes})
        held = math.prod(axis.held for axis in axes)
        return len(axes) <= 3 and held <= MOST_HELD and computed <= MOST_COMPUTED

    def bounds(self, extent):
        lower, upper = "0", self.number(extent)
        if self.chance(0.25):
            lower = self.number(self.pick(-3, 1, 8, 16, extent))
        if self.open and self.chance(0.35):
            scalars = [index for index in self.open if not index.held]
            shape, names = [it.extent for it in scalars], [it.name for it in scalars]
            upper = subscripted(self.tensor("i32", shape, -1, extent), names)
            if self.chance(0.5):
                lower = subscripted(self.tensor("i32", shape, -2, extent // 3), names)
        return f"{lower}, {upper}"

    def tiles(self, stem, *, pin=False):
        room = MOST_COMPUTED // 32 // math.prod(max(index.extent, 1) for index in self.open)
        name, extent = self.name(stem), self.length(min(max(room, 20), 200))
        if pin or self.chance(0.2):
            size = self.pick(1, 3, 7, 16, 24, 32, 50, 64)
            return Index(name, extent, size), f"tiles({self.bounds(extent)}, size={size})"
        size = 32
        if self.is_overridden and self.chance(0.5):
            size = self.schedule[name] = self.pick(1, 5, 8, 16, 24, 48, 64, 100, 128)
        return Index(name, extent, size, is_pinned=False), f"tiles({self.bounds(extent)})"

    @contextmanager
    def scope(self, header, *indices):
        outer = self.open, self.variables
        self.open, self.variables = [*self.open, *indices], list(self.variables)
        with self.block(header):
            yield
        self.open, self.variables = outer

    def grid(self, dimensions):
        if sum(bool(index.held) for index in self.open) < 2 and self.chance(0.6):
            index, size = self.tiles("i")
        else:
            index = Index(self.name("b"), self.between(1, 4))
            size = self.number(index.extent)
        with self.scope(f"for {index.name} in grid({size})", index):
            if dimensions == 1 or self.chance(0.1):
                for _ in range(self.pick(1, 1, 2)):
                    self.store(3)
            elif self.chance(0.3):
                self.value(self.open_axes(), "float", 1)
            if dimensions > 1:
                self.grid(dimensions - 1)

    def open_axes(self):
        return [index for index in self.open if index.held]

    def widened(self, axes, count):
        """With up to `count` more whole axes."""
        for axis in self.shuffled(self.wholes)[:count]:
            if axis not in axes and self.fits([*axes, axis]):
                axes = [*axes, axis]
        return axes

    def split(self, axes):
        """Two lists that have all the axes between them."""
        left = self.some(axes, 0.6)
        return left, [axis for axis in axes if axis not in left or self.chance(0.5)]

    # Stores

    def store(self, depth):
        """Each point and turn has elements of its own, unless it adds atomically."""
        axes = self.widened(self.open_axes(), self.pick(0, 1, 1, 1, 2))
        kind = self.pick("float", "float", "float", "int", "bool")
        value = self.value(axes if self.chance(0.9) else self.some(axes), kind, depth)
        indices = [index for index in self.open if not index.held] + axes
        indices = self.shuffled(indices) if self.chance(0.3) else indices
        subscripts, shape = [it.name for it in indices], [it.extent for it in indices]
        dtype, operator, bound = self.pick(*TYPES[kind]), "=", 2 * value.bound
        if self.chance(0.2):
            count = math.prod(extent + 3 for extent in shape)
            if kind == "int" or (kind == "float" and count < EXACT):
                dtype, operator = "f32" if kind == "float" else dtype, self.pick("+=", "-=")
                value, bound = value.within(EXACT // count), 2 * EXACT
                subscripts = [f"{it} % 3" if self.chance(0.4) else it for it in subscripts]
        elif self.chance(0.2):
            subscripts = [f"{it} + {self.number(self.pick(-1, 0, 2, 8))}" for it in subscripts]
        # Rounding to f16 would give an infinity.
        value = value.within(2**15) if dtype == "f16" else value
        if self.chance(0.2):
            tensor = self.tensor(dtype, shape, 0, 1, distinct=True)
        else:
            sizes = "".join(f"{self.number(extent)}, " for extent in shape)
            tensor = self.declare("out", f"zeros(({sizes}), {dtype})")
        self.emit(f"{subscripted(tensor, subscripts)} {operator} {value}")
        self.results.append(tensor)
        self.stored.append((tensor, len(shape), kind, bound + 1))

    # Values. Each has exactly the axes and the kind asked for.

    def value(self, axes, kind, depth):
        known = [it for over, sort, it in self.variables if (over, sort) == (set(axes), kind)]
        if known and self.chance(0.3):
            return self.pick(*known)
        makers = [self.load, self.load, self.positions]
        if depth > 0:
            makers = [self.load, self.combine, self.combine, self.select, self.convert]
            makers += [self.reduce, self.branch, self.scan, self.reload, self.reread]
            makers += [self.accumulate, self.accumulate, self.cumsum] * (kind != "bool")
            makers += [self.product] * 4 * (kind == "float")
        made = None
        while made is None:
            made = self.pick(*makers)(axes, kind, depth - 1)
        made = made.within(EXACT)
        made = Value(self.bind("x", made.text), made.bound)
        self.variables.append((set(axes), kind, made))
        return made

    def subscript(self, index):
        name, extent = index.name, max(index.extent, 1)
        if not self.chance(0.25):
            return name
        if self.chance(0.3):
            pages = self.tensor("i32", [extent // 8 + 1], -1, extent // 8 + 1)
            return f"{pages}[{name} // 8] * 8 + {name} % 8"
        shift = self.number(self.pick(-8, -1, 1, 3, 8, 16))
        reverse = f"{extent - 1} - {name}"
        return self.pick(f"{name} + {shift}", f"{name} - {shift}", f"{name} // 2", reverse)

    def load(self, axes, kind, depth, dtype=None):
        indices = self.some(index for index in self.open if not index.held) + self.shuffled(axes)
        dtype = dtype or self.pick(*TYPES[kind])
        shape = [max(it.extent + self.pick(0, 0, 0, 0, -1, 5), 0) for it in indices]
        least, most = (0, 1) if kind == "bool" else (0 if dtype == "u8" else -4, 4)
        tensor = self.tensor(dtype, shape, least, most)
        return Value(subscripted(tensor, map(self.subscript, indices)), most * (kind == "float"))

    def positions(self, axes, kind, depth):
        terms = [f"{self.pick(1, 1, -1, 3)} * {axis.name}" for axis in axes]
        terms += self.some(index.name for index in self.open if not index.held)
        terms.append(self.number(self.pick(0, 1, -7, 40, 2**28, -(2**31), 2**40 + 1)))
        return self.from_int(f"({' + '.join(terms)})", kind)

    def from_int(self, text, kind):
        if kind == "float":
            return Value(f"({text} % 7 - 3) * 1.0", 3)
        return Value(text if kind == "int" else self.pick(f"{text} % 3 > 0", f"{text} <= 0"))

    def convert(self, axes, kind, depth):
        source = self.pick(*TYPES)
        x = self.value(axes, source, depth)
        if source == kind != "bool":
            cast = f"{x.within(2**15)}.to({self.pick(*TYPES[kind])})"
            return Value(cast, 2 * x.bound)
        return self.from_int(x if source == "int" else f"{x}.to({self.pick(*TYPES['int'])})", kind)

    def combine(self, axes, kind, depth):
        inputs = self.pick(*TYPES) if kind == "bool" else kind
        x, y = (self.value(part, inputs, depth) for part in self.split(axes))
        if kind == "bool":
            operators = ("&", "|", "^", "and") if inputs == "bool" else ("<", "<=", "==", "!=")
            return Value(f"{x} {self.pick(*operators)} {y}")
        if self.chance(0.2):
            return Value(f"{self.pick('minimum', 'maximum')}({x}, {y})", max(x.bound, y.bound))
        if kind == "int":
            return Value(f"{x} {self.pick('+', '-', '*', '//', '%', '&', '^', '<<', '>>')} {y}")
        if self.chance(0.6):
            return Value(f"{x} {self.pick('+', '-')} {y}", x.bound + y.bound)
        x, y = x.within(1024), y.within(1024)
        return Value(f"{x} * {y}", x.bound * y.bound)

    def select(self, axes, kind, depth):
        left, right = self.split(axes)
        test, x = self.value(left, "bool", depth), self.value(right, kind, depth)
        y = self.value(self.some(axes), kind, 0)
        y = Value("0.0") if kind == "float" and self.chance(0.5) else y
        return Value(f"where({test}, {x}, {y})", max(x.bound, y.bound))

    def spare_axis(self, *parts):
        """One that each of `parts` could have as well, and that may be reduced here."""
        for axis in self.shuffled(self.wholes + self.open_axes()):
            if axis.is_pinned and all(axis not in it and self.fits([*it, axis]) for it in parts):
                return axis
        return None

    def reduce(self, axes, kind, depth, axis=None, function=None):
        axis = axis or self.spare_axis(axes)
        if not axis:
            return None
        functions = ("any", "all") if kind == "bool" else ("sum", "max", "min")
        count = count_of(axis)
        x = self.value([*axes, axis], kind, depth).within(EXACT // count)
        text = f"{function or self.pick(*functions)}({x}, over={axis.name})"
        return Value(text, x.bound * count)

    def cumsum(self, axes, kind, depth):
        wholes = [axis for axis in axes if axis.is_whole]
        if not wholes:
            return None
        axis = self.pick(*wholes)
        x = self.value(axes, kind, depth).within(EXACT // axis.held)
        return Value(f"cumsum({x}, over={axis.name})", x.bound * axis.held)

    def product(self, axes, kind, depth, axis=None):
        parts = (axes[:1], axes[1:]) if self.chance(0.8) else self.split(axes)
        axis = axis or self.spare_axis(*parts)
        if not axis:
            return None
        dtype = self.pick("bf16", "bf16", "bf16", "f16", "f16", "f32", "e4m3")
        sides = []
        for part in self.shuffled(parts):
            if self.chance(0.6):
                load = self.load([*part, axis], kind, 0, dtype)
                sides.append(Value(self.bind("x", load.text), load.bound))
                self.variables.append(({*part, axis}, kind, sides[-1]))
            else:
                x = self.value([*part, axis], kind, depth).within(16)
                sides.append(Value(f"{x}.to({dtype})", x.bound))
        x, y = sides
        return Value(f"mma({x}, {y}, over={axis.name})", x.bound * y.bound * count_of(axis))

    def accumulate(self, axes, kind, depth):
        """A reduction loop."""
        if not self.fits([*axes, Index("", 20, 32)]):
            return None
        start = self.value(axes, kind, 0) if self.chance(0.2) else Value(zero_of(kind))
        total = self.bind("acc", start)
        axis, tiles = self.tiles("j")
        with self.scope(f"for {axis.name} in {tiles}", axis):
            if self.chance(0.15) and len(self.open_axes()) < 3:
                self.store(0)
            function = self.pick("sum", "sum", "max", "min")
            if kind == "float" and self.chance(0.6):
                function, term = "sum", self.product(axes, kind, depth, axis)
            else:
                term = self.reduce(axes, kind, depth, axis, function)
            update = f"+= {term}" if function == "sum" else f"= {function}imum({total}, {term})"
            if is_conditional := self.chance(0.1):
                with self.scope(f"if {self.value([], 'bool', 0)}"):
                    self.emit(f"{total} {update}")
            else:
                self.emit(f"{total} {update}")
        # In the model, a variable that no step has updated would still be a scalar.
        spread = "".join(f" + 0 * {it.name}" for it in axes if axis.is_pinned or is_conditional)
        return Value(total + spread, start.bound + term.bound)

    def scan(self, axes, kind, depth):
        start = self.value(axes, kind, 0).within(64)
        state = Value(self.bind("state", start), 64 * (kind == "float"))
        if self.chance(0.4) and self.fits([*axes, Index("", 20, 32)]):
            index, steps = self.tiles("j", pin=True)
        else:
            index = Index(self.name("c"), self.between(0, 4))
            steps = f"range({self.bounds(index.extent)}, {self.number(self.pick(1, 1, 2))})"
        with self.scope(f"for {index.name} in {steps}", index):
            self.variables.append((set(axes), kind, state))
            term = self.value(axes, kind, depth)
            if self.chance(0.15) and len(self.open_axes()) < 3:
                self.store(0)
            update = {"float": "clamp({} - {}, -64, 64)", "int": "{} + 3 * {}", "bool": "{} ^ {}"}
            self.emit(f"{state} = {update[kind].format(term, state)}")
        return state

    def branch(self, axes, kind, depth):
        result, test, bound = self.name("x"), self.value([], "bool", depth), 0
        for header in f"if {test}", "else":
            with self.scope(header):
                side = self.value(axes, kind, depth)
                self.emit(f"{result} = {side}")
            bound = max(bound, side.bound)
        return Value(result, bound)

    def reload(self, axes, kind, depth):
        """Stores a value, and loads it back with its whole axes rotated."""
        indices = list(dict.fromkeys([*self.open, *axes]))
        if any(axis not in axes for axis in self.open_axes()) or len(indices) > 6:
            return None
        x, dtype = self.value(axes, kind, depth), TYPES[kind][0]
        sizes = "".join(f"{index.extent}, " for index in indices)
        scratch = self.declare("scratch", f"empty(({sizes}), {dtype})")
        self.emit(f"{subscripted(scratch, [index.name for index in indices])} = {x}")
        rotated = [f"({it.name} + 37) % {it.extent}" if it.is_whole else it.name for it in indices]
        return Value(subscripted(scratch, rotated), x.bound)

    def reread(self, axes, kind, depth):
        """Gathers from what an earlier grid stored."""
        for tensor, rank, stored, bound in self.shuffled(self.finished):
            if stored == kind and rank > 0:
                terms = [[] for _ in range(rank)]
                for axis in axes:
                    self.pick(*terms).append(axis.name)
                subscripts = [" + ".join(names) or self.pick("0", "1") for names in terms]
                return Value(subscripted(tensor, subscripts), bound * (kind == "float"))
        return None


def count_of(axis):
    """How many positions it may have, with those below 0."""
    return axis.extent + 3


def zero_of(kind):
    return "0.0" if kind == "float" else "0"
