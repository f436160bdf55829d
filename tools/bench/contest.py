"""One contest: Attile's kernels and their peers on one workload, for speed and for accuracy."""

import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import torch

import attile
from timing import Call, Timer
from workloads import Errors, Inputs, Results, Workload, fitted

Contender = Callable[..., Results]
Chosen = TypeVar("Chosen", bound=Workload)

ERROR_RATIO_LIMIT = 1.25
LSE_ERROR_LIMIT = 1e-4
MAX_RELATIVE_ERROR = 2**-8
BEST_PEER = "best peer"


@dataclass(frozen=True)
class Settings:
    timer: Timer
    schedules: Sequence[str]
    words: Sequence[str]
    alone: bool
    flex_mode: str

    def variants(self, kernel: attile.Kernel) -> dict[str, Contender]:
        """The kernel as it is, and under each schedule to compare."""
        overridden = {text: kernel.with_options(schedule=text) for text in self.schedules}
        return {"Attile": kernel, **overridden}

    def selects(self, workload: Workload) -> bool:
        return set(self.words) <= set(workload.label.split())

    def chosen(self, workloads: Iterable[Chosen]) -> list[Chosen]:
        return [fitted(it, self.timer.device) for it in filter(self.selects, workloads)]


@dataclass
class Contest:
    label: str
    ours: list[str]
    lone_limit: float
    """The gate where there is no peer to compare with."""
    tflops: dict[str, float] = field(default_factory=dict)
    errors: dict[str, Errors] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)

    @property
    def peers(self) -> list[str]:
        return [name for name in self.tflops if name not in self.ours]

    @property
    def best_peer(self) -> str:
        return max(self.peers, key=self.tflops.__getitem__)

    def ratio(self, name: str, peer: str = BEST_PEER) -> float | None:
        if peer == BEST_PEER and self.peers:
            peer = self.best_peer
        return self.tflops[name] / self.tflops[peer] if {name, peer} <= set(self.tflops) else None

    def error_ratios(self, name: str) -> Errors:
        """Errors over the best peer's, for each kind of input."""
        theirs = self.errors[self.best_peer] if self.peers else {}
        return {kind: self.errors[name][kind] / error for kind, error in theirs.items()}

    def passes(self, name: str) -> bool:
        """Whether `name` ran, and within the accuracy gate. A NaN fails."""
        return (
            name in self.tflops
            and (bool(self.peers) or all(e <= self.lone_limit for e in self.errors[name].values()))
            and all(ratio <= ERROR_RATIO_LIMIT for ratio in self.error_ratios(name).values())
            and self.errors[name].get("lse", 0) <= LSE_ERROR_LIMIT
        )


def hold(
    workload: Workload,
    ours: Mapping[str, Contender],
    peers: Mapping[str, Contender],
    device: str,
    measure: Callable[[Mapping[str, Call]], dict[str, float]],
    lone_limit: float = MAX_RELATIVE_ERROR,
) -> Contest:
    contest = Contest(workload.label, list(ours), lone_limit)
    workload = fitted(workload, device)
    contenders = {**ours, **peers}

    def attempt(name: str, inputs: Inputs) -> Results | None:
        try:
            # PyTorch warns at length before it refuses a shape.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return contenders[name](*inputs)
        except torch.AcceleratorError:
            raise
        except Exception as error:
            contest.refusals[name] = str(error) or repr(error)
            del contenders[name]
            return None

    for kind, variant in workload.gated().items():
        inputs = variant.inputs(device)
        judge = variant.judge(inputs)
        for name in list(contenders):
            if (results := attempt(name, inputs)) is not None:
                for part, error in judge(results).items():
                    key = {"out": kind, "lse": "lse"}.get(part, f"{kind} {part}")
                    contest.errors.setdefault(name, {})[key] = error
    inputs = workload.inputs(device)
    for name in list(contenders):
        attempt(name, inputs)
    seconds = measure({name: partial(call, *inputs) for name, call in contenders.items()})
    contest.tflops = {name: workload.flop / time / 1e12 for name, time in seconds.items()}
    return contest


@dataclass(frozen=True)
class Standing:
    """One of our contenders against one peer, over the contests in which both ran."""

    name: str
    peer: str
    shapes: int
    geometric_mean: float
    worst: float
    worst_shape: str


def standings(contests: Sequence[Contest]) -> list[Standing]:
    peers = list(dict.fromkeys(peer for contest in contests for peer in contest.peers))
    table = []
    for name in contests[0].ours:
        for peer in [*peers, BEST_PEER] if len(peers) > 1 else peers:
            ratios = [(ratio, c.label) for c in contests if (ratio := c.ratio(name, peer))]
            if ratios:
                mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
                table.append(Standing(name, peer, len(ratios), mean, *min(ratios)))
    return table
