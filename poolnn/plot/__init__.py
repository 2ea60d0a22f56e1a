"""Pictures of what a pooling layer does. They need the `plot` extra.

>>> figure = poolnn.plot.windows(poolnn.AvgPool1d(3), jnp.arange(8.0))
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows
from poolnn._layers.base import Pools, as_linen
from poolnn._ops.boxes.api import RoIAlign, RoIMaxPool
from poolnn._ops.boxes.geometry import FARTHEST, Grid, covered, sampled
from poolnn._ops.boxes.layer_methods import PoolsBoxes
from poolnn._ops.boxes.options import BoxArrays
from poolnn._ops.boxes.table import placed
from poolnn._ops.max.api import AdaptiveMaxPool, GlobalMaxPool, MaxPool
from poolnn._ops.max.with_argmax import MaxPoolWithArgmax, argmax
from poolnn._options.arrays import as_array, as_real
from poolnn._options.check import Check, is_int, is_sequence
from poolnn._options.layout import Layout
from poolnn._options.regions import FractionalRegions, SegmentRegions
from poolnn.plot._positions import Line, Marked, View, close_ups, marked_cells

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["box", "windows"]

_CHECK, _BOX_CHECK = Check("plot.windows"), Check("plot.box")


def windows(
    layer: Pools, x: ArrayLike, *, window: int | Sequence[int] = 0, channel: int = 0
) -> "Figure":
    """Draw one channel of a 1-D or 2-D input beside the layer's output.

    >>> layer = poolnn.MaxPool2d(3, 2, padding=1, ceil_mode=True)
    >>> figure = poolnn.plot.windows(layer, jnp.arange(36.0).reshape(6, 6), window=(-1, -1))

    The picture marks the padding, the overhang that `ceil_mode` adds, the elements that no window
    reaches, and one chosen window. For max pooling it also rings each window's maximum. A large
    input is drawn whole, and again close up at the chosen window.

    Args:
        layer: The layer to draw. Fractional, segment and box layers are not accepted.
        x: An input of the layer, whose first example is drawn, or an array of just the pooled axes.
        window: The output whose window is outlined: one index for all axes, or one for each.
        channel: The channel to draw.

    Returns:
        A Matplotlib figure. Jupyter shows it. Elsewhere, call its `savefig`.
    """
    _need_matplotlib()
    from poolnn.plot import _drawing as drawing

    layer = as_linen(layer)
    if not isinstance(layer, Pools):
        hint = "For boxes, use plot.box." * isinstance(layer, PoolsBoxes)
        raise _CHECK.bad_type("layer", "be a pooling layer of poolnn", layer, hint)
    if isinstance(layer._regions(), FractionalRegions | SegmentRegions):
        raise _CHECK.bad_type("layer", "have windows that its options alone place", layer)

    pooling = layer._op_with(layer._options())  # `_op` would leave out a learned option's value.
    sample = _sample(_CHECK, pooling.regions.layout, x, channel)
    plan = pooling.regions.plan(sample.shape)
    plane, rank = sample.reshape([axis.size for axis in plan.axes]), len(plan.axes)
    asked = window if is_sequence(window) else [window] * rank
    if len(asked) != rank:
        raise _CHECK.bad_value("window", f"have an index for each of {rank} axes", window)
    chosen = [_index(_CHECK, "window", w, a.count) for w, a in zip(asked, plan.axes, strict=True)]

    # A 1-D input is drawn as a single row.
    lines = [Line.of(axis) for axis in (Windows.tiling(0, 1, 1), *plan.axes)[-2:]]
    chosen, shape = [0, *chosen][-2:], [len(line.windows) for line in lines]
    if isinstance(layer, MaxPool | MaxPoolWithArgmax | AdaptiveMaxPool | GlobalMaxPool):
        output, indices = argmax(pooling.regions, "plane")(sample)
    else:
        output, indices = pooling(sample), jnp.full(shape, -1)
    before = np.atleast_2d(np.asarray(plane, float))
    after, found = np.asarray(output, float).reshape(shape), np.asarray(indices).reshape(shape)

    views: Sequence[View] = [line.drawn for line in lines], [range(size) for size in shape]
    too_large = drawing.cell_size(views, rank) < drawing.SMALLEST_CELL
    if too_large:
        winner = divmod(int(found[*chosen]), before.shape[1]) if found[*chosen] >= 0 else ()
        views = close_ups(lines, chosen, winner, rank)
    figure = drawing.new_figure(repr(layer), rank, (before, after), views, overview=too_large)

    axes, cell = figure.axes, drawing.cell_size(views, rank)
    rows, columns = views[0]
    winners = (divmod(index, before.shape[1]) for index in found[found >= 0].tolist())
    shown: Marked = {(row, column) for row, column in winners if row in rows and column in columns}
    legend = drawing.draw_marks(axes[-2], marked_cells(lines, chosen, views[0]), shown, cell)
    drawing.draw_marks(axes[-1], {"chosen window": {tuple(chosen)}}, set(), cell)
    drawing.add_legend(figure, legend + [drawing.CloseUp((0, 0), 1, 1)] * too_large)
    return figure


def box(
    layer: PoolsBoxes,
    x: ArrayLike,
    box: Any,
    *,
    angle: ArrayLike | None = None,
    channel: int = 0,
) -> "Figure":
    """Draw a box, its bins and their samples on one channel of a map, beside the layer's output.

    >>> layer = poolnn.RoIAlign(2, sampling_ratio=2, aligned=False)
    >>> figure = poolnn.plot.box(layer, jnp.arange(36.0).reshape(6, 6), (1, 1, 5, 4))

    Element `i` spans `i` to `i + 1` in the box's coordinates. With `aligned=False` the bins lie
    half an element past the box.

    Args:
        layer: A `RoIAlign` or a `RoIMaxPool`.
        x: A feature map, whose first example is drawn, or an array of just a height and a width.
        box: The corners `(x1, y1, x2, y2)`, before they are multiplied by `spatial_scale`.
        angle: The angle of a `RoIAlign`'s box in radians, which turns it clockwise in the picture.
        channel: The channel to draw.

    Returns:
        A Matplotlib figure. Jupyter shows it. Elsewhere, call its `savefig`.
    """
    _need_matplotlib()
    from poolnn.plot import _drawing as drawing

    layer = as_linen(layer)
    if not isinstance(layer, RoIAlign | RoIMaxPool):
        raise _BOX_CHECK.bad_type("layer", "be a RoIAlign or a RoIMaxPool", layer)
    pooling, given = layer._op(), as_real(_BOX_CHECK, "box", box).astype(np.float32)
    regions, corners = pooling.regions, np.asarray(given, float) * pooling.regions.scales[0]
    if given.shape != (4,) or not (np.abs(corners) <= FARTHEST).all():
        raise _BOX_CHECK.bad_value("box", "be (x1, y1, x2, y2), finite and within 2**24 cells", box)
    if np.ndim(x) < 2:
        raise _BOX_CHECK.bad_value("the shape of x", "have a height and a width", np.shape(x))
    if angle is not None and isinstance(layer, RoIMaxPool):
        raise _BOX_CHECK.bad_type("angle", "be left out, since RoIPool turns no box", angle)
    turn = 0.0 if angle is None else _angle(angle)
    regions = regions.for_boxes([np.shape(x)], (1, 4))
    sample = _sample(_BOX_CHECK, regions.layout, x, channel)
    height, width = (sample.shape[dim] for dim in regions.layout.locate(sample.shape).dims)
    before = np.asarray(sample, float).reshape(height, width)
    angles = None if angle is None else np.array([turn])
    pooled = pooling(sample.reshape(sample.shape[-3:]), given[None], None, angles)
    after = np.asarray(pooled, float).reshape(regions.bins)
    upright = placed(BoxArrays(given[None]), [sample.reshape(height, width, 1)], regions)
    grid = Grid(regions.bins, regions.bins)
    if regions.is_max:
        lines: object = covered(upright, grid)
    else:
        lines = sampled(upright, grid, regions.ratio, pooling.aligned)
    of_box = jax.tree.map(lambda array: np.asarray(array[0]), lines)
    figure, legend = drawing.box_figure(repr(layer), (before, after), corners, turn, of_box)
    drawing.add_legend(figure, legend)
    return figure


def _angle(angle: object) -> float:
    array = as_real(_BOX_CHECK, "angle", angle)
    if array.shape or array.dtype == bool or not np.isfinite(array):
        raise _BOX_CHECK.bad_value("angle", "be one finite number of radians", angle)
    return float(array)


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


def _index(check: Check, name: str, value: object, size: int) -> int:
    if not is_int(value):
        raise check.bad_type(name, "be an int", value)
    if not -size <= value < size:
        raise check.bad_value(name, f"be an index into {size}", value)
    return value % size


def _sample(check: Check, layout: Layout, x: ArrayLike, channel: int) -> Array:
    """One channel of the first sample, with size 1 on all axes but the pooled ones."""
    array = as_array(check, "x", x)
    is_plane = array.ndim == layout.rank or (layout.rank is None and array.ndim < 3)
    if is_plane and not layout.axis:
        array = jnp.expand_dims(array, (0, -1) if layout.channels_last else (0, 1))
    if layout.lacks_batch(array.shape):  # No error is needed: the picture shows how it was read.
        array = array[None]
    dims, channel_dim = layout.locate(array.shape)
    if len(dims) > 2 or not array.size:
        raise check.bad_value("x", "have cells, on 1 or 2 pooled axes", array.shape)
    index = [slice(None if dim in dims else 1) for dim in range(array.ndim)]
    channels = 1 if channel_dim is None else array.shape[channel_dim]
    chosen = _index(check, "channel", channel, channels)
    if channel_dim is not None:
        index[channel_dim] = slice(chosen, chosen + 1)
    return array[tuple(index)]
