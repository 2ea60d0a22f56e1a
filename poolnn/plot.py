"""Pictures of what a pooling layer does. They need the `plot` extra.

>>> figure = poolnn.plot.windows(poolnn.AvgPool1d(3), jnp.arange(8.0))
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from poolnn._geometry.axes import Axis, Bins, Windows
from poolnn._geometry.tables import cells_of_windows
from poolnn._layers.adaptive import AdaptiveMaxPool
from poolnn._layers.base import PoolingLayer
from poolnn._layers.global_ import GlobalMaxPool
from poolnn._layers.windowed import MaxPool, MaxPoolWithArgmax
from poolnn._ops.extrema import argmax
from poolnn._options.arrays import as_array
from poolnn._options.check import Check, is_int, is_sequence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["windows"]

_CHECK = Check("plot.windows")
_MARKS: dict[str, dict[str, Any]] = {
    "padding": {"facecolor": "0.88", "edgecolor": "white"},
    "ceil overhang": {"facecolor": "white", "edgecolor": "0.65", "hatch": "...", "linewidth": 0},
    "not reached": {"facecolor": "none", "edgecolor": "0.5", "hatch": "////", "linewidth": 0},
    "chosen window": {"facecolor": "none", "edgecolor": "#e66100", "linewidth": 2, "zorder": 3},
}
_WINNER_COLOR = "#c2185b"
_MOST_LABELLED_CELLS = 16  # along one side; with more, the numbers would be too small to read


@dataclass(frozen=True)
class _Line:
    """One side of the picture: the positions that are input, padded input, and in each window."""

    inside: range
    padded: range
    windows: list[list[int]]

    @classmethod
    def of(cls, axis: Axis) -> "_Line":
        inside = range(axis.size)
        if isinstance(axis, Bins):  # A short bin repeats its last cell.
            return cls(inside, inside, np.asarray(cells_of_windows(axis).source).T.tolist())
        taps = [[axis.position(w, t) for t in range(axis.kernel)] for w in range(axis.count)]
        return cls(inside, range(-axis.before, axis.size + axis.after), taps)

    @property
    def drawn(self) -> range:
        return range(self.padded.start, max(self.padded.stop, self.windows[-1][-1] + 1))


def _marked_cells(rows: _Line, columns: _Line, chosen: Sequence[int]) -> dict[str, set[Any]]:
    def grid(row_positions: Any, column_positions: Any) -> set[Any]:
        return set(itertools.product(row_positions, column_positions))

    inside, padded = grid(rows.inside, columns.inside), grid(rows.padded, columns.padded)
    reached = grid(*(set(itertools.chain(*line.windows)) for line in (rows, columns)))
    return {
        "padding": padded - inside,
        "ceil overhang": grid(rows.drawn, columns.drawn) - padded,
        "not reached": inside - reached,
        "chosen window": grid(rows.windows[chosen[0]], columns.windows[chosen[1]]),
    }


def _index(name: str, value: object, size: int) -> int:
    if not is_int(value):
        raise _CHECK.bad_type(name, "be an int", value)
    if not -size <= value < size:
        raise _CHECK.bad_value(name, f"be an index into {size}", value)
    return value % size


def _plane(layer: PoolingLayer, x: ArrayLike, channel: int) -> Any:
    """One channel of the first sample."""
    layout, array = layer._build().regions.layout, as_array(_CHECK, "x", x)
    if array.ndim == layout.rank or (layout.rank is None and array.ndim < 3):
        array = jnp.expand_dims(array, (0, -1) if layout.channels_last else (0, 1))
    dims, channel_dim = layout.locate(array.shape)
    if len(dims) > 2 or not array.size:
        raise _CHECK.bad_value("x", "have cells, on 1 or 2 pooled axes", array.shape)
    index: list[Any] = [slice(None) if dim in dims else 0 for dim in range(array.ndim)]
    if channel_dim is not None:
        index[channel_dim] = _index("channel", channel, array.shape[channel_dim])
    return array[tuple(index)]


def _draw_values(
    axes: Any, title: str, values: Any, drawn: Sequence[range], limits: Any, labelled: bool
) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator

    light_blues = ListedColormap(colormaps["Blues"](np.linspace(0.04, 0.6 if labelled else 0.8)))
    edges = [np.arange(size + 1) - 0.5 for size in values.shape[::-1]]
    axes.pcolormesh(*edges, values, cmap=light_blues, **limits, edgecolor="white", linewidth=0.4)
    if labelled:
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"
            axes.text(column, row, text, ha="center", va="center", zorder=5)
    rows, columns = drawn
    axes.set(title=title, aspect="equal", frame_on=False)
    axes.set(xlim=(columns[0] - 0.6, columns[-1] + 0.6), ylim=(rows[-1] + 0.6, rows[0] - 0.6))
    axes.tick_params(length=0, labelsize=8, labelcolor="0.4", labelleft=len(rows) > 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def _draw_marks(axes: Any, marks: dict[str, set[Any]], winners: set[Any], labelled: bool) -> Any:
    """Draw the marks, and return a legend entry for each kind that occurs."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Circle, Patch, Rectangle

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


