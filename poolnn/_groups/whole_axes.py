"""Steps over whole axes: a precise sum, a maximum, an end, and the way back to the cells."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.axes import Windows, unpooled_shape, whole
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import cell_numbers
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max, Reduction, Sum, larger
from poolnn._xla.by_index import take_cells
from poolnn._xla.dtypes import filled
from poolnn._xla.empty_axes import not_empty
from poolnn._xla.fences import fence
from poolnn._xla.masks import zero_unless
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def end_cell(x: Array, mask: Array | None, plan: Plan, last: bool = False) -> Array:
    """The first or last cell that counts, or 0. A NaN in another cell does not reach it."""
    x, mask = jax.tree.map(lambda array: not_empty(array, plan.dims), (x, mask))
    sizes = [x.shape[dim] for dim in plan.dims]
    if mask is None:
        for dim, size in zip(plan.dims, sizes, strict=True):
            x = lax.slice_in_dim(x, (size - 1) * last, (size - 1) * last + 1, axis=dim)
        return x
    number = cell_numbers(whole(plan.dims, x.shape), x.ndim)
    score = jnp.where(mask, number + 1 if last else math.prod(sizes) - number, 0)
    return best_cell(x, score, greatest(score, plan.dims), plan.dims, last)


def _by_masked_sum(x: Array, score: Array, best: Array, dims: tuple[int, ...], last: bool) -> Array:
    """A sum in place of the gather, which TFLite cannot do with a symbolic batch."""
    return zero_unless((score > 0) & (score == best), x).sum(dims, keepdims=True).astype(x.dtype)


@portable_form(_by_masked_sum)
def best_cell(x: Array, score: Array, best: Array, dims: tuple[int, ...], last: bool) -> Array:
    """The cell whose score is the `best`, unless that is 0. A score counts cells from one end."""
    count = math.prod(x.shape[dim] for dim in dims)
    found = filled(best - 1 if last else count - best, best == 0, -1)
    return take_cells(x, found, plan=Plan(whole(dims, x.shape)), most=1)


def summed(x: Array, dims: Sequence[int]) -> Array:
    """`x.sum(dims, keepdims=True)`, which would leave the order of a long sum to XLA."""
    return Deferred(_total, _broadcast)(x, plan=Plan(whole(dims, x.shape)))


def greatest(x: Array, dims: Sequence[int]) -> Array:
    """`x.max(dims, keepdims=True)`, but it has no gradient and may drop NaN."""
    plan = Plan(whole(dims, x.shape))
    return Deferred(_merged)(lax.stop_gradient(x), plan=plan, reduction=_Greatest())


def stretched(x: Array, shape: Sequence[int]) -> Array:
    """`broadcast_to(x, shape)`, for an `x` of the same rank, whose gradient is `summed`."""
    dims = [dim for dim, size in enumerate(shape) if x.shape[dim] != size]
    stretch = Deferred(_broadcast, _total, unpools=True)
    return stretch(x, plan=Plan(whole(dims, shape))) if dims else x


def _total(x: Array, *, plan: Plan, target: Target) -> Array:
    return _merged(x, plan=plan, target=target, reduction=Sum())


class _Greatest(Max):
    """Without the tests for NaN, which take as long as the maximum."""

    def merge_in_order(self, earlier: Array, later: Array) -> Array:
        return larger(earlier, later)

    def reduce(self, state: Array, dims: Sequence[int]) -> Array:
        return lax.reduce_max(state, dims)


def _merged(x: Array, *, plan: Plan, target: Target, reduction: Reduction[Array]) -> Array:
    """A CPU pools the axes as windows: it writes out the input of a `reduce`, but not a pass's."""
    sizes = [axis.size for axis in plan.axes]
    if not (target.is_cpu and sizes and is_fixed(*sizes) and all(sizes)):
        return lax.expand_dims(reduction.reduce_precisely(x, plan.dims, target), plan.dims)
    windows = Plan(tuple(Windows.tiling(axis.dim, axis.size, 1) for axis in plan.axes))
    return fence(fold(reduction, x, windows, target), target)


def _broadcast(x: Array, *, plan: Plan, target: Target) -> Array:
    x = fence(x, target) if target.is_cpu else x  # Otherwise it is recomputed for each copy.
    return jnp.broadcast_to(x, unpooled_shape(x.shape, plan.axes))
