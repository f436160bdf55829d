"""The sections that count TFLOP/s."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

import attile
import peers
from contest import Contender, Contest, Settings, hold
from report import Report
from variants import KERNELS
from workloads import Attention, Product, Scores

WITH_LSE = "attention"
OUT_ONLY = str(KERNELS)

HIDDEN_SIZE = 2048
TOKENS = 16384


def dense_set(
    sizes: Iterable[int | tuple[int, int]] = (64, 128),
    lengths: Sequence[int] = (1024, 4096, 8192, 32768),
    dtype: torch.dtype = torch.bfloat16,
    scores: Scores = "normal",
) -> list[Attention]:
    """16k tokens, or one longer sequence, at a hidden size of about 2048."""
    pairs = [size if isinstance(size, tuple) else (size, size) for size in sizes]
    return [
        Attention(max(TOKENS // length, 1), length, HIDDEN_SIZE // d, d, e, causal, dtype, scores)
        for d, e in pairs
        for causal in (False, True)
        for length in lengths
    ]


@dataclass(frozen=True)
class AttentionSection:
    source: str
    shapes: Sequence[Attention]
    peers: Mapping[str, peers.Peer]
    sustained: Attention | None = None

    def __call__(self, settings: Settings, report: Report) -> None:
        report.contests("turns", self._contests(settings, self.shapes, sustained=False))
        if self.sustained and settings.selects(self.sustained):
            print("  sustained, a second each:")
            report.contests("sustained", self._contests(settings, [self.sustained], sustained=True))

    def _contests(
        self, settings: Settings, shapes: Iterable[Attention], sustained: bool
    ) -> Iterator[Contest]:
        module, timer = attile.load(self.source), settings.timer
        # PyTorch's flash back end is the only peer that also runs on the CPU.
        rivals = self.peers if timer.device == "cuda" else peers.FLASH_2
        rivals = {} if settings.alone else rivals
        for shape in filter(settings.selects, shapes):
            yield hold(
                shape,
                settings.variants(module.causal if shape.causal else module.full),
                {name: masked(peer, shape.causal) for name, peer in rivals.items()},
                timer.device,
                timer.sustain if sustained else timer.compare,
            )


def masked(peer: peers.Peer, causal: bool) -> Contender:
    return lambda q, k, v: peer(q, k, v, causal)


def matrix_product(settings: Settings, report: Report) -> None:
    ours, timer = settings.variants(attile.load("matmul").matmul), settings.timer
    rivals = {} if settings.alone else {"cuBLAS": torch.matmul}
    contest = hold(Product(8192), ours, rivals, timer.device, timer.compare)
    report.contests("turns", [contest])
