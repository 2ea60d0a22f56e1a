"""All that Matplotlib does. Positions are cell numbers, so an edge is at a half."""

import itertools
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import MaxNLocator

from poolnn._ops.boxes.geometry import Cells, Samples
from poolnn.plot._positions import Marked, View, around_box, bin_spans, samples_in_view, turned

Values: TypeAlias = tuple[np.ndarray, np.ndarray]  # of the input and of the output
Limits: TypeAlias = tuple[float | None, float | None]  # the values of the palest and darkest color

_Cell = partial(Rectangle, width=1, height=1, facecolor="none")
_MARKS = {
    "padding": partial(_Cell, facecolor="0.88", edgecolor="white"),
    "ceil overhang": partial(_Cell, facecolor="white", edgecolor="0.65", hatch="...", lw=0),
    "not reached": partial(_Cell, edgecolor="0.5", hatch="////", lw=0),
    "chosen window": partial(_Cell, edgecolor="#e66100", lw=2, zorder=3),
}
_WINNER_COLOR = "#c2185b"
CloseUp = partial(Rectangle, fill=False, color="0.1", label="close-up")
_Box = partial(Rectangle, fill=False, color="0.1", ls="--", linewidth=1.3, zorder=4)
_Bin = partial(Rectangle, fill=False, color="#e66100", linewidth=1.6, zorder=3)
_SAMPLES = ("sample", "o", "#c2185b"), ("sample outside: 0", "x", "0.4")  # name, marker, color
# In inches.
_SMALLEST_LABELLED = 0.285  # In a smaller cell a number could not be read.
_LARGEST_CELL, SMALLEST_CELL = 0.45, 0.11
_LONGEST_SIDE = {1: 8.0, 2: 4.6}  # by the number of pooled axes


def cell_size(views: Sequence[View], rank: int) -> float:
    return min(_LARGEST_CELL, _LONGEST_SIDE[rank] / max(map(len, itertools.chain(*views))))


def new_figure(
    title: str, rank: int, values: Values, views: Sequence[View], overview: bool = False
) -> Figure:
    """Input and output in their `views`. An `overview` adds a panel with all of each, first."""
    (before, _), cell = values, cell_size(views, rank)
    heights, widths = ([len(view[side]) for view in views] for side in (0, 1))
    if rank == 2:
        width, rows = cell * sum(widths) + 1.2, [cell * max(heights)]
        if overview:
            width = max(width, 9)
            rows.insert(0, np.clip(0.45 * width * before.shape[0] / before.shape[1], 1, 3.5))
    else:
        width, rows = cell * max(widths) + 0.6, [cell] * (4 if overview else 2)
    width = max(width, 6)
    title = textwrap.fill(title, int(11 * width))
    height = sum(rows) + 0.75 * len(rows) + 0.7 + 0.2 * len(title.splitlines())
    ratios = {"height_ratios": rows, "width_ratios": widths if rank == 2 and not overview else None}
    figure, _ = pyplot.subplots(
        len(rows), rank, figsize=(width, height), layout="constrained", gridspec_kw=ratios
    )
    pyplot.close(figure)  # Or Jupyter would show it twice: as open, and as the result.
    figure.suptitle(f"{title}\n", fontsize=10)  # The empty line parts it from the axes' titles.

    finite = before[np.isfinite(before)]
    limits = (finite.min(), finite.max()) if finite.size else (None, None)
    for index, name in enumerate(("input", "output")):
        heading = f"{name}, close up" if overview else name
        _draw_cells(figure.axes[index - 2], heading, values[index], views[index], limits, cell)
        if overview:
            _draw_overview(figure.axes[index], name, values[index], views[index], limits)
    return figure


def add_legend(figure: Figure, entries: Sequence[Artist]) -> None:
    figure.legend(handles=entries, loc="outside lower center", ncols=6, frameon=False, fontsize=8)


def _blues(darkest: float) -> ListedColormap:
    return ListedColormap(colormaps["Blues"](np.linspace(0.04, darkest)))


