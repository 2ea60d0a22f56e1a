"""Work-arounds that results depend on: without each, XLA gives a wrong or imprecise value.

Each gives its symptom and where it was seen. "JAX 0.10 to 0.12" means every version tried. The
work-arounds that only gain time are in `slow_paths.py`.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import is_fixed
from poolnn._xla.dtypes import lowest
from poolnn._xla.jax_compat import not_inlined
from poolnn._xla.portable import portable_form

LIBRARY_SIZE = 2**15  # The cells of an array that surely goes to a library, even in several shards.


def strided(x: Array, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Array:
    """`lax.slice`, with no stride on an axis of which it keeps just one cell.

    Symptom: if that axis is sharded, the result is wrong or compiling fails. JAX 0.10 to 0.12.
    """
    stop, step = list(stop), list(step)
    for dim, first in enumerate(start):
        if is_fixed(stop[dim] - first, step[dim]) and 0 < stop[dim] - first <= step[dim]:
            stop[dim], step[dim] = first + 1, 1
    return lax.slice(x, start, stop, step)


@portable_form(lax.reduce_max)
def max_with_nan(x: Array, dims: Sequence[int]) -> Array:
    """`x.max(dims)`, and NaN where there is one.

    Symptom: a large `reduce` by plain `max` goes to a library that drops NaN, and on JAX 0.10 so
    does a `reduce_window`. That library is so fast that it pays to use it, and to look for NaN with
    a sum of magnitudes. CPU, JAX 0.10 to 0.12.
    """

    def plain(x: Array) -> Array:
        return lax.reduce_max(x, dims)

    def checked(x: Array) -> Array:
        total = lax.reduce_sum(jnp.abs(x), dims)
        return lax.select(jnp.isnan(total), total, plain(x))

    if not jnp.issubdtype(x.dtype, jnp.floating):
        return plain(x)
    return lax.platform_dependent(x, cpu=checked, default=plain)


def padded_beforehand(
    scatter: Callable[..., Array], x: Array, padding: Sequence[tuple[int, int]]
) -> Array:
    """`scatter(x, padding)`, a `select_and_scatter`, on a copy that is padded with `-inf`.

    Symptom: with padding of its own it may visit a window's cells out of order, so that a later one
    wins a tie. CPU, JAX 0.10 to 0.12. JAX avoids that padding on a GPU too.
    """
    padded = lax.pad(x, lowest(x.dtype), [(before, after, 0) for before, after in padding])
    result = scatter(padded, ((0, 0),) * x.ndim)
    return lax.pad(result, lowest(x.dtype), [(-before, -after, 0) for before, after in padding])


def sum_in_short_chains(x: Array, dims: Sequence[int]) -> Array:
    """`x.sum(dims)`, in a form that XLA adds up as a tree.

    Symptom: a library adds a large real array precisely, but only along neighbouring axes, and only
    if it takes in none of the arithmetic that comes before. A call keeps that out. Any other array
    is cut into blocks of 32 cells on each axis, and a block is one chain. CPU, JAX 0.10 to 0.12.
    """
    is_large = math.prod(filter(is_fixed, x.shape)) >= LIBRARY_SIZE and x.dtype == np.float32
    has_gap = any(x.shape[dim] != 1 for dim in range(dims[0], dims[-1]) if dim not in dims)
    if len(dims) > 1 and (has_gap or not is_large):
        return sum_in_short_chains(sum_in_short_chains(x, dims[-1:]), dims[:-1])
    return not_inlined(lambda x: lax.reduce_sum(x, dims), x)


def within_32_bits(indices: Array, size: int) -> Array:
    """`indices`, with -1 for each that is not below `size`.

    Symptom: a gather cuts a wild 64-bit index down to 32 bits, and so into range. JAX 0.10 to 0.12.
    """
    if indices.itemsize <= 4:
        return indices
    return jnp.where((indices >= 0) & (indices < size), indices, -1)


def suits_shard_map(arrays: object, *sizes: int) -> bool:
    """Whether these arrays and further `sizes` have no symbol in them.

    Symptom: an export whose `shard_map` has a symbolic size crashes when it is called. JAX 0.10 to
    0.12.
    """
    return is_fixed(*sizes) and all(is_fixed(*array.shape) for array in jax.tree.leaves(arrays))
