"""PyTorch's `score_mod` and `mask_mod` functions, as parts of kernels.

A mod is called once on stand-in values, which record its operations on a tape. That takes a few
microseconds, so it is done at every call, and a mod sees what it has captured as it is then. A new
sequence of operations is written out as Attile source, and compiled.
"""

from attile._mods.kernels import Modded
from attile._mods.tracing import Mod, Trace, trace

__all__ = ["Mod", "Modded", "Trace", "trace"]
