"""What the stand-ins for other libraries' attention have in common."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attile._kernel import Kernel
from attile._native import Error


def by_determinism(kernel: Kernel) -> dict[bool, Kernel]:
    return {False: kernel, True: kernel.with_options(deterministic=True)}


def window_sides(window: Sequence[int] | None) -> tuple[int, int]:
    """FlashAttention takes any pair of integers, even a tensor."""
    left, right = (-1, -1) if window is None else window
    return int(left), int(right)


def plain_scale(scale: float | Tensor | None) -> float | None:
    """Other libraries also take a tensor of one element."""
    if scale is None:
        return None
    if isinstance(scale, Tensor) and scale.requires_grad:
        raise Error("the scale gets no gradient; multiply the queries by it, and pass 1.0")
    return float(scale)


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


def arrange(q: Tensor, k: Tensor, v: Tensor) -> tuple[tuple[object, ...], bool]:
    """The arguments (q, k, v, heads_first, transposes) of a kernel, for tensors [B, H, M, D].

    If q is a transpose of [B, M, H, D], its result and gradients get that order too, so that the
    reshapes around attention copy nothing. The flag says that the result must be transposed back.
    """
    _, head, position, _ = q.stride()
    if head >= position:
        return (q, k, v, True, False), False
    # Gradients are laid out as their arguments are shaped. Without them, no views need be made.
    if torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad):
        return (q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), False, False), True
    return (q, k, v, True, True), True
