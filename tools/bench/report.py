"""Prints contests as they finish, and keeps everything for the JSON file."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

from contest import ERROR_RATIO_LIMIT, Contest, standings


@dataclass
class Report:
    """The results of one section."""

    records: dict[str, object] = field(default_factory=dict)
    passed: bool = True

    def figures(self, key: str, text: str, values: Mapping[str, float]) -> None:
        print(f"  {text}", flush=True)
        self.records[key] = values

    def contests(self, key: str, contests: Iterable[Contest]) -> None:
        finished = []
        for contest in contests:
            print_contest(contest)
            finished.append(contest)
        if not finished:
            return
        table = standings(finished)
        if len(finished) > 1:
            for row in table:
                print(
                    f"  {row.name} over {row.peer}: {row.geometric_mean:.3f}x on {row.shapes} of "
                    f"{len(finished)} shapes; worst {row.worst:.3f}x at {row.worst_shape}"
                )
        self.passed &= all(contest.passes("Attile") for contest in finished)
        self.records[key] = {
            "contests": [asdict(contest) for contest in finished],
            "standings": [asdict(row) for row in table],
        }


def print_contest(contest: Contest) -> None:
    """A line for each of our contenders: TFLOP/s, then errors as multiples of the best peer's."""
    width = max(map(len, contest.ours))
    peers = "  ".join(f"{peer} {contest.tflops[peer]:3.0f}" for peer in contest.peers)
    label = contest.label
    for name in contest.ours:
        start = f"  {label:<20} {name:<{width}}"
        label = ""
        if name in contest.refusals:
            print(f"{start} FAILED: {contest.refusals[name]}", flush=True)
            continue
        ratio = contest.ratio(name)
        speed = f"{peers}  {ratio:.3f}x" if ratio else "no peer ran"
        ratios = contest.error_ratios(name)
        errors = [
            f"{kind} {ratios[kind]:.2f}" if kind in ratios else f"{kind} {error:.1e}"
            for kind, error in sorted(contest.errors[name].items(), key=lambda e: e[0] == "lse")
        ]
        gate = "" if contest.passes(name) else f"  FAILS THE GATE ({ERROR_RATIO_LIMIT})"
        print(
            f"{start} {contest.tflops[name]:3.0f}  {speed}  error: {', '.join(errors)}{gate}",
            flush=True,
        )
    for peer, reason in contest.refusals.items():
        if peer not in contest.ours:
            print(f"  {'':<20} {peer} did not run: {textwrap.shorten(reason, 160)}", flush=True)
