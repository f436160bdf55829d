"""The sections on what a call costs besides its kernel: compiling, host time and memory."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import torch

import attile
from contest import MAX_RELATIVE_ERROR, Settings
from report import Report
from timing import Timer
from variants import DENSE_BIAS, DROPOUT, FURTHER, VARIANT_SET, Variant
from workloads import Attention, fitted


def time_first_call(device: str) -> float:
    """From loading the source to the result, in a process that has only started CUDA."""
    timer = Timer(device)
    inputs = fitted(Attention(2, 4096, 16, 128, 128), device).inputs(device)
    timer.synchronize()
    start = time.perf_counter()
    attile.load("attention").causal(*inputs)
    timer.synchronize()
    return time.perf_counter() - start


def first_call(settings: Settings, report: Report) -> None:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache:
        for key in ("new kernel", "from the disk cache"):
            with ProcessPoolExecutor(1, context, use_cache, (cache,)) as process:
                seconds = process.submit(time_first_call, settings.timer.device).result()
            report.figures(key, f"{key}: {seconds * 1e3:.0f} ms", {"seconds": seconds})


def use_cache(directory: str) -> None:
    os.environ["ATTILE_CACHE_DIR"] = directory


def time_two_lengths(variant: Variant, device: str) -> list[float]:
    """The first call of a kernel, and one with another length and other tables."""
    variant = fitted(variant, device)
    timer, seconds = Timer(device), []
    for length in (variant.shape.length, variant.shape.length // 2):
        inputs = replace(variant, shape=replace(variant.shape, length=length)).inputs(device)
        timer.synchronize()
        start = time.perf_counter()
        variant.bind(variant.kernel)(*inputs)
        timer.synchronize()
        seconds.append(time.perf_counter() - start)
    return seconds


def first_variant_calls(settings: Settings, report: Report) -> None:
    context = multiprocessing.get_context("spawn")
    variants = [*VARIANT_SET, DENSE_BIAS, DROPOUT, *FURTHER]
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, context, use_cache, (cache,)) as process,
    ):
        for variant in filter(settings.selects, variants):
            job = process.submit(time_two_lengths, variant, settings.timer.device)
            if error := job.exception():
                print(f"  {variant.label:<20} FAILED: {error}")
                report.passed = False
                continue
            first, second = job.result()
            text = (
                f"{variant.label:<20} {first * 1e3:4.0f} ms; at a new length {second * 1e3:.0f} ms"
            )
            report.figures(variant.label, text, {"seconds": first, "new_length_seconds": second})


def host_time(settings: Settings, report: Report) -> None:
    device = settings.timer.device
    inputs = fitted(Attention(1, 128, 4, 64, 64), device).inputs(device)
    q, k, v = (tensor.transpose(1, 2) for tensor in inputs)
    sdpa = torch.nn.functional.scaled_dot_product_attention
    seconds = settings.timer.compare_on_host(
        {
            "Attile": partial(attile.load("attention").causal, *inputs),
            "PyTorch": partial(sdpa, q, k, v, is_causal=True),
        }
    )
    ours, theirs = seconds["Attile"] * 1e6, seconds["PyTorch"] * 1e6
    text = (
        f"Attile {ours:.1f} us  scaled_dot_product_attention {theirs:.1f} us  {ours / theirs:.2f}x"
    )
    report.figures("seconds", text, seconds)


def held_outside_pytorch() -> int:
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def memory(settings: Settings, report: Report) -> None:
    if settings.timer.device != "cuda":
        print("  skipped: needs a GPU")
        return
    causal = attile.load("attention").causal
    for length in (8192, 32768, 131072):
        workload = Attention(1, length, 16, 128, 128, causal=True)
        inputs = workload.inputs("cuda")
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = held_outside_pytorch()
        results = causal(*inputs)
        torch.cuda.synchronize()
        values = {
            "scratch_bytes": torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated(),
            "driver_bytes": held_outside_pytorch() - before,
            "error": workload.judge(inputs)(results)["out"],
        }
        text = (
            "{}: {scratch_bytes} bytes of scratch, {driver_bytes} in the driver; error {error:.1e}"
        )
        report.figures(workload.label, text.format(workload.label, **values), values)
        report.passed &= values["error"] <= MAX_RELATIVE_ERROR
        del results
