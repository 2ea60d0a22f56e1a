"""Positions, computed from `iota` so that the program holds no table that grows with the input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Axes, Axis, Bins, Slide, ceil_div, cells
from poolnn._lowering.reductions import no_cell


class Links(NamedTuple):
    """For each neighbour (rows) of each result along one axis (columns): where it is, which tap
    joins the two, and whether it exists."""

    source: Array
    tap: Array
    exists: Array


def along(dim: int, size: int, ndim: int) -> Array:
    """`0, 1, ...` along `dim`, shaped to broadcast against `ndim` axes."""
    return lax.broadcasted_iota(int, [size if d == dim else 1 for d in range(ndim)], dim)


def _divmod(number: Array, divisor: int) -> tuple[Array, Array]:
    """`divmod` of a number that is not negative, in far fewer operations than `jnp` takes."""
    quotient = lax.div(number, jnp.asarray(divisor, number.dtype))
    return quotient, number - quotient * divisor


def _bin_edge(bins: Bins, index: Array) -> tuple[Array, Array]:
    """`divmod(index * size, count)`, though the product may not fit the dtype."""
    if bins.size * bins.count < 2**30:
        return _divmod(index * bins.size, bins.count)
    # The estimate's error is small, so integers that wrap around still give it exactly.
    estimate = (index.astype(float) * (bins.size / bins.count)).astype(index.dtype)
    correction, remainder = jnp.divmod(index * bins.size - estimate * bins.count, bins.count)
    return estimate + correction, remainder


def start(axis: Axis, window: Array) -> Array:
    """The position of each window's first tap."""
    return _bin_edge(axis, window)[0] if isinstance(axis, Bins) else axis.position(window, 0)


def _bin_stop(bins: Bins, window: Array) -> Array:
    whole, remainder = _bin_edge(bins, window + 1)
    return whole + jnp.sign(remainder)


def position(axis: Axis, window: Array, tap: Array) -> Array:
    return start(axis, window) + tap if isinstance(axis, Bins) else axis.position(window, tap)


def cell_counts(axis: Axis, ndim: int, include_padding: bool) -> Array | int:
    """How many cells each window holds along this axis."""
    window = along(axis.dim, axis.count, ndim)
    if isinstance(axis, Bins):
        return _bin_stop(axis, window) - start(axis, window)
    low, high = (-axis.before, axis.size + axis.after) if include_padding else (0, axis.size)
    if low <= -axis.before and axis.length - axis.before <= high:
        return axis.kernel

    def taps_before(bound: int) -> Array:
        return jnp.clip(ceil_div(bound - start(axis, window), axis.dilation), 0, axis.kernel)

    return taps_before(high) - taps_before(low)


def clamps_into_window(axis: Axis) -> bool:
    """Whether every window holds a cell, and the nearest cell to a missing tap is one of them."""
    if isinstance(axis, Bins):
        return True
    last_start = axis.position(axis.count - 1, 0)
    return axis.dilation == 1 and axis.before < axis.extent and max(last_start, 0) < axis.size


def first_cells(axes: Axes, shape: Sequence[int], dtype: Any) -> Array | None:
    """The number of each window's first cell of input, or `no_cell`. None if that is always 0."""
    slides = [axis for axis in axes if isinstance(axis, Slide)]
    if all(axis.before <= 0 and clamps_into_window(axis) for axis in slides):
        return None
    first = jnp.zeros(shape, dtype)
    for index, axis in enumerate(slides):
        # A constant for the windows that start in the padding: a GPU would compute it in a kernel.
        windows = np.arange(min(ceil_div(axis.before, axis.stride), axis.count))
        skipped = ceil_div(-axis.position(windows, 0), axis.dilation) * cells(slides[index + 1 :])
        table = jnp.pad(skipped.astype(dtype), (0, axis.count - len(windows)))
        first += lax.broadcast_in_dim(table, shape, [axis.dim])
    for axis in slides:
        if not clamps_into_window(axis):
            first = jnp.where(cell_counts(axis, len(shape), False) == 0, no_cell(dtype), first)
    return first


def cells_of_windows(axis: Axis) -> Links:
    """The cells that each window reads. A missing tap reads the nearest cell."""
    tap, window = along(0, axis.kernel, 2), along(1, axis.count, 2)
    cell = position(axis, window, tap)
    stop: Any = _bin_stop(axis, window) if isinstance(axis, Bins) else axis.size
    nearest = jnp.clip(cell, 0, stop - 1)
    if clamps_into_window(axis):
        tap = tap + (nearest - cell)
    return Links(nearest, tap, cell == nearest)


def windows_of_cells(axis: Axis) -> Links:
    """The windows that cover each cell."""
    nth, cell = along(0, axis.reach, 2), along(1, axis.size, 2)
    if isinstance(axis, Bins):
        window, _, exists = cells_of_windows(axis.transposed())
        return Links(window, cell - start(axis, window), exists)
    # Count back from the last window that starts by the cell. Wide dilation skips some.
    back = nth * axis.dilation // axis.stride if axis.dilation > axis.stride else nth
    window = (cell + axis.before) // axis.stride - back
    tap, is_tap = tap_at(axis, cell - start(axis, window))
    return Links(window, tap, is_tap & (window >= 0) & (window < axis.count))


def tap_at(axis: Slide, offset: Any) -> tuple[Any, Any]:
    """The tap that lies `offset` cells into a window, and whether there is one."""
    inside = (offset >= 0) & (offset < axis.extent)
    if axis.dilation == 1:
        return offset, inside
    return offset // axis.dilation, inside & (offset % axis.dilation == 0)
