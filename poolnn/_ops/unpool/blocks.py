"""Unpool by selects, where each index lies in the block of one stride at its own position.

That holds after pooling without overlap. After windows such as 3 at stride 2, an index may also lie
one cell outside its block. Each way gives the result, and the indices that were not overwritten.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.axes import Windows
from poolnn._geometry.numbering import ravel, unravel
from poolnn._geometry.tables import along, library
from poolnn._windows import gathers
from poolnn._xla.targets import Target


def _margin(axis: Windows) -> int:
    return int(axis.kernel > 1)


def _cells(axes: Sequence[Windows], ndim: int) -> Array:
    return ravel((along(jnp, a.dim, a.size, ndim) for a in axes), [a.size for a in axes])


def _padded(array: Array, fill: int, edges: Iterable[tuple[int, int, int]]) -> Array:
    """Each edge is an axis, an amount before and one after."""
    amounts = [(0, 0, 0)] * array.ndim
    for dim, before, after in edges:
        amounts[dim] = before, after, 0
    return lax.pad(array, jnp.array(fill, array.dtype), amounts)


def hold(indices: Array, axes: Sequence[Windows], overlapping: bool = False) -> Array:
    """Whether each plane index lies in its own block, or nowhere."""
    sizes, unsigned = [axis.size for axis in axes], indices.astype(jnp.uint32)
    inside: Array | bool = True
    for axis, cell in zip(axes, unravel(unsigned, sizes), strict=True):
        start = along(jnp, axis.dim, axis.count, indices.ndim).astype(cell.dtype) * axis.kernel
        margin = overlapping * _margin(axis)
        inside &= cell + margin - start < axis.kernel + 2 * margin  # Below 0, it wraps around.
    return jnp.all(inside | (unsigned >= math.prod(sizes)))


def fill(values: Array, indices: Array, axes: Sequence[Windows]) -> tuple[Array, Array]:
    """Each cell takes its own block's value, if the block's index names it."""

    def stretch(array: Array, fill: int) -> Array:
        for axis in axes:
            array = jnp.repeat(array, axis.kernel, axis.dim)
        return _padded(array, fill, ((a.dim, 0, a.size - array.shape[a.dim]) for a in axes))

    is_here = stretch(indices, -1) == _cells(axes, values.ndim)
    return jnp.where(is_here, stretch(values, 0), jnp.zeros((), values.dtype)), indices


def fill_overlapping(
    values: Array, indices: Array, axes: tuple[Windows, ...], target: Target
) -> tuple[Array, Array]:
    """Each cell asks the blocks of the cells before and after it, and the last write wins."""
    margins, cells = list(map(_margin, axes)), _cells(axes, values.ndim)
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
        edges = ((axis.dim, -step, step) for axis, step in zip(axes, steps, strict=True))
        written = jnp.where(_padded(indices, -1, edges) == indices, -1, written)
    return result, written
