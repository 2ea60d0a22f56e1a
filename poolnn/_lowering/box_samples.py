"""RoIAlign and its transpose, which move whole rows of a table `(*batch, cells, channels)`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry import box_taps
from poolnn._geometry.boxes import Samples
from poolnn._lowering import pieces
from poolnn._lowering.dtypes import filled, widen
from poolnn._lowering.pieces import Chunk
from poolnn._lowering.rows import full_table, merge_into, rows_of
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence

Bins = tuple[Array, Samples, Samples]

CELLS = 3  # along a piece, with the adaptive ratio
MOST_SAMPLES = 3  # along a piece, with a fixed ratio


def sample(table: Array, bins: Bins, *, target: Target, ratio: int | None) -> Array:
    table = fence(table, target)

    def term(values: Array, _: Array, weight: Array) -> Array:
        return filled(values * weight.astype(values.dtype), weight == 0, 0)

    def sums(*taps: Array) -> Array:
        return pieces.merge_taps(jnp.add, term, table, taps, target)

    def block(total: Array, into: Array, *taps: Array) -> Array:
        return merge_into(total, lax.scatter_add, into, sums(*taps))

    def visit(total: Array, chunk: Chunk, *taps: Array) -> Array:
        if chunk.used is None:
            return total + sums(*taps)
        return pieces.in_blocks(block, total, chunk, taps, (1, table.shape[-1]), target)

    zeros = widen(full_table(table, bins[0].shape[-1], 0))
    total = _each_chunk(bins, ratio, table.shape[-2], target, visit, zeros)
    return fence(total.astype(table.dtype), target)


def spread(pooled: Array, bins: Bins, *, target: Target, ratio: int | None, cells: Any) -> Array:
    pooled, dim = fence(pooled, target), pooled.ndim - 2

    def block(total: Array, source: Array, rows: Array, weights: Array) -> Array:
        sent = widen(rows_of(pooled, source))
        shares = sent[..., None, :] * weights[..., None].astype(sent.dtype)
        flat = (lax.collapse(array, dim, dim + 2) for array in (rows, shares))
        return merge_into(total, lax.scatter_add, *flat)

    def visit(total: Array, chunk: Chunk, rows: Array, weights: Array) -> Array:
        rows = filled(rows, (chunk.bin >= pooled.shape[dim])[..., None], -1)
        written = rows.shape[-1], pooled.shape[-1]
        return pieces.in_blocks(block, total, chunk, (rows, weights), written, target)

    zeros = widen(full_table(pooled, cells, 0))
    return _each_chunk(bins, ratio, cells, target, visit, zeros).astype(pooled.dtype)


def _each_chunk(
    bins: Bins,
    ratio: int | None,
    cells: Any,
    target: Target,
    visit: Callable[..., Array],
    total: Array,
) -> Array:
    """Fold `visit(total, chunk, rows, weights)`. A tap that weighs nothing has the row -1."""
    side = CELLS if ratio is None else ratio if ratio <= MOST_SAMPLES else 2
    taps = box_taps.by_samples if ratio else box_taps.by_cells

    def with_taps(total: Array, chunk: Chunk) -> Array:
        first_row, y, x = chunk.look_up(bins)
        down, along = fence((taps(y, chunk.y, side), taps(x, chunk.x, side)), target)
        weights = box_taps.in_pairs(jnp.multiply, down.weight, along.weight)
        rows = first_row[..., None] + box_taps.in_plane(down.cell, along.cell, x.size)
        return visit(total, chunk, *fence((filled(rows, weights == 0, -1), weights), target))

    if ratio:
        return pieces.of_equal_bins(bins[0], ratio, side, with_taps, total)
    sizes = [box_taps.reached(line).number for line in bins[1:]]
    return pieces.of_any_bins(sizes, side, cells, target, with_taps, total)
