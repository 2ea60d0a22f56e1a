"""One pass that reads windows on adjacent axes through `gather`.

It serves adaptive bins, which no slice can follow, windows that are mostly padding, and the CPU: a
clamped index keeps the loop over channels free of the branches that a `pad` puts there.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Axes
from poolnn._geometry.numbering import ravel
from poolnn._geometry.tables import (
    Links,
    cells_of_windows,
    clamps_into_window,
    windows_of_cells,
)
from poolnn._lowering import xla_workarounds
from poolnn._lowering.reductions import Reduction, State, shape_of
from poolnn._lowering.targets import Target

MAX_UNROLLED = 32
# Constant tables are joined into one of up to this size, which spares XLA three loops to compile.
MAX_JOINED = 2**14


def _join(axes: Axes, links: Sequence[Links], sizes: Sequence[int], target: Target) -> Links:
    """Combine the axes' links into row-major tables of shape `(neighbours, *results)`."""
    neighbours, results = zip(*(link.source.shape for link in links), strict=True)
    are_constant = all(isinstance(link.source, np.ndarray) for link in links)
    xp: Any = np if are_constant and math.prod(neighbours + results) <= MAX_JOINED else jnp

    def on_grid(index: int, table: Array) -> Array:
        others = [dim for dim in range(2 * len(axes)) if dim % len(axes) != index]
        grid: Array = xp.broadcast_to(xp.expand_dims(table, others), neighbours + results)
        return grid.reshape(-1, *results)

    sources, numbers, exists = (
        [on_grid(*each) for each in enumerate(tables)] for tables in zip(*links, strict=True)
    )
    number_dtype = np.min_scalar_type(sum(axis.number(axis.kernel - 1) for axis in axes))
    joined = Links(
        ravel(sources, sizes),
        functools.reduce(xp.add, numbers).astype(number_dtype),
        functools.reduce(xp.logical_and, exists),
    )
    return Links(*(xla_workarounds.looked_up(table, target) for table in joined))


def _rows(links: Links) -> list[Links]:
    return [Links(*row) for row in zip(*links, strict=True)]


def _take(array: Array, axes: Axes, source: Array, target: Target) -> Array:
    """Replace the pooled axes by those of `source`, a flat index into them."""
    planes = lax.collapse(array, axes[0].dim, axes[-1].dim + 1)
    planes, dim, source = xla_workarounds.with_batch_merged(planes, axes[0].dim, source, target)
    kept = (*range(dim), *range(dim + source.ndim, source.ndim + planes.ndim - 1))
    numbers = lax.GatherDimensionNumbers(kept, (dim,), (dim,))
    piece = (*planes.shape[:dim], 1, *planes.shape[dim + 1 :])
    indices = lax.expand_dims(source, [source.ndim])
    return lax.gather(planes, indices, numbers, piece, mode="promise_in_bounds")


def _reader(
    reduction: Reduction[State], state: State, axes: Axes, target: Target, masked: bool
) -> Callable[[Links], State]:
    def read(links: Links) -> State:
        """Read one neighbour of every result, or a stack of them ahead of the pooled axes."""
        view = jax.tree.map(lambda a: _take(a, axes, jnp.asarray(links.source), target), state)
        dim = axes[0].dim
        others = [*range(dim), *range(dim + links.number.ndim, len(shape_of(view)))]
        view = reduction.through_tap(view, lax.expand_dims(links.number, others), axes[-1].span)
        return reduction.where(lax.expand_dims(links.exists, others), view) if masked else view

    return read


def fold(reduction: Reduction[State], state: State, axes: Axes, target: Target) -> State:
    """Merge the cells of each window."""
    links = _join(axes, [cells_of_windows(a) for a in axes], [a.size for a in axes], target)
    rereads = reduction.traits.idempotent and all(map(clamps_into_window, axes))
    masked = any(axis.padded for axis in axes) and not rereads
    read = _reader(reduction, state, axes, target, masked)
    if len(links.source) > MAX_UNROLLED:
        return reduction.reduce(read(links), [axes[0].dim])

    def search(prepare: Callable[[Links], Links]) -> State:
        return reduction.merge_taps(lambda row: read(prepare(row)), _rows(links))

    if reduction.traits.numbered:
        return xla_workarounds.gathered_in_one_loop(search, axes[0].dim, target)
    return reduction.merge_taps(read, _rows(links))


def spread(reduction: Reduction[State], state: State, axes: Axes, target: Target) -> State:
    """Merge, for each cell, the windows that cover it."""
    links = _join(axes, [windows_of_cells(a) for a in axes], [a.count for a in axes], target)
    read = _reader(reduction, state, axes, target, masked=True)
    if len(links.source) <= MAX_UNROLLED:
        return reduction.merge_taps(read, _rows(links))
    # Forward mode has to transpose this, which rules out `reduce`: merge halves instead.
    stack: Any = jax.tree.map(lambda array: jnp.moveaxis(array, axes[0].dim, 0), read(links))
    while half := shape_of(stack)[0] // 2:
        low, high, odd = (
            _part(stack, *ends) for ends in [(0, half), (half, 2 * half), (2 * half, None)]
        )
        stack = jax.tree.map(lambda *parts: jnp.concatenate(parts), reduction.merge(low, high), odd)
    return jax.tree.map(lambda array: array[0], stack)


def _part(stack: State, start: int, stop: int | None) -> State:
    return jax.tree.map(lambda array: array[start:stop], stack)
