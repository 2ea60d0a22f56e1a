"""Sums and averages, of each window or over whole axes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from poolnn._geometry.axes import Bins, Windows, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import divisors, library
from poolnn._lowering.portability import replaceable
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.quotients import divide, divide_last
from poolnn._lowering.targets import Target
from poolnn._lowering.windows.execute import fold, spread
from poolnn._lowering.windows.reductions import Sum
from poolnn._lowering.windows.schedule import has_long_rows
from poolnn._lowering.xla_workarounds import fence

MAX_COUNTS = 2**14  # The largest constant table of counts. A computed one costs a GPU a kernel.


def _sum(x: Array, *, plan: Plan, target: Target) -> Array:
    # For 16 bits XLA's own order is precise enough, and any other would write out the widened `x`.
    return fold(Sum(), x, plan, replace(target, reduces_in_trees=True) if plan.narrow else target)


def _sum_gradient(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    return spread(Sum(), cotangent, plan, target)


window_sum = Deferred(_sum, _sum_gradient)


@replaceable
def window_average(x: Array, mask: Array | None, plan: Plan, include_padding: bool) -> Array:
    """Each window's average, or 0. `x` holds zeros where the mask hides it."""
    count = _count(mask, plan, x.ndim, include_padding, jnp.finfo(x.dtype).dtype)
    count = count.clip(min=1).astype(x.dtype)
    slides = all(isinstance(axis, Windows) and axis.stride == 1 for axis in plan.axes)
    if slides and count.ndim == 0:  # The output is as large as the input.
        return divide_last(lambda x: window_sum(x, plan=plan), x, count)
    return divide(window_sum(x, plan=plan), count)


def _count(mask: Array | None, plan: Plan, ndim: int, padding: bool, dtype: DTypeLike) -> Array:
    if mask is None:
        return window_sizes(plan, ndim, padding, dtype)
    kept = window_sum(mask.astype(jnp.int32), plan=plan).astype(dtype)
    if not padding:
        return kept
    return kept + (window_sizes(plan, ndim, True, dtype) - window_sizes(plan, ndim, False, dtype))


@replaceable
def window_sizes(plan: Plan, ndim: int, include_padding: bool, dtype: DTypeLike) -> Array:
    xp = library(math.prod(axis.count for axis in plan.axes), MAX_COUNTS)
    return divisors(plan.axes, ndim, include_padding, dtype, xp)


def summed(x: Array, dims: Sequence[int]) -> Array:
    """`x.sum(dims, keepdims=True)`, which would leave the order of a long sum to XLA."""
    return Deferred(_total, _broadcast)(x, plan=_whole(dims, x.shape))


def stretched(x: Array, shape: Sequence[int]) -> Array:
    """`broadcast_to(x, shape)`, for an `x` of the same rank, with such a sum as its gradient."""
    dims = [dim for dim, size in enumerate(shape) if x.shape[dim] != size]
    stretch = Deferred(_broadcast, _total, unpools=True)
    return stretch(x, plan=_whole(dims, shape)) if dims else x


def _whole(dims: Sequence[int], shape: Sequence[int]) -> Plan:
    return Plan(tuple(Bins(dim, shape[dim], 1) for dim in dims))


def _total(x: Array, *, plan: Plan, target: Target) -> Array:
    sizes = [axis.size for axis in plan.axes]
    if target.gathers_rows and target.streams and has_long_rows(plan.axes, x.shape):
        axes = tuple(map(Windows.tiling, plan.dims, sizes, [1] * len(sizes)))
        return fence(fold(Sum(), x, replace(plan, axes=axes), target), target)
    return jnp.expand_dims(Sum().reduce_precisely(x, plan.dims, target), plan.dims)


def _broadcast(x: Array, *, plan: Plan, target: Target) -> Array:
    x = fence(x, target) if target.branchless else x  # or a CPU would compute it for each copy
    return jnp.broadcast_to(x, unpooled_shape(x.shape, plan.axes))
