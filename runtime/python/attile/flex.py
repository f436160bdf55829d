"""PyTorch's `flex_attention`, on its own mod functions and block masks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from attile._mods import Mod, Modded
from attile._native import Error
from attile._standin import arrange, autocast, plain_scale

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import AuxRequest, BlockMask

__all__ = ["flex_attention"]

FLEX = Modded(
    "flex",
    "query, key, value, heads_first, transposes, scale, rows, columns, kv_num_blocks, "
    "kv_indices, full_kv_num_blocks, full_kv_indices, with_lse, only_greatest",
)
NO_BLOCKS = (None,) * 6
ENDLESS_BLOCK = 2**30
"""PyTorch's size for a block that covers any lengths."""


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Mod | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: object = None,
    *,
    return_aux: AuxRequest | None = None,
    mask_mod: Mod | None = None,
) -> Any:
    """Attention of query [B, H, M, D] over key [B, G, N, D] and value [B, G, N, E].

    The arguments mean what they do in PyTorch's function, whose `kernel_options` are hints that the
    compiler has no use for. `mask_mod` takes the place of a block mask, and needs none to be built.
    """
    q, k, v = autocast(query, key, value)
    if not q.ndim == k.ndim == v.ndim == 4:
        raise Error("query, key and value must have the four dimensions [B, H, length, size]")
    (batch, heads, queries, _), (key_batch, groups, keys, _) = q.shape, k.shape
    if heads != groups and not enable_gqa:
        raise Error(f"there are {heads} query heads and {groups} key heads; pass enable_gqa=True")
    if return_lse and return_aux is not None:
        raise Error("pass either return_lse or return_aux, not both")
    if key_batch != batch:
        k, v = k.expand(batch, -1, -1, -1), v.expand(batch, -1, -1, -1)

    blocks: tuple[Any, ...] = NO_BLOCKS
    if block_mask is not None:
        if mask_mod is not None:
            raise Error("pass either block_mask or mask_mod, not both")
        if not hasattr(block_mask, "kv_indices"):
            raise Error("block_mask must be a BlockMask; pass a function as mask_mod")
        mask_mod, blocks = block_mask.mask_mod, blocks_of(block_mask, queries, keys)

    tensors, is_transposed = arrange(q, k, v)
    arguments: tuple[Any, ...] = score_mod, mask_mod, *tensors, plain_scale(scale), *blocks
    if return_lse or (return_aux is not None and return_aux.lse):
        out, lse = FLEX.attend(*arguments, True, False)
    else:
        out, lse = FLEX.attend(*arguments, False, False), None
    if is_transposed:
        out = out.transpose(1, 2)
    if return_aux is None:
        return (out, lse) if return_lse else out

    from torch.nn.attention.flex_attention import AuxOutput

    with torch.no_grad():
        greatest = FLEX.attend(*arguments, False, True) if return_aux.max_scores else None
    return out, AuxOutput(lse, greatest)


def blocks_of(mask: BlockMask, queries: int, keys: int) -> tuple[object, ...]:
    """A block mask's sizes and lists. Its `mask_mod` alone may keep more, or less, than they do."""
    if tuple(mask.seq_lengths) != (queries, keys) and min(mask.BLOCK_SIZE) < ENDLESS_BLOCK:
        raise Error(
            f"block_mask was made for the lengths {mask.seq_lengths}, but they are {queries, keys}"
        )
    lists = mask.kv_num_blocks, mask.kv_indices, mask.full_kv_num_blocks, mask.full_kv_indices
    if missing := 4 - mask.kv_indices.ndim:
        return *mask.BLOCK_SIZE, *(t if t is None else t[(None,) * missing] for t in lists)
    return *mask.BLOCK_SIZE, *lists
