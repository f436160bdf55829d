"""What the stand-ins for other libraries' attention have in common."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attile._kernel import Kernel


def by_determinism(kernel: Kernel) -> dict[bool, Kernel]:
    return {False: kernel, True: kernel.with_options(deterministic=True)}


def window_sides(window: Sequence[int] | None) -> tuple[int, int]:
    """FlashAttention takes any pair of integers, even a tensor."""
    left, right = (-1, -1) if window is None else window
    return int(left), int(right)


def autocast(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The inputs in autocast's type, where it is on."""
    device = "cuda" if q.is_cuda else "cpu"
    if not torch.is_autocast_enabled(device):
        return q, k, v
    dtype = torch.get_autocast_dtype(device)
    return q.to(dtype), k.to(dtype), v.to(dtype)


def dropout_seed(rate: float, q: Tensor) -> Tensor | None:
    """Drawn on the device, so that it follows manual_seed, checkpointing and CUDA graphs."""
    return torch.randint(2**62, (), device=q.device) if rate > 0 else None


def is_heads_first(q: Tensor) -> bool:
    """Whether q [B, H, M, D] lies in that order, and is no transpose of [B, M, H, D].

    Kernels are given their tensors in the order of q's memory. Their results and gradients then
    have it too, so the reshapes around attention copy nothing.
    """
    _, head, position, _ = q.stride()
    return head >= position
