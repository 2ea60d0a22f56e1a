"""Draw a grid of cells, and marks on it, in one Matplotlib axes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Rectangle
from matplotlib.ticker import MaxNLocator

View: TypeAlias = Sequence[range]  # the rows and the columns that are shown

_MARKS: dict[str, dict[str, Any]] = {
    "padding": {"facecolor": "0.88", "edgecolor": "white"},
    "ceil overhang": {"facecolor": "white", "edgecolor": "0.65", "hatch": "...", "linewidth": 0},
    "not reached": {"facecolor": "none", "edgecolor": "0.5", "hatch": "////", "linewidth": 0},
    "chosen window": {"facecolor": "none", "edgecolor": "#e66100", "linewidth": 2, "zorder": 3},
}
_WINNER_COLOR = "#c2185b"
_SMALLEST_LABELLED = 0.285  # inches; in a smaller cell a number could not be read


def _blues(darkest: float) -> ListedColormap:
    return ListedColormap(colormaps["Blues"](np.linspace(0.04, darkest)))


def _frame(axes: Any, title: str, view: View, aspect: str) -> None:
    rows, columns = view
    axes.set(title=title, aspect=aspect, frame_on=False)
    axes.set(xlim=(columns[0] - 0.6, columns[-1] + 0.6), ylim=(rows[-1] + 0.6, rows[0] - 0.6))
    axes.tick_params(length=0, labelsize=8, labelcolor="0.4", labelleft=len(rows) > 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def draw_cells(axes: Any, title: str, values: Any, view: View, limits: Any, cell: float) -> None:
    """Draw the values in `view` as squares of `cell` inches, with their numbers if those fit."""
    labelled = cell >= _SMALLEST_LABELLED
    rows, columns = (
        range(max(shown.start, 0), min(shown.stop, size))
        for shown, size in zip(view, values.shape, strict=True)
    )
    edges = [np.arange(line.start, line.stop + 1) - 0.5 for line in (columns, rows)]
    shown, colors = values[np.ix_(rows, columns)], _blues(0.6 if labelled else 0.8)
    if shown.size:
        axes.pcolormesh(*edges, shown, cmap=colors, **limits, edgecolor="white", linewidth=0.4)
    for (row, column), value in np.ndenumerate(shown) if labelled else ():
        text = f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"
        size = min(10, 100 * cell / max(len(text), 3))
        axes.text(columns[column], rows[row], text, ha="center", va="center", zorder=5, size=size)
    _frame(axes, title, view, "equal")


def draw_marks(axes: Any, marks: dict[str, set[Any]], winners: set[Any], cell: float) -> list[Any]:
    """Draw the marks, and return a legend entry for each kind that occurs."""
    labelled = cell >= _SMALLEST_LABELLED
    legend: list[Any] = []
    for name, cells in marks.items():
        for row, column in sorted(cells):
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, gid=name, **_MARKS[name]))
        legend += [Patch(label=name, **_MARKS[name])] * bool(cells)
    ring: Any = {"radius": 0.42 if labelled else 0.2, "fill": not labelled, "color": _WINNER_COLOR}
    for row, column in sorted(winners):
        axes.add_patch(Circle((column, row), gid="winner", linewidth=1.2, zorder=4, **ring))
    fill: Any = "none" if labelled else "full"
    dot = Line2D([], [], ls="", marker="o", fillstyle=fill, color=_WINNER_COLOR, label="winner")
    return legend + [dot] * bool(winners)


def draw_overview(axes: Any, title: str, values: Any, close_up: View, limits: Any) -> Any:
    """Draw all values as an image, with a box around `close_up`. Return its legend entry."""
    axes.imshow(values, cmap=_blues(0.8), **limits)
    rows, columns = close_up
    corner = columns.start - 0.5, rows.start - 0.5
    style: Any = {"fill": False, "color": "0.1", "clip_on": False, "label": "close-up"}
    box = axes.add_patch(Rectangle(corner, len(columns), len(rows), **style))
    is_sliver = max(values.shape) > 8 * min(values.shape)
    _frame(axes, title, [range(size) for size in values.shape], "auto" if is_sliver else "equal")
    return box
