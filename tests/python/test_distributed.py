"""`attile.distributed` in real processes, which share the CPU or one GPU."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("processes", [2, 4])
def test_both_methods_match_attention_on_the_whole(device, processes):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    worker = [Path(__file__).with_name("distributed_worker.py"), device.name]
    run = subprocess.run(torchrun + options + worker, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("passed") == processes
