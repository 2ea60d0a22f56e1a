"""The chart of the main cases."""

import math
from collections.abc import Sequence
from pathlib import Path

from benchmarks.report import Result

MODES = ("forward", "forward with backward")
STYLES = {
    "Flax": ("s", "#5d3a9b"),
    "PyTorch": ("o", "#e66100"),
    "oneDNN": ("^", "#009e73"),
    "ONNX Runtime": ("x", "#d41159"),
    "copy": ("|", "0.3"),
}


def draw(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.5 + 0.3 * len(results)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for mode, axes in enumerate(panels):
        axes.axvline(1, color="#1a85ff", label="poolnn")
        for rival, (marker, color) in STYLES.items():
            speedups = [dict(enumerate(r.speedups(rival))).get(mode, math.nan) for r in results]
            axes.plot(speedups, range(len(results)), marker, color=color, label=rival)
        axes.set(title=MODES[mode], xscale="log", xlabel="time over poolnn's (right: poolnn wins)")
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.grid(color="0.9")
    panels[0].set_yticks(range(len(results)), [str(result.case) for result in results], fontsize=8)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
