"""Put values at flat indices, and read them back. An index out of range points at nothing.

A CPU scatters on one thread. So it selects instead if each index lies in the block of one stride at
its own position, as after windows that do not overlap, or one cell outside it, as after 3 at stride
2. Each way gives the result, and the indices that were not overwritten.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.axes import Windows, all_windows, unpooled_shape
from poolnn._geometry.plan import IndexMode, Plan
from poolnn._geometry.sizes import unravel
from poolnn._geometry.tables import along, cell_numbers, library
from poolnn._windows import gathers
from poolnn._windows.schedule import has_long_rows
from poolnn._xla.by_index import added, taken
from poolnn._xla.derivatives import differentiate
from poolnn._xla.indexing import flattened, gather_rows, resized, scatter_rows, unflattened
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def unpooled(values: Array, indices: Array, plan: Plan, mode: IndexMode, add: bool) -> Array:
    """`values` at `indices` among zeros. One that is overwritten gets no gradient."""

    def forward(values: Array, indices: Array) -> tuple[tuple[Array, Array], Array]:
        result, written = put(values, indices)
        return (result, written), written

    def backward(written: Array, cotangent: Array) -> Array:
        return Deferred(_take, _put_alone)(cotangent, written, plan=plan, mode=mode, add=add)

    deferred = Deferred(_put, _take_written, unpools=True, finds=indices.dtype)
    function = functools.partial(deferred, plan=plan, mode=mode, add=add)
    put = differentiate(function, forward, backward, linear=True)
    return put(values, indices)[0]


def _overwritten(
    values: Array, indices: Array, dims: Sequence[int], shape: Sequence[int]
) -> tuple[Array, Array]:
    sources, targets, dim = flattened(values, dims), flattened(indices, dims), dims[0]
    flat = list(sources.shape)
    flat[dim] = math.prod(shape[d] for d in dims)
    # A plain scatter may keep any of several writes. The highest position picks the last one.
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
            fill = functools.partial(_from_near_blocks, values, indices, axes, target)
        else:
            return anywhere()
        return lax.cond(_lie_in_blocks(indices, axes, overlapping=True), fill, anywhere)

    fill = functools.partial(_from_own_block, values, indices, axes)
    return lax.cond(_lie_in_blocks(indices, axes), fill, overlapping)


def _take(
    array: Array, written: Array, *, plan: Plan, target: Target, mode: IndexMode, add: bool
) -> Array:
    """It ignores `add`, which is here because its transpose gets the same options."""
    return taken(array, written, plan.flat_dims(mode, array.ndim), target)


def _put_alone(values: Array, written: Array, **options: Any) -> Array:
    """The transpose of `_take`."""
    return _put(values, written, **options)[0]


def _take_written(array: Array, indices: Array, **options: Any) -> Array:
    """The transpose of `_put`."""
    _, written = _put(jnp.zeros_like(array, shape=indices.shape), indices, **options)
    return _take(array, written, **options)


def _margin(axis: Windows) -> int:
    return int(axis.kernel > 1)


def _lie_in_blocks(indices: Array, axes: Sequence[Windows], overlapping: bool = False) -> Array:
    """Whether each index in range lies in its own block, or if `overlapping` beside it."""
    sizes, unsigned = [axis.size for axis in axes], indices.astype(jnp.uint32)
    inside: Array | bool = True
    for axis, cell in zip(axes, unravel(unsigned, sizes), strict=True):
        start = along(jnp, axis.dim, axis.count, indices.ndim).astype(cell.dtype) * axis.kernel
        margin = overlapping * _margin(axis)
        inside &= cell + margin - start < axis.kernel + 2 * margin  # Below 0, it wraps around.
    return jnp.all(inside | (unsigned >= math.prod(sizes)))


def _from_own_block(values: Array, indices: Array, axes: Sequence[Windows]) -> tuple[Array, Array]:
    """Each cell takes its own block's value, if the block's index names it."""

    def stretch(array: Array, fill: int) -> Array:
        for axis in axes:
            array = jnp.repeat(array, axis.kernel, axis.dim)
        return resized(array, unpooled_shape(array.shape, tuple(axes)), fill)

    is_here = stretch(indices, -1) == cell_numbers(axes, values.ndim)
    return jnp.where(is_here, stretch(values, 0), jnp.zeros((), values.dtype)), indices


def _from_near_blocks(
    values: Array, indices: Array, axes: tuple[Windows, ...], target: Target
) -> tuple[Array, Array]:
    """Each cell asks the blocks of the cells before and after it, and the last write wins."""
    margins, cells = list(map(_margin, axes)), cell_numbers(axes, values.ndim)
    result = jnp.zeros((), values.dtype)
    for steps in itertools.product(*(sorted({-margin, margin}) for margin in margins)):
        asked = [
            ((library(a.size).arange(a.size) + step) // a.kernel).clip(0, a.count - 1)
            for a, step in zip(axes, steps, strict=True)
        ]
        value, index = gathers.at((values, indices), axes, asked, target)
        result = jnp.where(index == cells, value, result)

    written = indices
    neighbours = list(itertools.product(*(range(-margin, margin + 1) for margin in margins)))
    for steps in neighbours[len(neighbours) // 2 + 1 :]:
        edges = [(0, 0, 0)] * indices.ndim
        for axis, step in zip(axes, steps, strict=True):
            edges[axis.dim] = -step, step, 0
        later = lax.pad(indices, jnp.array(-1, indices.dtype), edges)
        written = jnp.where(later == indices, -1, written)
    return result, written
