"""Read cells at indices, and its transpose, which sends values back to them.

First and last, quantiles, the top k, the winners of segments, and unpooling share this pair. An
index is flat over the pooled axes, in row-major order. One that is out of range reads 0 and writes
nothing.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.axes import unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import cell_numbers
from poolnn._xla.dtypes import filled, moved_as_bits, widen
from poolnn._xla.empty_axes import not_empty
from poolnn._xla.fences import fence
from poolnn._xla.indexing import flattened, gather_rows, scatter_rows, unflattened
from poolnn._xla.precise_sums import sum_by_index
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def taken(x: Array, index: Array, dims: Sequence[int], target: Target) -> Array:
    cells, flat = not_empty(flattened(x, dims), dims[:1]), flattened(index, dims)
    if cells.shape[dims[0]] == 0:
        shape = [(index if d in dims else x).shape[d] for d in range(x.ndim)]
        return jnp.zeros_like(x, shape=shape)
    found = moved_as_bits(lambda cells: gather_rows(cells, flat, dims[0]), cells, target)
    found = unflattened(found, dims, index.shape)
    # A CPU gathers one value at a time, and whatever reads them might redo that for each tap.
    return fence(found, target) if target.is_one_cpu else found


def added(
    values: Array,
    index: Array,
    dims: Sequence[int],
    shape: Sequence[int],
    target: Target,
    most: int | None = None,
) -> Array:
    """An array of `shape` that sums the values at each index. Up to `most` share an index."""
    sent, flat, dim = flattened(values, dims), flattened(index, dims), dims[0]
    rows = math.prod(shape[d] for d in dims)

    def written(sent: Array) -> Array:
        zeros = jnp.zeros_like(sent, shape=(*sent.shape[:dim], rows, *sent.shape[dim + 1 :]))
        return scatter_rows(lax.scatter, zeros, flat, sent, dim)

    if most == 1:
        return unflattened(moved_as_bits(written, sent, target), dims, shape)
    sums = sum_by_index(widen(sent), flat, rows, dim, target, most)
    return unflattened(sums, dims, shape).astype(values.dtype)


def _take(x: Array, index: Array, *_: Array, plan: Plan, target: Target, most: int | None) -> Array:
    return taken(x, index, plan.dims, target)


def _put(
    values: Array,
    index: Array,
    owners: Array | None = None,
    *,
    plan: Plan,
    target: Target,
    most: int | None,
) -> Array:
    shape = unpooled_shape(values.shape, plan.axes)
    if owners is None and not plan.is_global:
        return added(values, index, plan.dims, shape, target, most)

    def of_owner(array: Array) -> Array:
        return array if owners is None else gather_rows(array, owners, plan.dims[0])

    def selected(values: Array) -> Array:  # Unlike a scatter, this needs no array of zeros first.
        sent = jnp.broadcast_to(of_owner(values), shape)
        cell = cell_numbers(plan.axes, sent.ndim).astype(index.dtype)
        return filled(sent, cell != of_owner(index), 0)

    return moved_as_bits(selected, values, target)


# `most` bounds how many indices name one cell, or is None. If only one output can name each cell,
# as with segments, a third array of `owners` may say which.
take_cells = Deferred(_take, _put)
put_cells = Deferred(_put, _take, unpools=True)
