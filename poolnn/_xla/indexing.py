"""Pad and flatten arrays, and scatter and gather along one axis.

Indices have the array's rank. Where they have size 1, whole rows move at once. An index out of
range points at nothing.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.sizes import is_fixed, ravel
from poolnn._xla import jax2onnx_plugin
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import fence
from poolnn._xla.portable import portable_form
from poolnn._xla.targets import Target


def _pad_then_slice(array: Array, fill: ArrayLike, amounts: Sequence[tuple[int, int]]) -> Array:
    """With a symbolic batch, jax2onnx fails on `lax.pad`, and TFLite on a negative amount."""
    if not is_fixed(*itertools.chain(*amounts)):
        pad = jax2onnx_plugin.pad if jax2onnx_plugin.is_converting() else pad_or_crop.general
        return pad(array, fill, amounts)
    added, cut = np.maximum(amounts, 0), np.maximum(np.negative(amounts), 0).T.tolist()
    if added.any():
        array = jnp.pad(array, added.tolist(), constant_values=fill)
    stop = list(map(operator.sub, array.shape, cut[1]))
    return lax.slice(array, cut[0], stop) if np.any(cut) else array


@portable_form(_pad_then_slice)
def pad_or_crop(array: Array, fill: ArrayLike, amounts: Sequence[tuple[int, int]]) -> Array:
    """Each axis has an amount before and one after. A negative one crops."""
    return lax.pad(array, fill, [(*pair, 0) for pair in amounts])


def resized(array: Array, shape: Sequence[int], fill: Any = 0) -> Array:
    """Pad or crop the end of each axis, to give `shape`."""
    if array.shape == tuple(shape):
        return array
    fill = np.array(fill, array.dtype) if is_fixed(fill) else jnp.asarray(fill, array.dtype)
    return pad_or_crop(
        array, fill, [(0, n - old) for n, old in zip(shape, array.shape, strict=True)]
    )


def lengthened(array: Array, dim: int, size: int, fill: ArrayLike) -> Array:
    """Pad the end of `dim` to `size`, with a `fill` of the array's dtype that may be traced."""
    added = [(0, (size - n) * (d == dim), 0) for d, n in enumerate(array.shape)]
    return lax.pad(array, fill, added)


def _together(dims: Sequence[int]) -> range:
    return range(dims[0], dims[0] + len(dims))


def flattened(array: Array, dims: Sequence[int]) -> Array:
    """Merge `dims` into one axis, where the first of them was."""
    return lax.collapse(jnp.moveaxis(array, dims, _together(dims)), dims[0], dims[0] + len(dims))


def unflattened(array: Array, dims: Sequence[int], shape: Sequence[int]) -> Array:
    """Undo `flattened`, into the sizes that `shape` has on `dims`."""
    sizes = [shape[dim] for dim in dims]
    array = array.reshape(*array.shape[: dims[0]], *sizes, *array.shape[dims[0] + 1 :])
    return jnp.moveaxis(array, _together(dims), dims)


def _numbers(indices: Array, dim: int) -> tuple[Array, tuple[tuple[int, ...], ...]]:
    """The indices without their shared axes, and the dimension numbers of either operation."""
    shared = tuple(d for d, size in enumerate(indices.shape) if size == 1 and d != dim)
    own = [d for d in range(indices.ndim) if d not in shared]
    batch = tuple(d for d in own if d != dim)
    numbers = shared, (dim,), (dim,), batch, tuple(map(own.index, batch))
    return indices.squeeze(shared)[..., None], numbers


def scatter_rows(
    scatter: Callable[..., Array], into: Array, indices: Array, values: Array, dim: int
) -> Array:
    indices, numbers = _numbers(indices, dim)
    return scatter(into, indices, values, lax.ScatterDimensionNumbers(*numbers), mode="drop")


def _test_and_take(array: Array, indices: Array, dim: int, fill: int = 0) -> Array:
    """Converters drop the gather's own test, so an index out of range would wrap or fail."""
    is_outside = (indices < 0) | (indices >= array.shape[dim])
    return filled(take_rows(array, indices, dim), is_outside, fill)


@portable_form(_test_and_take)
def gather_rows(array: Array, indices: Array, dim: int, fill: int = 0) -> Array:
    indices, numbers = _numbers(indices, dim)
    piece = [size if d in numbers[0] else 1 for d, size in enumerate(array.shape)]
    gather = lax.GatherDimensionNumbers(*numbers)
    return lax.gather(array, indices, gather, piece, mode="fill", fill_value=fill)


def _clip_and_take(array: Array, indices: Array, dim: int) -> Array:
    """Converters drop the gather's own clip."""
    return take_rows.general(array, indices.clip(0, array.shape[dim] - 1), dim)


@portable_form(_clip_and_take)
def take_rows(array: Array, indices: Array, dim: int) -> Array:
    """`gather_rows` without its test of each index: one out of range points at the nearest row."""
    indices, numbers = _numbers(indices, dim)
    piece = [size if d in numbers[0] else 1 for d, size in enumerate(array.shape)]
    return lax.gather(array, indices, lax.GatherDimensionNumbers(*numbers), piece, mode="clip")


def rows_of(table: Array, indices: Array) -> Array:
    """`take_rows` of a table `(*batch, rows, channels)`, at indices `(*batch, n)`."""
    return take_rows(table, indices[..., None], table.ndim - 2)


def add_rows(into: Array, indices: Array, values: Array, dim: int, target: Target) -> Array:
    """`scatter_rows` that adds. One CPU gets a 2-D table, and a single index for each row of it.

    In any other form, it would first copy the values, and write out all coordinates of each.
    """
    own = max(d for d, size in enumerate(indices.shape) if size != 1 or d == dim) + 1
    if not target.is_one_cpu or indices.shape[:own] != values.shape[:own]:
        return scatter_rows(lax.scatter_add, into, indices, values, dim)
    if own > 1:
        places = [lax.broadcasted_iota(np.int32, indices.shape, d) for d in range(own)]
        places[dim] = indices.astype(np.int32)
        is_outside = (indices < 0) | (indices >= into.shape[dim])
        # Fused with the reshape below, each index would cost a division.
        indices = fence(filled(ravel(places, into.shape[:own]), is_outside, -1), target)
    table = into.reshape(math.prod(into.shape[:own]), math.prod(into.shape[own:]))
    rows = values.reshape(indices.size, 1, table.shape[1])
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0,))
    table = lax.scatter_add(table, indices.reshape(-1, 1), rows, numbers, mode="drop")
    return table.reshape(into.shape)
