"""The attention kernels that Attile is compared with, on tensors of [batch, length, head, size]."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Peer = Callable[..., Tensor]
"""Takes q, k, v, whether the mask is causal, and further options of its own."""


def pytorch(backend: SDPBackend) -> Peer:
    def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool, **options: Any) -> Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=causal, **options
            ).transpose(1, 2)

    return attend


def flash_attention_3(q: Tensor, k: Tensor, v: Tensor, causal: bool, **options: Any) -> Tensor:
    results = importlib.import_module("flash_attn_interface").flash_attn_func(
        q, k, v, causal=causal, **options
    )
    out: Tensor = results[0] if isinstance(results, tuple) else results
    return out


CUDNN = {"cuDNN": pytorch(SDPBackend.CUDNN_ATTENTION)}
FLASH_2 = {"FA2": pytorch(SDPBackend.FLASH_ATTENTION)}
PYTORCH = CUDNN | FLASH_2 | {"efficient": pytorch(SDPBackend.EFFICIENT_ATTENTION)}
BEST = CUDNN | (
    {"FA3": flash_attention_3} if importlib.util.find_spec("flash_attn_interface") else {}
)
