"""The cells that a piece of a box reads, kept apart by axis until they are needed together."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._ops.boxes.geometry import Boxes
from poolnn._xla.dtypes import widen
from poolnn._xla.indexing import rows_of
from poolnn._xla.targets import Target


class Taps(NamedTuple):
    """For each axis of the map, arrays `(*batch, pieces, shared, own, bins)`.

    A *tap* is one cell that one bin reads. In an upright box `shared` is 1, and every one of an
    axis's `own` taps combines with every one of the other axes': 4 rows and 4 columns make 16 taps.
    `bins` are those along the axis. A turned box has no such grid, so `shared` counts its samples,
    each has 2 rows and 2 columns of its own, and `bins` are all of a strip's.

    Attributes:
        rows: They add up to a tap's row in the table, which may be any if it is not read.
        weights: They multiply to its weight.
        are_read: All hold if the result or its slope depends on the tap.
    """

    rows: Sequence[Array]
    weights: Sequence[Array]
    are_read: Sequence[Array]


def numbered(first: Array, count: int) -> Array:
    """So many numbers from each of `first` on, which is `(*batch, pieces, bins)`, as `own` taps."""
    shape = (*first.shape[:-1], 1, count, first.shape[-1])
    return for_taps(first) + lax.broadcasted_iota(np.int32, shape, len(shape) - 2)


def for_taps(per_bin: Array) -> Array:
    return per_bin[..., None, None, :]


def rows(boxes: Boxes, cells: Sequence[Array]) -> list[Array]:
    """Each axis's cells as its share of their rows in the table."""
    shares, stride = [], None
    for axis in reversed(range(len(cells))):
        shares.append(cells[axis] if stride is None else cells[axis] * for_taps(stride))
        stride = boxes.size(axis) if stride is None else stride * boxes.size(axis)
    return [shares[-1] + for_taps(boxes.first_row), *reversed(shares[:-1])]


def joined(op: Callable[..., Array], axes: Sequence[Array], strip: tuple[int, ...]) -> Array:
    """The axes' taps, joined by `op` into `(*batch, pieces, shared, *own, *strip)`."""

    def placed(axis: int, array: Array) -> Array:
        *lead, own, _ = array.shape
        taps = [own if other == axis else 1 for other in range(len(axes))]
        return array.reshape(*lead, *taps, *_bins(array, axis, strip))

    return functools.reduce(op, itertools.starmap(placed, enumerate(axes)))


def for_joined(per_bin: Array, taps: Array, dim: int) -> Array:
    """`(*batch, pieces, *strip, channels)`, with axes of size 1 to broadcast against `taps`."""
    return jnp.expand_dims(per_bin, range(dim, dim + taps.ndim + 1 - per_bin.ndim))


def _each(
    op: Callable[..., Array], axes: Sequence[Array], strip: tuple[int, ...]
) -> Iterator[Array]:
    """The taps of `joined` one by one, so that no array of them all has to be written out."""

    def placed(axis: int, array: Array, shared: int) -> list[Array]:
        shape = (*array.shape[:-3], *_bins(array, axis, strip))
        return [array[..., shared, own, :].reshape(shape) for own in range(array.shape[-2])]

    for shared in range(axes[0].shape[-3]):
        for tap in itertools.product(*(placed(*pair, shared) for pair in enumerate(axes))):
            yield functools.reduce(op, tap)


def _bins(array: Array, axis: int, strip: tuple[int, ...]) -> Sequence[int]:
    """The shape of an array's bins, which are all of a strip's, or those along one `axis`."""
    if array.shape[-1] == math.prod(strip):
        return strip
    return [bins if other == axis else 1 for other, bins in enumerate(strip)]


def as_one_axis(taps: Array, dim: int, strip: tuple[int, ...]) -> Sequence[Array]:
    """Joined taps, whose axes begin at `dim`, in the form of `Taps` again."""
    count = math.prod(taps.shape[dim : -len(strip)])
    return [taps.reshape(*taps.shape[:dim], count, 1, math.prod(strip))]


def read(table: Array, rows: Array) -> Array:
    """The table's rows for an array `(*batch, ...)` of their numbers."""
    flat = rows_of(table, lax.collapse(rows, table.ndim - 2))
    return widen(flat.reshape(*rows.shape, table.shape[-1]))


def merged(
    merge: Any,
    term: Callable[[Array, Array], Array],
    table: Array,
    rows: Sequence[Array],
    weights: Sequence[Array] | None,
    strip: tuple[int, ...],
    target: Target,
) -> Array:
    """Merge `term(values, weight)` over the taps by the ufunc `merge`.

    Without `weights`, `term` gets the row instead. It gets one tap, or all of them on a first axis,
    with a last axis for the channels. The result is `(*batch, pieces, *strip, channels)`.
    """
    given = [(operator.add, rows), (operator.mul, weights) if weights else (operator.add, rows)]
    if not target.is_gpu:  # A CPU would write out all rows for a `reduce`, but fuses single taps.
        taps = zip(*(_each(op, axes, strip) for op, axes in given), strict=True)
        return functools.reduce(merge, (term(read(table, a), b[..., None]) for a, b in taps))
    dim = table.ndim - 1
    row, other = (lax.collapse(joined(op, axes, strip), dim, -len(strip)) for op, axes in given)
    arrays = (jnp.moveaxis(array, dim, 0) for array in (read(table, row), other[..., None]))
    return merge.reduce(term(*arrays), 0)
