"""Variants through `torch.compile`: as FlexAttention, or densely where they have no softmax."""

import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
import torch._functorch.config
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

from gradients import Backward, BackwardOf
from variants import Function, Variant, dense

MODES = ["max-autotune-no-cudagraphs", "default"]


def flex(
    q: Tensor, k: Tensor, v: Tensor, score: Function | None = None, *, mask: BlockMask
) -> Tensor:
    out = flex_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), score, mask)
    assert isinstance(out, Tensor)
    return out.transpose(1, 2)


class Compiled:
    """Its first call builds the block mask and compiles. Only the latest one is fit for timing."""

    def __init__(self, variant: Variant, mode: str) -> None:
        self.name = "Flex" if variant.has_softmax else "torch.compile"
        self._variant, self._mode = variant, mode
        self._call: Function | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._call = self._call or self._compile(*inputs)
        return self._call(*inputs)

    def _compile(self, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Function:
        # Past a few compiles of one function, PyTorch gives up on it.
        torch.compiler.reset()
        # A backward pass that reuses its saved tensors' memory could be timed only once.
        torch._functorch.config.donated_buffer = False
        variant, (batch, length, _, _) = self._variant, q.shape
        mask, mode = variant.mask(*tables), "default"
        attend = partial(dense, mask=mask)
        if variant.has_softmax:
            blocks = create_block_mask(mask, batch, None, length, length, q.device)
            attend, mode = partial(flex, mask=blocks), self._mode
        compiler = torch.compile(dynamic=False, fullgraph=True)
        if q.is_cuda:
            compiler = torch.compile(dynamic=False, fullgraph=True, mode=mode)
        else:
            compiler = torch.compile(dynamic=False, fullgraph=True, backend="eager")
        return compiler(lambda *inputs: variant.define(attend, *inputs))


def start_worker(gpu: AbstractContextManager[Any]) -> None:
    """Workers time their candidates one at a time, so that each picks what it would alone."""
    from torch._inductor import config
    from torch._inductor.runtime.benchmarking import benchmarker

    config.compile_threads = 1
    measure: Callable[..., float] = benchmarker.benchmark_gpu

    def measure_alone(*args: object, **kwargs: object) -> float:
        with gpu:
            return measure(*args, **kwargs)

    benchmarker.benchmark_gpu = measure_alone  # type: ignore[method-assign]


def compile_once(workload: Variant | Backward, mode: str, device: str) -> None:
    if isinstance(workload, Backward):
        BackwardOf(Compiled(workload.variant, mode))(*workload.inputs(device))
    else:
        Compiled(workload, mode)(*workload.inputs(device))


def warm_cache(variants: Sequence[Variant | Backward], mode: str, device: str) -> None:
    """Fills Inductor's cache on disk from a process for each core. Tuning is mostly compiling."""
    start, context = time.perf_counter(), multiprocessing.get_context("spawn")
    count = min(len(variants), len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(count, context, start_worker, (context.RLock(),)) as workers:
        jobs = [(v.label, workers.submit(compile_once, v, mode, device)) for v in variants]
    for label, job in jobs:
        if error := job.exception():
            print(f"  compiling {label} failed: {str(error)[:300]}")
    print(f"  compiled {len(jobs)} peers in {time.perf_counter() - start:.0f} s", flush=True)
