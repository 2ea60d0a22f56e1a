"""RoIPool on a table `(*batch, cells, channels)`. A winner is a cell of its own map, or -1."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import ceil_div
from poolnn._ops.boxes import geometry, pieces, taps
from poolnn._ops.boxes.geometry import Boxes, Cells, Grid
from poolnn._ops.boxes.on_boxes import Factor, OnBoxes, Task
from poolnn._ops.boxes.pieces import Chunk
from poolnn._xla.derivatives import searching, selection
from poolnn._xla.dtypes import filled, lowest, no_cell, widen
from poolnn._xla.fences import fence
from poolnn._xla.index_sums import LEAST_ROW, Copies, is_long, sum_by_index
from poolnn._xla.indexing import full_table, gather_rows, scatter_rows
from poolnn._xla.jax_compat import Arrays
from poolnn._xla.long_sums import in_double, may_drift
from poolnn._xla.primitive import bind
from poolnn._xla.targets import Target

SIDES = 3, 3  # the cells of a piece
REDONE_PARTS = 8  # of the channels, so that a gradient in float64 takes little memory


def bin_maxima(table: Array, boxes: Boxes, grid: Grid) -> Array:
    greatest = OnBoxes(_Greatest(searches=False), grid, table.shape[-2])

    def maxima(table: Array, boxes: Boxes) -> Array:
        return bind(greatest, table, *boxes)[0]

    def search(table: Array, boxes: Boxes) -> tuple[Array, Array]:
        work = replace(greatest, body=_Greatest(searches=True), finds=True)
        values, winner = bind(work, table, *boxes)
        return values, winner

    def to_winners(cotangent: Array, winner: Array, boxes: Boxes) -> Array:
        work = replace(greatest, body=_Winners(), given=(Factor.POOLED,), wanted=Factor.TABLE)
        return bind(work, cotangent, *boxes, winner)[0]

    return selection(maxima, searching(search, to_winners))(table, boxes)


@dataclass(frozen=True)
class _Greatest:
    """The maxima and, if it `searches` for them, the winners. A bin without cells gives 0."""

    searches: bool
    loops = True

    def __call__(self, task: Task) -> Arrays:
        table, target = fence(task.factors[Factor.TABLE], task.target), task.target
        strip, lines = task.grid.strip, geometry.covered(task.boxes, task.grid)
        down, across = (line.number == 0 for line in lines)
        empty = (down[..., :, None] | across[..., None, :])[..., None]

        def fold(merge: Callable[[Array, Chunk, Sequence[Array]], Array], state: Array) -> Array:
            def visit(state: Array, chunk: Chunk) -> Array:
                cells = map(_cells, chunk.look_up(lines), chunk.first, SIDES)
                rows = taps.rows(chunk.look_up(task.boxes), list(cells))
                return merge(state, chunk, fence(rows, target))

            return _fold(task, lines, table.shape[-1], pieces.shared(visit, target), state)

        def greater(best: Array, chunk: Chunk, rows: Sequence[Array]) -> Array:
            found = taps.merged(jnp.maximum, lambda x, _: x, table, rows, None, strip, target)
            return chunk.merge(lax.max, best, filled(found, chunk.look_up(empty), 0))

        zeros = lax.full_like(widen(table), 0, shape=(*empty.shape[:-1], table.shape[-1]))
        best = fold(greater, filled(zeros, ~empty, lowest(zeros.dtype)))
        if not self.searches:
            return [best.astype(table.dtype)]

        def search(winner: Array, chunk: Chunk, rows: Sequence[Array]) -> Array:
            wanted = chunk.look_up(best)

            def if_it_holds(x: Array, row: Array) -> Array:
                holds = (x == lax.broadcast_to_rank(wanted, x.ndim)) | (x != x)
                return jnp.where(holds, row, no_cell(np.int32))

            first = taps.merged(jnp.minimum, if_it_holds, table, rows, None, strip, target)
            return chunk.merge(lax.min, winner, first)

        winner = fold(search, lax.full_like(best, no_cell(np.int32), np.int32))
        winner -= task.boxes.first_row[..., None, None]
        return [best.astype(table.dtype), filled(winner, empty, -1)]


def _fold(
    task: Task, lines: Sequence[Cells], written: int, visit: pieces.Visit[Array], state: Array
) -> Array:
    """Visit all pieces, for which so many values of each bin are written."""
    length = pieces.chunk_length(task, pieces.worth_a_trip(task, math.prod(SIDES)), written, 1)
    return pieces.of_any_boxes(lines, SIDES, length, visit, state)


def _cells(line: Cells, first: Array, side: int) -> Array:
    """Past a bin's end, its last cell is repeated."""
    last = taps.for_taps(line.start + line.number - 1)
    return jnp.minimum(taps.numbered(line.start + first, side), last)


