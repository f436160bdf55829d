"""Choosing, overriding and tuning schedules."""

import os
import pty
import subprocess

import pytest
import torch

import attile
from reference import assert_attention, attention

compiled_devices = pytest.mark.devices("emulator", "cuda")

COUNT = """
@kernel
def count(t):
    for i in grid(tiles(t.shape[0])):
        t[i] += 1
"""
PRODUCT = "matmul", "a=bf16[64,64]", "b=bf16[64,64]", "--device=emulator"


@pytest.fixture
def counting(tmp_path):
    (tmp_path / "count.attile").write_text(COUNT)
    return tmp_path / "count.attile"


def line_with(start, text):
    return next(line for line in text.splitlines() if line.startswith(start))


@compiled_devices
def test_tuning_leaves_the_callers_tensors_alone(device):
    count = attile.compile(COUNT).count.with_options(device=device.name)
    whole = torch.zeros(601, device=device.memory)
    for t in whole[:300], whole[301::2]:
        tuning = count.tune(t, seconds=0.3)
        assert not t.any()
        assert tuning.trials
        assert tuning.best.seconds <= tuning.before.seconds
        assert count.explain(t).schedule == tuning.best.schedule
        device.run(count, t)
        assert (t == 1).all()
    assert whole.sum() == 450


@compiled_devices
def test_trial_runs_see_the_same_values_and_the_same_overlaps(device):
    kernel = attile.compile("""
        @kernel
        def mirror(a, b, seven):
            for i in grid(tiles(a.shape[0])):
                assert seven[i] == 7
                a[i] = 5
            for i in grid(tiles(b.shape[0])):
                assert b[i] == 5
    """).mirror.with_options(device=device.name)
    t = device.ints([0] * 40 + [7] * 40)
    kernel.tune(t[1:30], t[9:20], t[45:74], seconds=0)
    assert t.tolist() == [0] * 40 + [7] * 40


def test_a_tuning_serves_other_processes_for_like_shapes_on_that_card(cli, counting, tmp_path):
    def run(*arguments):
        return cli(*arguments, ATTILE_CACHE_DIR=tmp_path / "cache")

    def explain(size, where="--device=emulator"):
        return run("explain", counting, f"t=f32[{size}]", where)

    best = line_with("best", run("tune", counting, "t=f32[40]", "--device=emulator", "--seconds=1"))
    counting.write_text("# Comments and places do not matter.\n" + COUNT)
    assert f"schedule: {best.split()[-1]}\ntuned for Attile PTX emulator at i:64\n" in explain(60)
    assert "tuned" not in explain(70)
    assert "tuned" not in explain(60, "--arch=sm_90a")
    assert f"count  tuned for Attile PTX emulator at i:64  {best.split()[-1]}\n" in run("cache")
    assert "and 1 tuning from" in run("cache", "clear")
    assert "tuned" not in explain(60)


def test_tuning_keeps_to_the_overrides(cli, counting):
    arguments = "t=f32[40]", "--device=emulator", "--schedule=i=256"
    output = cli("tune", counting, *arguments, "--all", "--seconds=20")
    tried = [line.split()[-1] for line in output.splitlines() if line.startswith(" ")]
    assert len(set(tried)) == len(tried) > 1
    assert all(schedule.startswith("i=256,") for schedule in tried)
    assert "\r" not in output
    assert "with i=256" in cli("explain", counting, *arguments)
    assert "tuned" not in cli("explain", counting, *arguments[:2])


def test_a_terminal_gets_a_progress_bar_that_is_erased(cli, counting):
    screen, terminal = pty.openpty()
    command = cli.path, "tune", counting, "t=f32[4]", "--device=emulator", "--seconds=0"
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True, timeout=300)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"\rtuning [########################] 100%  1 tried" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_explain_says_why_a_plainer_way_was_taken():
    kernel = attile.compile("""
        @kernel
        def weigh(scores, v):
            out, e = empty((scores.shape[0], v.shape[1]), f32), arange(v.shape[1])
            for i in grid(tiles(scores.shape[0])):
                acc = 0.0
                for j in tiles(v.shape[0]):
                    acc += mma(online_softmax(scores[i, j], over=j)[0], v[j, e], over=j)
                out[i, e] = acc
            return out
    """).weigh.with_options(device="emulator")
    scores, v = torch.empty(512, 64), torch.empty(64, 16)
    assert "operands are f32" in str(kernel.explain(scores, v))
    assert "not tensorized: its scores" in str(kernel.explain(scores, v.bfloat16()))
    assert "cores=0" in kernel.with_options(schedule="cores=0").explain(scores, v.half()).remarks[0]


