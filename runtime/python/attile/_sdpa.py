"""PyTorch's `scaled_dot_product_attention`."""

import math
from typing import Any

import torch
from torch import Tensor

from attile._module import load
from attile._native import Error
from attile._standin import arrange, autocast, dropout_seed, plain_scale

sdpa, ragged = load("pytorch").sdpa, load("flash").ragged


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention of query [..., H, M, D] over key [..., G, N, D] and value [..., G, N, E].

    The arguments mean what they do in `torch.nn.functional.scaled_dot_product_attention`.
    """
    q, k, v = autocast(query, key, value)
    scale = plain_scale(scale)
    if q.is_nested:
        return attend_jagged(q, k, v, attn_mask, dropout_p, is_causal, scale)
    shift = 0 if is_causal else None
    if type(attn_mask).__name__ == "CausalBias":
        shift, attn_mask = shift_of(attn_mask, q, k), None
    options = shift, scale, dropout_p, dropout_seed(dropout_p, q)

    qs, ks, vs = q.shape, k.shape, v.shape
    if (
        len(qs) == len(ks) == len(vs) == 4
        and qs[0] == ks[0] == vs[0]
        and ks[1] == vs[1]
        and (enable_gqa or qs[1] == ks[1])
    ):
        return attend(q, k, v, attn_mask, *options)

    leading, q, k, v, attn_mask = with_four_dimensions(q, k, v, attn_mask, enable_gqa)
    out = attend(q, k, v, attn_mask, *options)
    return out.reshape(*leading, *out.shape[-2:])


def attend(q: Tensor, k: Tensor, v: Tensor, *options: object) -> Tensor:
    arguments, is_transposed = arrange(q, k, v)
    out: Tensor = sdpa(*arguments, *options)
    return out.transpose(1, 2) if is_transposed else out


def attend_jagged(
    q: Any, k: Any, v: Any, mask: Tensor | None, rate: float, causal: bool, scale: float | None
) -> Tensor:
    """For nested tensors [B, H, length, size], whose sequences lie end to end."""
    if mask is not None or any(
        t.layout != torch.jagged or t.lengths() is not None for t in (q, k, v)
    ):
        raise Error("nested tensors must all be jagged, with no gaps, and take no attn_mask")
    if causal and q.shape[2] != k.shape[2]:
        raise Error("with is_causal, nested queries and keys must have the same offsets")
    rows = (t.transpose(1, 2).values() for t in (q, k, v))
    seed = dropout_seed(rate, q)
    out = ragged(
        *rows, q.offsets(), k.offsets(), scale=scale, causal=bool(causal), rate=rate, seed=seed
    )
    return torch.nested.nested_tensor_from_jagged(out, q.offsets()).transpose(1, 2)


def shift_of(bias: Any, q: Tensor, k: Tensor) -> int:
    """The diagonal of a `CausalBias`, whose module takes too long to import for an isinstance."""
    lengths = q.shape[-2], k.shape[-2]
    if (made_for := (bias.seq_len_q, bias.seq_len_kv)) != lengths:
        raise Error(f"attn_mask was made for the lengths {made_for}, but they are {lengths}")
    return lengths[1] - lengths[0] if bias.variant.name == "LOWER_RIGHT" else 0


def with_four_dimensions(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, enable_gqa: bool
) -> tuple[tuple[int, ...], Tensor, Tensor, Tensor, Tensor | None]:
    """The leading sizes of the result, and the tensors broadcast to one batch dimension."""
    if min(q.ndim, k.ndim, v.ndim) < (3 if enable_gqa else 2):
        raise Error("query, key and value need at least 2 dimensions, or 3 with enable_gqa")
    if enable_gqa:
        fewer, groups = min(k.shape[-3], v.shape[-3]), max(k.shape[-3], v.shape[-3])
        groups = q.shape[-3] if groups % fewer else groups
        k, v = (
            t if t.shape[-3] in (1, groups) else t.repeat_interleave(groups // t.shape[-3], -3)
            for t in (k, v)
        )
        shapes = [q.shape[:-2], (*k.shape[:-3], 1), (*v.shape[:-3], 1)]
    else:
        # One key head is shared as a group, so that its gradient is summed in the kernel.
        groups = max(t.shape[-3] if t.ndim > 2 else 1 for t in (k, v))
        shapes = [q.shape[:-2], k.shape[:-2], v.shape[:-2]]
    leading = tuple(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]
    *batch, heads = leading or (1,)

    def merged(t: Tensor, *sizes: int) -> Tensor:
        return t.expand(*batch, *sizes).reshape(math.prod(batch), *sizes)

    if mask is not None and mask.ndim > 3:
        mask = merged(mask, *mask.shape[-3:])
    k, v = (merged(t, groups, *t.shape[-2:]) for t in (k, v))
    return leading, merged(q, heads, *q.shape[-2:]), k, v, mask
