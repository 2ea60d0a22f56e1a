"""Adaptive bins of sequences whose lengths are known only at run time.

The cells are copied so that each bin has equally many slots, side by side. Any masked pooling over
plain windows can then take over. Neighbouring bins may share a cell. So a bin's last slot holds the
cell that it shares with later bins, and its other slots hold cells that no other such slot holds.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Bins, Windows, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import ceil_div
from poolnn._geometry.tables import along, scaled_divmod
from poolnn._lowering.dtypes import filled, moved_as_bits, widen
from poolnn._lowering.indexing import gather_rows, scatter_rows, take_rows
from poolnn._lowering.masks import both
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.scatter_sums import sum_by_index
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import looked_up


class OwnBins(NamedTuple):
    """An input, a mask and a plan that pool as the bins would, and the cell in each slot."""

    x: Array
    mask: Array
    plan: Plan
    cells: Array | None = None

    @classmethod
    def of(cls, x: Array, mask: Array | None, lengths: Array, plan: Plan) -> "OwnBins":
        (axis,) = plan.axes
        lengths = _clipped(lengths, axis.size)
        if axis.count == 1:
            position = along(jnp, axis.dim, axis.size, x.ndim).astype(np.int32)
            return cls(x, both(mask, position < lengths), plan)
        slots = ceil_div(axis.size, axis.count) + 1
        windows = Windows(axis.dim, axis.count * slots, axis.count, kernel=slots, stride=slots)
        cells = _cells(lengths, windows)
        copying = Plan((Bins(axis.dim, axis.size, windows.size),))
        copied = Deferred(_to_slots, _from_slots)(x, cells, plan=copying, slots=slots)
        if mask is not None:
            mask = jnp.broadcast_to(mask, lax.broadcast_shapes(mask.shape, lengths.shape))
            mask = take_rows(mask, cells, axis.dim)
        return cls(copied, both(mask, cells >= 0), replace(plan, axes=(windows,)), cells)

    def position(self, slot: Array) -> Array:
        """Where in the input the cell of each slot lies. The slot -1 stays."""
        if self.cells is None:
            return slot
        shape = unpooled_shape(slot.shape, self.plan.axes)
        found = take_rows(jnp.broadcast_to(self.cells, shape), slot, self.plan.dims[0])
        return filled(found.astype(slot.dtype), slot < 0, -1)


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


def _to_slots(x: Array, cells: Array, *, plan: Plan, target: Target, slots: int) -> Array:
    """An empty slot gets any cell. The mask hides it."""
    cells = looked_up(cells, target)
    return moved_as_bits(lambda x: take_rows(x, cells, plan.dims[0]), x, target)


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
    bin_of_cell = looked_up(filled(slot_of_cell // slots, slot_of_cell % slots != 0, -1), target)
    gradient = widen(gather_rows(cotangent, slot_of_cell, dim))
    return (gradient + gather_rows(extra, bin_of_cell, dim)).astype(cotangent.dtype)
