"""`attile run` on each device, and its files against the safetensors package."""

import json
import resource
import struct

import pytest
import torch
from safetensors.torch import load_file, save, save_file

from reference import assert_attention, assert_identical, attention


@pytest.fixture
def echo(tmp_path):
    path = tmp_path / "echo.attile"
    path.write_text("@kernel\ndef echo(x, y=None):\n    return x if y is None else (x, y)\n")
    return path


def test_attention_from_file_to_file(device, cli, tmp_path):
    q, k, v = (t.cpu() for t in device.qkv(77, 200, heads=4, groups=2))
    save_file({"q": q, "k": k, "v": v, "unused": torch.ones(3).double()}, tmp_path / "in")
    files = "--inputs", tmp_path / "in", "-o", tmp_path / "out"
    output = cli("run", "attention:causal", *files, "--check", "--device", device.name)
    assert "check passed" in output
    results = load_file(tmp_path / "out")
    assert_attention((results["result0"], results["result1"]), attention(q, k, v, causal=True))


@pytest.mark.devices("cpu", "emulator")
def test_gradients_from_file_to_file(device, cli, tmp_path):
    inputs = dict(zip("qkv", device.qkv(77, 100, heads=2), strict=True))
    inputs["grad_result1"] = device.randn(1, 2, 77, dtype=torch.float32)
    save_file(inputs, tmp_path / "in")
    flags = "--inputs", tmp_path / "in", "-o", tmp_path / "out", "--device", device.name
    assert "check passed" in cli("run", "attention:causal", "--grad", "--check", *flags)
    results = load_file(tmp_path / "out")
    assert set(results) == {"result0", "result1", "grad_q", "grad_k", "grad_v"}
    q, k, v = (inputs[name].double().requires_grad_() for name in "qkv")
    attention(q, k, v, causal=True).lse.backward(inputs["grad_result1"].double())
    for name, expected in ("grad_q", q.grad), ("grad_k", k.grad):
        assert (results[name] - expected).norm() <= 2**-7 * expected.norm()
    assert not results["grad_v"].any()


@pytest.mark.devices("cuda")
def test_a_large_check(device, cli):
    shapes = "q=bf16[2,4096,16,128]", "k=bf16[2,4096,4,128]", "v=bf16[2,4096,4,128]"
    output = cli("run", "attention:causal", *shapes, "--check")
    assert torch.cuda.get_device_name() in output
    assert "check passed" in output


def test_bench(device, cli):
    call = "matmul", "a=bf16[64,64]", "b=bf16[64,64]", "--device", device.name
    assert "TFLOP/s" in cli("bench", *call, "--seconds=0.01", "--flop=524288")


@pytest.mark.parametrize(
    "dtype",
    "float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int8 uint8 bool".split(),  # noqa: SIM905
)
def test_every_type_survives_a_round_trip(cli, echo, tmp_path, dtype):
    x, y = torch.arange(3).to(getattr(torch, dtype)), torch.tensor(7)
    save_file({"x": x, "y": y}, tmp_path / "file", metadata={"note": "kept apart"})
    cli("run", echo, "--device=cpu", "--inputs", tmp_path / "file", "-o", tmp_path / "file")
    results = load_file(tmp_path / "file")
    assert results["result0"].dtype == x.dtype
    assert_identical((results["result0"].float(), results["result1"]), (x.float(), y))


def test_random_tensors_are_normal_seeded_and_unrelated(cli, echo, tmp_path):
    def draw(*flags):
        cli("run", echo, "x=f32[100000]", "y=bf16[100000]", "-o", tmp_path / "out", *flags)
        return torch.stack([t.float() for t in load_file(tmp_path / "out").values()])

    samples = draw()
    assert_identical(draw(), samples)
    samples = torch.cat([samples, draw("--seed=1")])
    torch.testing.assert_close(samples.cov(), torch.eye(4), atol=0.04, rtol=0)
    assert samples.mean().abs() < 0.01
    assert samples.pow(4).mean() == pytest.approx(3, abs=0.2)


def handmade(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape, begin, end, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


GOOD = save({"x": torch.ones(4)})
BAD_FILES = {
    "empty": (b"", "truncated"),
    "cut in the header": (GOOD[:20], "truncated"),
    "cut in the data": (GOOD[:-1], "truncated"),
    "trailing bytes": (GOOD + b"\0", "follow its last tensor"),
    "text": (b"this is not a tensor file", "does not start with a header"),
    "not json": (handmade("{]"), "not JSON"),
    "repeated name": (handmade('{"x":{},"x":{}}'), "twice"),
    "not an object": (handmade({"x": 3}), "needs a dtype"),
    "negative size": (handmade({"x": entry([-1], 0, 0)}), "needs a dtype"),
    "backward offsets": (handmade({"x": entry([1], 1, 0)}), "needs a dtype"),
    "wrong size": (handmade({"x": entry([3], 0, 2)}, b"ab"), "not the size of u8[3]"),
    "overflow": (handmade({"x": entry([2**32, 2**32], 0, 0)}), "not the size"),
    "gap": (handmade({"x": entry([1], 1, 2)}, b"ab"), "follows a gap"),
    "overlap": (handmade({"x": entry([2], 0, 2), "y": entry([1], 1, 2)}, b"ab"), "overlaps"),
    "foreign type": (save({"x": torch.ones(1).double()}), "has the type F64"),
}


@pytest.mark.parametrize(("contents", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_input_file_leaves_the_output_untouched(cli, echo, tmp_path, contents, message):
    source, target = tmp_path / "in", tmp_path / "out"
    source.write_bytes(contents)
    target.write_text("precious")
    output = cli("run", echo, "--device=cpu", "--inputs", source, "-o", target, status=1)
    assert message in output.replace(str(source), "")
    assert target.read_text() == "precious"


def test_a_write_that_fails_midway_leaves_the_output_untouched(cli, echo, tmp_path):
    target = tmp_path / "out"
    target.write_text("precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        process = cli.start("run", echo, "x=f32[100000]", "--device=cpu", "-o", target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with process:
        assert process.wait() != 0
    assert target.read_text() == "precious"
    assert set(tmp_path.iterdir()) == {echo, target}


def test_the_output_goes_through_a_link(cli, echo, tmp_path):
    (tmp_path / "real").touch()
    (tmp_path / "link").symlink_to("real")
    cli("run", echo, "x=[4,5]", "--device=cpu", "-o", tmp_path / "link")
    assert load_file(tmp_path / "real")["result0"].tolist() == [4, 5]
