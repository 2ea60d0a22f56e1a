"""Axes of symbolic size that may turn out to be empty, as after an unpadded window.

JAX slices and gathers only from an axis that it can prove to hold a cell.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax import Array
from jax.core import max_dim

from poolnn._geometry.sizes import may_be_empty
from poolnn._lowering import slices
from poolnn._lowering.reductions import Sum
from poolnn._lowering.targets import PORTABLE


def not_empty(x: Array, dims: Iterable[int]) -> Array:
    """`x` with one cell of zeros on each of these axes whose symbolic size turns out to be 0."""
    sizes = {dim: x.shape[dim] for dim in dims if may_be_empty(x.shape[dim])}
    edges = {dim: (0, max_dim(size, 1) - size) for dim, size in sizes.items()}
    return slices.pad(Sum(), x, edges, PORTABLE)


def with_other_axes_not_empty(op: Callable[..., Any], pooled: Sequence[int]) -> Callable[..., Any]:
    """Let `op(x, *arrays)` gather, though an axis that it does not pool may be empty.

    The `arrays` have the rank of `x`. An axis of size 1 in them broadcasts, and so stays.
    """

    def run(x: Array, *arrays: Any) -> Any:
        dims = [dim for dim, size in enumerate(x.shape) if dim not in pooled and may_be_empty(size)]

        def cropped(result: Array) -> Array:
            edges = {dim: (0, x.shape[dim] - result.shape[dim]) for dim in dims}
            return slices.pad(Sum(), result, edges, PORTABLE)

        if not dims:
            return op(x, *arrays)
        padded = jax.tree.map(lambda array: not_empty(array, dims), (x, *arrays))
        return jax.tree.map(cropped, op(*padded))

    return run
