"""RoIPool on a table `(*batch, cells, channels)`. A winner is a cell of its map, or negative."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._ops.boxes import geometry, pieces, taps
from poolnn._ops.boxes.geometry import Boxes, Cells, Grid
from poolnn._ops.boxes.on_boxes import Factor, OnBoxes, Task
from poolnn._ops.boxes.pieces import Chunk
from poolnn._xla.derivatives import searching, selection
from poolnn._xla.dtypes import filled, lowest, no_cell, widen
from poolnn._xla.fences import fence
from poolnn._xla.indexing import gather_rows
from poolnn._xla.jax_compat import Arrays
from poolnn._xla.precise_sums import Add, Table, Terms, sum_of_terms
from poolnn._xla.primitive import bind

SIDES = 3, 3  # A piece holds so many cells of each bin, down and across.


def bin_maxima(table: Array, boxes: Boxes, grid: Grid) -> Array:
    if table.dtype == bool:
        return bin_maxima(table.astype(np.uint8), boxes, grid).astype(bool)
    on_boxes = partial(OnBoxes, grid=grid, cells=table.shape[-2])

    def maxima(table: Array, boxes: Boxes) -> Array:
        return bind(on_boxes(_maxima, loops=True), table, *boxes)[0]

    def search(table: Array, boxes: Boxes) -> tuple[Array, Array]:
        values, winner = bind(on_boxes(_maxima, loops=True, finds=True), table, *boxes)
        return values, winner

    def to_winners(cotangent: Array, winner: Array, boxes: Boxes) -> Array:
        work = on_boxes(_at_winners, loops=False, given=(Factor.POOLED,), wanted=Factor.TABLE)
        return bind(work, cotangent, *boxes, winner)[0]

    return selection(maxima, searching(search, to_winners))(table, boxes)


def _maxima(task: Task) -> Arrays:
    """The maxima and, if the task `finds` them, the winners. A bin without cells gives 0."""
    table, target = fence(task.factors[Factor.TABLE], task.target), task.target
    strip, lines = task.grid.strip, geometry.covered(task.boxes, task.grid)
    empty, reach = _are_empty(lines), pieces.Reach.of(task, lines, SIDES)
    count = pieces.worth_a_trip(task, math.prod(SIDES))
    length = pieces.chunk_length(task, count, table.shape[-1], 1)

    def fold(merge: Callable[[Array, Chunk, Sequence[Array]], Array], state: Array) -> Array:
        def visit(state: Array, chunk: Chunk) -> Array:
            chunk = chunk.on_all_cores(target)
            cells = map(_cells, chunk.look_up(reach.slots), chunk.first, SIDES)
            rows = taps.rows(chunk.look_up(task.boxes), list(cells))
            return merge(state, chunk, fence(rows, target))

        return pieces.of_any_boxes(reach, SIDES, length, visit, state)

    def greater(best: Array, chunk: Chunk, rows: Sequence[Array]) -> Array:
        found = taps.merged(jnp.maximum, lambda x, _: x, table, rows, None, strip, target)
        is_empty = _are_empty(chunk.look_up(reach.slots))
        return chunk.merge(lax.max, best, filled(found, is_empty, 0))

    zeros = lax.full_like(widen(table), 0, shape=(*empty.shape[:-1], table.shape[-1]))
    best = fold(greater, filled(zeros, ~empty, lowest(zeros.dtype)))
    if not task.finds:
        return [best.astype(table.dtype)]

    def search(winner: Array, chunk: Chunk, rows: Sequence[Array]) -> Array:
        """The first row that holds the maximum. A NaN, if there is one, is the maximum."""
        wanted = chunk.of_bins(best)

        def if_it_holds(x: Array, row: Array) -> Array:
            holds = (x == lax.broadcast_to_rank(wanted, x.ndim)) | (x != x)
            return jnp.where(holds, row, no_cell(np.int32))

        first = taps.merged(jnp.minimum, if_it_holds, table, rows, None, strip, target)
        own_map = chunk.look_up(task.boxes.first_row)[..., None, None]
        return chunk.merge(lax.min, winner, first - own_map)

    undecided = lax.full_like(best, no_cell(np.int32), np.int32)
    return [best.astype(table.dtype), fold(search, filled(undecided, empty, -1))]


def _are_empty(lines: Sequence[Cells]) -> Array:
    down, across = (line.number == 0 for line in lines)
    return (down[..., :, None] | across[..., None, :])[..., None]


def _cells(line: Cells, first: Array, side: int) -> Array:
    """A piece's cells on one axis. Past a bin's end its last is repeated, which needs no mask."""
    last = taps.for_taps(line.start + line.number - 1)
    return jnp.minimum(taps.numbered(line.start + first, side), last)


def _at_winners(task: Task) -> Arrays:
    """Each winner's value, or the transpose of that."""
    (winner,), (given,), dim = task.winners, task.factors.values(), task.boxes.pose.ndim - 2
    if task.wanted is Factor.TABLE:
        return [_to_winners(task, given, winner).astype(given.dtype)]
    rows = lax.collapse(_rows(task.boxes, winner), dim, -1)
    return [gather_rows(given, rows, dim).reshape(winner.shape)]


def _rows(boxes: Boxes, winner: Array) -> Array:
    """Each winner's row in the table, or -1."""
    is_none = (winner < 0) | ~boxes.good[..., None, None]
    return filled(boxes.first_row[..., None, None] + winner, is_none, -1)


def _to_winners(task: Task, pooled: Array, winner: Array) -> Array:
    """Add each value to its winner, a few boxes at a time: a CPU writes out what it scatters."""
    dim, bins = task.boxes.pose.ndim - 2, task.boxes.number * task.grid.strip_bins
    length = pieces.chunk_length(task, task.boxes.number, 2 * pooled.shape[-1], 1)

    def feed(add: Add, table: Table) -> Table:
        def visit(table: Table, chunk: Chunk) -> Table:
            rows = _rows(chunk.boxes(task.boxes), chunk.look_up(winner))
            return add(table, rows, chunk.look_up(pooled))

        return pieces.of_equal_boxes(task.boxes, 1, [1], length, visit, table)

    values, indices = (lax.collapse(array, dim, -1) for array in (widen(pooled), winner))
    return sum_of_terms(Terms(feed, values, indices, dim, bins, bins), task.cells, task.target)
