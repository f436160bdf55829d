"""A few queries of grouped heads against long caches, whose unused slots and pages hold NaN."""

import random
from dataclasses import replace

from attention import Attention
from case import Tensor
from draft import subscripted


class Cached(Attention):
    def __init__(self, choices):
        super().__init__(choices)
        self.dtype = self.pick("bf16", "f16")
        self.stored = self.pick(self.dtype, self.dtype, self.dtype, "e4m3", "e5m2")
        self.heads, self.rows = self.groups * self.pick(1, 2, 4, 5), self.pick(1, 1, 1, 2, 5, 20)
        self.page = self.pick(0, 0, 1, 3, 8, 16, 16, 48, 64, 256)
        # With no table, a sequence has one page of its own.
        self.size = self.page or self.between(1, 1100)
        self.width = self.between(1, 1100 // self.size) if self.page else 1
        self.keys = self.size * self.width
        self.ends = [
            self.pick(self.between(0, self.keys), self.keys, min(self.length(300), self.keys), 0)
            for _ in range(self.batch)
        ]
        self.added = self.pick(0, 0, 0, 1, 3)
        self.lengths = self.given([self.batch], self.ends)
        self.place_pages()
        if self.chance(0.5):
            self.schedule |= {"pack": self.pick(1, 1, 0), "split": self.pick(132, 132, 3, 0)}

    def given(self, shape, values):
        name = self.name("t")
        strides = (shape[-1], 1)[-len(shape) :]
        self.arguments[name] = Tensor("i32", tuple(shape), strides, 0, 0, 0, values=tuple(values))
        return name

    def place_pages(self):
        """Sets how many rows of each page are in use. Spare entries of the table are -1."""
        if not self.page:
            self.used = self.ends
            return
        self.used = [0] * (self.batch * self.width + 2)
        free = random.Random(self.between(0, 99)).sample(range(len(self.used)), len(self.used))
        entries = []
        for end in self.ends:
            for first in range(0, self.keys, self.size):
                entries.append(free.pop() if first < end + self.added else -1)
                if first < end:
                    self.used[entries[-1]] = end - first
        self.pages = self.given([self.batch, self.width], entries)

    def slot(self, j):
        if not self.page:
            return "b", j
        size = self.number(self.size)
        return f"{self.pages}[b, {j} // {size}]", f"{j} % {size}"

    def key_range(self):
        end = f"minimum({self.lengths}[b] + {self.added}, {self.number(self.keys)})"
        return f"{self.table(70)}, {end}" if self.chance(0.2) else end

    def per_key(self, j, axis):
        name, size = axis
        cache = self.data(len(self.used), self.size, self.groups, size, dtype=self.stored)
        # An expanded cache would have no slots of its own to leave unused.
        if 0 in self.arguments[cache].strides:
            strides = (self.size * self.groups * size, self.groups * size, size, 1)
            self.arguments[cache] = replace(self.arguments[cache], strides=strides)
        self.arguments[cache] = replace(self.arguments[cache], used=tuple(self.used))
        if self.added:
            self.append(cache, axis)
        return f"{subscripted(cache, [*self.slot(j), 'g', name])}.to({self.dtype})"

    def append(self, cache, axis):
        """Stores new rows before attention starts, as far as there is room."""
        name, size = axis
        rows, (page, row) = self.data(self.batch, self.added, self.groups, size), self.slot("x")
        self.preamble += [
            f"for b, t, g in grid({self.batch}, {self.added}, {self.groups}):",
            f"    x = {self.lengths}[b] + t",
            f"    {cache}[where(x < {self.keys}, {page}, -1), {row}, g, {name}] = "
            f"{rows}[b, t, g, {name}]",
        ]
