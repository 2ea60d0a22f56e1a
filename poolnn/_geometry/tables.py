"""Positions as arrays: which cells a window reads, and which windows cover a cell.

The functions take NumPy arrays as well as traced ones, and `library` says which a table should be.
"""

import functools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.axes import Axes, Axis, Bins, Pieces, Windows, is_irregular
from poolnn._geometry.borders import Border
from poolnn._geometry.sizes import ceil_div, is_fixed, ravel, surely_at_most

MAX_CONSTANT = 1024


class Links(NamedTuple):
    """For each neighbour (rows) of each result (columns): where it lies, the number in the window
    of the cell that joins the two, whether it exists, and its weight if any is not 1."""

    source: Array
    number: Array
    exists: Array
    weight: Array | None = None


def library(entries: int, allowance: int = 0) -> ModuleType:
    """`np` or `jnp`, whichever should make a table with so many `entries`.

    A small one is a constant, which takes no time to trace and no GPU kernel to compute. A large
    one is computed, so that the program does not grow with the input. An `allowance` counts more
    entries as small.
    """
    return np if is_fixed(entries) and entries <= max(MAX_CONSTANT, allowance) else jnp


def along(xp: ModuleType, dim: int, size: int, ndim: int) -> Array:
    """`0, 1, ...` along `dim`, shaped to broadcast against `ndim` axes."""
    # jax2onnx's `arange` loses track of a symbolic size.
    steps: Array = xp.arange(size) if is_fixed(size) else lax.iota(jnp.result_type(int), size)
    return steps.reshape([size if d == dim else 1 for d in range(ndim)])


def cell_numbers(axes: Sequence[Axis], ndim: int) -> Array:
    """Each cell's row-major number over these axes, shaped to broadcast against the input."""
    return ravel((along(jnp, a.dim, a.size, ndim) for a in axes), [a.size for a in axes])


def scaled_divmod(
    index: Array, factor: Array | int, divisor: int, largest_product: int
) -> tuple[Array, Array]:
    """`divmod(index * factor, divisor)`, even if the product wraps."""
    if largest_product < 2**30:
        return divmod(index * factor, divisor)
    # Estimate the quotient in floats. What is left over is small, and so exact despite wrapping.
    ratio = (factor.astype(float) if isinstance(factor, Array) else factor) / divisor
    estimate = (index.astype(float) * ratio).astype(index.dtype)
    correction, remainder = divmod(index * factor - estimate * divisor, divisor)
    return estimate + correction, remainder


