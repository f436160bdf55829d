"""Attention over dense and ragged batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from attile._kernel import Kernel
from attile._module import load
from attile._standin import autocast, by_determinism, dropout_seed, plain_scale, window_sides
from attile.flash_attn._cache import CACHED

flash = load("flash")
DENSE, RAGGED = by_determinism(flash.dense), by_determinism(flash.ragged)

NEUTRAL = {"cp_world_size": 1, "cp_rank": 0} | dict.fromkeys(
    ("cp_tot_seqused_k", "output_scale", "mask_mod", "aux_tensors", "dynamic_causal")
)
"""The keywords of vLLM's fork that are taken only with the value that turns them off."""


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
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    s_aux: Tensor | None = None,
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
    left, right = window_sides(window_size)
    arguments = (
        *(q, k, v, plain_scale(softmax_scale), bool(causal), left, right, attention_chunk, softcap),
        *(alibi_slopes, dropout_p, dropout_seed(dropout_p, q), qv),
    )
    options = rare_options(s_aux, q_descale, k_descale, v_descale)
    if not return_attn_probs:
        return kernel(*arguments, **options)
    shape = (q.shape[0], q.shape[2], q.shape[1], k.shape[1])
    return with_probabilities(kernel, arguments, options, shape if dropout_p > 0 else None)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int = 0,
    max_seqlen_k: int = 0,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
    *,
    page_table: Tensor | None = None,
    out: Tensor | None = None,
    return_softmax_lse: bool = False,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    s_aux: Tensor | None = None,
    attention_chunk: int = 0,
    q_v: Tensor | None = None,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
    scheduler_metadata: Tensor | None = None,
    fa_version: int | None = None,
    **neutral: Any,
) -> Any:
    """`flash_attn_func` on sequences laid end to end in q [T, H, D], k and v. lse is [H, T].

    Sequence b starts at row cu_seqlens[b]. The greatest lengths only give `probs` its shape. With a
    table, k and v are pages, as in `flash_attn_with_kvcache`, and `seqused_k` may stand in for
    `cu_seqlens_k`. `return_softmax_lse` gives (out, lse).
    """
    for name, value in neutral.items():
        if name not in NEUTRAL or torch.is_tensor(value) or value != NEUTRAL[name]:
            raise TypeError(f"flash_attn_varlen_func does not support the argument {name!r}")
    table = page_table if block_table is None else block_table
    if cu_seqlens_k is None and (table is None or seqused_k is None):
        raise ValueError("cu_seqlens_k is needed, or else both block_table and seqused_k")
    left, right = window_sides(window_size)
    qv = q_v if qv is None else qv
    scale = plain_scale(softmax_scale)
    variant = scale, bool(causal), left, right, attention_chunk, softcap, alibi_slopes
    options = rare_options(s_aux, q_descale, k_descale, v_descale)
    if table is None:
        q, k, v = autocast(q, k, v)
        kernel = RAGGED[bool(deterministic)]
        arguments: tuple[Any, ...] = (
            *(q, k, v, cu_seqlens_q, cu_seqlens_k, seqused_q, seqused_k),
            *(*variant, dropout_p, dropout_seed(dropout_p, q), qv),
        )
    elif dropout_p > 0:
        raise ValueError("dropout does not go with a block_table; gather the pages first")
    else:
        kernel = CACHED[bool(deterministic)]
        arguments = (q, k, v, table, seqused_k, cu_seqlens_q, *variant, qv, seqused_q)
        options["k_offsets"] = cu_seqlens_k if seqused_k is None else None

    if return_attn_probs:
        shape = (len(cu_seqlens_q) - 1, q.shape[1], max_seqlen_q, max_seqlen_k)
        results = with_probabilities(kernel, arguments, options, shape if dropout_p > 0 else None)
    else:
        results = kernel(*arguments, with_lse=bool(return_softmax_lse), **options)
    if out is None:
        return results
    first, *others = results if isinstance(results, tuple) else (results,)
    if out.shape != first.shape:
        raise ValueError(f"out has the shape {list(out.shape)}, and must have {list(first.shape)}")
    out.copy_(first)
    return (out, *others) if others else out


def rare_options(*values: Tensor | None) -> dict[str, Tensor | None]:
    """The kernels' keywords for sinks and for the scales of q, k and v, where they are given."""
    names = "sinks", "q_scale", "k_scale", "v_scale"
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def with_probabilities(
    kernel: Kernel,
    arguments: tuple[Any, ...],
    options: dict[str, Tensor | None],
    shape: tuple[int, ...] | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """(out, lse, probs), where probs is the softmax, negated where dropped; empty with no shape."""
    out, lse = kernel(*arguments, with_lse=True, **options)
    probs = out.new_zeros(shape or 0)
    if shape:
        with torch.no_grad():
            kernel(*arguments, probs=probs, lse=lse, **options)
    return out, lse, probs
