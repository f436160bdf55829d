"""Conditions and integers over a query's and a key's position: the stuff of masks and biases."""

from draft import Draft, subscripted

COMPARISONS = ("<=", "<", ">=", ">", "==", "!=")


class Pairs(Draft):
    """For kernels with indices `b` and `h`. A subclass sets `batch`, `heads`, `rows` and `keys`."""

    def mask(self, i, j, depth):
        if depth and self.chance(0.4):
            left, right = self.mask(i, j, depth - 1), self.mask(i, j, depth - 1)
            if self.chance(0.1):
                return f"where({self.mask(i, j, 0)}, {left}, {right})"
            return f"({left} {self.pick('&', '|', '&', '|', '& ~', '^')} {right})"
        return self.pick(self.usual_mask, self.tabled_mask, self.comparison)(i, j)

    def usual_mask(self, i, j):
        reach = self.number(self.pick(5, 1, 32, 64, 100, 2**40))
        match self.between(0, 7):
            case 0 | 1:
                return f"({j} <= {i} + {self.number(self.pick(0, self.keys - self.rows, -70))})"
            case 2:
                return self.pick(f"({i} - {reach} < {j} <= {i})", f"(abs({i} - {j}) < {reach})")
            case 3:
                return f"({i} // {reach} {self.pick('==', '>=', '!=')} {j} // {reach})"
            case 4:
                return f"({j} < {self.number(4)} or 0 <= {i} - {j} < {reach})"
            case 5:
                period = self.number(self.pick(48, 100, 128))
                return f"(abs({i} % {period} - {j} % {period}) <= {reach})"
            case 6:
                return f"({j} {self.pick('<', '>=')} {self.table(self.keys + 1)})"
            case _:
                return self.pick(f"(({i} - {j}) % 3 == 0)", f"(2 * {j} > {i} + h)", f"({i} > 20)")

    def tabled_mask(self, i, j):
        match self.between(0, 3):
            case 0:
                ids = self.table(self.pick(3, 1, 12), ("{0}", max(self.rows, self.keys)))
                return f"({ids.format(i)} {self.pick('==', *COMPARISONS)} {ids.format(j)})"
            case 1:
                return f"({j} {self.pick(*COMPARISONS)} {self.table(self.keys, (i, self.rows))})"
            case 2:
                return f"({self.table(2, (j, self.keys))} {self.pick(*COMPARISONS)} 1)"
            case _:
                steps = self.pick((1, 1), (1, 1), (16, 16), (64, 64), (128, 32), (3, 50))
                blocks = [
                    (f"{x} // {self.number(step)}" if step > 1 else x, n // step + 1)
                    for x, n, step in zip((i, j), (self.rows, self.keys), steps, strict=True)
                ]
                return f"({self.table(1, *self.shuffled(blocks))} {self.pick('!=', '==')} 0)"

    def table(self, most, *dimensions, dtypes=("i32", "i32", "i64", "u8", "i8", "bool")):
        """A load of numbers up to `most`, given the subscript and length of its last dimensions."""
        dimensions = [*self.some([("b", self.batch), ("h", self.heads)], 0.4), *dimensions]
        dtype = self.pick(*dtypes[: len(dtypes) if most == 1 else 5 if most < 128 else 3])
        least = 0 if dtype in ("u8", "bool") else self.pick(0, 0, -1)
        # Some are too short, and so load zeros.
        shape = [self.pick(n, n, n, n, n, n, 1, n // 2) for _, n in dimensions]
        tensor = self.tensor(dtype, shape, least, most, rising=not self.chance(0.25))
        subscripts = [
            f"{x} % {tensor}.shape[{dim}]" if x in "bh" and self.chance(0.3) else x
            for dim, (x, _) in enumerate(dimensions)
        ]
        return subscripted(tensor, subscripts)

    def comparison(self, i, j):
        f, operator = self.function(2), self.pick(*COMPARISONS[:4], *COMPARISONS)
        match self.between(0, 4):
            case 0:
                left, right = f.format(j), f.format(i)
            case 1:
                left, right = f.format(f"({i} - {j})"), self.scalar()
            case 2:
                left, right = f.format(j), self.function(2).format(i)
            case 3:
                left, right = f"{f.format(j)} * {self.number(self.pick(0.5, -2.0, 0.0))}", i
            case _:
                left = f"{f.format(i)} {self.pick(*'+-*^&%', '//')} {self.function(1).format(j)}"
                left, right = self.function(1).format(f"({left})"), self.scalar()
        return f"({left} {operator} {right})"

    def scalar(self):
        if self.chance(0.15):
            return self.pick("h", "b", self.table(70))
        if self.chance(0.12):
            return self.number(self.pick(0, 2**28, 2**31 - 9, -(2**31), 2**62, 2**63 - 40))
        return self.number(self.pick(1, 2, 3, 7, 16, 40, 64, 100, -1, -5, -64))

    def function(self, depth):
        """An integer function of `{0}`."""
        if depth == 0 or not self.chance(0.75):
            return "{0}"
        x = self.function(depth - 1)
        match self.between(0, 9):
            case 0 | 1 | 2 | 3:
                return f"({x} {self.pick('+', '-', '*', '//', '//', '%', '%')} {self.scalar()})"
            case 4:
                return f"({self.scalar()} {self.pick('-', '-', '//', '%')} {x})"
            case 5:
                return f"({x} {self.pick('>>', '<<', '&', '|', '^')} {self.scalar()})"
            case 6:
                return f"{self.pick('minimum', 'maximum', 'cdiv')}({x}, {self.scalar()})"
            case 7:
                return self.pick(f"abs({x})", f"(-{x})", f"(~{x})", f"{x}.to(i8)", f"{x}.to(i32)")
            case 8:
                return f"where({x} < {self.scalar()}, {x}, {self.function(depth - 1)})"
            case _:
                return self.table(self.pick(3, 100), (x, self.keys))

    def bias(self, i, j):
        """Whole floats from -4 to 4, which depend on the distance or on the pair."""
        dtypes = ("bf16", "f32", "f16")
        if self.chance(0.4):
            pair = self.shuffled([(i, self.rows), (j, self.keys)])
            return self.table(4, *pair, dtypes=dtypes)
        distance = self.pick(f"({j} - {i})", f"({i} + {self.scalar()} - {j})", f"(-{i} + {j})")
        x = self.function(2).format(self.pick(distance, distance, distance, f"({i} + {j})"))
        if self.chance(0.5):
            return self.table(4, (self.pick(f"{x} + 60", f"{x} % 120"), 120), dtypes=dtypes)
        return f"({x} % 9 - 4) * 1.0"