def start(axis: Axis, window: Array) -> Array:
    """The position of each window's first tap."""
    if isinstance(axis, Windows):
        return axis.position(window, 0)
    if isinstance(axis, Pieces):
        whole, piece = divmod(window, axis.count // axis.bins.count)
        return start(axis.bins, whole) + piece * axis.length
    return scaled_divmod(window, axis.size, axis.count, axis.count * axis.size)[0]


def _stop(bins: Bins, window: Array) -> Array:
    if isinstance(bins, Pieces):
        end = _stop(bins.bins, window // (bins.count // bins.bins.count))
        return (start(bins, window) + bins.length).clip(max=end)
    whole, remainder = scaled_divmod(window + 1, bins.size, bins.count, bins.count * bins.size)
    return whole + remainder.clip(max=1)


def position(axis: Axis, window: Array, tap: Array) -> Array:
    return start(axis, window) + tap if isinstance(axis, Bins) else axis.position(window, tap)


def _counted(axis: Windows, include_padding: bool) -> tuple[int, int]:
    counts = include_padding or axis.border
    return (-axis.before, axis.size + axis.after) if counts else (0, axis.size)


def always_full(axis: Axis, include_padding: bool) -> bool:
    """Whether every tap of every window counts."""
    if isinstance(axis, Bins):
        return False
    (low, high), (before, beyond) = _counted(axis, include_padding), axis.padding
    return surely_at_most(low, -before) and surely_at_most(axis.size + beyond, high)


def cell_counts(axis: Axis, window: Array, include_padding: bool = False) -> Array | int:
    """How many cells each window holds along this axis."""
    if isinstance(axis, Bins):
        return _stop(axis, window) - start(axis, window)
    if always_full(axis, include_padding):
        return axis.kernel
    low, high = _counted(axis, include_padding)
    return axis.taps_before(window, high) - axis.taps_before(window, low)


def divisors(axes: Axes, ndim: int, include_padding: bool, dtype: DTypeLike, xp: ModuleType) -> Any:
    """How many cells each window holds in all, shaped to broadcast against the result."""
    xp = xp if is_fixed(*(axis.size for axis in axes)) else jnp
    counts = (cell_counts(a, along(xp, a.dim, a.count, ndim), include_padding) for a in axes)
    return math.prod(xp.asarray(count, dtype) for count in counts)


def clamps_into_window(axis: Axis) -> bool:
    """Whether every window holds a cell, and the nearest cell to a missing tap is one of them."""
    if isinstance(axis, Bins):
        return True
    axis = axis.extended()
    reaches_input = all(surely_at_most(amount, axis.extent - 1) for amount in axis.padding)
    return axis.dilation == 1 and axis.size != 0 and reaches_input


def tap_at(axis: Windows, offset: Array) -> tuple[Array, Array]:
    """The tap that lies `offset` cells into a window, and whether there is one."""
    inside = (offset >= 0) & (offset < axis.extent)
    if axis.dilation == 1:
        return offset, inside
    return offset // axis.dilation, inside & (offset % axis.dilation == 0)


def most_cells(axis: Axis) -> int:
    """How many cells of input a window holds, at most."""
    if isinstance(axis, Bins):
        return axis.kernel
    if is_irregular(axis):
        return len(cells_of_windows(axis).source)
    return min(axis.kernel, ceil_div(axis.size, axis.dilation))


def most_windows(axis: Axis) -> int:
    """How many windows cover a cell, at most."""
    if is_irregular(axis):
        return len(windows_of_cells(axis).source)
    return axis.reach if isinstance(axis, Bins) else ceil_div(axis.kernel, axis.period)


def _grid(rows: int, columns: int, allowance: int) -> tuple[Array, Array]:
    xp = library(rows * columns, allowance)
    return along(xp, 0, rows, 2), along(xp, 1, columns, 2)


def cells_of_windows(axis: Axis, allowance: int = 0) -> Links:
    """The cells that each window reads. Where one is missing, the nearest cell stands in."""
    if is_irregular(axis):
        return _listed(axis, by_cell=False)
    rows = most_cells(axis)
    tap, window = _grid(rows, axis.count, allowance)
    if isinstance(axis, Windows) and rows < axis.kernel:
        tap = tap + axis.taps_before(window, 0).clip(max=axis.kernel - rows)
    cell = position(axis, window, tap)
    nearest = cell.clip(0, (_stop(axis, window) if isinstance(axis, Bins) else axis.size) - 1)
    if clamps_into_window(axis):
        tap = tap + (nearest - cell)
    return Links(nearest, axis.number(tap), cell == nearest)


def windows_of_cells(axis: Axis, allowance: int = 0) -> Links:
    """The windows that cover each cell. Where one is missing, the nearest window stands in."""
    if is_irregular(axis):
        return _listed(axis, by_cell=True)
    nth, cell = _grid(most_windows(axis), axis.size, allowance)
    if isinstance(axis, Bins):
        window, _, exists, _ = cells_of_windows(axis.transposed(), allowance)
        return Links(window, axis.number(cell - start(axis, window)), exists)
    # Solve `window * stride + tap * dilation == offset`, whose taps lie a period apart.
    offset, unit, period = cell + axis.before, math.gcd(axis.stride, axis.dilation), axis.period
    inverse = pow(axis.dilation // unit, -1, period)
    _, first_tap = scaled_divmod(offset // unit % period, inverse, period, period * inverse)
    tap = first_tap + nth * period
    window = (offset - tap * axis.dilation) // axis.stride
    nearest = window.clip(0, axis.count - 1)
    exists = (window == nearest) & (tap < axis.kernel) & (offset % unit == 0)
    return Links(nearest, axis.number(tap), exists)


def distinct_taps(axis: Windows) -> int:
    """How many taps of a window have to be listed, since the others repeat their cells."""
    if axis.weights or axis.border is None:
        return axis.kernel
    if axis.border is Border.EDGE:
        return min(axis.kernel, ceil_div(axis.size, axis.dilation) + 2)
    period = axis.border.period(axis.size)
    return min(axis.kernel, period // math.gcd(period, axis.dilation))


def _weighted_taps(axis: Windows, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The listed taps of each window, and how much each counts. Beyond the padding that is 0."""
    listed = distinct_taps(axis)
    tap, live = np.arange(listed), axis.taps_before(window, axis.size + axis.after)
    if axis.weights:
        return tap, np.array(axis.weights) * (tap < live)
    if axis.border is not Border.EDGE:
        return tap, ceil_div(live - tap, listed).clip(min=0)
    # The first stands for all taps before the input, and the last for all after it.
    tap = np.minimum((tap + (axis.taps_before(window, 0) - 1).clip(min=0)) * (tap > 0), live)
    return tap, np.diff(tap, append=live)


def _reads(axis: Windows) -> list[Any]:
    """The window, cell, tap and weight of each link, in the order of the windows and their taps."""
    windows = np.arange(axis.count)[:, None]
    window, tap, weight = np.broadcast_arrays(windows, *_weighted_taps(axis, windows))
    cell = axis.source(axis.position(window, tap))
    counts = (weight > 0) & (cell >= 0) & (cell < axis.size)
    window, cell, tap, weight = (array[counts] for array in (window, cell, tap, weight))
    _, first, pair = np.unique(window * axis.size + cell, return_index=True, return_inverse=True)
    total = np.bincount(pair, weight)[pair]
    return [array[np.sort(first)] for array in (window, cell, tap, total)]


@functools.lru_cache(maxsize=32)
def _listed(axis: Windows, by_cell: bool) -> Links:
    """The table of windows that have a border or weights, which NumPy lists link by link.

    A window that reads a cell through several taps gets one link to it, with the first tap's number
    and the weight of all. A missing link repeats the last one.
    """
    window, cell, tap, weight = _reads(axis)
    column, source = (cell, window) if by_cell else (window, cell)
    links = np.bincount(column, minlength=axis.size if by_cell else axis.count)
    row: Any = np.arange(links.max())[:, None]
    place = links.cumsum() - links + np.minimum(row, links - 1)
    read = np.argsort(column, kind="stable")[place.clip(min=0)]
    weights = weight[read] if (weight != 1).any() else None
    return Links(source[read], axis.number(tap[read]), row < links, weights)
