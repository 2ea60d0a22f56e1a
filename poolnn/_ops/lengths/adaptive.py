"""Adaptive bins of sequences whose lengths are known only at run time.

Each bin gets equally many slots, side by side, and a table says which cell each slot reads. A mask
hides the spare slots, so the bins become plain windows. Neighbouring bins may share a cell. So a
bin's last slot reads the cell that it shares with later bins, and each cell has one other slot.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Bins, Windows, unpooled_shape
from poolnn._geometry.plan import IndexMode, Plan
from poolnn._geometry.sizes import ceil_div
from poolnn._geometry.tables import along, scaled_divmod
from poolnn._ops.max import winners
from poolnn._ops.max.forms import window_argmax
from poolnn._windows import keys
from poolnn._windows.counts import window_counts
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max, Reduction, Sum, pairwise
from poolnn._windows.schedule import MAX_BLOCK
from poolnn._xla.arithmetic import divide
from poolnn._xla.by_index import taken
from poolnn._xla.derivatives import selection
from poolnn._xla.dtypes import filled, widen
from poolnn._xla.fences import barrier, fence
from poolnn._xla.indexing import gather_rows, scatter_rows, take_rows
from poolnn._xla.masks import both, zero_unless
from poolnn._xla.precise_sums import sum_by_index
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


class OwnBins(NamedTuple):
    """The bins of a `plan` as windows over slots: the cell in each slot, and whether it counts."""

    plan: Plan
    windows: Plan
    cells: Array
    counts: Array

    @classmethod
    def of(cls, mask: Array | None, lengths: Array, plan: Plan) -> "OwnBins":
        (axis,) = plan.axes
        slots = ceil_div(axis.size, axis.count) + 1
        slots = ceil_div(slots, _taps(slots)) * _taps(slots)
        windows = Windows(axis.dim, axis.count * slots, axis.count, kernel=slots, stride=slots)
        cells = _cells(_clipped(lengths, axis.size), windows)
        if mask is not None:
            mask = jnp.broadcast_to(mask, lax.broadcast_shapes(mask.shape, lengths.shape))
            mask = take_rows(mask, cells.clip(min=0), axis.dim)  # `checkify` would report a -1.
        bins = replace(plan, axes=(Bins(axis.dim, axis.size, axis.count),))
        return cls(bins, replace(plan, axes=(windows,)), cells, both(mask, cells >= 0))

    def averages(self, x: Array) -> Array:
        sums = Deferred(_sums, _sums_gradient)(widen(x), self.cells, self.counts, plan=self.plan)
        count = window_counts(self.counts, self.windows, x.ndim, False, jnp.finfo(sums.dtype).dtype)
        return divide(sums, count.clip(min=1).astype(sums.dtype)).astype(x.dtype)

    def maxima(self, x: Array) -> Array:
        def values(x: Array, slots: tuple[Array, Array]) -> Array:
            return Deferred(_maxima)(x, *slots, plan=self.plan)

        def searched(x: Array, slots: tuple[Array, Array]) -> tuple[Array, Array]:
            return OwnBins(self.plan, self.windows, *slots).search(x)

        return selection(values, searched)(x, (self.cells, self.counts))

    def search(self, x: Array) -> tuple[Array, Array]:
        """Each bin's maximum and its position, or 0 and -1."""
        (axis,), (windows,) = self.plan.axes, self.windows.axes
        copying = Plan((replace(axis, count=windows.size),))
        copy = Deferred(_to_slots, _from_slots)(x, self.cells, plan=copying, slots=windows.kernel)
        values, winner = window_argmax(copy, self.counts, self.windows)
        slot = winners.flat_indices(winner, self.windows, IndexMode.PLANE, np.int32)
        position = take_rows(jnp.broadcast_to(self.cells, copy.shape), slot.clip(min=0), axis.dim)
        return values, filled(position, slot < 0, -1)


def own_bins(
    mask: Array | None, lengths: Array | None, plan: Plan
) -> tuple[Array | None, OwnBins | None]:
    """The mask, and the bins of any `lengths`. A single bin needs none, but only a mask."""
    if lengths is None:
        return mask, None
    if not plan.is_global:
        return mask, OwnBins.of(mask, lengths, plan)
    (axis,) = plan.axes
    position = along(jnp, axis.dim, axis.size, lengths.ndim).astype(np.int32)
    return both(mask, position < _clipped(lengths, axis.size)), None


def _taps(slots: int) -> int:
    """How many slots of a bin one loop gathers. LLVM vectorizes no loop with many more."""
    return ceil_div(slots, ceil_div(slots, MAX_BLOCK))


def _clipped(lengths: Array, size: int) -> Array:
    if lengths.itemsize >= 4:  # As int32, a wild length could wrap into range.
        lengths = lengths.clip(0, np.iinfo(np.int32).max)
    return lengths.astype(np.int32).clip(0, size)