def windows(
    layer: PoolingLayer, x: ArrayLike, *, window: int | Sequence[int] = 0, channel: int = 0
) -> "Figure":
    """Draw one channel of a 1-D or 2-D input beside the layer's output.

    >>> layer = poolnn.MaxPool2d(3, 2, padding=1, ceil_mode=True)
    >>> figure = poolnn.plot.windows(layer, jnp.arange(36.0).reshape(6, 6), window=(-1, -1))

    The picture marks the padding, the overhang that `ceil_mode` adds, the cells that no window
    reaches, one window's cells and, for max pooling, every window's winner. Jupyter shows the
    figure once; elsewhere, use its `savefig`.

    Args:
        layer: Any pooling layer.
        x: An input of the layer, of which the first sample is drawn, or just its spatial axes.
        window: The output whose window is outlined: an index for every axis, or one for each.
        channel: The channel to draw.
    """
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "poolnn.plot needs Matplotlib, from the extra poolnn[plot]. "
            "In a clone of poolnn, run: pip install '.[plot]'"
        ) from error
    if not isinstance(layer, PoolingLayer):
        raise _CHECK.bad_type("layer", "be a pooling layer of poolnn", layer)

    plane, pooling = _plane(layer, x, channel), layer._build()
    sample = jnp.expand_dims(plane, (0, -1) if pooling.regions.layout.channels_last else (0, 1))
    plan = pooling.regions.plan(sample.shape)
    asked = window if is_sequence(window) else [window] * plane.ndim
    if len(asked) != plane.ndim:
        raise _CHECK.bad_value("window", f"have an index for each of {plane.ndim} axes", window)
    chosen = [_index("window", w, axis.count) for w, axis in zip(asked, plan.axes, strict=True)]

    # A 1-D input is drawn as a single row.
    rows, columns = map(_Line.of, (Windows.tiling(0, 1, 1), *plan.axes)[-2:])
    chosen, shape = [0, *chosen][-2:], (len(rows.windows), len(columns.windows))
    if isinstance(layer, MaxPool | MaxPoolWithArgmax | AdaptiveMaxPool | GlobalMaxPool):
        output, indices = argmax(pooling.regions, "plane")(sample)
        winners = {divmod(index, len(columns.inside)) for index in indices[indices >= 0].tolist()}
    else:
        output, winners = pooling(sample), set()
    before, after = (
        np.atleast_2d(np.asarray(plane, float)),
        np.asarray(output, float).reshape(shape),
    )
    finite = before[np.isfinite(before)]
    limits = {"vmin": finite.min(), "vmax": finite.max()} if finite.size else {}

    height, width = len(rows.drawn), len(columns.drawn)
    cell = min(0.45, (4.6 if plane.ndim == 2 else 8) / max(height, width, *shape))  # inches
    if plane.ndim == 2:
        size = (max(cell * (width + shape[1]) + 1.2, 6), cell * max(height, shape[0]) + 1.4)
        grid: Any = {"ncols": 2, "width_ratios": (width, shape[1])}
    else:
        size, grid = (max(cell * width + 0.6, 6), 2 * cell + 1.9), {"nrows": 2}
    figure, (left, right) = pyplot.subplots(figsize=size, layout="constrained", **grid)
    pyplot.close(figure)  # Or Jupyter would show it twice: as open, and as the result.

    labelled = cell >= 4.6 / _MOST_LABELLED_CELLS
    _draw_values(left, "input", before, (rows.drawn, columns.drawn), limits, labelled)
    _draw_values(right, "output", after, [range(n) for n in shape], limits, labelled)
    legend = _draw_marks(left, _marked_cells(rows, columns, chosen), winners, labelled)
    _draw_marks(right, {"chosen window": {tuple(chosen)}}, set(), labelled)
    for text in (*left.texts, *right.texts):
        text.set_fontsize(min(10, 100 * cell / max(len(text.get_text()), 3)))
    figure.suptitle(repr(layer), fontsize=10, wrap=True)
    figure.legend(handles=legend, loc="outside lower center", ncols=5, frameon=False, fontsize=8)
    return figure
