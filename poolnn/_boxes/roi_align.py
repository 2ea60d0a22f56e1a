"""RoIAlign and its transpose, which move whole rows of a table `(*batch, cells, channels)`."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from poolnn._boxes import pieces, sampling
from poolnn._boxes.geometry import Samples, parts
from poolnn._boxes.on_bins import on_bins
from poolnn._boxes.pieces import Chunk
from poolnn._geometry.sizes import ceil_div
from poolnn._lowering.dtypes import filled, widen
from poolnn._lowering.indexing import merge_into, rows_of
from poolnn._lowering.long_sums import may_drift
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.scatter_sums import Copies, in_single, pays_to_count, unless_long
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence

Bins = tuple[Array, Samples, Samples]

CELLS = 3  # along a piece, with the adaptive ratio
MOST_SAMPLES = 3  # along a piece, with a fixed ratio


def aligned_bins(table: Array, bins: Bins, ratio: int | None) -> Array:
    """The mean of each bin's samples."""
    return on_bins(Deferred(_sample, _spread), table, bins, table.shape[-2], not ratio, ratio=ratio)


def _sample(table: Array, bins: Bins, *, target: Target, ratio: int | None) -> Array:
    table = fence(table, target)

    def term(values: Array, _: Array, weight: Array) -> Array:
        return filled(values * weight.astype(values.dtype), weight == 0, 0)

    def sums(*taps: Array) -> Array:
        return pieces.merge_taps(jnp.add, term, table, taps, target)

    def block(total: Array, into: Array, *taps: Array) -> Array:
        return merge_into(total, lax.scatter_add, into, sums(*taps).astype(total.dtype))

    def visit(total: Array, chunk: Chunk, *taps: Array) -> Array:
        if chunk.used is None:
            return total + sums(*taps).astype(total.dtype)
        return pieces.in_blocks(block, total, chunk, taps, (1, table.shape[-1]), target)

    def add(zeros: Array, copies: Copies) -> Array:
        return _each_chunk(bins, ratio, table.shape[-2], target, visit, zeros)

    def pieces_of_bins() -> Array:
        down, across = (parts(sampling.reached(line).number, CELLS) for line in bins[1:])
        return down * across

    like, one = widen(table), Copies(bins[0].shape[-1], table.ndim - 2)
    most = ceil_div(ratio, _side(ratio)) ** 2 if ratio else table.shape[-2]
    if may_drift(most, like.dtype, target):
        total = unless_long(add, None if ratio else pieces_of_bins(), like, one)
    else:
        total = in_single(add, like, one)
    return fence(total.astype(table.dtype), target)


def _spread(pooled: Array, bins: Bins, *, target: Target, ratio: int | None, cells: int) -> Array:
    pooled, (*batch, count, channels) = fence(pooled, target), pooled.shape
    like, dim = widen(pooled), len(batch)

    def block(total: Array, source: Array, rows: Array, weights: Array) -> Array:
        sent = rows_of(pooled, source).astype(total.dtype)
        shares = sent[..., None, :] * weights[..., None].astype(sent.dtype)
        flat = (lax.collapse(array, dim, dim + 2) for array in (rows, shares))
        return merge_into(total, lax.scatter_add, *flat)

    def add(zeros: Array, copies: Copies) -> Array:
        def visit(total: Array, chunk: Chunk, rows: Array, weights: Array) -> Array:
            rows = copies.dealt(filled(rows, (chunk.bin >= count)[..., None], -1))
            taps, written = (rows, weights), (rows.shape[-1], channels)
            return pieces.in_blocks(block, total, chunk, taps, written, target)

        return _each_chunk(bins, ratio, cells, target, visit, zeros)

    def taps_on_cells(copies: Copies) -> Array:
        if ratio is None:
            reached = bins[0], sampling.reached(bins[1]), sampling.reached(bins[2])
            return pieces.bins_on_cells(reached, CELLS, copies, target)

        def visit(counts: Array, chunk: Chunk, rows: Array, _: Array) -> Array:
            return copies.count(counts, rows)

        return _each_chunk(bins, ratio, cells, target, visit, copies.zeros(bins[0]))

    # With the adaptive ratio, a bin reaches each cell once.
    if not may_drift(count * (ratio or 1) ** 2, like.dtype, target):
        return in_single(add, like, Copies(cells, dim)).astype(pooled.dtype)
    copies = Copies.for_terms(count * CELLS**2, cells, dim)
    chains = taps_on_cells(copies) if pays_to_count(channels, math.prod(batch), target) else None
    return unless_long(add, chains, like, copies).astype(pooled.dtype)


def _side(ratio: int | None) -> int:
    return CELLS if ratio is None else ratio if ratio <= MOST_SAMPLES else 2


def _each_chunk(
    bins: Bins,
    ratio: int | None,
    cells: int,
    target: Target,
    visit: Callable[..., Array],
    total: Array,
) -> Array:
    """Fold `visit(total, chunk, rows, weights)`. A tap that weighs nothing has the row -1."""
    side, taps = _side(ratio), sampling.by_samples if ratio else sampling.by_cells

    def with_taps(total: Array, chunk: Chunk) -> Array:
        first_row, y, x = chunk.look_up(bins)
        down, along = fence((taps(y, chunk.y, side), taps(x, chunk.x, side)), target)
        weights = sampling.in_pairs(jnp.multiply, down.weight, along.weight)
        rows = first_row[..., None] + sampling.in_plane(down.cell, along.cell, x.size)
        return visit(total, chunk, *fence((filled(rows, weights == 0, -1), weights), target))

    if ratio:
        return pieces.of_equal_bins(bins[0], ratio, side, with_taps, total)
    sizes = [sampling.reached(line).number for line in bins[1:]]
    return pieces.of_any_bins(sizes, side, cells, target, with_taps, total)
