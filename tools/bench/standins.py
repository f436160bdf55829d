"""The sections on the stand-ins for other libraries' attention."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import attile
from attile import flash_attn, flex
from contest import MAX_RELATIVE_ERROR, Settings
from overheads import use_cache
from report import Report
from throughput import OUT_ONLY
from timing import Call, Timer, take_turns
from workloads import Attention, Inputs, fitted, relative_error

SMALL = Attention(1, 128, 4, 64, 64, causal=True)


def causal(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return j <= i


def alibi(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return score + (j - i) * torch.exp2(-(h + 1) / 2)


def heads_first(inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = (tensor.transpose(1, 2) for tensor in inputs)
    return q, k, v


def causal_calls(inputs: Inputs) -> dict[str, Callable[[], Tensor]]:
    """The same attention by every route. Those named for PyTorch's functions return its layout."""
    views = heads_first(inputs)
    q, k, v = (view.contiguous() for view in views)
    blocks = create_block_mask(causal, None, None, q.shape[2], k.shape[2], q.device)
    sdpa = partial(attile.scaled_dot_product_attention, is_causal=True)
    return {
        "kernel": partial(attile.load(OUT_ONLY).causal, *inputs),
        "flash_attn_func": partial(flash_attn.flash_attn_func, *heads_first(views), causal=True),
        "sdpa, transposed": partial(sdpa, *views),
        "sdpa, contiguous": partial(sdpa, q, k, v),
        "flex, mask_mod": partial(flex.flex_attention, q, k, v, mask_mod=causal),
        "flex, block_mask": partial(flex.flex_attention, q, k, v, block_mask=blocks),
    }


def print_times(report: Report, key: str, seconds: dict[str, float], base: str) -> None:
    lines = (
        f"{name:<24} {value * 1e6:9.1f} us  {value / seconds[base]:.3f}x the time of {base}"
        for name, value in seconds.items()
    )
    report.figures(key, "\n    ".join([key, *lines]), seconds)


def device_time(settings: Settings, report: Report) -> None:
    for batch, length in ((16, 1024), (2, 8192)):
        workload = Attention(batch, length, 16, 128, 128, causal=True)
        inputs = fitted(workload, settings.timer.device).inputs(settings.timer.device)
        calls = causal_calls(inputs)
        expected = calls["kernel"]().double()
        for name, call in calls.items():
            out = call().transpose(1, 2) if "," in name else call()
            report.passed &= relative_error(out, expected) <= MAX_RELATIVE_ERROR
        print_times(report, workload.label, settings.timer.compare(calls), "kernel")


def host_time(settings: Settings, report: Report) -> None:
    device = settings.timer.device
    inputs = fitted(SMALL, device).inputs(device)
    sdpa = torch.nn.functional.scaled_dot_product_attention
    calls: dict[str, Call] = {
        "PyTorch": partial(sdpa, *heads_first(inputs), is_causal=True),
        **causal_calls(inputs),
    }
    for call in calls.values():
        call()
    print_times(report, "causal", settings.timer.compare_on_host(calls), "PyTorch")


def time_flex(name: str, device: str) -> dict[str, float]:
    """The first call and later ones, after another variant has loaded the compilers."""
    timer = Timer(device)
    inputs = heads_first(fitted(SMALL, device).inputs(device))
    blocks = create_block_mask(causal, None, None, inputs[0].shape[2], inputs[1].shape[2], device)
    attend: Any = flex.flex_attention
    if name == "Flex":
        attend = torch.compile(flex_attention, backend="inductor" if device == "cuda" else "eager")
    attend(*inputs)
    call = partial(attend, *inputs, alibi, blocks)
    timer.synchronize()
    start = time.perf_counter()
    call()
    timer.synchronize()
    return {"first": time.perf_counter() - start, **timer.compare_on_host({"later": call})}


def use_caches(directory: str) -> None:
    use_cache(directory)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = directory


def flex_calls(settings: Settings, report: Report) -> None:
    seconds, context = {}, multiprocessing.get_context("spawn")
    for name in ("Flex", "Attile"):
        with (
            tempfile.TemporaryDirectory() as cache,
            ProcessPoolExecutor(1, context, use_caches, (cache,)) as process,
        ):
            seconds[name] = process.submit(time_flex, name, settings.timer.device).result()
    for key, title in (("first", "first call"), ("later", "host time of later calls")):
        print_times(report, title, {name: seconds[name][key] for name in seconds}, "Flex")


def training_step(settings: Settings, report: Report) -> None:
    """Forward and backward through two layers of Llama 3 8B, without its vocabulary."""
    import transformers

    attile.transformers.register()
    timer = settings.timer
    length, shrink = (32768, 1) if timer.device == "cuda" else (16, 16)
    config = transformers.LlamaConfig(  # type: ignore[no-untyped-call,unused-ignore]
        vocab_size=256,
        hidden_size=4096 // shrink,
        intermediate_size=14336 // shrink,
        num_hidden_layers=2,
        num_attention_heads=32,
        num_key_value_heads=8,
    )
    with torch.device(timer.device):
        model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)  # type: ignore[no-untyped-call,unused-ignore]
        tokens = torch.randint(256, (1, length))
    losses: dict[str, float] = {}

    def step(name: str) -> float:
        model.set_attn_implementation(name)
        model.zero_grad()
        timer.synchronize()
        start = time.perf_counter()
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        losses[name] = loss.item()
        timer.synchronize()
        return time.perf_counter() - start

    steps = {name: partial(step, name) for name in ("sdpa", "attile")}
    take_turns(steps, 1)
    print_times(report, f"{length} tokens", take_turns(steps, min(timer.turns, 3)), "sdpa")
    report.passed &= abs(losses["attile"] / losses["sdpa"] - 1) <= MAX_RELATIVE_ERROR


def import_time(settings: Settings, report: Report) -> None:
    script = "from time import time; import torch; t = time(); import attile; print(time() - t)"
    seconds = float(subprocess.check_output([sys.executable, "-c", script]))
    report.figures("seconds", f"{seconds * 1e3:.0f} ms", {"seconds": seconds})
