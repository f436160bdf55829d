"""Attention variants as workloads: Attile's kernel for each, and its definition in PyTorch.

A definition is written once, over an `attend` that may be FlexAttention, dense PyTorch or float64.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

import attile
from workloads import Attention, Errors, Inputs, Results, relative_error, sample_rows

Function = Callable[..., Tensor]

KERNELS = Path(__file__).with_name("kernels.attile")
EXAMPLES = Path(__file__).parents[2] / "docs/examples/variants.attile"
SHAPE = Attention(2, 8192, 16, 128, 128)

load = cache(attile.load)


def softmax(scores: Tensor) -> Tensor:
    return scores.softmax(-1)


def dense(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score: Function | None = None,
    *,
    mask: Function,
    weigh: Function = softmax,
    rows: Tensor | None = None,
) -> Tensor:
    """Attention with all its scores in memory, for the queries in `rows`."""
    b, j, h = (torch.arange(size, device=q.device) for size in k.shape[:3])
    places = b.view(-1, 1, 1, 1), h.view(-1, 1, 1), (j if rows is None else rows).view(-1, 1), j
    scores = torch.einsum("bihd,bjhd->bhij", q if rows is None else q[:, rows], k)
    scores = scores.to(torch.promote_types(q.dtype, torch.float32)) * q.shape[3] ** -0.5
    scores = torch.where(mask(*places), score(scores, *places) if score else scores, -torch.inf)
    return torch.einsum("bhij,bjhe->bihe", weigh(scores).to(v.dtype), v)


@dataclass(frozen=True)
class Variant:
    """Causal attention. Subclasses change its tables, its mask, its scores or all of it."""

    shape: Attention = SHAPE

    source = KERNELS
    label = "causal"
    has_softmax = True

    def tables(self) -> Inputs:
        """The tensors that follow q, k and v."""
        return ()

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        """What the kernel takes."""
        return inputs

    def mask(self, *tables: Tensor) -> Function:
        return lambda b, h, i, j: j <= i

    def score(self, *tables: Tensor) -> Function | None:
        return None

    def define(self, attend: Function, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        return attend(q, k, v, self.score(*tables))

    @property
    def kernel(self) -> attile.Kernel:
        kernel: attile.Kernel = getattr(load(self.source), self.label)
        return kernel

    def bind(self, kernel: Callable[..., Results]) -> Callable[..., Results]:
        return lambda *inputs: kernel(*self.arguments(*inputs))

    @property
    def flop(self) -> float:
        shape, device = self.shape, "cuda" if torch.cuda.is_available() else "cpu"
        positions = torch.arange(shape.length, dtype=torch.int32, device=device)
        kept = self.mask(*self._tables_on(device))(0, 0, positions[:, None], positions)
        return replace(shape, causal=False).flop * float(kept.float().mean())

    def inputs(self, device: str) -> Inputs:
        return *self.shape.inputs(device), *self._tables_on(device)

    def gated(self) -> dict[str, Self]:
        kinds = self.shape.gated()
        return {kind: replace(self, shape=kinds[kind]) for kind in ("normal", "peaked")}

    def judge(self, inputs: Inputs) -> Callable[[Results], Errors]:
        rows = sample_rows(self.shape.length, inputs[0].device)
        exact = [t.double() if t.is_floating_point() else t for t in inputs]
        expected = self.define(partial(dense, mask=self.mask(*exact[3:]), rows=rows), *exact)

        def measure(out: Results) -> Errors:
            assert isinstance(out, Tensor)
            return {"out": relative_error(out[:, rows], expected)}

        return measure

    def shrunk(self) -> Self:
        return replace(self, shape=replace(self.shape, length=64, heads=2))

    def _tables_on(self, device: str) -> Inputs:
        with torch.device(device):
            return self.tables()

    def _per_head(self, first: float, last: float) -> Tensor:
        return torch.linspace(first, last, self.shape.heads)


class Window(Variant):
    label, before = "window", 1023

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        return *inputs, self.before

    def mask(self, *tables: Tensor) -> Function:
        before = self.before
        return lambda b, h, i, j: (j <= i) & (i - j <= before)


class Alibi(Variant):
    label = "alibi"

    def tables(self) -> Inputs:
        return (self._per_head(-8 / self.shape.heads, -8).exp2(),)

    def score(self, *tables: Tensor) -> Function:
        (slopes,) = tables
        return lambda s, b, h, i, j: s + slopes[h] * (j - i)


class SoftCap(Variant):
    label, cap = "soft_cap", 50.0

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        return *inputs, self.cap

    def score(self, *tables: Tensor) -> Function:
        cap = self.cap
        return lambda s, b, h, i, j: cap * torch.tanh(s / cap)


class Documents(Variant):
    label, lengths = "documents", (1500, 77, 2048, 640, 300, 1111, 900, 130, 1486)

    def tables(self) -> Inputs:
        ids = torch.repeat_interleave(torch.tensor(self.lengths)).int()
        return (
            ids[:: len(ids) // self.shape.length][: self.shape.length].repeat(self.shape.batch, 1),
        )

    def mask(self, *tables: Tensor) -> Function:
        (ids,) = tables
        return lambda b, h, i, j: (j <= i) & (ids[b, i] == ids[b, j])


class Prefix(Variant):
    label = "prefix"

    def tables(self) -> Inputs:
        return (torch.full((self.shape.batch,), self.shape.length // 4, dtype=torch.int32),)

    def mask(self, *tables: Tensor) -> Function:
        (lengths,) = tables
        return lambda b, h, i, j: (j <= i) | (j < lengths[b])


class RelativePosition(Variant):
    label = "relative_position"

    def tables(self) -> Inputs:
        return (torch.randn(self.shape.heads, 2 * self.shape.length - 1),)

    def score(self, *tables: Tensor) -> Function:
        (table,), reach = tables, self.shape.length - 1
        return lambda s, b, h, i, j: s + table[h, j - i + reach]


class Unmasked(Variant):
    def mask(self, *tables: Tensor) -> Function:
        return lambda b, h, i, j: j >= 0


class DenseBias(Unmasked):
    label = "dense_bias"

    def tables(self) -> Inputs:
        shape = self.shape
        return (
            torch.randn(shape.batch, shape.heads, shape.length, shape.length, dtype=shape.dtype),
        )

    def score(self, *tables: Tensor) -> Function:
        (bias,) = tables
        return lambda s, b, h, i, j: s + bias[b, h, i, j]


@dataclass(frozen=True)
class Dropout(Variant):
    """Each contender drops other weights, so their errors are compared at a rate of 0."""

    rate: float = 0.1
    label = "dropout"

    def inputs(self, device: str) -> Inputs:
        return *self.shape.inputs(device), torch.tensor(self.rate)

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        return *inputs[:3], float(inputs[3])

    def gated(self) -> dict[str, Self]:
        return {kind: replace(variant, rate=0.0) for kind, variant in super().gated().items()}


class Example(Variant):
    source = EXAMPLES


class Forgetting(Example):
    label = "forgetting"

    def tables(self) -> Inputs:
        gates = torch.randn(self.shape.batch, self.shape.heads, self.shape.length) + 5
        return (gates.sigmoid().log().cumsum(-1),)

    def score(self, *tables: Tensor) -> Function:
        (decay,) = tables
        return lambda s, b, h, i, j: s + (decay[b, h, i] - decay[b, h, j])


class ScalableSoftmax(Example):
    label = "scalable_softmax"

    def tables(self) -> Inputs:
        return (self._per_head(0.15, 0.45),)

    def score(self, *tables: Tensor) -> Function:
        (gains,) = tables
        return lambda s, b, h, i, j: s * (gains[h] * torch.log(i + 1))


class Kerple(Example):
    label = "kerple"

    def tables(self) -> Inputs:
        return self._per_head(0.5, 2), self._per_head(1, 0.1)

    def score(self, *tables: Tensor) -> Function:
        depth, rate = tables
        return lambda s, b, h, i, j: s - depth[h] * torch.log(1 + rate[h] * (i - j))


class Neighbourhood(Example):
    """Windows of 13 by 13 in an image that is 64 wide."""

    label, width, radius = "neighbourhood", 64, 6

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        return *inputs, self.width, self.radius

    def mask(self, *tables: Tensor) -> Function:
        width, height, radius = self.width, self.shape.length // self.width, self.radius

        def near(query: Tensor, key: Tensor, size: int) -> Tensor:
            return (query.clamp(radius, size - 1 - radius) - key).abs() <= radius

        return lambda b, h, i, j: (
            near(i // width, j // width, height) & near(i % width, j % width, width)
        )


class BlockDiffusion(Example):
    label, block = "block_diffusion", 16

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        return *inputs, self.block

    def mask(self, *tables: Tensor) -> Function:
        half, block = self.shape.length // 2, self.block

        def mask(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
            query, key = (torch.where(x < half, x, x - half) // block for x in (i, j))
            if_noised = torch.where(j < half, key == query, key < query)
            return torch.where(i < half, if_noised, (j >= half) & (key <= query))

        return mask


class QkNorm(Example):
    label = "qk_norm"

    def define(self, attend: Function, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        return attend(*(torch.rms_norm(t, t.shape[3:], eps=1e-6) for t in (q, k)), v)


class Latent(Example):
    label, rope_size = "latent", 64

    @property
    def flop(self) -> float:
        size = self.shape.key_size + self.rope_size
        return replace(self.shape, key_size=size, causal=True).flop

    def tables(self) -> Inputs:
        shape = self.shape
        q = torch.randn(shape.batch, shape.length, shape.heads, self.rope_size, dtype=shape.dtype)
        return q, torch.randn(shape.batch, shape.length, self.rope_size, dtype=shape.dtype)

    def define(self, attend: Function, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        q_rope, k_rope = tables[0], tables[1][:, :, None].expand_as(tables[0])
        return attend(torch.cat([q, q_rope], 3), torch.cat([k, k_rope], 3), v)


class Differential(Example):
    """Two softmaxes, each on half of the head size."""

    label, balance = "differential", 0.3

    @property
    def flop(self) -> float:
        return replace(self.shape, value_size=2 * self.shape.value_size, causal=True).flop

    def arguments(self, *inputs: Tensor) -> tuple[object, ...]:
        (q1, q2), (k1, k2) = inputs[0].chunk(2, 3), inputs[1].chunk(2, 3)
        return q1, k1, q2, k2, inputs[2], self.balance

    def define(self, attend: Function, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        (q1, q2), (k1, k2) = q.chunk(2, 3), k.chunk(2, 3)
        return attend(q1, k1, v) - self.balance * attend(q2, k2, v)


class Sigmoid(Example):
    label, has_softmax = "sigmoid_attention", False

    def define(self, attend: Function, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        return attend(q, k, v, weigh=lambda s: (s - math.log(k.shape[1])).sigmoid())


class Softpick(Example):
    label, has_softmax = "softpick", False

    def define(self, attend: Function, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        def weigh(s: Tensor) -> Tensor:
            top = s.amax(-1, keepdim=True).clamp(min=0)
            terms = torch.where(s == -torch.inf, 0, (s - top).exp() - (-top).exp())
            return terms.relu() / terms.abs().sum(-1, keepdim=True)

        return attend(q, k, v, weigh=weigh)


VARIANT_SET = [Variant(), Window(), Alibi(), SoftCap(), Documents(), Prefix(), RelativePosition()]
FURTHER: list[Variant] = [kind() for kind in Example.__subclasses__()]
DENSE_BIAS, DROPOUT = DenseBias(replace(SHAPE, length=4096)), Dropout()
