"""Visit bins of any sizes in square pieces of one size, so that work follows each bin's own size.

Arrays have the shape `(*batch, bins)` or `(*batch, pieces)`.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from poolnn._boxes import sampling
from poolnn._boxes.geometry import Cells, parts
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._lowering.dtypes import filled, widen
from poolnn._lowering.indexing import rows_of, scatter_rows, take_rows
from poolnn._lowering.scatter_sums import Copies
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence

State = TypeVar("State")
Tree = TypeVar("Tree")

LONGEST_CHUNK = 2**23  # float32 counts this far without rounding.
CHUNKS_IN_MAP = 16  # A few bins may still cover the map, and should not take many trips.
CACHED_VALUES = 2**18


class Chunk(NamedTuple):
    """Pieces: the number of each one's bin, and that of its first point on each axis.

    Only the first `used` are real, and the bins of the others are out of range. None says that
    there is one piece of each bin, in order.
    """

    bin: Array
    y: Array
    x: Array
    used: Array | None

    def look_up(self, per_bin: Tree) -> Tree:
        return per_bin if self.used is None else _look_up(per_bin, self.bin)


Visit: TypeAlias = Callable[[State, Chunk], State]


def _look_up(per_bin: Tree, bins: Array) -> Tree:
    return jax.tree.map(lambda array: take_rows(array, bins, bins.ndim - 1), per_bin)


def _numbered(like: Array) -> Array:
    return lax.broadcasted_iota(np.int32, like.shape, like.ndim - 1)


def of_equal_bins(like: Array, points: int, side: int, visit: Visit[State], state: State) -> State:
    """Fold `visit` over bins that all have so many `points` on each axis."""
    count = ceil_div(points, side)
    if count == 1:
        first = jnp.zeros_like(like)
        return visit(state, Chunk(_numbered(like), first, first, None))
    return _in_step(like, np.int32(count), np.int32(count), side, visit, state)


def _in_step(
    like: Array,
    down: Array | np.int32,
    across: Array | np.int32,
    side: int,
    visit: Visit[State],
    state: State,
) -> State:
    """Each trip takes the same piece of every bin."""

    def trip(index: Array, state: State) -> State:
        y, x = (jnp.zeros_like(like) + op(index, across) * side for op in (lax.div, lax.rem))
        return visit(state, Chunk(_numbered(like), y, x, None))

    return _repeat(down * across, trip, state)


def of_any_bins(
    sizes: Sequence[Array], side: int, cells: int, target: Target, visit: Visit[State], state: State
) -> State:
    """Fold `visit` over bins of these heights and widths, in a table of so many `cells`.

    All pieces form one list, whose length is known only at run time. A trip takes a chunk of it.
    """
    down, across = (parts(size, side) for size in sizes)
    if target.portable:  # Converters cannot scatter, so every bin takes as long as the largest.
        return _in_step(down, down.max(), across.max(), side, visit, state)
    counts, last = down * across, down.ndim - 1
    length = min_dim(max_dim(counts.shape[-1], cells // (side**2 * CHUNKS_IN_MAP)), LONGEST_CHUNK)

    def trip(carry: tuple[Array, State]) -> tuple[Array, State]:
        left, state = carry
        ends = lax.cumsum(left.astype(np.float32), last)  # The list may be too long for int32.
        ends = ends.clip(max=jnp.asarray(length, np.float32)).astype(np.int32)
        starts = jnp.concatenate([jnp.zeros_like(ends[..., :1]), ends[..., :-1]], last)
        # A piece's bin is the number of bins that end at or before it.
        ended = lax.full_like(ends, 0, shape=(*ends.shape[:-1], length))
        ended = scatter_rows(lax.scatter_add, ended, ends, jnp.ones_like(ends), last)
        bins = lax.cumsum(ended, last)
        width, first = _look_up((across.clip(min=1), starts - (counts - left)), bins)
        y, x = (divide(_numbered(bins) - first, width) * side for divide in (lax.div, lax.rem))
        return left - (ends - starts), visit(state, Chunk(bins, y, x, ends[..., -1]))

    return lax.while_loop(lambda carry: carry[0].max() > 0, trip, (counts, state))[1]


def bins_on_cells(
    bins: tuple[Array, Cells, Cells], side: int, copies: Copies, target: Target
) -> Array:
    """How many bins hold each cell of a table, if `of_any_bins` deals their pieces to `copies`."""

    def visit(counts: Array, chunk: Chunk) -> Array:
        first_row, y, x = chunk.look_up(bins)
        down, along = fence(
            (sampling.once(y, chunk.y, side), sampling.once(x, chunk.x, side)), target
        )
        rows = first_row[..., None] + sampling.in_plane(down.cell, along.cell, x.size)
        is_held = sampling.in_pairs(jnp.logical_and, down.weight, along.weight)
        is_real = (chunk.bin < bins[0].shape[-1])[..., None]
        return copies.count(counts, fence(filled(rows, ~(is_held & is_real), -1), target))

    sizes = bins[1].number, bins[2].number
    return of_any_bins(sizes, side, copies.rows, target, visit, copies.zeros(bins[0]))


def in_blocks(
    visit: Callable[..., State],
    state: State,
    chunk: Chunk,
    taps: Sequence[Array],
    written: tuple[int, int],
    target: Target,
) -> State:
    """Fold `visit(state, bins, *taps)` over parts of a chunk.

    For each piece it writes out `written`: so many rows, of so many channels. All of a block's are
    no more than a row for each piece of the chunk, and on a CPU they stay in the cache.
    """
    (*batch, length), (count, channels) = chunk.bin.shape, written
    if target.streams and is_fixed(length, channels):
        count = min(max(count, ceil_div(length * count * channels, CACHED_VALUES)), length)
    if count == 1:
        return visit(state, chunk.bin, *taps)
    dim, size = len(batch), ceil_div(length, count)

    def padded(array: Array) -> Array:
        amounts = [(0, count * (d == dim), 0) for d in range(array.ndim)]
        return lax.pad(array, np.array(-1, array.dtype), amounts)

    arrays = [padded(array) for array in (chunk.bin, *taps)]

    def block(index: Array, state: State) -> State:
        start = index * jnp.asarray(size, np.int32)
        return visit(state, *(lax.dynamic_slice_in_dim(a, start, size, dim) for a in arrays))

    # Only a CPU reads a loop's length from an array at no cost.
    if target.streams and chunk.used is not None and not batch and is_fixed(size):
        return _repeat(ceil_div(chunk.used, size), block, state)
    return _repeat(count, block, state)


def _repeat(times: ArrayLike, body: Callable[[Array, State], State], state: State) -> State:
    """`fori_loop`, which in jax2onnx would take no traced length."""

    def trip(carry: tuple[Any, State]) -> tuple[Any, State]:
        return carry[0] + 1, body(*carry)

    return lax.while_loop(lambda carry: carry[0] < times, trip, (np.int32(0), state))[1]


def merge_taps(
    merge: Any,
    term: Callable[..., Array],
    table: Array,
    taps: Sequence[Array],
    target: Target,
) -> Array:
    """Merge `term(values, *taps)` over each piece's taps by the ufunc `merge`.

    `taps` have a last axis of taps, and the first holds their rows in `table`. `term` gets one tap,
    or all of them on a first axis, with a last axis for the channels.
    """
    rows = taps[0]
    if not target.reduces_gathers:
        each = ([array[..., tap, None] for array in taps] for tap in range(rows.shape[-1]))
        values = ((widen(take_rows(table, tap[0], table.ndim - 2)), *tap) for tap in each)
        return functools.reduce(merge, itertools.starmap(term, values))
    flat = rows_of(table, lax.collapse(rows, rows.ndim - 2))
    arrays = widen(flat.reshape(*rows.shape, table.shape[-1])), *(a[..., None] for a in taps)
    merged: Array = merge.reduce(term(*(jnp.moveaxis(array, -2, 0) for array in arrays)), 0)
    return merged
