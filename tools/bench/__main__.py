"""Times Attile beside its peers, and checks every result against float64 in the same run.

Speeds are in TFLOP/s. Errors are multiples of the fastest peer's, except that of lse, which is
absolute. The exit status is 1 if a default kernel fails or misses the accuracy gate.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

import attile
import overheads
from contest import Settings
from peers import BEST, CUDNN, FLASH_2, PYTORCH
from report import Report
from throughput import OUT_ONLY, WITH_LSE, AttentionSection, dense_set, matrix_product
from timing import Timer
from workloads import Attention


class Section(NamedTuple):
    title: str
    run: Callable[[Settings, Report], None]


SUSTAINED = Attention(2, 8192, 16, 128, 128, causal=True)
HEAD_SIZES: list[int | tuple[int, int]] = [32, 40, 72, 80, 96, (192, 128), 512]
VISION = [Attention(64, tokens, 12, 64, 64) for tokens in (197, 257, 577, 1370)]

SECTIONS = {
    "dense": Section(
        "Dense set in bf16, returning out and lse",
        AttentionSection(WITH_LSE, dense_set(), BEST, SUSTAINED),
    ),
    "out": Section(
        "Dense set in bf16, returning only out",
        AttentionSection(OUT_ONLY, dense_set(), BEST, SUSTAINED),
    ),
    "f16": Section(
        "Dense set in f16, only out",
        AttentionSection(OUT_ONLY, dense_set(dtype=torch.float16), BEST),
    ),
    "peaked": Section(
        "Dense set with K times 6, only out",
        AttentionSection(OUT_ONLY, dense_set(scores="peaked"), BEST),
    ),
    "sink": Section(
        "Dense set with one sink key, only out",
        AttentionSection(OUT_ONLY, dense_set(scores="sink"), BEST),
    ),
    "d256": Section(
        "Dense set at head size 256, only out",
        AttentionSection(OUT_ONLY, dense_set([256]), BEST),
    ),
    "heads": Section(
        "Other head sizes beside every back end of PyTorch, only out",
        AttentionSection(OUT_ONLY, dense_set(HEAD_SIZES, [4096]), PYTORCH),
    ),
    "vision": Section(
        "Vision shapes (batch 64, 12 heads), only out",
        AttentionSection(OUT_ONLY, VISION, CUDNN),
    ),
    "flash2": Section(
        "Long sequences beside FlashAttention-2, only out",
        AttentionSection(OUT_ONLY, dense_set(lengths=[4096, 8192, 32768]), FLASH_2),
    ),
    "matmul": Section("Matrix product in bf16", matrix_product),
    "first-call": Section("First call of attention:causal in a process", overheads.first_call),
    "host": Section("Host time per call", overheads.host_time),
    "memory": Section("Device memory beyond inputs and outputs", overheads.memory),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {n:<12}{s.title}" for n, s in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all of them")
    parser.add_argument(
        "--schedule", action="append", default=[], help="also time this override (repeatable)"
    )
    parser.add_argument("--only", default="", help="attention shapes with these words: 'D=64 8k'")
    parser.add_argument("--turns", type=int, default=Timer.turns, help="turns per contender")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure here")
    parser.add_argument("--dry-run", action="store_true", help="try tiny shapes on the CPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; there are {', '.join(SECTIONS)}")
    if arguments.turns < 1:
        parser.error("--turns must be at least 1")
    if not arguments.dry_run and not torch.cuda.is_available():
        parser.error("there is no GPU; --dry-run tries the benchmark on the CPU")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.dry_run:
        timer, machine = Timer("cpu", turns=1, turn_seconds=1e-4), "CPU (a dry run)"
    else:
        timer, machine = Timer("cuda", arguments.turns), torch.cuda.get_device_name()
        machine += f", cuDNN {torch.backends.cudnn.version()}"  # type: ignore[no-untyped-call]
    machine += f", PyTorch {torch.__version__}"
    print(machine)

    settings = Settings(timer, arguments.schedule, arguments.only.split())
    records: dict[str, object] = {"machine": machine}
    passed = True
    for name in arguments.sections or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].title}", flush=True)
        torch.manual_seed(0)
        report = Report()
        try:
            SECTIONS[name].run(settings, report)
        except attile.Error as error:
            print(f"  FAILED: {error}")
            report.passed = False
        passed &= report.passed
        records[name] = {"passed": report.passed, **report.records}
        if arguments.json:
            arguments.json.write_text(json.dumps(records, indent=1) + "\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