def _cells(lengths: Array, windows: Windows) -> Array:
    """The cell in each slot, or -1."""
    dim, bins, slots = windows.dim, windows.count, windows.kernel
    whole, spare = divmod(lengths, bins)
    edge = along(jnp, dim, bins + 1, lengths.ndim).astype(np.int32)
    extra, cut = scaled_divmod(edge, spare, bins, largest_product=bins * bins)
    edges = jnp.expand_dims(edge * whole + extra, dim + 1)
    start, stop = (lax.slice_in_dim(edges, n, bins + n, axis=dim) for n in (0, 1))
    is_shared = jnp.expand_dims(lax.slice_in_dim(cut, 1, None, axis=dim), dim + 1) > 0
    slot = along(jnp, dim + 1, slots, edges.ndim).astype(np.int32)
    own = filled(start + slot, slot >= stop - start, -1)
    cells = jnp.where(slot == slots - 1, filled(stop, ~is_shared, -1), own)
    return lax.collapse(cells, dim, dim + 2)


def _merged(
    reduction: Reduction[Array],
    read: Callable[[Array, Array], Array],
    cells: Array,
    counts: Array,
    plan: Plan,
    target: Target,
) -> Array:
    """Merge each bin's `read(cells, counts)`. A CPU needs a gather for each tap to use vectors."""
    (axis,) = plan.axes
    slots = cells.shape[axis.dim] // axis.count
    taps = _taps(slots) if target.is_cpu else 1

    def through(tap: int) -> Array:
        views = (lax.slice_in_dim(array, tap, None, taps, axis.dim) for array in (cells, counts))
        return read(*views)

    pieces = pairwise(reduction.merge_in_order, list(map(through, range(taps))))
    rest = Windows.tiling(axis.dim, pieces.shape[axis.dim], axis.count)
    pieces = fence(pieces, target, gathered=True) if target.is_cpu else pieces
    return fold(reduction, pieces, Plan((rest,)), target)


def _sums(x: Array, cells: Array, counts: Array, *, plan: Plan, target: Target) -> Array:
    def read(cells: Array, counts: Array) -> Array:
        return zero_unless(counts, take_rows(x, cells, plan.dims[0]))

    return _merged(Sum(), read, cells, counts, plan, target)


def _maxima(x: Array, cells: Array, counts: Array, *, plan: Plan, target: Target) -> Array:
    def read(cells: Array, counts: Array) -> Array:
        return keys.contenders(take_rows(x, cells, plan.dims[0]), counts, target)

    (axis,) = plan.axes
    windows = Plan((Windows.tiling(axis.dim, cells.shape[axis.dim], axis.count),))
    maxima = keys.as_given(_merged(Max(), read, cells, counts, plan, target), x.dtype)
    return zero_unless(fold(Max(), counts.astype(np.int32), windows, target) > 0, maxima)


def _sums_gradient(
    cotangent: Array, cells: Array, counts: Array, *, plan: Plan, target: Target
) -> Array:
    (axis,) = plan.axes
    slots = cells.shape[axis.dim] // axis.count
    sent = zero_unless(counts, jnp.repeat(cotangent, slots, axis.dim))
    copying = Plan((replace(axis, count=cells.shape[axis.dim]),))
    return _from_slots(sent, cells, plan=copying, target=target, slots=slots)


def _to_slots(x: Array, cells: Array, *, plan: Plan, target: Target, slots: int) -> Array:
    return taken(x, cells, plan.dims, target)


def _from_slots(cotangent: Array, cells: Array, *, plan: Plan, target: Target, slots: int) -> Array:
    """A CPU scatters on one thread, so only the shared cells are scattered, and into few rows."""
    (axis,) = plan.axes
    dim, bins = axis.dim, axis.count // slots
    slot = lax.broadcasted_iota(np.int32, cells.shape, dim)
    nowhere = lax.full_like(cells, -1, shape=unpooled_shape(cells.shape, plan.axes))
    own = filled(cells, slot % slots == slots - 1, -1)
    slot_of_cell = scatter_rows(lax.scatter_max, nowhere, own, slot, dim)

    # A shared cell lies in the first slot of a later bin.
    shared, sent = (lax.slice_in_dim(a, slots - 1, None, slots, dim) for a in (cells, cotangent))
    later_bin = gather_rows(slot_of_cell, shared, dim, -1) // slots
    extra = sum_by_index(widen(sent), later_bin, bins, dim, target)
    bin_of_cell = filled(slot_of_cell // slots, slot_of_cell % slots != 0, -1)
    if target.is_one_cpu:  # Without the barrier, it would divide again for each channel.
        bin_of_cell = barrier(bin_of_cell)
    gradient = widen(gather_rows(cotangent, slot_of_cell, dim))
    return (gradient + gather_rows(extra, bin_of_cell, dim)).astype(cotangent.dtype)
