"""The sections on gradients."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch

import peers
from contest import Contender, Contest, Settings, hold
from gradients import Backward, BackwardOf, Plain
from overheads import use_cache
from report import Report
from throughput import dense_set, masked
from timing import Timer
from variant_sections import Rivals
from variants import DENSE_BIAS, VARIANT_SET, RelativePosition, Variant
from workloads import Attention, Inputs, Results, fitted

DENSE = [Backward(Plain(shape)) for shape in dense_set((64, 128, 256), (1024, 8192))]
VARIANTS = [Backward(variant) for variant in VARIANT_SET]
LEARNED = [Backward(variant, learned=True) for variant in (RelativePosition(), DENSE_BIAS)]

MAX_GRADIENT_ERROR = 2**-7


@dataclass(frozen=True)
class BackwardSection:
    workloads: Sequence[Backward]
    rivals: Rivals
    deterministic: bool = False

    def __call__(self, settings: Settings, report: Report) -> None:
        with settings.timer.own_stream():
            report.contests("turns", self._contests(settings))

    def _contests(self, settings: Settings) -> Iterator[Contest]:
        for workload in settings.chosen(self.workloads):
            variant = workload.variant
            kernel = variant.kernel.with_options(deterministic=self.deterministic)
            kernels = {"Attile": kernel}
            kernels |= {it: kernel.with_options(backward_schedule=it) for it in settings.schedules}
            rivals = {} if settings.alone else self.rivals(variant, settings)
            yield hold(
                workload,
                {name: BackwardOf(variant.bind(it)) for name, it in kernels.items()},
                {name: BackwardOf(it) for name, it in rivals.items()},
                settings.timer.device,
                settings.timer.compare,
                MAX_GRADIENT_ERROR,
            )


def hand_written(variant: Variant, settings: Settings) -> dict[str, Contender]:
    rivals = peers.BEST if settings.timer.device == "cuda" else peers.FLASH_2
    return {name: masked(peer, variant.shape.causal) for name, peer in rivals.items()}


def default_order(variant: Variant, settings: Settings) -> dict[str, Contender]:
    return {"default": variant.bind(variant.kernel)}


def time_first_backward(workload: Backward, device: str) -> float:
    timer = Timer(device)
    *inputs, incoming = workload.inputs(device)
    out = workload.variant.bind(workload.variant.kernel)(*inputs)
    # The first backward pass of a process also starts autograd's threads.
    warm = incoming.new_ones((), requires_grad=True)
    torch.autograd.grad(2 * warm, warm, warm.detach())
    timer.synchronize()
    start = time.perf_counter()
    torch.autograd.backward(out, incoming)
    timer.synchronize()
    return time.perf_counter() - start


def first_calls(settings: Settings, report: Report) -> None:
    context, device = multiprocessing.get_context("spawn"), settings.timer.device
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, context, use_cache, (cache,)) as process,
    ):
        for workload in filter(settings.selects, [*VARIANTS, *LEARNED]):
            seconds = process.submit(time_first_backward, fitted(workload, device), device).result()
            label = workload.label + ", learned" * workload.learned
            report.figures(label, f"{label:<28} {seconds * 1e3:4.0f} ms", {"seconds": seconds})


def peak_of_step(forward: Callable[..., Results], inputs: Inputs) -> tuple[int, Results]:
    """The most bytes that both passes hold beyond their inputs, result and gradients."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gradients = BackwardOf(forward)(*inputs)
    peak = torch.cuda.max_memory_allocated() - before
    return peak - sum(tensor.nbytes for tensor in inputs), gradients


def memory(settings: Settings, report: Report) -> None:
    if settings.timer.device != "cuda":
        print("  skipped: needs a GPU")
        return
    for length in (8192, 32768, 131072):
        variant = Plain(Attention(1, length, 16, 128, 128, causal=True))
        inputs = Backward(variant).inputs("cuda")
        ours, gradients = peak_of_step(variant.kernel, inputs)
        theirs, expected = peak_of_step(masked(peers.FLASH_2["FA2"], True), inputs)
        distance = max(
            float((x - y).float().norm() / y.float().norm())
            for x, y in zip(gradients, expected, strict=True)
        )
        text = f"Attile {ours / 2**20:.1f} MiB  FA2 {theirs / 2**20:.1f} MiB  {ours / theirs:.3f}x"
        values = {"bytes": ours, "FA2_bytes": theirs, "distance": distance}
        report.figures(variant.label, f"{variant.label}: {text}  apart by {distance:.1e}", values)
        report.passed &= distance <= MAX_GRADIENT_ERROR