def _bins_on_cells(task: Task) -> Array:
    """How many bins hold each cell of the table."""
    lines, strip = geometry.covered(task.boxes, task.grid), task.grid.strip
    table = Copies(task.cells, 0)

    def visit(counts: Array, chunk: Chunk) -> Array:
        boxes, own = chunk.boxes(task.boxes), chunk.look_up(lines)
        cells, are_held = [], []
        for line, first, side in zip(own, chunk.first, SIDES, strict=True):
            cells.append(taps.numbered(line.start + first, side))
            are_held.append(
                cells[-1] < taps.for_taps(filled(line.start + line.number, ~boxes.good, 0))
            )
        rows = taps.joined(operator.add, fence(taps.rows(boxes, cells), task.target), strip)
        is_held = taps.joined(operator.and_, fence(are_held, task.target), strip)
        return table.count(counts, filled(rows, ~is_held, -1), task.target)

    return _fold(task, lines, math.prod(SIDES), visit, table.zeros(task.boxes.first_row[:, 0]))


@dataclass(frozen=True)
class _Winners:
    """Each winner's value, or the transpose of that."""

    loops = False

    def __call__(self, task: Task) -> Arrays:
        (winner,), (given,), dim = task.winners, task.factors.values(), task.boxes.pose.ndim - 2
        rows = filled(task.boxes.first_row[..., None, None] + winner, winner < 0, -1)
        rows = lax.collapse(rows, dim, rows.ndim - 1)
        if task.wanted is Factor.TABLE:
            return [_give(task, given.reshape(rows.shape), rows)]
        if not task.target.has_fast_gather:
            return [gather_rows(given, rows, dim).reshape(winner.shape)]
        return [gather_rows(given.ravel(), _flat(rows, task.target), 0).reshape(winner.shape)]


def _give(task: Task, pooled: Array, rows: Array) -> Array:
    values, cells, target = widen(pooled), task.cells, task.target
    if not target.has_fast_gather:
        return sum_by_index(values, rows, cells, rows.ndim - 2, target).astype(pooled.dtype)
    (bins, channels), flat = rows.shape, _flat(rows, target)
    width = ceil_div(channels, REDONE_PARTS)

    def redo(part: Array, total: Array) -> Array:
        arrays = pooled, flat.reshape(rows.shape)
        sent, index = (lax.dynamic_slice_in_dim(a, part * width, width, 1) for a in arrays)
        sums = in_double(_added, widen(sent), _flat(index // channels, target), cells=cells)
        return lax.dynamic_update_slice_in_dim(total, sums, part * width, 1)

    if not may_drift(bins, values.dtype, target):
        total = _added(values, flat, cells)
    elif channels < LEAST_ROW:
        total = in_double(_added, values, flat, cells=cells)
    else:
        is_crowded = is_long(_bins_on_cells(task))
        parts = is_crowded.astype(np.int32) * REDONE_PARTS
        total = lax.fori_loop(np.int32(0), parts, redo, _added(values, flat, cells))
    return total.astype(pooled.dtype)


def _added(values: Array, flat: Array, cells: int) -> Array:
    zeros = full_table(values, cells, 0)
    return scatter_rows(lax.scatter_add, zeros.ravel(), flat, values.ravel(), 0).reshape(
        zeros.shape
    )


def _flat(rows: Array, target: Target) -> Array:
    """One index for each value, where XLA would write out a pair. Channels then cannot shard."""
    channel = lax.broadcasted_iota(np.int32, rows.shape, rows.ndim - 1)
    # Fused with the reshape, each index would cost a division.
    return fence(rows * jnp.asarray(rows.shape[-1], np.int32) + channel, target).ravel()
