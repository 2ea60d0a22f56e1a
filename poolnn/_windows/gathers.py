"""One pass that reads windows on adjacent axes through `gather`.

It serves adaptive bins, which no slice can follow, borders, windows that are mostly padding, and
arrays that lie on one device: a clamped index keeps the loop over channels free of the branches
that a `pad` puts there, so it loads whole vectors.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Axes, Axis, is_irregular
from poolnn._geometry.sizes import ceil_div, place_values
from poolnn._geometry.tables import (
    Links,
    cells_of_windows,
    clamps_into_window,
    library,
    most_cells,
    windows_of_cells,
)
from poolnn._windows.reductions import Reduction, State, Tap, move, shape_of
from poolnn._windows.schedule import constant_entries
from poolnn._xla import slow_paths
from poolnn._xla.portable import jit
from poolnn._xla.precise_sums import may_drift
from poolnn._xla.targets import Target

MAX_UNROLLED = 32
LONGEST_LOOP = 32  # of a sum. Four such loops within each other still lose less than 1e-5.

Rows: TypeAlias = Sequence[Links]  # A row of each axis's table, or all rows of the only axis's.


def unrolls(axes: Axes) -> bool:
    """Whether a fold reads its taps one by one, and not as a stack."""
    return math.prod(map(most_cells, axes)) <= MAX_UNROLLED


def _joined(
    join: Callable[[Array, Array], Array],
    parts: Sequence[Array | np.ndarray],
    first: int,
    shape: Sequence[int],
) -> Array:
    """Broadcast each part along its own axes of `shape`, from `first` on, and join them."""
    ends = list(itertools.accumulate((part.ndim for part in parts), initial=first))
    dims = map(range, ends, ends[1:])
    return functools.reduce(join, map(lax.broadcast_in_dim, parts, itertools.repeat(shape), dims))


def at(
    state: State,
    axes: Axes,
    sources: Sequence[Array | np.ndarray],
    target: Target,
    origin: Array | int = 0,
) -> State:
    """`state` at these positions on each axis."""
    dim, end, shape = axes[0].dim, axes[-1].dim + 1, shape_of(state)
    first = slow_paths.first_indexed(dim, target)
    batch = (library(size).arange(size) for size in shape[first:dim])
    places = zip((*batch, *sources), place_values(shape[first:end]), strict=True)
    offsets = [lax.mul(place.astype(np.int32), np.int32(unit)) for place, unit in places]
    grid = [size for offset in offsets for size in offset.shape]
    index = slow_paths.as_gather_index(_joined(lax.add, offsets, 0, (*grid, 1)) + origin)

    rank = len(shape) - (end - first) + len(grid)
    kept = (*range(first), *range(first + len(grid), rank))
    numbers = lax.GatherDimensionNumbers(kept, (first,), (first,))

    def take(array: Array) -> Array:
        piece = (*shape[:first], 1, *shape[end:])
        planes = lax.collapse(array, first, end)
        return lax.gather(planes, index, numbers, piece, mode="promise_in_bounds")

    return move(take, state)


def _rows(tables: State, index: int | slice) -> State:
    return jax.tree.map(lambda array: array[index], tables)


def _in_blocks(table: Array) -> Array:
    """A table's rows in up to `LONGEST_LOOP` blocks, filled up with links that do not exist."""
    length = ceil_div(len(table), LONGEST_LOOP)
    padded = jnp.pad(table, [(0, -len(table) % length), (0, 0)])
    return padded.reshape(-1, length, table.shape[1])


def _merged(
    reduction: Reduction[State],
    state: State,
    axes: Axes,
    table_of: Callable[[Axis, int], Links],
    target: Target,
    origin: Array | int = 0,
    rereads: bool = False,
) -> State:
    """Merge every result's neighbours. Many of them are read as one stack."""
    tables = [reduction.links(table_of(axis, constant_entries(target)), state) for axis in axes]
    dim, span, dtype = axes[0].dim, axes[-1].span, jax.tree.leaves(state)[0].dtype
    drifts = not reduction.traits.idempotent and may_drift(len(tables[0].source), dtype, target)

    def tap_of(rows: Rows) -> Tap[State]:
        """One neighbour of every result, or a stack of them in front of the pooled axis."""
        found = at(state, axes, [row.source for row in rows], target, origin)
        shape = shape_of(found)
        if any(row.weight is not None for row in rows):
            weights = [np.ones(r.source.shape) if r.weight is None else r.weight for r in rows]
            found = reduction.weighted(found, _joined(lax.mul, weights, dim, shape))
        number = _joined(lax.add, [row.number for row in rows], dim, shape)
        exists = _joined(lax.bitwise_and, [row.exists for row in rows], dim, shape)
        return Tap(found, number, exists)

    def read(rows: Rows) -> State:
        tap = tap_of(rows)
        if rereads:
            return reduction.through_tap(tap.state, tap.number, span)
        return reduction.alone(tap, span)

    def merge(total: State, rows: Rows) -> State:
        return reduction.merge_tap(total, tap_of(rows), span)

    def in_loops(total: State, tables: Rows) -> State:
        """The rows of a long sum go to an inner loop in blocks, to keep each chain short."""
        if not drifts or len(tables[0].source) <= LONGEST_LOOP:
            return lax.scan(lambda total, rows: (merge(total, rows), None), total, tables)[0]
        nothing = reduction.where(jnp.asarray(False), total)

        def merge_block(total: State, block: Rows) -> tuple[State, None]:
            return reduction.merge(total, in_loops(nothing, block)), None

        return lax.scan(merge_block, total, jax.tree.map(_in_blocks, tables))[0]

    if len(tables[0].source) > MAX_UNROLLED:
        if not (target.has_general_reduce and is_irregular(axes[0])):
            return reduction.reduce_precisely(read(tables), [dim], target)
        # Under a long border most windows hold most cells, and a stack would dwarf the data.
        head, tail = _rows(tables, 0), _rows(tables, slice(1, None))
        return in_loops(read(head), tail)
    by_axis = ([_rows(links, row) for row in range(len(links.source))] for links in tables)
    taps = list(itertools.product(*by_axis))
    if rereads or reduction.traits.at_once:
        return reduction.merge_taps(read, taps)
    first = jit(read)(taps[0])
    return functools.reduce(jit(merge), taps[1:], first)


def fold(
    reduction: Reduction[State], state: State, axes: Axes, target: Target, origin: Array | int = 0
) -> State:
    """Merge the cells of each window. `origin`, a zero, is added to each index."""
    rereads = reduction.traits.idempotent and all(map(clamps_into_window, axes))
    return _merged(reduction, state, axes, cells_of_windows, target, origin, rereads)


def spread(reduction: Reduction[State], state: State, axes: Axes, target: Target) -> State:
    """Merge, for each cell, the windows that cover it."""
    return _merged(reduction, state, axes, windows_of_cells, target)
