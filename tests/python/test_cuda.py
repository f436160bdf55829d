"""Devices, streams and graphs."""

import shutil
import subprocess

import pytest
import torch
from attile.kernels.attention import causal

import attile
from reference import assert_attention, attention

pytestmark = pytest.mark.devices("cuda")


def test_mixed_devices_name_the_argument(device):
    q, k, v = device.qkv(8, 8)
    with pytest.raises(attile.Error, match="argument 'k' is on"):
        causal(q, k.cpu(), v)


def test_gpu_tensors_never_fall_back_to_the_evaluator(device):
    with pytest.raises(attile.Error, match="move them"):
        causal.with_options(device="cpu")(*device.qkv(8, 8))


def test_a_call_runs_on_its_tensors_device(device):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    q, k, v = (t.to("cuda:1") for t in device.qkv(200, 200))
    results = causal(q, k, v)
    assert torch.cuda.current_device() == 0
    assert_attention(results, attention(q, k, v, causal=True))


def test_a_call_follows_slow_work_on_the_current_stream(device):
    q, k, v = device.qkv(200, 200)
    late = torch.zeros_like(q)
    device.run(causal, late, k, v)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        results = causal(late.copy_(q), k, v)
    torch.cuda.synchronize()
    assert_attention(results, attention(q, k, v, causal=True))


def test_a_graph_survives_other_shapes_and_reads_new_lengths(device, variants):
    q, k, v = device.qkv(1, 4096, batch=2, heads=4)
    lengths = device.ints([100, 4096])
    device.run(variants.cached, q, k, v, lengths)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = variants.cached(q, k, v, lengths)
    for n in range(1, 2000):
        variants.cached(q, k[:, :n], v[:, :n], lengths)
    lengths.copy_(device.ints([3000, 7]))
    graph.replay()
    used = torch.arange(4096, device="cuda") < lengths[:, None]
    assert_attention(results, attention(q, k, v, keep=used[:, None, None]))


def test_a_graph_replays_on_new_values(device):
    q, k, v = device.qkv(3000, 3000, heads=8)
    device.run(causal, q, k, v)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = causal(q, k, v)
    for _ in range(2):
        q.normal_()
        graph.replay()
        assert_attention(results, attention(q, k, v, causal=True))


@pytest.mark.parametrize(
    "call",
    [
        "attention:causal q=bf16[2,1000,4,128] k=bf16[2,777,2,128] v=bf16[2,777,2,128]",
        "attention:full q=f16[1,77,2,64] k=f16[1,1000,2,64] v=f16[1,1000,2,64]",
        "matmul a=bf16[200,136] b=bf16[136,264]",
        "norm x=bf16[70,1001] weight=bf16[1001]",
    ],
)
def test_compute_sanitizer_is_clean(device, cli, call):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("there is no compute-sanitizer on PATH")
    command = ["compute-sanitizer", cli.path, "run", *call.split(), "--device=cuda"]
    log = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    if "Device not supported" in log or "Failed to initialize" in log:
        pytest.skip("compute-sanitizer does not start on this machine")
    assert "result0" in log
    assert "ERROR SUMMARY: 0 errors" in log
