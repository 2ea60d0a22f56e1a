"""The tables of windows that have a border or weights, which NumPy lists link by link.

A window that reads a cell through several taps gets one link to it, with the first tap's number
and the weight of all.
"""

import functools
import math
from typing import Any

import numpy as np

from poolnn._geometry.axes import Windows
from poolnn._geometry.borders import Border
from poolnn._geometry.sizes import ceil_div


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


def _reads(axis: Windows) -> list[np.ndarray]:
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
def table(axis: Windows, by_cell: bool) -> tuple[Any, ...]:
    """The fields of `Links`, for each window or cell. A missing link repeats the last one."""
    window, cell, tap, weight = _reads(axis)
    column, source = (cell, window) if by_cell else (window, cell)
    links = np.bincount(column, minlength=axis.size if by_cell else axis.count)
    row = np.arange(links.max())[:, None]
    place = links.cumsum() - links + np.minimum(row, links - 1)
    read = np.argsort(column, kind="stable")[place.clip(min=0)]
    weights = weight[read] if (weight != 1).any() else None
    return source[read], axis.number(tap[read]), row < links, weights
