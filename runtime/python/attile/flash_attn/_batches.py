"""Attention over dense and ragged batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from attile._kernel import Kernel
from attile._module import load
from attile._standin import autocast, by_determinism, dropout_seed

flash = load("flash")
DENSE, RAGGED = by_determinism(flash.dense), by_determinism(flash.ragged)


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    qv: Tensor | None = None,
    attention_chunk: int = 0,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> Any:
    """Attention of q [B, M, H, D] over k [B, N, G, D] and v [B, N, G, E].

    Returns out [B, M, H, E], or with `return_attn_probs`, (out, lse [B, H, M], probs). The last
    three keywords are hints on speed, which the compiler has no use for.
    """
    q, k, v = autocast(q, k, v)
    kernel = DENSE[bool(deterministic)]
    left, right = window_size or (-1, -1)
    arguments = (
        *(q, k, v, softmax_scale, bool(causal), left, right, attention_chunk, softcap),
        *(alibi_slopes, dropout_p, dropout_seed(dropout_p, q), qv),
    )
    if not return_attn_probs:
        return kernel(*arguments)
    shape = (q.shape[0], q.shape[2], q.shape[1], k.shape[1])
    return with_probabilities(kernel, arguments, shape if dropout_p > 0 else None)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    qv: Tensor | None = None,
    attention_chunk: int = 0,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> Any:
    """`flash_attn_func` on sequences laid end to end in q [T, H, D], k and v. lse is [H, T].

    Sequence b starts at row cu_seqlens[b]. The greatest lengths only give `probs` its shape.
    """
    q, k, v = autocast(q, k, v)
    kernel = RAGGED[bool(deterministic)]
    left, right = window_size or (-1, -1)
    arguments = (
        *(q, k, v, cu_seqlens_q, cu_seqlens_k, seqused_q, seqused_k),
        *(softmax_scale, bool(causal), left, right, attention_chunk, softcap),
        *(alibi_slopes, dropout_p, dropout_seed(dropout_p, q), qv),
    )
    if not return_attn_probs:
        return kernel(*arguments)
    shape = (len(cu_seqlens_q) - 1, q.shape[1], max_seqlen_q, max_seqlen_k)
    return with_probabilities(kernel, arguments, shape if dropout_p > 0 else None)


def with_probabilities(
    kernel: Kernel, arguments: tuple[Any, ...], shape: tuple[int, ...] | None
) -> tuple[Tensor, Tensor, Tensor]:
    """(out, lse, probs), where probs is the softmax, negated where dropped; empty with no shape."""
    out, lse = kernel(*arguments, with_lse=True)
    probs = out.new_zeros(shape or 0)
    if shape:
        with torch.no_grad():
            kernel(*arguments, probs=probs, lse=lse)
    return out, lse, probs
