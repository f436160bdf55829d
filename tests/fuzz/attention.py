"""Attention with random scores, masks, weights, key sources, accumulators and epilogues.

Inputs are small multiples of 1/4, so that their products are exact. What is left is the rounding
of weights and results, and the error of approximate functions; the tolerances bound those.
"""

from contextlib import ExitStack

from pairs import Pairs

ROUNDOFF = {"bf16": 2**-8, "f16": 2**-11, "f32": 2**-24}
# f32 sums in any order, and the error of scores below 2^8 and of their exponentials.
NOISE = 2**-13
# Of a `tanh` in a score.
TANH_ERROR = 2**-11


class Attention(Pairs):
    def __init__(self, choices):
        super().__init__(choices)
        self.dtype = self.pick("bf16", "bf16", "bf16", "f16", "f16", "f32")
        self.batch, self.groups = self.pick(1, 1, 2, 3), self.pick(1, 1, 2)
        self.heads = self.groups * self.pick(1, 1, 2, 3)
        most = 420 // max(self.batch * self.heads // 2, 1) // (3 if self.dtype == "f32" else 1)
        self.rows, self.keys = self.length(most), self.length(max(most, 150))
        self.is_ragged = self.chance(0.2)
        self.i = self.name("i")
        self.score_error, self.tolerances = 0, []

    def case(self):
        self.preamble.append("size = lambda x: abs(x).to(x.dtype) if envelope else x")
        self.d, self.e = self.head_axis("d"), self.head_axis("e")
        batch, heads, rows = map(self.number, (self.batch, self.heads, self.rows))
        self.sizes = batch, rows, heads
        with ExitStack() as blocks:
            if self.is_ragged:
                blocks.enter_context(self.block(f"for b in grid({batch})"))
                tiles = self.tiles(self.i, self.ragged_range(self.rows))
                blocks.enter_context(self.block(f"for h, {self.i} in grid({heads}, {tiles})"))
            else:
                tiles = self.tiles(self.i, rows)
                header = f"for b, h, {self.i} in grid({batch}, {heads}, {tiles})"
                blocks.enter_context(self.block(header))
            self.emit(f"g = h // {self.number(self.heads // self.groups)}")
            self.point()
        return self.finish("envelope=False", tolerances=self.tolerances)

    def point(self):
        self.epilogue(self.attend())

    def head_axis(self, stem):
        size = self.pick(16, 32, 64, 64, 64, 80, 96, 128, 128, 256, self.between(1, 140))
        return self.declare(stem, f"arange({size})"), size

    def tiles(self, name, bounds):
        if self.chance(0.08):
            return f"tiles({bounds}, size={self.pick(7, 16, 40, 64, 100, 128)})"
        if self.is_overridden and self.chance(0.4):
            self.schedule[name] = self.pick(8, 16, 24, 48, 64, 64, 80, 128, 128)
        return f"tiles({bounds})"

    def ragged_range(self, extent):
        offsets = self.tensor("i32", [self.batch + 1], 0, extent, rising=True)
        return f"{offsets}[b], {offsets}[b + 1]"

    def data(self, *shape, dtype=None):
        return self.tensor(dtype or self.dtype, shape, -6, 6, 0.25)

    def queries(self, axis):
        name, size = axis
        return f"{self.data(self.batch, self.rows, self.heads, size)}[b, {self.i}, h, {name}]"

    def per_key(self, j, axis):
        name, size = axis
        if not self.chance(0.1):
            return f"{self.data(self.batch, self.keys, self.groups, size)}[b, {j}, g, {name}]"
        page = self.pick(1, 16, 64, 128)
        table = self.tensor("i32", [self.batch, self.keys // page + 1], 0, 4)
        pages, page = self.data(4, page, self.groups, size), self.number(page)
        return f"{pages}[{table}[b, {j} // {page}], {j} % {page}, g, {name}]"

    def score(self, j):
        i, (d, size) = self.i, self.d
        s = f"mma({self.queries(self.d)}, {self.per_key(j, self.d)}, over={d})"
        if self.chance(0.12):
            more = self.head_axis("r")
            s = f"({s} + mma({self.queries(more)}, {self.per_key(j, more)}, over={more[0]}))"
        scale = self.pick(1, 1, 1, 2, 2, 6, 0, -1) * size**-0.5
        s = self.bind("s", f"{s} * {self.number(scale)}")
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            s = self.bind("s", self.modified(s, i, j))
        return s

    def modified(self, s, i, j):
        match self.between(0, 7):
            case 0:
                return f"{s} + {self.data(self.heads, dtype='f32')}[h] * 0.125 * ({j} - {i})"
            case 1:
                cap = self.pick(2, 8, 30)
                self.score_error += cap * TANH_ERROR
                return f"{cap} * tanh({s} / {cap})"
            case 2 | 3:
                return f"{s} + {self.bias(i, j)}"
            case 4:
                return f"{s} * {self.data(self.keys)}[{j}] + {self.data(self.rows)}[{i}]"
            case 5:
                # Each tile outgrows those before it, or is far below them.
                return f"{s} + {j} // 32 * {self.number(self.pick(3.0, 12.0, -12.0))}"
            case 6:
                return f"{s} + {self.number(self.pick(-200.0, 100.0))}"
            case _:
                return (
                    f"where({self.mask(self.i, j, 0)}, {s}, {self.pick('0.0', f'-{s}', '-30.0')})"
                )

    def weights(self, p, j):
        """Linear in `p`, and no larger than twice it."""
        match self.between(-8, 3):
            case 0:
                return f"where(uniform(7, b, h, {self.i}, {j}) < 0.25, 0.0, {p} / 0.75)"
            case 1:
                return f"where({self.mask(self.i, j, 0)}, {p}, 0.0)"
            case 2:
                return f"{p} * size({self.data(self.keys)}[{j}])"
            case 3:
                return f"{p}.to({self.dtype})"
            case _:
                return p

    def key_range(self):
        if self.is_ragged or self.chance(0.1):
            return self.ragged_range(self.keys)
        lower = self.pick(3, 64, -5) if self.chance(0.1) else 0
        return f"{lower}, {self.number(self.keys - self.pick(0, 0, 0, 9))}"

    def attend(self):
        """One loop over keys. Gives (accumulator, lse or None) for each of its softmaxes."""
        j = self.name("j")
        totals = [self.bind("acc", "0.0") for _ in range(self.pick(1, 1, 1, 1, 1, 2))]
        mean = self.bind("mean", "0.0") if self.chance(0.15) else None
        peak = self.bind("peak", "-inf") if self.chance(0.1) else None
        states = []
        with self.block(f"for {j} in {self.tiles(j, self.key_range())}"):
            values = self.bind("v", self.per_key(j, self.e))
            for total in totals:
                s, mask = self.score(j), self.mask(self.i, j, 2) if self.chance(0.75) else "True"
                p, lse = self.name("p"), None if self.chance(0.12) else self.name("lse")
                if lse:
                    self.emit(f"{p}, {lse} = online_softmax(where({mask}, {s}, -inf), over={j})")
                else:
                    self.emit(f"{p} = where({mask}, sigmoid({s}), 0.0)")
                self.emit(f"{total} += mma({self.weights(p, j)}, size({values}), over={j})")
                states.append((total, lse))
            if mean:
                self.emit(f"{mean} += sum({p} * size({self.data(self.keys)}[{j}]), over={j})")
            if peak:
                self.emit(f"{peak} = maximum({peak}, max({s}, over={j}))")
        if mean:
            self.store_rows(mean, self.weight_error(), self.underflow())
        if peak:
            self.store_rows(peak, NOISE, NOISE + 2 * self.score_error)
        return states

    def weight_error(self):
        """Both routes round a weight, and it counts in a numerator and in a denominator."""
        return 4 * ROUNDOFF[self.dtype] + 4 * self.score_error + 2 * NOISE

    def underflow(self):
        """An f16 weight far below its row's largest has an absolute error."""
        return (self.keys + 8) * (2**-20 if self.dtype == "f16" else 2**-40)

    def epilogue(self, states):
        if self.chance(0.15):
            states += self.attend()
        (out, lse), *others = states
        for other, other_lse in others:
            if lse and other_lse and self.chance(0.5):
                both = self.bind("lse", f"logaddexp({lse}, {other_lse})")
                merged = f"{out} * exp({lse} - {both}) + {other} * exp({other_lse} - {both})"
                out, lse = self.bind("acc", f"where({both} > -inf, {merged}, 0.0)"), both
            else:
                out = self.bind("acc", f"{out} + size(-0.5 * {other})")
        if lse and self.chance(0.15):
            out = self.bind("acc", f"{out} * sigmoid({lse} - {self.data(self.heads)}[h])")
        # Each use of an `lse` as a weight adds its error.
        error = self.weight_error() * (1 + len(states)) if len(states) > 1 else self.weight_error()
        dtype = self.pick(self.dtype, self.dtype, "f32")
        self.store(out, dtype, 1.5 * error + 2 * ROUNDOFF[dtype], 4 * self.underflow())
        if lse and self.chance(0.8):
            self.store_rows(lse, 2**-20, self.weight_error() / 2 + self.underflow())

    def store(self, value, dtype, relative, absolute):
        (batch, rows, heads), (e, size) = self.sizes, self.e
        result = self.declare("out", f"zeros(({batch}, {rows}, {heads}, {size}), {dtype})")
        self.emit(f"{result}[b, {self.i}, h, {e}] = {value}")
        self.results.append(result)
        self.tolerances.append((relative, absolute))

    def store_rows(self, value, relative, absolute):
        batch, rows, heads = self.sizes
        result = self.declare("out", f"zeros(({batch}, {heads}, {rows}), f32)")
        self.emit(f"{result}[b, h, {self.i}] = {value}")
        self.results.append(result)
        self.tolerances.append((relative, absolute))
