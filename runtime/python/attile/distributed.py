"""Context parallelism: `flex_attention` on a sequence that is spread over a group of processes.

Each process passes its part of q [B, H, M, D], k and v, and gets its part of the result. Mods see
heads and positions as they are in the whole sequence.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from attile._mods import Mod
from attile._native import Error
from attile.flex import flex_attention

__all__ = ["attend_by_exchange", "attend_by_gathering", "shard", "unshard"]

Group = dist.ProcessGroup | None


def shard(whole: Tensor, dim: int = 2, group: Group = None) -> Tensor:
    """This process's part of a sequence along `dim`.

    Of 2W equal chunks, rank r has chunk r and then chunk 2W - 1 - r, so that a causal mask gives
    every rank the same work.
    """
    rank, chunks = dist.get_rank(group), 2 * dist.get_world_size(group)
    if whole.shape[dim] % chunks:
        raise Error(f"a length of {whole.shape[dim]} has no {chunks} equal chunks; pad it")
    parts = whole.tensor_split(chunks, dim)
    return torch.cat([parts[rank], parts[-1 - rank]], dim)


def unshard(part: Tensor, dim: int = 2, group: Group = None) -> Tensor:
    """The whole sequence, on every process. A part's gradient is the sum of theirs."""
    parts: Tensor = _Gather.apply(part, group)  # type: ignore[no-untyped-call]
    return _joined(parts, dim)


def attend_by_gathering(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    *,
    scale: float | None = None,
    group: Group = None,
) -> Tensor:
    """Every process gathers all keys and values, and attends with its own queries."""
    rank, size, chunk = dist.get_rank(group), dist.get_world_size(group), _chunk(query.shape[2])

    def position(i: Any) -> Any:
        return i + rank * chunk + (i >= chunk) * (2 * (size - 1 - rank) * chunk)

    out: Tensor = flex_attention(
        *(query, unshard(key, 2, group), unshard(value, 2, group)),
        score_mod=score_mod and (lambda s, b, h, i, j: score_mod(s, b, h, position(i), j)),
        mask_mod=mask_mod and (lambda b, h, i, j: mask_mod(b, h, position(i), j)),
        scale=scale,
        enable_gqa=True,
    )
    return out


def attend_by_exchange(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    *,
    scale: float | None = None,
    group: Group = None,
) -> Tensor:
    """The processes trade positions for heads, so each attends over the whole length for some."""
    size, heads = dist.get_world_size(group), query.shape[1]
    if heads % size or (key.shape[1] % size and size % key.shape[1]):
        raise Error(
            f"{heads} query heads and {key.shape[1]} key heads cannot be shared among {size} "
            "processes; use attend_by_gathering"
        )
    first = dist.get_rank(group) * (heads // size)

    def exchanged(parts: Tensor) -> Tensor:
        return _Exchange.apply(parts, group)  # type: ignore[no-untyped-call,no-any-return]

    def own_heads(part: Tensor) -> Tensor:
        if part.shape[1] < size:
            part = part.repeat_interleave(size // part.shape[1], 1)
        return _joined(exchanged(torch.stack(part.tensor_split(size, 1))), 2)

    out = flex_attention(
        *(own_heads(query), own_heads(key), own_heads(value)),
        score_mod=score_mod and (lambda s, b, h, i, j: score_mod(s, b, h + first, i, j)),
        mask_mod=mask_mod and (lambda b, h, i, j: mask_mod(b, h + first, i, j)),
        scale=scale,
        enable_gqa=True,
    )
    chunks = out.unflatten(2, (2, size, -1)).movedim(3, 0)
    parts = torch.cat([chunks[:, :, :, 0], chunks[:, :, :, 1].flip(0)], 3)
    return exchanged(parts).movedim(0, 1).flatten(1, 2)


def _chunk(length: int) -> int:
    if length % 2:
        raise Error(f"a part has two equal chunks, but its length is {length}; cut it with shard")
    return length // 2


def _joined(parts: Tensor, dim: int) -> Tensor:
    """The sequence along `dim`, from every rank's part of it in a stack."""
    halves = [torch.split(part, _chunk(part.shape[dim]), dim) for part in parts.unbind()]
    return torch.cat([pair[0] for pair in halves] + [pair[1] for pair in reversed(halves)], dim)


class _Gather(torch.autograd.Function):
    """Stacks every rank's tensor."""

    @staticmethod
    def forward(ctx: Any, part: Tensor, group: Group) -> Tensor:
        ctx.group = group
        parts = part.new_empty(dist.get_world_size(group), *part.shape)
        dist.all_gather_into_tensor(parts, part.contiguous()[None], group)
        return parts

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, None]:
        total = gradients.new_empty(gradients.shape[1:])
        dist.reduce_scatter_tensor(total[None], gradients.contiguous(), group=ctx.group)
        return total, None


class _Exchange(torch.autograd.Function):
    """Sends item r of a stack to rank r, and stacks what arrives. It is its own inverse."""

    @staticmethod
    def forward(ctx: Any, parts: Tensor, group: Group) -> Tensor:
        ctx.group = group
        received = parts.new_empty(parts.shape)
        dist.all_to_all_single(received, parts.contiguous(), group=group)
        return received

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, None]:
        return _Exchange.forward(ctx, gradients, ctx.group), None
