"""What serving is timed on: caches to decode from, and prompts in 8 bits."""

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor

import peers
from contest import Contender
from timing import Call
from workloads import Attention, relative_error, sample_rows

E4M3 = torch.float8_e4m3fn
ROTATED_BYTES = 2**28
"""Small caches take turns until this many bytes have passed, so that none is found in L2."""
CAP = 50.0
LATENT_KEY, LATENT_VALUE = 576, 512


class Entrant(NamedTuple):
    """A call, and the relative error of what it returns."""

    call: Call
    error: Callable[[Tensor], float]


def in_turn(calls: Sequence[Callable[[], Any]]) -> Call:
    """The calls must give the same result. Of several results, the first is kept."""
    turns = itertools.cycle(calls)

    def call() -> object:
        results = next(turns)()
        return results[0] if isinstance(results, tuple) else results

    return call


def paginate(caches: Sequence[Tensor], size: int) -> tuple[list[Tensor], Tensor]:
    """The caches [B, N, ...] as pages in a random order, and their table."""
    batch, length = caches[0].shape[:2]
    order = torch.randperm(batch * length // size, device=caches[0].device)
    pages = [cache.view(-1, size, *cache.shape[2:])[order] for cache in caches]
    return pages, order.argsort().int().view(batch, -1)


@dataclass(frozen=True)
class Decode:
    """One query a sequence. With `shortest`, lengths are log-uniform from there up to `length`.

    Kernels load the lengths on the device, unless the call is on the `whole` cache, as cuDNN's is.
    """

    batch: int
    length: int
    page: int = 0
    shortest: int = 0
    feature: Literal["", "ALiBi", "soft cap", "sinks", "e4m3 cache"] = ""
    whole: bool = False
    heads: int = 32
    groups: int = 8
    size: int = 128

    @property
    def label(self) -> str:
        start = f"{self.shortest}.." if self.shortest else ""
        form = "whole" if self.whole else f"P={self.page}" if self.page else "lengths"
        return f"B={self.batch} {start}{self.length // 1024}k {form} {self.feature}".strip()

    @property
    def lengths(self) -> list[int]:
        if not self.shortest:
            return [self.length] * self.batch
        pick, ratio = random.Random(0), self.length / self.shortest
        inner = [int(self.shortest * ratio ** pick.random()) for _ in range(self.batch - 2)]
        return pick.sample([self.shortest, self.length, *inner], self.batch)

    @property
    def bytes(self) -> int:
        """Of the keys and values that are kept, in bf16."""
        return 4 * sum(self.lengths) * self.groups * self.size

    def shrunk(self) -> Self:
        batch, length = min(self.batch, 2), max(self.page, 32)
        return replace(self, batch=batch, length=length, shortest=min(self.shortest, 5), size=16)

    def inputs(self, device: str) -> tuple[Tensor, Tensor, Tensor]:
        cache = (self.batch, self.length, self.groups, self.size)
        q, k, v = (
            torch.randn(shape, dtype=torch.bfloat16, device=device)
            for shape in ((self.batch, 1, self.heads, self.size), cache, cache)
        )
        return (q, k.to(E4M3), v.to(E4M3)) if self.feature == "e4m3 cache" else (q, k, v)

    def rotated(self, caches: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        copies = ROTATED_BYTES // self.bytes if caches[0].is_cuda else 0
        return [caches, *([cache.clone() for cache in caches] for _ in range(copies))]

    def per_head(self, device: torch.device) -> Tensor:
        """ALiBi's slopes, which also serve as the logits of sinks."""
        return 2 ** (-8 * torch.arange(1, self.heads + 1, device=device) / self.heads)

    def ours(self, kernel: Contender, q: Tensor, k: Tensor, v: Tensor) -> Entrant:
        """`kernel` is that of `flash_attn_with_kvcache`."""
        caches, table = paginate((k, v), self.page) if self.page else ([k, v], None)
        lengths = None if self.whole else torch.tensor(self.lengths, device=q.device).int()
        ones = torch.ones(self.batch, self.groups, device=q.device)
        features: dict[str, dict[str, object]] = {
            "": {},
            "ALiBi": {"slopes": self.per_head(q.device)},
            "soft cap": {"cap": CAP},
            "sinks": {"sinks": self.per_head(q.device)},
            "e4m3 cache": {"k_scale": ones, "v_scale": ones},
        }

        def bind(copy: Sequence[Tensor]) -> Call:
            return lambda: kernel(q, *copy, table, lengths, **features[self.feature])

        return Entrant(in_turn([*map(bind, self.rotated(caches))]), self.judge(q, k, v))

    def theirs(self, peer: peers.Peer, q: Tensor, k: Tensor, v: Tensor) -> Entrant:
        def bind(copy: Sequence[Tensor]) -> Call:
            return lambda: peer(q, *copy, False, enable_gqa=True)

        return Entrant(in_turn([*map(bind, self.rotated((k, v)))]), self.judge(q, k, v))

    def judge(self, q: Tensor, k: Tensor, v: Tensor) -> Callable[[Tensor], float]:
        """Against float64, on the first and the last sequence."""
        per_head = self.per_head(q.device).double().view(self.groups, -1, 1)

        def attend(b: int) -> Tensor:
            length = self.lengths[b]
            keys, values = (t[b, :length].double().transpose(0, 1) for t in (k, v))
            scores: Tensor = (
                q[b].double().view(self.groups, -1, self.size) @ keys.mT * self.size**-0.5
            )
            if self.feature == "ALiBi":
                scores += per_head * torch.arange(1 - length, 1, device=q.device)
            elif self.feature == "soft cap":
                scores = CAP * torch.tanh(scores / CAP)
            elif self.feature == "sinks":
                scores = torch.cat([scores, per_head], -1)
            return (scores.softmax(-1)[..., :length] @ values).flatten(0, 1)

        expected = torch.stack([attend(0), attend(-1)])
        return lambda out: relative_error(out[[0, -1], 0], expected)


@dataclass(frozen=True)
class LatentDecode:
    heads: int
    batch: int = 128
    length: int = 4096
    page: int = 64

    @property
    def label(self) -> str:
        return f"H={self.heads}"

    @property
    def bytes(self) -> int:
        return 2 * self.batch * self.length * LATENT_KEY

    @property
    def flop(self) -> int:
        return 2 * self.batch * self.length * self.heads * (LATENT_KEY + LATENT_VALUE)

    def shrunk(self) -> Self:
        return replace(self, batch=1, length=self.page)

    def ours(self, kernel: Contender, device: str) -> Entrant:
        q, cache = (
            torch.randn(self.batch, rows, LATENT_KEY, dtype=torch.bfloat16, device=device)
            for rows in (self.heads, self.length)
        )
        (pages,), table = paginate([cache], self.page)
        lengths = torch.full((self.batch,), self.length, dtype=torch.int32, device=device)
        keys = cache[[0, -1]].double()
        scores = q[[0, -1]].double() @ keys.mT * LATENT_KEY**-0.5
        expected = scores.softmax(-1) @ keys[..., :LATENT_VALUE]
        return Entrant(
            in_turn([lambda: kernel(q[:, None], pages, table, lengths)]),
            lambda out: relative_error(out[[0, -1], 0], expected),
        )


class NarrowPrompt:
    """An `Attention` whose inputs are rounded to e4m3, and a judge of its first head."""

    def __init__(self, shape: Attention, device: str) -> None:
        self.shape = shape
        self.narrow = [tensor.to(E4M3) for tensor in shape.inputs(device)]
        self.wide = [tensor.bfloat16() for tensor in self.narrow]
        self.rows = sample_rows(shape.length, torch.device(device))
        q, k, v = (tensor[0, :, 0].double() for tensor in self.wide)
        scores = q[self.rows] @ k.T * shape.key_size**-0.5
        if shape.causal:
            scores[torch.arange(shape.length, device=device) > self.rows[:, None]] = -torch.inf
        self.expected = scores.softmax(-1) @ v
        weights = 256 * (scores - scores.amax(-1, keepdim=True)).exp()
        plain = weights.to(E4M3).double() @ v / weights.sum(-1, keepdim=True)
        self.plain_error = relative_error(plain.bfloat16(), self.expected)
        """That of exact attention whose weights, the largest at 256, are rounded to e4m3."""

    def error(self, out: Tensor) -> float:
        return relative_error(out[0, self.rows, 0], self.expected)

    def ours(self, kernel: Contender) -> Entrant:
        """`kernel` is that of `flash_attn_func`. Each head has its own scales."""
        ones = torch.ones(self.shape.batch, self.shape.heads, device=self.rows.device)
        scales = dict.fromkeys(("q_scale", "k_scale", "v_scale"), ones)
        return Entrant(lambda: kernel(*self.narrow, causal=self.shape.causal, **scales), self.error)

    def theirs(self, peer: peers.Peer) -> Entrant:
        """In bf16."""
        return Entrant(lambda: peer(*self.wide, self.shape.causal), self.error)