def test_python_gives_the_page_too():
    page = attile.compile(COUNT).count.html(torch.zeros(3))
    assert page.lower().startswith("<!doctype html>")
    assert "t[i] += 1" in page


def test_what_cannot_be_tuned(cli, counting):
    count = attile.compile(COUNT).count
    with pytest.raises(attile.Error, match="tuning needs a GPU"):
        count.tune(torch.zeros(3))
    with pytest.raises(attile.Error, match="finite time"):
        count.with_options(device="emulator").tune(torch.zeros(3), seconds=float("nan"))
    arguments = "tune", counting, "t=f32[4]", "--device=emulator", "--seconds=0"
    assert "cannot remember" in cli(*arguments, status=1, ATTILE_CACHE_DIR=counting / "cache")


def test_a_schedule_that_does_not_compile_is_passed_over_and_remembered(cli, tmp_path):
    def run(command, *more):
        too_much = "--schedule=i=256,j=256,stages=8"
        return cli(command, *PRODUCT, too_much, *more, ATTILE_CACHE_DIR=tmp_path)

    assert "check passed" in run("run", "--check")
    files = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    report = run("explain")
    assert "passed over" in report
    assert "shared memory" in report.split("passed over")[1]
    assert line_with("schedule", report).split()[-1] in run("ir", "--stage=fused")
    assert files == {path: path.stat().st_ino for path in tmp_path.iterdir()}


@compiled_devices
def test_a_held_operand_outlasts_an_equally_wide_product(device):
    q, k, v = device.qkv(200, 200)
    kernel = attile.load("attention").full.with_options(
        schedule="j=64,hold=1,tensorize=0,overlap=0"
    )
    assert_attention(device.run(kernel, q, k, v), attention(q, k, v))


@compiled_devices
def test_axes_may_be_named_like_settings(device):
    product = attile.compile("""
        @kernel
        def product(a, b):
            out = empty((a.shape[0], b.shape[1]), f32)
            for split, packed in grid(tiles(a.shape[0]), tiles(b.shape[1])):
                acc = 0.0
                for stages in tiles(a.shape[1]):
                    acc += mma(a[split, stages], b[stages, packed], over=stages)
                out[split, packed] = acc
            return out
    """).product.with_options(device=device.name, schedule="stages.size=32,stages=3")
    a, b = device.randn(70, 80).round(), device.randn(80, 40).round()
    assert {"stages.size=32", "stages=3"} <= set(product.explain(a, b).schedule.split(","))
    assert torch.equal(product(a, b).cpu(), a.float().cpu() @ b.float().cpu())


def test_heavy_spills_lead_to_a_narrow_schedule():
    """The model does not count the registers that comparing 64-bit positions takes."""
    loss = attile.compile("""
        @kernel
        def loss(x, w, target):
            out = empty(target.shape, f32)
            for i in grid(tiles(x.shape[0])):
                picked = 0.0
                for j in tiles(w.shape[0]):
                    s = 0.0
                    for k in tiles(x.shape[1]):
                        s += mma(x[i, k], w[j, k], over=k)
                    _, lse = online_softmax(s, over=j)
                    picked += sum(where(j == target[i], s, 0), over=j)
                out[i] = lse - picked
            return out
    """).loss
    x, w = (torch.empty(rows, 1024, dtype=torch.bfloat16) for rows in (40960, 32000))
    report = loss.explain(x, w, torch.empty(40960, dtype=torch.int64))
    assert "cores=1" in report.schedule
    assert "passed over" in str(report)
    assert "setback:" not in str(report)


def test_a_whole_axis_is_not_cut_to_save_a_little_shared_memory():
    """The pinned tile of `k` alone takes over half of it, and each cut would repeat the scores."""
    kernel = attile.compile("""
        @kernel
        def pinned(q, k, v):
            out, d, e = empty((q.shape[0], 64), f32), arange(256), arange(64)
            for i in grid(tiles(q.shape[0])):
                acc = 0.0
                for j in tiles(k.shape[0], size=128):
                    acc += mma(mma(q[i, d], k[j, d], over=d), v[j, e], over=j)
                out[i, e] = acc
            return out
    """).pinned.with_options(device="emulator")
    q, k, v = (torch.randint(-1, 2, it).float() for it in ((2, 256), (130, 256), (130, 64)))
    assert not any(it.startswith("e=") for it in kernel.explain(q, k, v).schedule.split(","))
    assert torch.equal(kernel(q, k, v), q @ k.T @ v)
