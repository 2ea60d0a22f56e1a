"""Pictures of what a pooling layer does. They need the `plot` extra.

>>> figure = poolnn.plot.windows(poolnn.AvgPool1d(3), jnp.arange(8.0))
"""

import itertools
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from poolnn._geometry.axes import Axis, Bins, Windows
from poolnn._geometry.boxes import FARTHEST, edges
from poolnn._geometry.numbering import unravel
from poolnn._geometry.tables import cells_of_windows
from poolnn._layers.adaptive import AdaptiveMaxPool
from poolnn._layers.base import PoolingLayer
from poolnn._layers.boxes import BoxLayer, RoIAlign, RoIMaxPool
from poolnn._layers.global_ import GlobalMaxPool
from poolnn._layers.windowed import MaxPool, MaxPoolWithArgmax
from poolnn._ops.extrema import argmax
from poolnn._options.arrays import as_array, as_real
from poolnn._options.check import Check, is_int, is_sequence
from poolnn._options.layout import Layout
from poolnn._options.regions import FractionalRegions, SegmentRegions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["box", "windows"]

_CHECK, _BOX_CHECK = Check("plot.windows"), Check("plot.box")
# In inches.
_LARGEST_CELL, _SMALLEST_CELL = 0.45, 0.11
_LONGEST_SIDE = {1: 8.0, 2: 4.6}  # by the number of pooled axes
# Cells along a side of the close-up that is drawn where a whole input's cells would be too small.
_CLOSE_UP = {1: 24, 2: 12}


@dataclass(frozen=True)
class _Line:
    """One side of the picture: the positions that are input, padded input, and in each window."""

    inside: range
    padded: range
    windows: list[range]

    @classmethod
    def of(cls, axis: Axis) -> "_Line":
        inside = range(axis.size)
        if isinstance(axis, Bins):
            bins = np.asarray(cells_of_windows(axis).source).T
            return cls(inside, inside, [range(cells[0], cells[-1] + 1) for cells in bins.tolist()])
        starts = (axis.position(window, 0) for window in range(axis.count))
        taps = [range(start, start + axis.extent, axis.dilation) for start in starts]
        return cls(inside, range(-axis.before, axis.size + axis.after), taps)

    @property
    def drawn(self) -> range:
        return range(self.padded.start, max(self.padded.stop, self.windows[-1][-1] + 1))


def _marked_cells(
    lines: Sequence[_Line], chosen: Sequence[int], view: Sequence[range]
) -> dict[str, set[Any]]:
    def grid(positions: Iterable[Iterable[int]]) -> set[Any]:
        return set(itertools.product(*map(set.intersection, map(set, view), positions)))

    inside, padded = grid(line.inside for line in lines), grid(line.padded for line in lines)
    return {
        "padding": padded - inside,
        "ceil overhang": grid(view) - padded,
        "not reached": inside - grid(itertools.chain(*line.windows) for line in lines),
        "chosen window": grid(line.windows[w] for line, w in zip(lines, chosen, strict=True)),
    }


def _cell_size(views: Any, rank: int) -> float:
    return min(_LARGEST_CELL, _LONGEST_SIDE[rank] / max(map(len, itertools.chain(*views))))


