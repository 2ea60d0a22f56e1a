"""Axes of symbolic size that may turn out to be empty, as after an unpadded window.

JAX slices and gathers only from an axis that it can prove to hold a cell.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import jax
from jax import Array
from jax.core import max_dim

from poolnn._geometry.sizes import is_fixed, may_be_empty
from poolnn._xla.indexing import resized
from poolnn._xla.portable import portable_form, unchanged

Result = TypeVar("Result")


def _with_sizes(x: Array, sizes: dict[int, int]) -> Array:
    return resized(x, [sizes.get(dim, size) for dim, size in enumerate(x.shape)])


def not_empty(x: Array, dims: Iterable[int]) -> Array:
    """`x` with one cell of zeros on each of these axes whose symbolic size turns out to be 0."""
    return _with_sizes(x, {d: max_dim(x.shape[d], 1) for d in dims if may_be_empty(x.shape[d])})


def with_room(x: Array, dims: Iterable[int]) -> Array:
    """`x` padded to 2 cells on symbolic axes. Otherwise JAX cannot bound their product."""
    return _with_sizes(x, {d: max_dim(x.shape[d], 2) for d in dims if not is_fixed(x.shape[d])})


@portable_form(unchanged)  # TFLite cannot pad by a symbolic amount.
def with_other_axes_not_empty(
    op: Callable[..., Result], pooled: Sequence[int]
) -> Callable[..., Result]:
    """Let `op(x, *arrays)` gather, though an axis that it does not pool may be empty.

    The `arrays` have the rank of `x`. An axis of size 1 in them broadcasts, and so stays.
    """

    def run(x: Array, *arrays: object) -> Result:
        dims = [dim for dim, size in enumerate(x.shape) if dim not in pooled and may_be_empty(size)]

        def cropped(result: Array) -> Array:
            return _with_sizes(result, {dim: x.shape[dim] for dim in dims})

        if not dims:
            return op(x, *arrays)
        padded = jax.tree.map(lambda array: not_empty(array, dims), (x, *arrays))
        return jax.tree.map(cropped, op(*padded))

    return run
