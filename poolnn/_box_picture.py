"""Draw a box, its bins and their samples. Positions are cell numbers, so an edge is at a half."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from poolnn._geometry.boxes import Cells, Samples

_BOX: Any = {"fill": False, "color": "0.1", "linestyle": "--", "linewidth": 1.3, "zorder": 4}
_BIN: Any = {"fill": False, "color": "#e66100", "linewidth": 1.6, "zorder": 3}
_SAMPLES: dict[str, Any] = {
    "sample": {"marker": "o", "color": "#c2185b"},
    "sample outside: 0": {"marker": "x", "color": "0.4"},
}
_MARGIN = 3  # cells that are shown around the box, and beyond the map


def view(low: float, high: float, size: int) -> range:
    """The cells to show along one axis."""
    first, last = np.clip(sorted([low, high]), -_MARGIN, size + _MARGIN).tolist()
    start = max(math.floor(first) - _MARGIN, min(math.floor(first) - 1, 0))
    return range(start, min(math.ceil(last) + _MARGIN, max(math.ceil(last) + 1, size)))


def _spans(line: Cells | Samples) -> list[tuple[float, float]]:
    """Where each bin that has points starts, and its length."""
    bins = zip(*np.broadcast_arrays(line.start, line.number, getattr(line, "step", 1)), strict=True)
    shift = 0.5 * isinstance(line, Cells)
    return [(start - shift, number * step) for start, number, step in bins if number]


def _positions(line: Samples, shown: range) -> Any:
    """The samples in view. A huge box has millions of others."""
    found = [np.zeros(0)]
    for start, step, number in zip(*np.broadcast_arrays(*line[:3]), strict=True):
        ends = np.array([shown.start - 1, shown.stop]) - float(start)
        first, stop = np.clip(sorted(ends / step) if step else (0, number), 0, number)
        found.append(start + (np.arange(math.floor(first), math.ceil(stop)) + 0.5) * step)
    return np.concatenate(found)


def draw_box(axes: Any, corners: Any, lines: Any, shown: Sequence[range], cell: float) -> list[Any]:
    """Draw the marks, and return their legend. `lines` has the bins along y and along x."""
    x1, y1, x2, y2 = corners - 0.5
    y, x = jax.device_get(lines)
    legend = [axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, label="box", gid="box", **_BOX))]
    for (top, height), (left, width) in itertools.product(_spans(y), _spans(x)):
        axes.add_patch(Rectangle((left, top), width, height, gid="bin", **_BIN))
    legend.append(Rectangle((0, 0), 1, 1, label="bin", **_BIN))
    if isinstance(y, Cells):
        return legend
    rows, columns = np.meshgrid(*map(_positions, (y, x), shown), indexing="ij")
    inside = (rows >= -1) & (rows <= y.size) & (columns >= -1) & (columns <= x.size)
    for (name, style), which in zip(_SAMPLES.items(), (inside, ~inside), strict=True):
        if which.any():
            dots = {"linestyle": "", "markersize": 10 * cell, "zorder": 4, "alpha": 0.8, **style}
            axes.plot(columns[which], rows[which], gid=name, scalex=False, scaley=False, **dots)
            legend.append(Line2D([], [], linestyle="", markersize=4, label=name, **style))
    return legend