def _close_ups(lines: Sequence[_Line], chosen: Sequence[int], winner: Any, length: int) -> Any:
    """Views of input and output at the chosen window or, if that is too long, at its winner."""
    inputs, outputs = [], []
    for side, (line, window) in enumerate(zip(lines, chosen, strict=True)):
        taps = line.windows[window]
        too_long = winner is not None and taps[-1] - taps[0] >= length
        centre = winner[side] if too_long else (taps[0] + taps[-1] + 1) // 2
        inputs.append(_around(centre, line.drawn, length))
        outputs.append(_around(window, range(len(line.windows)), length // 2))
    return inputs, outputs


def _around(centre: int, whole: range, length: int) -> range:
    first = max(min(centre - length // 2, whole.stop - length), whole.start)
    return range(first, min(first + length, whole.stop))


def _index(check: Check, name: str, value: object, size: int) -> int:
    if not is_int(value):
        raise check.bad_type(name, "be an int", value)
    if not -size <= value < size:
        raise check.bad_value(name, f"be an index into {size}", value)
    return value % size


def _sample(check: Check, layout: Layout, x: ArrayLike, channel: int) -> Any:
    """One channel of the first sample, with size 1 on all axes but the pooled ones."""
    array = as_array(check, "x", x)
    is_plane = array.ndim == layout.rank or (layout.rank is None and array.ndim < 3)
    if is_plane and not layout.axis:
        array = jnp.expand_dims(array, (0, -1) if layout.channels_last else (0, 1))
    if layout.lacks_batch(array.shape):  # A picture shows how it was read.
        array = array[None]
    dims, channel_dim = layout.locate(array.shape)
    if len(dims) > 2 or not array.size:
        raise check.bad_value("x", "have cells, on 1 or 2 pooled axes", array.shape)
    index = [slice(None if dim in dims else 1) for dim in range(array.ndim)]
    chosen = _index(
        check, "channel", channel, 1 if channel_dim is None else array.shape[channel_dim]
    )
    if channel_dim is not None:
        index[channel_dim] = slice(chosen, chosen + 1)
    return array[tuple(index)]


def _figure(title: str, rank: int, views: Any, cell: float, overview: Any) -> tuple[Any, Any]:
    """A figure, and its axes for input and output. An `overview` shape adds two more, first."""
    from matplotlib import pyplot

    heights, widths = ([len(view[side]) for view in views] for side in (0, 1))
    if rank == 2:
        width, rows = cell * sum(widths) + 1.2, [cell * max(heights)]
        if overview:
            width = max(width, 9)
            rows.insert(0, np.clip(0.45 * width * overview[0] / overview[1], 1, 3.5))
    else:
        width, rows = cell * max(widths) + 0.6, [cell] * (4 if overview else 2)
    width = max(width, 6)
    title = textwrap.fill(title, int(11 * width))
    height = sum(rows) + 0.75 * len(rows) + 0.7 + 0.2 * len(title.splitlines())
    ratios = {"height_ratios": rows, "width_ratios": widths if rank == 2 and not overview else None}
    figure, axes = pyplot.subplots(
        len(rows), rank, figsize=(width, height), layout="constrained", gridspec_kw=ratios
    )
    pyplot.close(figure)  # Or Jupyter would show it twice: as open, and as the result.
    figure.suptitle(f"{title}\n", fontsize=10)  # The empty line parts it from the axes' titles.
    return figure, axes.ravel()


def _need_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name != "matplotlib":  # It is installed, but something that it imports is not.
            raise
        raise ImportError(
            "poolnn.plot needs Matplotlib, from the extra poolnn[plot]. "
            "In a clone of poolnn, run: pip install '.[plot]'"
        ) from error


def _color_limits(values: Any) -> dict[str, float]:
    finite = values[np.isfinite(values)]
    return {"vmin": finite.min(), "vmax": finite.max()} if finite.size else {}


def box(layer: RoIAlign | RoIMaxPool, x: ArrayLike, box: Any, *, channel: int = 0) -> "Figure":
    """Draw a box, its bins and their samples on one channel of a map, beside the layer's output.

    >>> layer = poolnn.RoIAlign(2, sampling_ratio=2, aligned=False)
    >>> figure = poolnn.plot.box(layer, jnp.arange(36.0).reshape(6, 6), (1, 1, 5, 4))

    Cell `i` spans `i` to `i + 1` in the box's coordinates. With `aligned=False` the bins lie half a
    cell past the box.

    Args:
        layer: A `RoIAlign` or a `RoIMaxPool`.
        x: An input of the layer, of which the first sample is drawn, or just its height and width.
        box: `(x1, y1, x2, y2)`, before the layer's `spatial_scale`.
        channel: The channel to draw.
    """
    _need_matplotlib()
    from poolnn._box_picture import draw_box, view
    from poolnn._panels import draw_cells

    if not isinstance(layer, RoIAlign | RoIMaxPool):
        raise _BOX_CHECK.bad_type("layer", "be a RoIAlign or a RoIMaxPool", layer)
    pooling, given = layer._build(), as_real(_BOX_CHECK, "box", box).astype(np.float32)
    regions, corners = pooling.regions, np.asarray(given, float) * layer.spatial_scale
    if given.shape != (4,) or not (np.abs(corners) <= FARTHEST).all():
        raise _BOX_CHECK.bad_value("box", "be (x1, y1, x2, y2), finite and within 2**24 cells", box)
    if np.ndim(x) < 2:
        raise _BOX_CHECK.bad_value("the shape of x", "have a height and a width", np.shape(x))
    sample = _sample(_BOX_CHECK, regions.layout, x, channel)
    height, width = (sample.shape[dim] for dim in regions.layout.locate(sample.shape).dims)
    before = np.asarray(sample, float).reshape(height, width)
    pooled = pooling(sample.reshape(sample.shape[-3:]), given[None])
    after = np.asarray(pooled, float).reshape(regions.output_size)
    placed = edges(given, *map(jnp.asarray, (regions.scales[0], height, width, True)))
    lines = list(map(pooling.method.bins, placed, regions.output_size))

    shown = [view(corners[1], corners[3], height), view(corners[0], corners[2], width)]
    views = shown, [range(size) for size in after.shape]
    cell = _cell_size(views, 2)
    figure, axes = _figure(repr(layer), 2, views, cell, overview=None)
    draw_cells(axes[0], "input", before, views[0], _color_limits(before), cell)
    draw_cells(axes[1], "output", after, views[1], _color_limits(before), cell)
    legend = draw_box(axes[0], corners, lines, shown, cell)
    figure.legend(handles=legend, loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    return figure


def windows(
    layer: PoolingLayer, x: ArrayLike, *, window: int | Sequence[int] = 0, channel: int = 0
) -> "Figure":
    """Draw one channel of a 1-D or 2-D input beside the layer's output.

    >>> layer = poolnn.MaxPool2d(3, 2, padding=1, ceil_mode=True)
    >>> figure = poolnn.plot.windows(layer, jnp.arange(36.0).reshape(6, 6), window=(-1, -1))

    The picture marks the padding, the overhang that `ceil_mode` adds, the cells that no window
    reaches, one window's cells and, for max pooling, every window's winner. A large input is drawn
    whole, and again close up at that window. Jupyter shows the figure once; elsewhere, use its
    `savefig`.

    Args:
        layer: Any pooling layer but a fractional one, or one for segments or boxes.
        x: An input of the layer, of which the first sample is drawn, or just its spatial axes.
        window: The output whose window is outlined: an index for every axis, or one for each.
        channel: The channel to draw.
    """
    _need_matplotlib()
    from poolnn._panels import draw_cells, draw_marks, draw_overview

    if not isinstance(layer, PoolingLayer):
        hint = "For boxes, use plot.box." * isinstance(layer, BoxLayer)
        raise _CHECK.bad_type("layer", "be a pooling layer of poolnn", layer, hint)
    if isinstance(layer._regions(), FractionalRegions | SegmentRegions):
        raise _CHECK.bad_type("layer", "have windows that its options alone place", layer)

    pooling = layer._build()
    sample = _sample(_CHECK, pooling.regions.layout, x, channel)
    plan = pooling.regions.plan(sample.shape)
    plane = sample.reshape([axis.size for axis in plan.axes])
    asked = window if is_sequence(window) else [window] * plane.ndim
    if len(asked) != plane.ndim:
        raise _CHECK.bad_value("window", f"have an index for each of {plane.ndim} axes", window)
    chosen = [
        _index(_CHECK, "window", w, axis.count) for w, axis in zip(asked, plan.axes, strict=True)
    ]

    # A 1-D input is drawn as a single row.
    lines = [_Line.of(axis) for axis in (Windows.tiling(0, 1, 1), *plan.axes)[-2:]]
    chosen, shape = [0, *chosen][-2:], [len(line.windows) for line in lines]
    if isinstance(layer, MaxPool | MaxPoolWithArgmax | AdaptiveMaxPool | GlobalMaxPool):
        output, indices = argmax(pooling.regions, "plane")(sample)
    else:
        output, indices = pooling(sample), jnp.full(shape, -1)
    before, after = (
        np.atleast_2d(np.asarray(plane, float)),
        np.asarray(output, float).reshape(shape),
    )
    found = np.asarray(indices).reshape(shape)
    limits = _color_limits(before)

    views = [line.drawn for line in lines], [range(size) for size in shape]
    too_large = _cell_size(views, plane.ndim) < _SMALLEST_CELL
    if too_large:
        winner = unravel(int(found[*chosen]), before.shape) if found[*chosen] >= 0 else None
        views = _close_ups(lines, chosen, winner, _CLOSE_UP[plane.ndim])
    cell = _cell_size(views, plane.ndim)
    figure, axes = _figure(repr(layer), plane.ndim, views, cell, too_large and before.shape)

    for index, (name, values) in enumerate({"input": before, "output": after}.items()):
        title = f"{name}, close up" if too_large else name
        draw_cells(axes[index - 2], title, values, views[index], limits, cell)
        if too_large:
            outline = draw_overview(axes[index], name, values, views[index], limits)
    rows, columns = views[0]
    winners = (divmod(index, before.shape[1]) for index in found[found >= 0].tolist())
    in_view = {(row, column) for row, column in winners if row in rows and column in columns}
    legend = draw_marks(axes[-2], _marked_cells(lines, chosen, views[0]), in_view, cell)
    draw_marks(axes[-1], {"chosen window": {tuple(chosen)}}, set(), cell)
    legend += [outline] if too_large else []
    figure.legend(handles=legend, loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    return figure
