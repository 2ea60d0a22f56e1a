"""One pass that reads windows through `gather`.

It serves adaptive bins, which no slice can follow, and the CPU: a clamped index keeps the loop over
channels free of the branches that a `pad` puts there, so that it vectorizes.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Axes, Bins, cells
from poolnn._lowering.coordinates import (
    Links,
    cells_of_windows,
    clamps_into_window,
    windows_of_cells,
)
from poolnn._lowering.reductions import Argmax, Max, Reduction, State

MAX_UNROLLED = 32


def _row(links: Links, index: Array) -> Links:
    take = functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
    return Links(*(take(table, index) for table in links))


@dataclass(frozen=True)
class Gathers:
    """`on_one_cpu` allows what suits only that: merged batch axes, and twin results."""

    on_one_cpu: bool

    def _join(self, axes: Axes, links: Sequence[Links], sizes: Sequence[int]) -> Links:
        """Combine the axes' links into row-major tables of shape `(neighbours, *results)`."""
        neighbours, results = zip(*(link.source.shape for link in links), strict=True)

        def table(array: Array, index: int) -> Array:
            grid = lax.broadcast_in_dim(array, neighbours + results, (index, len(axes) + index))
            return grid.reshape(-1, *results)

        source: Any = 0
        cell: Any = 0
        exists: Any = True
        for index, (axis, link, size) in enumerate(zip(axes, links, sizes, strict=True)):
            source = source * size + table(jnp.clip(link.source, 0, size - 1), index)
            cell = cell * axis.kernel + table(link.tap, index)
            exists = exists & table(link.exists, index)
        tables = source, cell.astype(np.min_scalar_type(cells(axes))), exists
        # On the CPU, looking a table up costs less than working it out again for every pixel.
        return Links(*(map(lax.optimization_barrier, tables) if self.on_one_cpu else tables))

    def _take(self, array: Array, axes: Axes, source: Array) -> Array:
        """Replace the pooled axes by those of `source`, a flat index into them."""
        lead, trail = array.shape[: axes[0].dim], array.shape[axes[-1].dim + 1 :]
        plane = math.prod(array.shape[axes[0].dim : axes[-1].dim + 1])
        if self.on_one_cpu:  # XLA would move the indexed axis to the front, and copy it back.
            starts = jnp.arange(math.prod(lead)).reshape(lead + (1,) * source.ndim) * plane
            source, lead = starts + jnp.expand_dims(source, range(len(lead))), ()
            plane *= starts.size
        rows = array.reshape(*lead, plane, *trail).at[*[slice(None)] * len(lead), source]
        return rows.get(mode="promise_in_bounds", wrap_negative_indices=False)

    def _read(
        self, reduction: Reduction, state: State, axes: Axes, links: Links, span: int, mask: bool
    ) -> State:
        """Read one neighbour of every result, or a stack of them ahead of the pooled axes."""
        view = tuple(self._take(array, axes, links.source) for array in state)
        others = [*range(axes[0].dim), *range(axes[0].dim + links.tap.ndim, view[0].ndim)]
        first = jnp.expand_dims(links.tap.astype(int) * span, others)
        view = reduction.through_tap(view, first, span)
        return reduction.where(jnp.expand_dims(links.exists, others), view) if mask else view

    def fold(self, reduction: Reduction, state: State, axes: Axes, span: int) -> State:
        """Merge the cells of each window."""
        links = self._join(axes, [cells_of_windows(a) for a in axes], [a.size for a in axes])
        mask = any(isinstance(axis, Bins) or axis.padded for axis in axes)
        if isinstance(reduction, Max | Argmax) and all(map(clamps_into_window, axes)):
            mask = False  # Reading a cell twice changes no maximum.
        read = functools.partial(self._read, reduction, state, axes, span=span, mask=mask)
        if len(links.source) > MAX_UNROLLED:
            return reduction.reduce(read(links), [axes[0].dim])
        taps = range(len(links.source))
        if not (self.on_one_cpu and isinstance(reduction, Argmax)):
            return reduction.merge_taps(lambda tap: read(_row(links, tap)), taps)

        def read_twice(tap: Array) -> State:
            # Copy the indices, not the results: XLA fuses no gather into a broadcast.
            return read(Links(*(lax.broadcast(table, [2]) for table in _row(links, tap))))

        return reduction.merge_twins(reduction.merge_taps(read_twice, taps), axes[0].dim)

    def spread(self, reduction: Reduction, state: State, axes: Axes, span: int) -> State:
        """Merge, for each cell, the windows that cover it."""
        links = self._join(axes, [windows_of_cells(a) for a in axes], [a.count for a in axes])
        read = functools.partial(self._read, reduction, state, axes, span=span, mask=True)
        if len(links.source) <= MAX_UNROLLED:
            return reduction.merge_taps(lambda n: read(_row(links, n)), range(len(links.source)))
        # Forward mode has to transpose this, which rules out `reduce`: merge halves instead.
        stack = tuple(jnp.moveaxis(array, axes[0].dim, 0) for array in read(links))
        while half := len(stack[0]) // 2:
            low, high, odd = zip(*(jnp.split(a, [half, 2 * half]) for a in stack), strict=True)
            stack = tuple(map(jnp.concatenate, zip(reduction.merge(low, high), odd, strict=True)))
        return tuple(array[0] for array in stack)
