"""The sections on decoding, paged caches, 8-bit attention and latent attention."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

import attile
import peers
from contest import ERROR_RATIO_LIMIT, MAX_RELATIVE_ERROR, Settings
from report import Report
from serving_workloads import Decode, Entrant, LatentDecode, NarrowPrompt
from throughput import dense_set
from workloads import fitted


class Outcome(NamedTuple):
    seconds: float
    error: float


def race(
    settings: Settings, ours: Mapping[str, Entrant], theirs: Mapping[str, Entrant] | None = None
) -> dict[str, Outcome]:
    def check(entrant: Entrant) -> float:
        out = entrant.call()
        assert isinstance(out, Tensor)
        return entrant.error(out)

    # First calls compile. A peer's plans serve only the thread that made them.
    with ThreadPoolExecutor() as pool:
        pending = pool.map(check, ours.values())
        errors = {name: check(entrant) for name, entrant in (theirs or {}).items()}
        errors |= zip(ours, pending, strict=True)
    entrants = {**ours, **(theirs or {})}
    seconds = settings.timer.compare({name: entrant.call for name, entrant in entrants.items()})
    return {name: Outcome(seconds[name], errors[name]) for name in entrants}


def peer_of(settings: Settings) -> dict[str, peers.Peer]:
    return (
        {} if settings.alone else peers.CUDNN if settings.timer.device == "cuda" else peers.FLASH_2
    )


def chosen(settings: Settings, shapes: Iterable[Decode]) -> dict[str, Decode]:
    return {
        shape.label: fitted(shape, settings.timer.device)
        for shape in shapes
        if set(settings.words) <= set(shape.label.split())
    }


def record(report: Report, label: str, name: str, text: str, **values: float) -> None:
    report.figures(f"{label}: {name}", f"{label:<30} {name} {text.format(**values)}", values)


DECODE_SET = [
    Decode(batch, length, whole=True)
    for batch, length in ((1, 4096), (1, 131072), (16, 8192), (128, 4096))
]


def decode_set(settings: Settings, report: Report) -> None:
    kernels = settings.variants(attile.load("flash_cache").cached)
    for label, shape in chosen(settings, DECODE_SET).items():
        inputs, rivals = shape.inputs(settings.timer.device), peer_of(settings)
        outcomes = race(
            settings,
            {name: shape.ours(kernel, *inputs) for name, kernel in kernels.items()},
            {name: shape.theirs(peer, *inputs) for name, peer in rivals.items()},
        )
        for name in kernels:
            seconds, error = outcomes[name]
            text = "{rate:.2f} TB/s ({us:.1f} us)"
            values = {"rate": shape.bytes / seconds / 1e12, "us": seconds * 1e6, "error": error}
            limit = MAX_RELATIVE_ERROR
            for peer in rivals:
                text += f"  {peer} {{peer:.2f}}  {{ratio:.3f}}x (its error {{peer_error:.1e}})"
                values["peer"] = shape.bytes / outcomes[peer].seconds / 1e12
                values["ratio"] = outcomes[peer].seconds / seconds
                values["peer_error"] = outcomes[peer].error
                limit = ERROR_RATIO_LIMIT * outcomes[peer].error
            record(report, label, name, text + "  error: {error:.1e}", **values)
            report.passed &= name != "Attile" or error <= limit


@dataclass(frozen=True)
class BesidePlainDecode:
    """Rates count the bytes that bf16 would take, so their ratio is also that of tokens."""

    plain: Decode
    shapes: Sequence[Decode]

    def __call__(self, settings: Settings, report: Report) -> None:
        device, kernel = settings.timer.device, attile.load("flash_cache").cached
        plain = fitted(self.plain, device)
        rows = {(self.plain.label, "Attile"): (plain, kernel)} | {
            (label, name): (shape, variant)
            for label, shape in chosen(settings, self.shapes).items()
            for name, variant in settings.variants(kernel).items()
        }
        outcomes = race(
            settings,
            {str(row): shape.ours(it, *shape.inputs(device)) for row, (shape, it) in rows.items()},
        )
        base = 0.0
        for row, (shape, _) in rows.items():
            seconds, error = outcomes[str(row)]
            rate = shape.bytes / seconds / 1e12
            base = base or rate
            text = "{rate:.2f} TB/s  {ratio:.3f}x  error: {error:.1e}"
            record(report, *row, text, rate=rate, ratio=rate / base, error=error)
            report.passed &= row[1] != "Attile" or error <= MAX_RELATIVE_ERROR


PAGED = BesidePlainDecode(
    Decode(16, 8192),
    [
        Decode(16, 8192, whole=True),
        *(Decode(16, 8192, page) for page in (256, 64, 16, 1)),
        *(Decode(64, 32768, page, shortest=100) for page in (0, 16)),
    ],
)
FEATURES = BesidePlainDecode(
    Decode(16, 8192),
    [
        Decode(16, 8192, feature="ALiBi"),
        Decode(16, 8192, feature="soft cap"),
        Decode(16, 8192, feature="sinks"),
        Decode(16, 8192, feature="e4m3 cache"),
        Decode(16, 8192, page=16, feature="e4m3 cache"),
    ],
)


def narrow_prefill(settings: Settings, report: Report) -> None:
    device, kernels = settings.timer.device, settings.variants(attile.load("flash").dense)
    for shape in filter(settings.selects, dense_set([128, 256], [8192])):
        prompt, rivals = NarrowPrompt(fitted(shape, device), device), peer_of(settings)
        outcomes = race(
            settings,
            {name: prompt.ours(kernel) for name, kernel in kernels.items()},
            {name: prompt.theirs(peer) for name, peer in rivals.items()},
        )
        rates = {name: prompt.shape.flop / it.seconds / 1e12 for name, it in outcomes.items()}
        for name in kernels:
            text = "{rate:4.0f}"
            values = {"rate": rates[name], "error": outcomes[name].error / prompt.plain_error}
            for peer in rivals:
                text += f"  {peer} in bf16 {{peer:3.0f}}  {{ratio:.3f}}x"
                values |= {"peer": rates[peer], "ratio": rates[name] / rates[peer]}
            record(report, shape.label, name, text + "  error: {error:.2f}", **values)
            report.passed &= name != "Attile" or values["error"] <= ERROR_RATIO_LIMIT


def latent(settings: Settings, report: Report) -> None:
    device, kernels = settings.timer.device, settings.variants(attile.load("latent").causal)
    for heads in (16, 128):
        shape = fitted(LatentDecode(heads), device)
        if not set(settings.words) <= {shape.label}:
            continue
        outcomes = race(settings, {name: shape.ours(it, device) for name, it in kernels.items()})
        for name, (seconds, error) in outcomes.items():
            text = "{rate:.2f} TB/s  {tflops:3.0f} TFLOP/s  error: {error:.1e}"
            rate, tflops = shape.bytes / seconds / 1e12, shape.flop / seconds / 1e12
            record(report, shape.label, name, text, rate=rate, tflops=tflops, error=error)
            report.passed &= name != "Attile" or error <= MAX_RELATIVE_ERROR
