"""The disk cache, the environment and other things that need a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import attile

compiled_devices = pytest.mark.devices("emulator", "cuda")


def product(device):
    return "run", "matmul", "a=bf16[64,64]", "b=bf16[64,64]", "--check", f"--device={device.name}"


def python(*arguments, **environment):
    ran = subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def files_in(cache):
    """A program that is compiled again gets a new file."""
    return {path.name: path.stat().st_ino for path in cache.iterdir()}


@pytest.mark.devices("emulator")
def test_eight_processes_share_an_empty_cache_and_one_is_killed(device, cli, tmp_path):
    victim, *others = [cli.start(*product(device), ATTILE_CACHE_DIR=tmp_path) for _ in range(8)]
    with victim:
        victim.kill()
    for process in others:
        assert "check passed" in cli.finish(process)
    assert "1 program," in cli("cache", ATTILE_CACHE_DIR=tmp_path)
    assert "removed 1 program " in cli("cache", "clear", ATTILE_CACHE_DIR=tmp_path)
    assert not files_in(tmp_path)


@compiled_devices
def test_a_damaged_entry_is_compiled_again(device, cli, tmp_path):
    cli(*product(device), ATTILE_CACHE_DIR=tmp_path)
    [entry] = tmp_path.iterdir()
    good = entry.read_bytes()
    middle = len(good) // 2
    for damaged in (
        good[:middle],
        b"",
        good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :],
    ):
        entry.write_bytes(damaged)
        assert "damaged" in cli("cache", ATTILE_CACHE_DIR=tmp_path)
        assert "check passed" in cli(*product(device), ATTILE_CACHE_DIR=tmp_path)
        assert "damaged:" not in cli("cache", ATTILE_CACHE_DIR=tmp_path)


@pytest.mark.devices("emulator")
@pytest.mark.parametrize("variable", ["ATTILE_CACHE_DIR", "HOME"])
def test_an_unwritable_cache_costs_one_warning_at_most(device, cli, tmp_path, variable):
    # Nothing can be made under a file, not even by root.
    (tmp_path / "file").touch()
    environment = {"ATTILE_CACHE_DIR": None, "XDG_CACHE_HOME": None, variable: tmp_path / "file/x"}
    output = cli(*product(device), **environment)
    assert "check passed" in output
    assert output.count("warning") <= 1
    assert "in memory only" in cli("doctor", **environment)


@compiled_devices
def test_an_old_assembler_first_on_the_path(device, cli, tmp_path):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text('#!/bin/sh\necho "Cuda compilation tools, release 11.0, V11.0.221"\n')
    ptxas.chmod(0o755)
    environment = {"PATH": tmp_path, "ATTILE_CACHE_DIR": tmp_path / "cache"}
    assert "check passed" in cli(*product(device), **environment)
    assert f"{ptxas} (" not in cli("doctor", **environment)


def test_an_edited_import_is_seen_whatever_its_size_and_time(device, tmp_path):
    (tmp_path / "main.attile").write_text(
        "from value import VALUE\n@kernel\ndef fill(x):\n  for b in grid(1):\n    x[b] = VALUE\n"
    )
    x = torch.zeros(1, device=device.memory)
    for value in 1, 2:
        (tmp_path / "value.attile").write_text(f"VALUE = {value}\n")
        os.utime(tmp_path / "value.attile", (0, 0))
        device.run(attile.load(tmp_path / "main.attile").fill, x)
        assert x.item() == value


def test_equal_constants_of_different_types_get_their_own_programs(device):
    fill = attile.compile(
        "@kernel\ndef fill(x, c: constexpr):\n  for b in grid(1):\n"
        "    x[b] = -1 if c is True else c + 2**24\n"
    ).fill
    x = torch.zeros(1, dtype=torch.int64, device=device.memory)
    # 2^24 + 1 is not an f32.
    for value, expected in (1, 2**24 + 1), (1.0, 2**24), (True, -1):
        device.run(fill, x, value)
        assert x.item() == expected


DECODE = """
import sys, torch, attile
source, route, memory, step = sys.argv[1:]
kernel = attile.load(source).scaled_causal.with_options(device=route)
q, k, v = torch.randn(3, 1, 2000, 1, 64, device=memory).bfloat16()
for n in list(range(1, 2001, 1 if memory == "cuda" else 37))[:: int(step)]:
    kernel(q[:, :1], k[:, :n], v[:, :n], 1 / n)
attile.synchronize(memory)
"""


@compiled_devices
def test_lengths_and_scales_cause_a_handful_of_compiles_once(device, tmp_path):
    arguments = (
        "-c",
        DECODE,
        Path(__file__).with_name("variants.attile"),
        device.name,
        device.memory,
    )
    python(*arguments, "1", ATTILE_CACHE_DIR=str(tmp_path))
    compiled = files_in(tmp_path)
    assert 1 <= len(compiled) <= 6
    python(*arguments, "-1", ATTILE_CACHE_DIR=str(tmp_path))
    assert files_in(tmp_path) == compiled


FORK = """
import os, sys, attile, torch
matmul = attile.load("matmul").matmul
if os.fork() == 0:
    ones = torch.ones(64, 64, dtype=torch.bfloat16, device=sys.argv[1])
    os._exit(0 if (matmul(ones, ones) == 64).all() else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.devices("cpu", "cuda")
def test_a_forked_child_runs_what_its_parent_loaded(device):
    python("-c", FORK, device.memory)


@pytest.mark.parametrize("order", ["attile, triton._C.libtriton", "triton._C.libtriton, attile"])
def test_another_llvm_in_the_process(order):
    pytest.importorskip("triton")
    ones = "torch.ones(64, 64).half()"
    call = f"attile.load('matmul').matmul.ir({ones}, {ones}, stage='ptx')"
    assert ".entry" in python("-c", f"import {order}, torch; print({call})")


def test_the_benchmark_runs(tmp_path):
    bench, figures = Path(__file__).parents[2] / "tools" / "bench", tmp_path / "figures.json"
    output = python(bench, "--dry-run", "--json", figures, "vision", "matmul", "host")
    assert "Attile over FA2" in output
    assert '"geometric_mean"' in figures.read_text()
