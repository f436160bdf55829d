"""The forms whose tensors are stacked on axis -3. Kernels read the parts in place."""

from typing import Any

from torch import Tensor

from attile.flash_attn._batches import flash_attn_func, flash_attn_varlen_func


def flash_attn_qkvpacked_func(
    qkv: Tensor, *args: Any, num_heads_q: int | None = None, **kwargs: Any
) -> Any:
    """`flash_attn_func` on qkv [B, M, 3, H, D], or with `num_heads_q`, on [B, M, H + 2G, D]."""
    if num_heads_q is None or qkv.ndim == 5:
        q, k, v = qkv.unbind(-3)
    else:
        groups = (qkv.shape[-2] - num_heads_q) // 2
        q, k, v = qkv.split_with_sizes((num_heads_q, groups, groups), -2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`flash_attn_func` on kv [B, N, 2, G, D]."""
    k, v = kv.unbind(-3)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> Any:
    """`flash_attn_varlen_func` on qkv [T, 3, H, D]."""
    q, k, v = qkv.unbind(-3)
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs
    )


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`flash_attn_varlen_func` on kv [T, 2, G, D]."""
    k, v = kv.unbind(-3)
    return flash_attn_varlen_func(q, k, v, *args, **kwargs)
