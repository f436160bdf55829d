"""The sections on masks, biases, dropout and ragged batches."""

import importlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

import flex
import peers
from contest import MAX_RELATIVE_ERROR, Contender, Contest, Settings, hold
from report import Report
from variants import KERNELS, SHAPE, Documents, SoftCap, Variant, Window, load
from workloads import fitted

Rivals = Callable[[Variant, Settings], dict[str, Contender]]


@dataclass(frozen=True)
class VariantSection:
    workloads: Sequence[Variant]
    rivals: Rivals

    def __call__(self, settings: Settings, report: Report) -> None:
        report.contests("turns", self._contests(settings))

    def _contests(self, settings: Settings) -> Iterator[Contest]:
        for variant in settings.chosen(self.workloads):
            ours = {name: variant.bind(k) for name, k in settings.variants(variant.kernel).items()}
            rivals = {} if settings.alone else self.rivals(variant, settings)
            yield hold(variant, ours, rivals, settings.timer.device, settings.timer.compare)


def compiled(variant: Variant, settings: Settings) -> dict[str, Contender]:
    """Flex or compiled PyTorch, and FlashAttention-3 where it is installed and has the variant."""
    peer = flex.Compiled(variant, settings.flex_mode)
    by_hand = flash_attention_3(variant) if "FA3" in peers.BEST else None
    return {peer.name: peer} | ({"FA3": by_hand} if by_hand else {})


def flash_attention_3(variant: Variant) -> Contender | None:
    attend = partial(peers.flash_attention_3, causal=True)
    match variant:
        case Window():
            return partial(attend, window_size=(variant.before, 0))
        case SoftCap():
            return partial(attend, softcap=variant.cap)
        case Documents():
            offsets = offsets_of(variant.lengths * variant.shape.batch, "cuda")
            return partial(documents_as_ragged, offsets, max(variant.lengths))
    return attend if type(variant) is Variant else None


def documents_as_ragged(offsets: Tensor, longest: int, *inputs: Tensor) -> Tensor:
    results = importlib.import_module("flash_attn_interface").flash_attn_varlen_func(
        *(t.flatten(0, 1) for t in inputs[:3]), offsets, offsets, longest, longest, causal=True
    )
    out: Tensor = results[0] if isinstance(results, tuple) else results
    return out.view_as(inputs[0])


def with_bias(variant: Variant, settings: Settings) -> dict[str, Contender]:
    def biased(peer: peers.Peer) -> Contender:
        return lambda q, k, v, bias: peer(q, k, v, False, attn_mask=bias)

    return {name: biased(peer) for name, peer in peers.PYTORCH.items()}


def with_dropout(variant: Variant, settings: Settings) -> dict[str, Contender]:
    def dropping(peer: peers.Peer) -> Contender:
        return lambda q, k, v, rate: peer(q, k, v, True, dropout_p=float(rate))

    return {name: dropping(peer) for name, peer in peers.PYTORCH.items()}


def offsets_of(lengths: Sequence[int], device: str) -> Tensor:
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)


def ragged(settings: Settings, report: Report) -> None:
    """Lengths are log-uniform, and include both ends of their range."""
    timer, kernels, pick = settings.timer, load(KERNELS), random.Random(0)
    dense = fitted(replace(SHAPE, causal=True), timer.device)
    lengths = [16, dense.length] + [
        int(16 * (dense.length / 16) ** pick.random()) for _ in range(30)
    ]
    pick.shuffle(lengths)
    sequences = [replace(dense, batch=1, length=length) for length in lengths]
    inputs = [t[0] for t in replace(dense, batch=1, length=sum(lengths)).inputs(timer.device)]
    offsets = offsets_of(lengths, timer.device)
    dense_call = partial(kernels.causal, *dense.inputs(timer.device))
    dense_call()
    for name, kernel in settings.variants(kernels.ragged).items():
        call = partial(kernel, *inputs, offsets)
        result = call()
        assert isinstance(result, Tensor)
        parts = zip(
            sequences, *(torch.split(t[None], lengths, 1) for t in (*inputs, result)), strict=True
        )
        error = float(
            torch.tensor([s.judge((q, k, v))(out)["out"] for s, q, k, v, out in parts]).max()
        )
        seconds = timer.compare({"ragged": call, "dense": dense_call})
        values = {
            "ragged": sum(sequence.flop for sequence in sequences) / seconds["ragged"] / 1e12,
            "dense": dense.flop / seconds["dense"] / 1e12,
            "error": error,
        }
        text = "{} {ragged:3.0f}  dense causal {dense:3.0f}  {:.3f}x  error: {error:.1e}"
        report.figures(
            name, text.format(name, values["ragged"] / values["dense"], **values), values
        )
        report.passed &= name != "Attile" or error <= MAX_RELATIVE_ERROR
