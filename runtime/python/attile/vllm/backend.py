"""The classes through which vLLM attends. They map its batches onto the library's kernels."""

from typing import Any, ClassVar

import torch
import vllm
from torch import Tensor
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
)
from vllm.v1.attention.backends.utils import get_kv_cache_layout

from attile._module import load
from attile.flash_attn import flash_attn_varlen_func
from attile.vllm import RELEASE

if not vllm.__version__.startswith(f"{RELEASE}."):
    raise ImportError(f"Attile's back end is for vLLM {RELEASE}, and this is {vllm.__version__}")

scatter = load("paged").scatter

NARROW_TYPES = {
    "fp8": torch.float8_e4m3fn,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}
"""vLLM allocates such caches as bytes."""


class AttileBuilder(AttentionMetadataBuilder[CommonAttentionMetadata]):
    """Kernels plan their work on the device, so a batch needs nothing beyond vLLM's own tensors."""

    _cudagraph_support = AttentionCGSupport.ALWAYS
    supports_update_block_table = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

    def build(
        self,
        common_prefix_len: int,
        common_attn_metadata: CommonAttentionMetadata,
        fast_build: bool = False,
    ) -> CommonAttentionMetadata:
        batch = common_attn_metadata
        if torch.is_tensor(batch.causal) or batch.rswa_prefix_lens is not None:
            raise NotImplementedError(
                "this model's mask differs by request; choose another --attention-backend"
            )
        # vLLM goes on to change its own object for the next group of layers.
        return batch.replace()

    def update_block_table(
        self, metadata: CommonAttentionMetadata, blk_table: Tensor, slot_mapping: Tensor
    ) -> CommonAttentionMetadata:
        return metadata.replace(block_table_tensor=blk_table, slot_mapping=slot_mapping)


class AttileAttention(AttentionImpl[CommonAttentionMetadata]):
    """Queries keep their 16 bits over an 8-bit cache, which is widened on its way."""

    supports_dcp = False

    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int | None = None,
        alibi_slopes: list[float] | None = None,
        sliding_window: int | None = None,
        kv_cache_dtype: str = "auto",
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: Tensor | None = None,
    ) -> None:
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads or num_heads
        self.head_size, self.scale = head_size, float(scale)
        self.slopes = None if alibi_slopes is None else torch.tensor(alibi_slopes).float()
        self.reach = -1 if sliding_window is None else sliding_window - 1
        self.cap, self.sinks = float(logits_soft_cap or 0), sinks
        self.kv_cache_dtype, self.narrow_type = kv_cache_dtype, NARROW_TYPES.get(kv_cache_dtype)
        self.has_cache = attn_type not in (AttentionType.ENCODER, AttentionType.ENCODER_ONLY)

    def pages(self, kv_cache: Tensor) -> tuple[Tensor, ...]:
        """Keys and values as views of [pages, P, G, D]."""
        typed = kv_cache.view(self.narrow_type) if self.narrow_type else kv_cache
        return typed.transpose(1, 2).chunk(2, -1)

    def scales(self, layer: Any, *shape: int) -> list[Tensor | None]:
        """Those of keys and of values, one for each key head."""
        if not (self.narrow_type and self.has_cache):
            return [None, None]
        return [it.expand(*shape, self.num_kv_heads) for it in (layer._k_scale, layer._v_scale)]

    def do_kv_cache_update(
        self, layer: Any, key: Tensor, value: Tensor, kv_cache: Tensor, slot_mapping: Tensor
    ) -> None:
        if self.has_cache and kv_cache.numel() > 0:
            scatter(*self.pages(kv_cache), slot_mapping, key, value, *self.scales(layer))

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: CommonAttentionMetadata | None,
        output: Tensor,
        output_scale: Tensor | None = None,
        output_block_scale: Tensor | None = None,
    ) -> Tensor:
        if output_scale is not None or output_block_scale is not None:
            raise NotImplementedError("Attile's back end does not quantise its output")
        batch = attn_metadata
        # vLLM first measures a model's memory, with no cache.
        if batch is None:
            return output.zero_()
        rows, starts = batch.num_actual_tokens, batch.query_start_loc
        if self.slopes is not None:
            self.slopes = self.slopes.to(query.device)
        if self.has_cache:
            k, v = self.pages(kv_cache)
            keys = {"block_table": batch.block_table_tensor, "seqused_k": batch.seq_lens}
        else:
            k, v, keys = key[:rows], value[:rows], {"cu_seqlens_k": starts}
        k_scale, v_scale = self.scales(layer, len(starts) - 1)
        flash_attn_varlen_func(
            query[:rows],
            k,
            v,
            starts,
            **keys,
            softmax_scale=self.scale,
            causal=self.has_cache and batch.causal,
            window_size=(self.reach, self.reach),
            softcap=self.cap,
            alibi_slopes=self.slopes,
            deterministic=vllm.envs.VLLM_BATCH_INVARIANT,
            out=output[:rows],
            k_descale=k_scale,
            v_descale=v_scale,
            s_aux=self.sinks,
        )
        return output


def supported(*_: object) -> bool:
    return True


class AttileBackend(AttentionBackend):
    supported_kv_cache_dtypes: ClassVar = ["auto", "float16", "bfloat16", *NARROW_TYPES]
    forward_includes_kv_cache_update = False
    supports_attn_type = supports_batch_invariance = supports_non_causal = staticmethod(supported)
    supports_per_head_quant_scales = supports_sink = staticmethod(supported)
    supports_sliding_window = staticmethod(supported)

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type[AttileAttention]:
        return AttileAttention

    @staticmethod
    def get_builder_cls() -> type[AttileBuilder]:
        return AttileBuilder

    @staticmethod
    def get_kv_cache_shape(
        num_blocks: int,
        block_size: int,
        num_kv_heads: int,
        head_size: int,
        cache_dtype_str: str = "auto",
    ) -> tuple[int, ...]:
        """That of vLLM's own back ends, so that its connectors can move pages."""
        return num_blocks, num_kv_heads, block_size, 2 * head_size

    @staticmethod
    def get_kv_cache_stride_order(include_num_layers_dimension: bool = False) -> tuple[int, ...]:
        heads_first = get_kv_cache_layout() == "HND"
        if include_num_layers_dimension:
            return (1, 2, 0, 3, 4) if heads_first else (1, 0, 3, 2, 4)
        return (0, 1, 2, 3) if heads_first else (0, 2, 1, 3)
