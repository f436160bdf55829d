"""Every kernel of the library through `ptxas`, at a typical shape. No GPU is needed."""

import ast
import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="there is no ptxas on PATH")

BATCH, LENGTH, HEADS, GROUPS = 2, 4096, 16, 4
LIBRARY = {
    f"{file.stem}:{node.name}": [x.arg for x in node.args.args[: -len(node.args.defaults) or None]]
    for file in sorted((Path(__file__).parents[2] / "kernels").glob("*.attile"))
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.FunctionDef) and node.decorator_list
}
"""The parameters without defaults of each kernel."""
OFFSETS = f"[0,1000,{LENGTH}]"
# By parameter, so that a new kernel is covered as soon as its parameters are.
TYPICAL = {
    "a": "{t}[8192,8192]",
    "b": "{t}[8192,8192]",
    "x": "{t}[8192,4096]",
    "weight": "{t}[4096]",
    "q": f"{{t}}[{{batch}}{LENGTH},{HEADS},{{d}}]",
    "k": f"{{t}}[{{batch}}{LENGTH},{GROUPS},{{d}}]",
    "v": f"{{t}}[{{batch}}{LENGTH},{GROUPS},{{d}}]",
    "q_offsets": OFFSETS,
    "k_offsets": OFFSETS,
    "lengths": "[100,2000]",
    "ids": f"i32[{BATCH},{LENGTH}]",
    "keep": f"bool[{LENGTH},{LENGTH}]",
    "bias": f"{{t}}[{BATCH},{HEADS},{LENGTH},{LENGTH}]",
    "slopes": f"f32[{HEADS}]",
    "logits": f"f32[{HEADS}]",
    "table": f"f32[{HEADS},257]",
    "heads_first": "False",
    "transposes": "False",
    "before": "1023",
    "size": "1024",
    "cap": "50.0",
    "rate": "0.1",
    "seed": "7",
}
PAGES = "{t}[8192,16,8,{d}]"
NEW_ROWS = "{t}[{batch}1,8,{d}]"
DECODING = {
    "q": "{t}[{batch}1,32,{d}]",
    "k": PAGES,
    "v": PAGES,
    "table": f"i32[{BATCH},4096]",
    "new_k": NEW_ROWS,
    "new_v": NEW_ROWS,
    "numbers": "[7]",
}
NARROW = {x: TYPICAL[x].replace("{t}", "e4m3") for x in "qkv"} | {
    f"{x}_scale": f"f32[{BATCH},{HEADS if x == 'q' else GROUPS},{LENGTH // 128}]" for x in "qkv"
}
BY_FILE = {
    "paged": DECODING,
    "flash_cache": DECODING,
    "latent": DECODING | {"q": "{t}[{batch}1,128,576]", "cache": "{t}[8192,64,576]"},
    "fp8": NARROW,
}


def explain(cli, kernel, dtype="bf16", d=128):
    batch = "" if {"q_offsets", "numbers"} & {*LIBRARY[kernel]} else f"{BATCH},"
    typical = TYPICAL | BY_FILE.get(kernel.split(":")[0], {})
    arguments = (f"{x}={typical[x].format(t=dtype, d=d, batch=batch)}" for x in LIBRARY[kernel])
    report = cli("explain", kernel, *arguments, "--arch=sm_90a")
    assert "registers a thread" in report
    return report


@pytest.mark.parametrize("kernel", LIBRARY)
def test_the_assembler_does_not_warn(cli, kernel):
    """C75xx means that it serialised the products, or ignored a change of registers."""
    report = explain(cli, kernel)
    assert not re.findall(r"C75\d\d.*", report)
    assert "the copy engine cannot fetch" not in report


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
@pytest.mark.parametrize(
    ("kernel", "d"),
    [(f"attention:{name}", d) for name in ("full", "causal") for d in (64, 128)]
    + [("matmul:matmul", None), ("norm:rms_norm", None)],
)
def test_the_main_kernels_neither_warn_nor_spill(cli, kernel, d, dtype):
    report = explain(cli, kernel, dtype, d)
    assert not re.findall(r"C75\d\d.*", report)
    assert set(re.findall(r"(\d+) bytes of spill", report)) == {"0"}, report
