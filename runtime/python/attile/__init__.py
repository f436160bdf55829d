"""Attile: a tile language and JIT compiler for attention kernels, on PyTorch tensors."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from attile import _native, kernels, language
from attile._decorator import kernel
from attile._kernel import Explanation, Kernel, Trial, Tuning, synchronize
from attile._module import Module, compile, load
from attile._native import Error, __version__
from attile._sdpa import scaled_dot_product_attention

__all__ = [
    "Error",
    "Explanation",
    "Kernel",
    "Module",
    "Trial",
    "Tuning",
    "__version__",
    "compile",
    "kernel",
    "kernels",
    "language",
    "load",
    "scaled_dot_product_attention",
    "synchronize",
]

# The wheels that come with PyTorch hold an assembler.
_native.search_for_tools(os.fsencode(Path(torch.__file__).parents[1]))

if TYPE_CHECKING:
    from attile import distributed as distributed
    from attile import flash_attn as flash_attn
    from attile import flex as flex
    from attile import transformers as transformers
else:

    def __getattr__(name: str) -> object:
        """Imports the stand-ins on first use, since some import much else."""
        if name in ("distributed", "flash_attn", "flex", "transformers"):
            return importlib.import_module(f"attile.{name}")
        raise AttributeError(f"module 'attile' has no attribute {name!r}")