def _frame(axes: Axes, title: str, view: View, aspect: str) -> None:
    rows, columns = view
    axes.set(title=title, aspect=aspect, frame_on=False)
    axes.set(xlim=(columns[0] - 0.6, columns[-1] + 0.6), ylim=(rows[-1] + 0.6, rows[0] - 0.6))
    axes.tick_params(length=0, labelsize=8, labelcolor="0.4", labelleft=len(rows) > 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _draw_cells(
    axes: Axes, title: str, values: np.ndarray, view: View, limits: Limits, cell: float
) -> None:
    """Draw the values in `view` as squares of `cell` inches, with their numbers if those fit."""
    labelled = cell >= _SMALLEST_LABELLED
    rows, columns = (
        range(max(shown.start, 0), min(shown.stop, size))
        for shown, size in zip(view, values.shape, strict=True)
    )
    edges = [np.arange(line.start, line.stop + 1) - 0.5 for line in (columns, rows)]
    shown, colors = values[np.ix_(rows, columns)], _blues(0.6 if labelled else 0.8)
    if shown.size:
        low, high = limits
        axes.pcolormesh(*edges, shown, cmap=colors, vmin=low, vmax=high, edgecolor="white", lw=0.4)
    for (row, column), value in np.ndenumerate(shown) if labelled else ():
        text = f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"
        size = min(10, 100 * cell / max(len(text), 3))
        axes.text(columns[column], rows[row], text, ha="center", va="center", zorder=5, size=size)
    _frame(axes, title, view, "equal")


def draw_marks(axes: Axes, marks: dict[str, Marked], winners: Marked, cell: float) -> list[Artist]:
    """Draw the marks, and return a legend entry for each kind that occurs."""
    labelled = cell >= _SMALLEST_LABELLED
    legend: list[Artist] = []
    for name, cells in marks.items():
        for row, column in sorted(cells):
            axes.add_patch(_MARKS[name]((column - 0.5, row - 0.5), gid=name))
        legend += [_MARKS[name]((0, 0), label=name)] * bool(cells)
    radius = 0.42 if labelled else 0.2
    for row, column in sorted(winners):
        ring = Circle((column, row), radius, fill=not labelled, color=_WINNER_COLOR, linewidth=1.2)
        axes.add_patch(ring).set(gid="winner", zorder=4)
    dot = Line2D([], [], ls="", marker="o", color=_WINNER_COLOR, label="winner")
    dot.set_fillstyle("none" if labelled else "full")
    return legend + [dot] * bool(winners)


def _draw_overview(axes: Axes, title: str, values: np.ndarray, view: View, limits: Limits) -> None:
    """Draw all values as an image, with a box around those in `view`."""
    axes.imshow(values, cmap=_blues(0.8), vmin=limits[0], vmax=limits[1])
    rows, columns = view
    corner = columns.start - 0.5, rows.start - 0.5
    axes.add_patch(CloseUp(corner, len(columns), len(rows), clip_on=False))
    is_sliver = max(values.shape) > 8 * min(values.shape)
    _frame(axes, title, list(map(range, values.shape)), "auto" if is_sliver else "equal")


def box_figure(
    title: str, values: Values, corners: np.ndarray, angle: float, lines: Sequence[Cells | Samples]
) -> tuple[Figure, list[Artist]]:
    """A figure with a box, and its legend. `lines` has the upright bins along y and along x."""
    ends, shape = (corners[1::2], corners[::2]), values[0].shape
    outline = turned(np.meshgrid(*ends), angle, np.mean(ends, 1))
    view = list(map(around_box, outline, shape))
    views = view, [range(size) for size in values[1].shape]
    figure, cell = new_figure(title, 2, values, views), cell_size(views, 2)
    axes = figure.axes[0]

    (x1, y1, x2, y2), (y, x), degrees = corners - 0.5, lines, np.degrees(angle)
    box = _Box((x1, y1), x2 - x1, y2 - y1, angle=degrees, rotation_point="center")
    axes.add_patch(box).set(label="box", gid="box")
    centre = np.ravel([0 if isinstance(a, Cells) else a.origin + a.centre for a in lines])
    for (top, height), (left, width) in itertools.product(bin_spans(y), bin_spans(x)):
        row, column = turned((top, left), angle, centre)
        axes.add_patch(_Bin((column, row), width, height, angle=degrees, gid="bin"))
    legend: list[Artist] = [box, _Bin((0, 0), 1, 1, label="bin")]
    if isinstance(y, Cells) or isinstance(x, Cells):
        return figure, legend
    upright = turned(np.meshgrid(*([r.start - 1, r.stop] for r in view)), -angle, centre)
    samples = np.meshgrid(
        samples_in_view(y, upright[0]), samples_in_view(x, upright[1]), indexing="ij"
    )
    rows, columns = turned(samples, angle, centre)
    inside = (rows >= -1) & (rows <= shape[0]) & (columns >= -1) & (columns <= shape[1])
    for (name, marker, color), which in zip(_SAMPLES, (inside, ~inside), strict=True):
        if which.any():
            (dots,) = axes.plot(columns[which], rows[which], marker, scalex=False, scaley=False)
            dots.set(gid=name, color=color, markersize=10 * cell, zorder=4, alpha=0.8)
            legend.append(Line2D([], [], ls="", marker=marker, color=color, ms=4, label=name))
    return figure, legend
