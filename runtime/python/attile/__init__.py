"""Attile: a tile language and JIT compiler for attention kernels, on PyTorch tensors."""

import os
from pathlib import Path

import torch

from attile import _native, kernels, language
from attile._decorator import kernel
from attile._kernel import Explanation, Kernel, Trial, Tuning, synchronize
from attile._module import Module, compile, load
from attile._native import Error

__all__ = [
    "Error",
    "Explanation",
    "Kernel",
    "Module",
    "Trial",
    "Tuning",
    "compile",
    "kernel",
    "kernels",
    "language",
    "load",
    "synchronize",
]

# The wheels that come with PyTorch hold an assembler.
_native.search_for_tools(os.fsencode(Path(torch.__file__).parents[1]))
