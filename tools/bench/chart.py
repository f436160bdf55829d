"""Draws speed against length, beside the peers, from the records of the dense sections."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

SECTIONS = ("flash2", "out")
"""Where two have timed one contender, the later counts."""
COLOURS = {"Attile": "#d1495b", "FA3": "#edae49", "cuDNN": "#00798c", "FA2": "#8d96a3"}

Curves = dict[str, dict[int, float]]


def panels_of(records: Mapping[str, Any]) -> dict[str, Curves]:
    panels: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    for section in SECTIONS:
        for contest in records.get(section, {}).get("turns", {}).get("contests", []):
            if shape := re.fullmatch(r"(.*) (\d+)k", contest["label"]):
                for name in COLOURS.keys() & contest["tflops"]:
                    panels[shape[1]][name][int(shape[2])] = contest["tflops"][name]
    return panels


def draw(records: Mapping[str, Any], path: Path) -> None:
    panels = panels_of(records)
    figure = Figure(figsize=(10, 3), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, curves) in zip(row, panels.items(), strict=True):
        for name in filter(curves.__contains__, COLOURS):
            axes.plot(
                *zip(*sorted(curves[name].items()), strict=True),
                "o-",
                color=COLOURS[name],
                label=name,
            )
        lengths = sorted(curves["Attile"])
        axes.set_xscale("log", base=2)
        axes.set_xticks(lengths, [f"{length}k" for length in lengths])
        axes.set(title=title, xlabel="length")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    row[0].set(ylabel="TFLOP/s", ylim=(0, None))
    row[-1].legend(frameon=False, loc="lower center", ncols=3, fontsize=8, columnspacing=1)
    figure.suptitle(f"Forward attention in bf16: {records['machine']}", fontsize=10)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "attile"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
