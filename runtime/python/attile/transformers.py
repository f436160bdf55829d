"""Attile as an attention implementation of Hugging Face's transformers."""

import sys
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.attention.flex_attention import BlockMask
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel, masking_utils
from transformers.utils.import_utils import is_tracing

from attile._mods import Mod, Modded, Trace, trace
from attile._native import Error
from attile._standin import autocast, dropout_seed

__all__ = ["register"]

PARAMETERS = (
    "query, key, value, scaling, causal, reach, softcap, position_bias, attention_mask, ids, "
    "s_aux, dropout, seed"
)
LAYERS = {repeats: Modded("layer", PARAMETERS, repeats) for repeats in (False, True)}
UNSUPPORTED = ("output_attentions", "head_mask", "indices", "block_indices", "cache")
"""Options that would change attention. Models also pass on many keywords that are not for it."""
DROPPING_MASKS = ("doge",)
"""Families of models that pass their layers another mask in place of a BlockMask."""


def register() -> None:
    """Lets models be loaded with `attn_implementation="attile"`."""
    AttentionInterface.register("attile", attention)
    AttentionMaskInterface.register("attile", make_mask)


class FunctionMask(BlockMask):
    """A model's mask as a function. Being a BlockMask, it is passed on to the layers untouched."""

    def __init__(self, mod: Mod | Trace, sizes: tuple[int, int, int, int]) -> None:
        self.mod, self.sizes = mod, sizes

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.sizes

    def __repr__(self) -> str:
        return f"FunctionMask(shape={self.sizes})"

    __str__ = __repr__

    def to(self, device: torch.device | str) -> "FunctionMask":
        steps, captured = trace(self.mod, "mask", torch.device(device))
        moved = tuple(x.to(device) if isinstance(x, Tensor) else x for x in captured)
        return FunctionMask(Trace(steps, moved), self.sizes)


@cache
def models_of(configuration: str) -> list[type[PreTrainedModel]]:
    """The classes that go with a module of configurations, if they are laid out as usual."""
    module = sys.modules.get(configuration.replace(".configuration_", ".modeling_"))
    classes = [it for it in vars(module).values() if isinstance(it, type)] if module else []
    return [it for it in classes if issubclass(it, PreTrainedModel) and it is not PreTrainedModel]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def follows_sdpa(configuration: str) -> bool:
    """Whether the models of a module of configurations know, with no mask, if they are causal.

    transformers lets any model be loaded with any attention, even one that would then ignore it.
    """
    models, family = models_of(configuration), configuration.rpartition(".configuration_")[2]
    if family in DROPPING_MASKS or not all(it._can_set_attn_implementation() for it in models):
        raise Error(f"{family} models have attention of their own; use attn_implementation='eager'")
    return any(it._supports_sdpa for it in models)


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: Mod = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    allow_is_causal_skip: bool = True,
    allow_is_bidirectional_skip: bool = False,
    device: torch.device | str = "cpu",
    config: object = None,
    **_: object,
) -> FunctionMask | None:
    """Runs once for all layers. As for `sdpa`, None leaves it to a layer whether it is causal."""
    padding, may_skip = attention_mask, follows_sdpa(type(config).__module__)
    if padding is not None and not is_tracing(padding):
        is_unpadded = padding.shape[1] >= kv_offset + kv_length and padding.all()
        padding = None if is_unpadded else padding
    if padding is None and may_skip:
        if allow_is_bidirectional_skip:
            if mask_function is masking_utils.bidirectional_mask_function:
                return None
        elif allow_is_causal_skip and mask_function is masking_utils.causal_mask_function:
            is_last = isinstance(q_offset, int) and q_offset + q_length == kv_offset + kv_length
            if is_last and q_length in (1, kv_length):
                return None

    # A static cache counts its tokens in place, and does so before the layers read this.
    first_query = q_offset.clone() if isinstance(q_offset, Tensor) else q_offset

    def mask(b: Any, h: Any, i: Any, j: Any) -> Any:
        keep = mask_function(b, h, i + first_query, j + kv_offset)
        # Past the end of `padding`, where a static cache is unfilled, loads give False.
        return keep if padding is None else keep & padding[b, j + kv_offset]

    # One trace serves all layers. Dynamo must see the function at each of them.
    mod = mask if is_dynamo_compiling() else trace(mask, "mask", torch.device(device))
    return FunctionMask(mod, (batch_size, 1, q_length, kv_length))


def attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: FunctionMask | Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    deterministic: bool = False,
    **others: object,
) -> tuple[Tensor, None]:
    """Takes [B, H, length, size], and returns [B, M, H, E]. A mask holds its own window."""
    for name in UNSUPPORTED:
        if others.get(name) is not None and others[name] is not False:
            raise Error(f"Attile does not support '{name}'; use attn_implementation='eager'")
    q, k, v = autocast(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2))

    mask, causal, reach = None, False, -1
    if attention_mask is None:
        causal = bool(getattr(module, "is_causal", True) if is_causal is None else is_causal)
        reach = -1 if sliding_window is None else sliding_window - 1
    elif isinstance(attention_mask, FunctionMask):
        mask, attention_mask = attention_mask.mod, None

    ids = None
    if cu_seq_lens_q is not None:
        tokens = torch.arange(q.shape[0] * q.shape[1], device=q.device).view(q.shape[:2])
        ids = torch.bucketize(tokens, cu_seq_lens_q, right=True, out_int32=True)

    options = scaling, causal, reach, softcap or 0.0, position_bias, attention_mask, ids, s_aux
    layer = LAYERS[bool(deterministic)]
    return layer.attend(None, mask, q, k, v, *options, dropout, dropout_seed(dropout, q)), None
