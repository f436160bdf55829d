"""Masked loops whose results are whole numbers, so that one pair too many or too few shows."""

from attention import Attention


class Masked(Attention):
    def head_axis(self, stem):
        size = self.pick(16, 16, 32, 64)
        return self.declare(stem, f"arange({size})"), size

    def data(self, *shape, dtype=None):
        return self.tensor(dtype or self.dtype, shape, -1, 1)

    def point(self):
        i, j, d = self.i, self.name("j"), self.d[0]
        total, peak, lse = self.bind("acc", "0.0"), self.bind("peak", "-inf"), None
        with self.block(f"for {j} in {self.tiles(j, self.key_range())}"):
            s = self.bind("s", f"mma({self.queries(self.d)}, {self.per_key(j, self.d)}, over={d})")
            for _ in range(self.pick(0, 0, 1, 1, 2)):
                s = self.bind("s", f"{s} + {self.bias(i, j)}")
            mask, values = self.bind("keep", self.mask(i, j, 2)), self.per_key(j, self.e)
            if self.chance(0.4):
                # Equal scores make `lse` the logarithm of a count.
                p, lse = self.name("p"), self.name("lse")
                s = self.masked(f"{s} * {self.number(0.0)}", mask, j, "-inf")
                self.emit(f"{p}, {lse} = online_softmax({s}, over={j})")
            else:
                p = self.bind("p", self.masked(s, mask, j, "0.0"))
            self.emit(f"{total} += mma({p}, {values}, over={j})")
            if self.chance(0.15):
                s = self.masked(s, self.pick(mask, self.mask(i, j, 0)), j, "-inf")
                self.emit(f"{peak} = maximum({peak}, max({s}, over={j}))")
        if lse:
            self.store_rows(f"floor(exp({lse}) + 0.5)", 0, 0)
            total = f"floor({total} * exp({lse}) + 0.5)"
        self.store(total, "f32", 0, 0)
        self.store_rows(peak, 0, 0)

    def masked(self, x, mask, j, fill):
        if self.chance(0.15):
            x = f"where({self.mask(self.i, j, 0)}, {x}, {fill})"
        return self.pick(f"where({mask}, {x}, {fill})", f"where(not {mask}, {fill}, {x})")
