"""FlashAttention's functions, with the signatures of version 2 and the keywords of version 3."""

from attile.flash_attn._batches import flash_attn_func, flash_attn_varlen_func
from attile.flash_attn._cache import flash_attn_with_kvcache
from attile.flash_attn._packed import (
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
)

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]
