"""Put values back at their flat indices."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._lowering.choice import on_one_device
from poolnn._lowering.coordinates import along
from poolnn._lowering.derivatives import differentiate


def _take(array: Array, indices: Array, dim: int, fill: Any) -> Array:
    others = tuple(d for d in range(array.ndim) if d != dim)
    numbers = lax.GatherDimensionNumbers((), (dim,), (dim,), others, others)
    piece = [1] * array.ndim
    return lax.gather(array, indices[..., None], numbers, piece, mode="fill", fill_value=fill)


def _put(
    scatter: Callable[..., Array], into: Array, indices: Array, values: Array, dim: int
) -> Array:
    others = tuple(d for d in range(into.ndim) if d != dim)
    numbers = lax.ScatterDimensionNumbers((), (dim,), (dim,), others, others)
    return scatter(into, indices[..., None], values, numbers, mode="drop")


def _in_own_block(indices: Array, plan: Plan) -> Array:
    """Whether each plane index lies in the block of one stride at its own position, or nowhere."""
    inside: Any = True
    remaining = indices.astype(jnp.uint32)
    nowhere = remaining >= math.prod(axis.size for axis in plan.axes)
    for axis in reversed(plan.axes):
        block = remaining % axis.size // axis.kernel
        inside &= block == along(axis.dim, axis.count, indices.ndim).astype(block.dtype)
        remaining //= axis.size
    return jnp.all(inside | nowhere)


def _fill_blocks(values: Array, indices: Array, plan: Plan) -> Array:
    """Unpool indices that lie in their own blocks: each cell has just one value to ask."""
    cell: Any = 0
    for axis in plan.axes:
        cell = cell * axis.size + along(axis.dim, axis.size, values.ndim)

    def stretch(array: Array, fill: int) -> Array:
        edges = [(0, 0, 0)] * array.ndim
        for axis in plan.axes:
            array = jnp.repeat(array, axis.kernel, axis.dim)
            edges[axis.dim] = 0, axis.size - array.shape[axis.dim], 0
        return lax.pad(array, jnp.array(fill, array.dtype), edges)

    return jnp.where(stretch(indices, -1) == cell, stretch(values, 0), jnp.zeros((), values.dtype))


def unpool(values: Array, indices: Array, plan: Plan, mode: str, add: bool) -> Array:
    """Undo the pooling that `plan` describes. An index out of range writes nothing."""
    flat_dims = plan.flat_dims(mode)
    dim, stop = flat_dims[0], flat_dims[-1] + 1
    pooled, restored = values.shape, list(values.shape)
    for axis in plan.axes:
        restored[axis.dim] = axis.size
    flat = (*pooled[:dim], math.prod(restored[dim:stop]), *pooled[stop:])

    def flatten(array: Array) -> Array:
        return lax.collapse(array, dim, stop)

    # Each form also returns the indices that were written, which are the ones that get a gradient.
    def scatter(values: Array, indices: Array) -> tuple[Array, Array]:
        sources, targets = flatten(values), flatten(indices)
        if add:
            result = _put(lax.scatter_add, jnp.zeros(flat, values.dtype), targets, sources, dim)
            return result.reshape(restored), indices
        # Which of several writes lasts is up to the device, but which position is highest is not.
        position = lax.broadcasted_iota(targets.dtype, targets.shape, dim)
        last = _put(lax.scatter_max, jnp.full(flat, -1, position.dtype), targets, position, dim)
        written = jnp.where(_take(last, targets, dim, -1) == position, targets, -1)
        return _take(sources, last, dim, 0).reshape(restored), written.reshape(pooled)

    def blocks_if_possible(values: Array, indices: Array) -> Any:
        return lax.cond(
            _in_own_block(indices, plan),
            lambda: (_fill_blocks(values, indices, plan), indices),
            lambda: scatter(values, indices),
        )

    def place(values: Array, indices: Array) -> Any:
        if mode != "plane" or not on_one_device(values) or flat[dim] >= 2**31:
            return scatter(values, indices)
        # The CPU scatters on one thread. Elsewhere the test would cost a sync, or a collective.
        return lax.platform_dependent(values, indices, cpu=blocks_if_possible, default=scatter)

    def forward(values: Array, indices: Array) -> Any:
        result, written = differentiable(values, indices)
        return (result, written), written

    def backward(written: Array, cotangent: Array) -> Array:
        return _take(flatten(cotangent), flatten(written), dim, 0).reshape(pooled)

    if 0 in pooled:
        return jnp.zeros(restored, values.dtype)
    if indices.itemsize > 4:  # A gather may cut a wild index down to 32 bits, and so into range.
        indices = jnp.where((indices >= 0) & (indices < flat[dim]), indices, -1)
    differentiable = differentiate(place, forward, backward, linear=True)
    return differentiable(values, indices)[0]
