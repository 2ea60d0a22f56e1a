"""Put values at flat indices, and read them back. An index out of range points at nothing."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.axes import all_windows, unpooled_shape
from poolnn._geometry.plan import IndexMode, Plan
from poolnn._lowering import blocks
from poolnn._lowering.rows import gather_rows, scatter_rows
from poolnn._lowering.scatter_sums import sum_by_index
from poolnn._lowering.schedule import has_long_rows
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence


def _together(dims: Sequence[int]) -> range:
    return range(dims[0], dims[0] + len(dims))


def _flatten(array: Array, dims: Sequence[int]) -> Array:
    """Merge `dims` into one axis, where the first of them was."""
    return lax.collapse(jnp.moveaxis(array, dims, _together(dims)), dims[0], dims[0] + len(dims))


def _unflatten(array: Array, dims: Sequence[int], shape: Sequence[int]) -> Array:
    sizes = [shape[dim] for dim in dims]
    array = array.reshape(*array.shape[: dims[0]], *sizes, *array.shape[dims[0] + 1 :])
    return jnp.moveaxis(array, _together(dims), dims)


def added(
    values: Array,
    indices: Array,
    dims: Sequence[int],
    shape: Sequence[int],
    target: Target,
    most: Any = None,
) -> Array:
    """The sum of the values at each index, of which there are no more than `most`."""
    sources, targets = _flatten(values, dims), _flatten(indices, dims)
    rows = math.prod(shape[d] for d in dims)
    return _unflatten(sum_by_index(sources, targets, rows, dims[0], target, most), dims, shape)


def _overwritten(
    values: Array, indices: Array, dims: Sequence[int], shape: Sequence[int]
) -> tuple[Array, Array]:
    sources, targets, dim = _flatten(values, dims), _flatten(indices, dims), dims[0]
    flat = list(sources.shape)
    flat[dim] = math.prod(shape[d] for d in dims)
    # Which of several writes lasts is up to the device, but which position is highest is not.
    position = lax.broadcasted_iota(targets.dtype, targets.shape, dim)
    last = scatter_rows(lax.scatter_max, jnp.full(flat, -1, position.dtype), targets, position, dim)
    written = jnp.where(gather_rows(last, targets, dim, -1) == position, targets, -1)
    result = gather_rows(sources, last, dim, 0)
    return _unflatten(result, dims, shape), _unflatten(written, dims, values.shape)


def put(
    values: Array, indices: Array, plan: Plan, target: Target, mode: IndexMode, add: bool
) -> tuple[Array, Array]:
    """`values` at `indices` among zeros, and the indices whose values were not overwritten."""
    axes = plan.axes

    def anywhere(most: int | None = None) -> tuple[Array, Array]:
        dims, shape = plan.flat_dims(mode, values.ndim), unpooled_shape(values.shape, axes)
        if add:
            return added(values, indices, dims, shape, target, most), indices
        return _overwritten(values, indices, dims, shape)

    if not (target.serial_scatter and mode is IndexMode.PLANE and all_windows(axes)):
        return anywhere()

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


def take(array: Array, indices: Array, plan: Plan, target: Target, mode: IndexMode) -> Array:
    """The values of `array` at `indices`, and 0 where one points at nothing."""
    dims = plan.flat_dims(mode, array.ndim)
    found = gather_rows(_flatten(array, dims), _flatten(indices, dims), dims[0], 0)
    found = _unflatten(found, dims, indices.shape)
    # It reads one value at a time, and a pooling's gradient would redo that for each tap.
    return fence(found, target) if target.serial_scatter else found
