"""How contenders are timed.

A card's clocks follow the power that the previous kernel drew, so contenders take turns in a
shuffled order, and each one's time is the median of its turns.
"""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

Call = Callable[[], object]
Turn = Callable[[], float]
"""Runs a contender for a while, and returns its seconds per call."""

MAX_CALLS_PER_TURN = 100


def take_turns(contenders: Mapping[str, Turn], turns: int) -> dict[str, float]:
    order = list(contenders)
    seconds: dict[str, list[float]] = {name: [] for name in order}
    for _ in range(turns):
        random.shuffle(order)
        for name in order:
            seconds[name].append(contenders[name]())
    return {name: statistics.median(times) for name, times in seconds.items()}


@dataclass(frozen=True)
class Timer:
    """On the CPU it times plain calls, which is enough to test the benchmark itself."""

    device: str
    turns: int = 9
    turn_seconds: float = 0.01

    def compare(self, calls: Mapping[str, Call]) -> dict[str, float]:
        """Device seconds per call, in short turns. Every call must have run once before."""
        turns = {name: self._turn(call, self.turn_seconds) for name, call in calls.items()}
        return take_turns(turns, self.turns)

    def sustain(self, calls: Mapping[str, Call]) -> dict[str, float]:
        """The same in one turn of a second each, which runs into the card's power limit."""
        turns = {name: self._turn(call, 100 * self.turn_seconds) for name, call in calls.items()}
        return take_turns(turns, 1)

    def compare_on_host(self, calls: Mapping[str, Call]) -> dict[str, float]:
        """Host seconds per call, in turns too short to fill the launch queue."""

        def turn(call: Call) -> Turn:
            def run() -> float:
                self.synchronize()
                start = time.perf_counter()
                for _ in range(MAX_CALLS_PER_TURN):
                    call()
                return (time.perf_counter() - start) / MAX_CALLS_PER_TURN

            return run

        return take_turns({name: turn(call) for name, call in calls.items()}, 5 * self.turns)

    def own_stream(self) -> AbstractContextManager[object]:
        """A backward pass runs on its forward pass's stream, and the default cannot be captured."""
        return torch.cuda.stream(torch.cuda.Stream() if self.device == "cuda" else None)  # type: ignore[no-untyped-call]

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def _turn(self, call: Call, seconds: float) -> Turn:
        estimate = self._elapsed(call, 2) / 2
        calls = min(max(round(seconds / estimate), 1), MAX_CALLS_PER_TURN)
        replay = self._record(call, calls)
        replays = max(round(seconds / self._elapsed(replay, 1)), 1)
        return lambda: self._elapsed(replay, replays) / (replays * calls)

    def _record(self, call: Call, count: int) -> Call:
        def repeat() -> None:
            for _ in range(count):
                call()

        if self.device != "cuda":
            return repeat
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.cuda.graph(
            graph, stream=None if stream == torch.cuda.default_stream() else stream
        ):
            repeat()
        return graph.replay

    def _elapsed(self, call: Call, count: int) -> float:
        if self.device != "cuda":
            begin = time.perf_counter()
            for _ in range(count):
                call()
            return time.perf_counter() - begin
        start, end = (
            torch.Event("cuda", enable_timing=True),
            torch.Event("cuda", enable_timing=True),
        )
        start.record()
        for _ in range(count):
            call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3
