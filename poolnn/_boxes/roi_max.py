"""RoIPool on a table `(*batch, cells, channels)`. A winner is a cell of its own map, or -1."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._boxes import pieces, sampling
from poolnn._boxes.geometry import Cells
from poolnn._boxes.on_bins import on_bins
from poolnn._boxes.pieces import Chunk
from poolnn._geometry.sizes import ceil_div
from poolnn._lowering.derivatives import selection
from poolnn._lowering.dtypes import filled, lowest, no_cell, widen
from poolnn._lowering.indexing import full_table, gather_rows, merge_into, rows_of, scatter_rows
from poolnn._lowering.long_sums import in_double, may_drift
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.scatter_sums import LEAST_ROW, Copies, is_long, sum_by_index
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence

Bins = tuple[Array, Cells, Cells]
Won = tuple[Bins, Array]  # with each bin's winners

CELLS = 3  # along a piece
REDONE_PARTS = 8  # of the channels, so that a gradient in float64 takes little memory


def bin_maxima(table: Array, bins: Bins) -> Array:
    cells = table.shape[-2]

    def maxima(table: Array, bins: Bins) -> Array:
        return on_bins(Deferred(_greatest), table, bins, cells, loops=True, searches=False)

    def search(table: Array, bins: Bins) -> tuple[Array, Array]:
        return on_bins(_with_winners, table, bins, cells, loops=True, searches=True)

    def to_winners(cotangent: Array, winner: Array, bins: Bins) -> Array:
        give = Deferred(_give, _take, unpools=True)
        return on_bins(give, cotangent, (bins, winner), cells, loops=False)

    return selection(maxima, search, to_winners)(table, bins)


def _greatest(table: Array, bins: Bins, *, target: Target, searches: bool) -> Any:
    """The maxima and, if it `searches` for them, the winners. A bin without cells gives 0."""
    table, (first_row, y, x) = fence(table, target), bins
    empty = ((y.number == 0) | (x.number == 0))[..., None]

    def fold(block: Callable[..., Array], state: Array) -> Array:
        def visit(state: Array, chunk: Chunk) -> Array:
            first_row, y, x = chunk.look_up(bins)
            down, along = sampling.cells(y, chunk.y, CELLS), sampling.cells(x, chunk.x, CELLS)
            rows = fence(first_row[..., None] + sampling.in_plane(down, along, x.size), target)
            return pieces.in_blocks(block, state, chunk, [rows], (1, table.shape[-1]), target)

        sizes = y.number, x.number
        return pieces.of_any_bins(sizes, CELLS, table.shape[-2], target, visit, state)

    def merge(best: Array, into: Array, rows: Array) -> Array:
        found = pieces.merge_taps(jnp.maximum, lambda values, _: values, table, [rows], target)
        if target.portable:  # Its trips take one piece of each bin, in order.
            return filled(lax.max(best, found), empty, 0)
        return merge_into(best, lax.scatter_max, into, found)

    zeros = widen(full_table(table, first_row.shape[-1], 0))
    best = fold(merge, filled(zeros, ~empty, lowest(zeros.dtype)))
    if not searches:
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


_with_winners = Deferred(_greatest, finds=lambda _: np.int32)


def _take(table: Array, won: Won, *, target: Target) -> Array:
    """Each winner's value."""
    rows, dim = _rows(won), table.ndim - 2
    if not target.gathers_rows:
        return gather_rows(table, rows, dim)
    return gather_rows(table.ravel(), _flat(rows, target), 0).reshape(rows.shape)


def _give(pooled: Array, won: Won, *, target: Target, cells: int) -> Array:
    """The transpose of `_take`."""
    rows, values = _rows(won), widen(pooled)
    if not target.gathers_rows:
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
        is_crowded = is_long(pieces.bins_on_cells(won[0], CELLS, Copies(cells, 0), target))
        parts = is_crowded.astype(np.int32) * REDONE_PARTS
        total = lax.fori_loop(np.int32(0), parts, redo, _added(values, flat, cells))
    return total.astype(pooled.dtype)


def _added(values: Array, flat: Array, cells: int) -> Array:
    zeros = full_table(values, cells, 0)
    return scatter_rows(lax.scatter_add, zeros.ravel(), flat, values.ravel(), 0).reshape(
        zeros.shape
    )


def _rows(won: Won) -> Array:
    (first_row, _, _), winner = won
    return filled(first_row[..., None] + winner, winner < 0, -1)


def _flat(rows: Array, target: Target) -> Array:
    """One index for each value, where XLA would write out a pair. Channels then cannot shard."""
    channel = lax.broadcasted_iota(np.int32, rows.shape, rows.ndim - 1)
    # Fused with the reshape, each index would cost a division.
    return fence(rows * jnp.asarray(rows.shape[-1], np.int32) + channel, target).ravel()
