"""Times Attile beside its peers, and checks every result against float64 in the same run.

Speeds are in TFLOP/s unless marked. Errors are multiples of the fastest peer's, except that of lse,
which is absolute; with no peer they are relative errors. The exit status is 1 if a default kernel
fails or misses the accuracy gate.
"""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

import backward
import chart
import flex
import overheads
import serving_sections as serving
import standins
from backward import BackwardSection
from contest import Settings
from gradients import Backward
from peers import BEST, CUDNN, FLASH_2, PYTORCH
from report import Report
from throughput import OUT_ONLY, WITH_LSE, AttentionSection, dense_set, matrix_product
from timing import Timer
from variant_sections import VariantSection, compiled, ragged, with_bias, with_dropout
from variants import DENSE_BIAS, DROPOUT, FURTHER, VARIANT_SET, Variant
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
    "variants": Section(
        "Variant set (batch 2, 8k, 16 heads of 128) beside Flex, only out",
        VariantSection(VARIANT_SET, compiled),
    ),
    "further": Section(
        "The manual's ten variants beside Flex or compiled PyTorch, at the same shape",
        VariantSection(FURTHER, compiled),
    ),
    "bias": Section(
        "A bf16 bias of [2, 16, 4k, 4k] beside every back end of PyTorch, only out",
        VariantSection([DENSE_BIAS], with_bias),
    ),
    "dropout": Section(
        "Causal 8k with dropout of 0.1 (0 for errors) beside every back end of PyTorch, only out",
        VariantSection([DROPOUT], with_dropout),
    ),
    "ragged": Section("32 causal sequences of 16 to 8k beside the dense rate, only out", ragged),
    "backward": Section(
        "Backward pass of the dense set in bf16",
        BackwardSection(backward.DENSE, backward.hand_written),
    ),
    "backward-variants": Section(
        "Backward pass of the variant set beside Flex", BackwardSection(backward.VARIANTS, compiled)
    ),
    "backward-learned": Section(
        "Backward pass with the gradient of a table, or of a dense bias, beside Flex",
        BackwardSection(backward.LEARNED, compiled),
    ),
    "deterministic": Section(
        "Deterministic backward pass of the dense set beside the default one",
        BackwardSection(backward.DENSE, backward.default_order, deterministic=True),
    ),
    "first-backward": Section("First backward call of each variant", backward.first_calls),
    "backward-memory": Section("Device memory of both passes beside FA2's", backward.memory),
    "decode": Section("Decode set (32 heads on 8, of 128) beside cuDNN", serving.decode_set),
    "paged": Section("Decoding from pages, and ragged lengths", serving.PAGED),
    "decode-variants": Section("Decoding with ALiBi, a cap, sinks or 8 bits", serving.FEATURES),
    "fp8": Section(
        "e4m3 at 8k, with errors over those of rounding the weights alone", serving.narrow_prefill
    ),
    "latent": Section("Latent decoding (batch 128, 4k, pages of 64)", serving.latent),
    "matmul": Section("Matrix product in bf16", matrix_product),
    "first-call": Section("First call of attention:causal in a process", overheads.first_call),
    "first-variant": Section(
        "First call of each variant, in one process", overheads.first_variant_calls
    ),
    "host": Section("Host time per call", overheads.host_time),
    "stand-ins": Section("Device time through each stand-in", standins.device_time),
    "stand-in-host": Section("Host time through each stand-in", standins.host_time),
    "flex-calls": Section("attile.flex beside Flex in its default mode", standins.flex_calls),
    "training": Section("A Llama-style training step in transformers", standins.training_step),
    "import": Section("Importing attile, after torch", standins.import_time),
    "memory": Section("Device memory beyond inputs and outputs", overheads.memory),
}


def warm_flex(sections: Sequence[object], settings: Settings) -> None:
    """Compiles the peers of all these sections at once."""
    listed: list[Variant | Backward] = [
        workload
        for section in sections
        if isinstance(section, VariantSection | BackwardSection) and section.rivals is compiled
        for workload in section.workloads
    ]
    workloads = settings.chosen(listed)
    if len(workloads) > 1 and not settings.alone:
        flex.warm_cache(workloads, settings.flex_mode, settings.timer.device)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {n:<19}{s.title}" for n, s in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all of them")
    parser.add_argument(
        "--schedule", action="append", default=[], help="also time this override (repeatable)"
    )
    parser.add_argument("--only", default="", help="rows with these words: 'D=64 8k', or 'alibi'")
    parser.add_argument("--alone", action="store_true", help="time Attile with no peers")
    parser.add_argument(
        "--flex-mode", choices=flex.MODES, default=flex.MODES[0], help="how Flex is compiled"
    )
    parser.add_argument("--turns", type=int, default=Timer.turns, help="turns per contender")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw 'out' and 'flash2' here")
    parser.add_argument("--dry-run", action="store_true", help="try tiny shapes on the CPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; there are {', '.join(SECTIONS)}")
    if arguments.chart and arguments.sections and "out" not in arguments.sections:
        parser.error("--chart needs the section 'out'")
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

    settings = Settings(
        timer, arguments.schedule, arguments.only.split(), arguments.alone, arguments.flex_mode
    )
    names = arguments.sections or list(SECTIONS)
    warm_flex([SECTIONS[name].run for name in names], settings)
    records: dict[str, object] = {"machine": machine}
    passed = True
    for name in names:
        print(f"\n{name}: {SECTIONS[name].title}", flush=True)
        torch.manual_seed(0)
        report = Report()
        try:
            SECTIONS[name].run(settings, report)
        except RuntimeError as error:
            print(f"  FAILED: {error}")
            report.passed = False
        passed &= report.passed
        records[name] = {"passed": report.passed, **report.records}
        if arguments.json:
            arguments.json.write_text(json.dumps(records, indent=1) + "\n")
    if arguments.chart:
        chart.draw(records, arguments.chart)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
