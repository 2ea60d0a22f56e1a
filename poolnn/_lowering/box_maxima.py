"""RoIPool on a table `(*batch, cells, channels)`. A winner is a cell of its own map, or -1."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry import box_taps
from poolnn._geometry.boxes import Cells
from poolnn._lowering import pieces
from poolnn._lowering.dtypes import filled, lowest, no_cell, widen
from poolnn._lowering.long_sums import may_drift
from poolnn._lowering.pieces import Chunk
from poolnn._lowering.rows import full_table, gather_rows, merge_into, rows_of, scatter_rows
from poolnn._lowering.scatter_sums import Copies, in_single, pays_to_count, unless_long
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence

Bins = tuple[Array, Cells, Cells]
Won = tuple[Bins, Array]  # with each bin's winners

CELLS = 3  # along a piece


def greatest(table: Array, bins: Bins, *, target: Target, finds: bool) -> Any:
    """The maxima and, if it `finds` them, the winners. A bin without cells gives 0."""
    table, (first_row, y, x) = fence(table, target), bins
    empty = ((y.number == 0) | (x.number == 0))[..., None]

    def fold(block: Callable[..., Array], state: Array) -> Array:
        def visit(state: Array, chunk: Chunk) -> Array:
            first_row, y, x = chunk.look_up(bins)
            down, along = box_taps.cells(y, chunk.y, CELLS), box_taps.cells(x, chunk.x, CELLS)
            rows = fence(first_row[..., None] + box_taps.in_plane(down, along, x.size), target)
            return pieces.in_blocks(block, state, chunk, [rows], (1, table.shape[-1]), target)

        sizes = y.number, x.number
        return pieces.of_any_bins(sizes, CELLS, table.shape[-2], target, visit, state)

    def merge(best: Array, into: Array, rows: Array) -> Array:
        found = pieces.merge_taps(jnp.maximum, lambda values, _: values, table, [rows], target)
        if target.portable:
            return filled(lax.max(best, found), empty, 0)
        return merge_into(best, lax.scatter_max, into, found)

    zeros = widen(full_table(table, first_row.shape[-1], 0))
    best = fold(merge, filled(zeros, ~empty, lowest(zeros.dtype)))
    if not finds:
        return best.astype(table.dtype)

    def search(winner: Array, into: Array, rows: Array) -> Array:
        wanted = rows_of(best, into)

        def if_it_holds(values: Array, row: Array) -> Array:
            holds = (values == lax.broadcast_to_rank(wanted, values.ndim)) | (values != values)
            return jnp.where(holds, row, no_cell(np.int32))

        first = pieces.merge_taps(jnp.minimum, if_it_holds, table, [rows], target)
        return merge_into(winner, lax.scatter_min, into, first)

    winner = fold(search, lax.full_like(best, no_cell(np.int32), np.int32))
    return best.astype(table.dtype), filled(winner - first_row[..., None], empty, -1)


def take(table: Array, won: Won, *, target: Target) -> Array:
    """Each winner's value."""
    rows, dim = _rows(won), table.ndim - 2
    if not target.gathers_rows:
        return gather_rows(table, rows, dim)
    return gather_rows(table.ravel(), _flat(rows, target), 0).reshape(rows.shape)


def give(pooled: Array, won: Won, *, target: Target, cells: Any) -> Array:
    """The transpose of `take`."""
    rows, values, (*batch, count, channels) = _rows(won), widen(pooled), pooled.shape
    one = Copies(cells, len(batch))

    def add(zeros: Array, _: Copies) -> Array:
        terms = values.astype(zeros.dtype)
        if not target.gathers_rows:
            return scatter_rows(lax.scatter_add, zeros, rows, terms, one.dim)
        total = scatter_rows(lax.scatter_add, zeros.ravel(), _flat(rows, target), terms.ravel(), 0)
        return total.reshape(zeros.shape)

    if not may_drift(count, values.dtype, target):
        return in_single(add, values, one).astype(pooled.dtype)
    counts = target.gathers_rows and pays_to_count(channels, math.prod(batch), target)
    chains = pieces.bins_on_cells(won[0], CELLS, one, target) if counts else None
    return unless_long(add, chains, values, one).astype(pooled.dtype)


def _rows(won: Won) -> Array:
    (first_row, _, _), winner = won
    return filled(first_row[..., None] + winner, winner < 0, -1)


def _flat(rows: Array, target: Target) -> Array:
    """One index for each value, where XLA would write out a pair. Channels then cannot shard."""
    channel = lax.broadcasted_iota(np.int32, rows.shape, rows.ndim - 1)
    # Fused with the reshape, each index would cost a division.
    return fence(rows * jnp.asarray(rows.shape[-1], np.int32) + channel, target).ravel()
