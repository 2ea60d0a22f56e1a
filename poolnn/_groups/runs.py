"""Shorten the list that a CPU must scatter on one thread, where segments are long runs of cells.

The axis is cut into blocks. One that lies within a segment is pooled as a window, and then counts
as a single cell. The cells of a mixed block, which holds several ids, are listed one by one. If
each segment is one run, no two mixed blocks start with the same id, so their number has a bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Windows, pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max
from poolnn._xla.dtypes import filled
from poolnn._xla.indexing import gather_rows, lengthened, scatter_rows, take_rows
from poolnn._xla.targets import Target

Result = TypeVar("Result")

MIN_BLOCK, MAX_BLOCK = 16, 64
LONG_ROW = 64  # From this many channels for each id on, blocks below `MIN_BLOCK` pay too.


@dataclass(frozen=True)
class Runs:
    """The short list holds each of the `blocks`, and then the cells at `positions`."""

    blocks: Plan
    positions: Array

    def cells(self, x: Array) -> Array:
        return take_rows(x, self.positions, self.blocks.dims[0])

    def listed(self, of_blocks: Any, of_cells: Any) -> Any:
        def join(*parts: Array) -> Array:
            return lax.concatenate(parts, self.blocks.dims[0])

        return jax.tree.map(join, of_blocks, of_cells)


def by_runs(
    short: Callable[[Runs, Array], Result],
    long: Callable[[], Result],
    x: Array,
    ids: Array,
    plan: Plan,
    target: Target,
) -> Result:
    """`short(runs, ids of the short list)` if the `ids` form long runs, or else `long()`."""
    (axis,) = plan.axes
    dim, size, segments = axis.dim, axis.size, axis.count
    if not (target.is_one_cpu and is_fixed(size, segments, *x.shape)):
        return long()
    # This length makes blocks and single cells about equally many.
    best = math.isqrt(2 * size // (segments + 1))
    if best < (MIN_BLOCK * 3 // 4 if x.size >= LONG_ROW * ids.size else MIN_BLOCK):
        return long()
    length = min(2 ** int(math.log2(best)), MAX_BLOCK)

    blocks = Plan((Windows(dim, size, size // length, length, length),))
    highest = fold(Max(), ids, blocks, target)
    is_mixed = highest != ~fold(Max(), ~ids, blocks, target)
    # Each mixed block goes to the slot of its first id. A last slot is for all ids out of range.
    first = lax.slice_in_dim(ids, 0, size - size % length, length, dim)
    slot = filled(filled(first, (first < 0) | (first >= segments), segments), ~is_mixed, -1)
    empty = jnp.full_like(ids, -1, shape=pooled_shape(ids.shape, plan.axes))
    slots = lengthened(empty, dim, empty.shape[dim] + 1, np.int32(-1))
    mixed = scatter_rows(lax.scatter_max, slots, slot, cell_positions(slot, dim), dim)

    def shortened() -> Result:
        starts = jnp.repeat(mixed * length, length, dim)
        rest = cell_positions(lax.slice_in_dim(ids, 0, size % length, axis=dim), dim)
        parts = [starts + cell_positions(starts, dim) % length, rest + (size - size % length)]
        runs = Runs(blocks, lax.concatenate(parts, dim))
        of_cells = gather_rows(ids, runs.positions, dim, -1)
        return short(runs, runs.listed(filled(highest, is_mixed, -1), of_cells))

    all_found_a_slot = (mixed >= 0).sum() == is_mixed.sum()
    return lax.cond(all_found_a_slot, shortened, long)


def cell_positions(like: Array, dim: int) -> Array:
    return lax.broadcasted_iota(np.int32, like.shape, dim)
