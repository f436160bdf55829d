"""Attention over a cache of keys and values."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from attile._module import load
from attile._standin import by_determinism, plain_scale, window_sides

CACHED = by_determinism(load("flash_cache").cached)


@torch.no_grad()
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: Tensor | int | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    deterministic: bool = False,
    page_table: Tensor | None = None,
    qv: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    rotary_seqlens: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    s_aux: Tensor | None = None,
    attention_chunk: int = 0,
    max_seqlen_q: int | None = None,
    scheduler_metadata: Tensor | None = None,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> Any:
    """Stores k and v [B, M, G, D] in the caches from `cache_seqlens` on, and attends to those.

    The caches are [B, N, G, D], or with a table of [B, pages in a row], [pages, P, G, D]. Returns
    out [B, M, H, E], or with `return_softmax_lse`, (out, lse [B, H, M]). There is no gradient.
    `num_splits` and the last four keywords are hints on speed, which the compiler has no use for.
    """
    table = page_table if block_table is None else block_table
    lengths = cache_seqlens if isinstance(cache_seqlens, Tensor) else None
    scale = plain_scale(softmax_scale)
    left, right = window_sides(window_size)
    return CACHED[bool(deterministic)](
        *(q, k_cache, v_cache, table, lengths, cu_seqlens_q),
        *(scale, bool(causal), left, right, attention_chunk, softcap, alibi_slopes, qv),
        sinks=s_aux,
        q_scale=q_descale,
        k_scale=k_descale,
        v_scale=v_descale,
        with_lse=bool(return_softmax_lse),
        length=cache_seqlens if lengths is None else None,
        indices=cache_batch_idx,
        starts=cache_leftpad,
        new_k=k,
        new_v=v,
        new_offsets=cu_seqlens_k_new,
        cos=rotary_cos,
        sin=rotary_sin,
        interleaved=bool(rotary_interleaved),
        angles=rotary_seqlens,
    )
