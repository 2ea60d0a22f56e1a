"""Put values at flat indices, and read them back. An index out of range points at nothing."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.axes import all_windows, unpooled_shape
from poolnn._geometry.plan import IndexMode, Plan
from poolnn._ops.unpool import blocks
from poolnn._windows.schedule import has_long_rows
from poolnn._xla.derivatives import differentiate
from poolnn._xla.fences import fence
from poolnn._xla.indexing import flattened, gather_rows, scatter_rows, unflattened
from poolnn._xla.precise_sums import sum_by_index
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def unpooled(values: Array, indices: Array, plan: Plan, mode: IndexMode, add: bool) -> Array:
    """`values` at `indices` among zeros. One that is overwritten gets no gradient."""

    def forward(values: Array, indices: Array) -> tuple[tuple[Array, Array], Array]:
        result, written = put(values, indices)
        return (result, written), written

    def backward(written: Array, cotangent: Array) -> Array:
        return Deferred(_take, _put_alone)(cotangent, written, plan=plan, mode=mode, add=add)

    deferred = Deferred(_put, _take_written, unpools=True, finds=_index_dtype)
    function = functools.partial(deferred, plan=plan, mode=mode, add=add)
    put = differentiate(function, forward, backward, linear=True)
    return put(values, indices)[0]


def _index_dtype(plan: Plan) -> DTypeLike:
    return jnp.result_type(int)


def added(
    values: Array,
    indices: Array,
    dims: Sequence[int],
    shape: Sequence[int],
    target: Target,
    most: int | None = None,
) -> Array:
    """The sum of the values at each index, of which there are no more than `most`."""
    sources, targets = flattened(values, dims), flattened(indices, dims)
    rows = math.prod(shape[d] for d in dims)
    return unflattened(sum_by_index(sources, targets, rows, dims[0], target, most), dims, shape)


def _overwritten(
    values: Array, indices: Array, dims: Sequence[int], shape: Sequence[int]
) -> tuple[Array, Array]:
    sources, targets, dim = flattened(values, dims), flattened(indices, dims), dims[0]
    flat = list(sources.shape)
    flat[dim] = math.prod(shape[d] for d in dims)
    # Which of several writes lasts is up to the device, but which position is highest is not.
    position = lax.broadcasted_iota(targets.dtype, targets.shape, dim)
    last = scatter_rows(lax.scatter_max, jnp.full(flat, -1, position.dtype), targets, position, dim)
    written = jnp.where(gather_rows(last, targets, dim, -1) == position, targets, -1)
    result = gather_rows(sources, last, dim, 0)
    return unflattened(result, dims, shape), unflattened(written, dims, values.shape)


def _put(
    values: Array, indices: Array, *, plan: Plan, target: Target, mode: IndexMode, add: bool
) -> tuple[Array, Array]:
    """`values` at `indices` among zeros, and the indices whose values were not overwritten."""
    axes = plan.axes

    def anywhere(most: int | None = None) -> tuple[Array, Array]:
        dims, shape = plan.flat_dims(mode, values.ndim), unpooled_shape(values.shape, axes)
        if add:
            return added(values, indices, dims, shape, target, most), indices
        return _overwritten(values, indices, dims, shape)

    if not (target.is_one_cpu and mode is IndexMode.PLANE and all_windows(axes)):
        return anywhere()
    if values.shape[-1] == 1 and axes[-1].dim == values.ndim - 2:
        # XLA would give the branches' results different layouts, and copy them.
        options: Any = {"plan": replace(plan, channel=None), "mode": mode, "add": add}
        result, written = _put(values[..., 0], indices[..., 0], target=target, **options)
        return result[..., None], written[..., None]

    def overlapping() -> tuple[Array, Array]:
        if add:  # Only a block and its neighbours then reach a cell, so each sum is short.
            fill = functools.partial(anywhere, most=3 ** len(axes))
        elif has_long_rows(axes, values.shape):
            fill = functools.partial(blocks.fill_overlapping, values, indices, axes, target)
        else:
            return anywhere()
        return lax.cond(blocks.hold(indices, axes, overlapping=True), fill, anywhere)

    fill = functools.partial(blocks.fill, values, indices, axes)
    return lax.cond(blocks.hold(indices, axes), fill, overlapping)


def _take(
    array: Array, written: Array, *, plan: Plan, target: Target, mode: IndexMode, add: bool
) -> Array:
    """Only its transpose, which gets the same options, needs `add`."""
    return taken(array, written, plan.flat_dims(mode, array.ndim), target)


def _put_alone(values: Array, written: Array, **options: Any) -> Array:
    """The transpose of `_take`."""
    return _put(values, written, **options)[0]


def _take_written(array: Array, indices: Array, **options: Any) -> Array:
    """The transpose of `_put`."""
    _, written = _put(jnp.zeros_like(array, shape=indices.shape), indices, **options)
    return _take(array, written, **options)


def taken(array: Array, indices: Array, dims: Sequence[int], target: Target) -> Array:
    """The values of `array` at `indices`, and 0 where one points at nothing."""
    found = gather_rows(flattened(array, dims), flattened(indices, dims), dims[0], 0)
    found = unflattened(found, dims, indices.shape)
    # It reads one value at a time, and a pooling's gradient would redo that for each tap.
    return fence(found, target) if target.is_one_cpu else found
