"""Scatter and gather along one axis, by indices that have the array's rank.

Where the indices have size 1, whole rows move at once. An index out of range points at nothing.
"""

from collections.abc import Callable
from typing import Any

from jax import Array, lax

from poolnn._lowering.portability import is_portable


def _numbers(indices: Array, dim: int) -> tuple[Array, tuple[Any, ...]]:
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


def gather_rows(array: Array, indices: Array, dim: int, fill: Any = 0) -> Array:
    indices, numbers = _numbers(indices, dim)
    piece = [size if d in numbers[0] else 1 for d, size in enumerate(array.shape)]
    gather = lax.GatherDimensionNumbers(*numbers)
    return lax.gather(array, indices, gather, piece, mode="fill", fill_value=fill)


def take_rows(array: Array, indices: Array, dim: int) -> Array:
    """`gather_rows` without its test of each index: one out of range points at the nearest row."""
    if is_portable():  # Converters drop the gather's own clip.
        indices = indices.clip(0, array.shape[dim] - 1)
    indices, numbers = _numbers(indices, dim)
    piece = [size if d in numbers[0] else 1 for d, size in enumerate(array.shape)]
    return lax.gather(array, indices, lax.GatherDimensionNumbers(*numbers), piece, mode="clip")


# A table is `(*batch, rows, channels)`, and indices into it are `(*batch, n)`.
def rows_of(table: Array, indices: Array) -> Array:
    return take_rows(table, indices[..., None], table.ndim - 2)


def merge_into(table: Array, scatter: Callable[..., Array], indices: Array, rows: Array) -> Array:
    return scatter_rows(scatter, table, indices[..., None], rows, table.ndim - 2)


def full_table(like: Array, rows: Any, fill: Any) -> Array:
    return lax.full_like(like, fill, shape=(*like.shape[:-2], rows, like.shape[-1]))
