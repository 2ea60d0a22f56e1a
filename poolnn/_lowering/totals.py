"""A sum over whole axes and its transpose, a broadcast, with the precision of `long_sums.py`.

`x.sum` and NumPy's broadcasting would leave the order of a sum, or of a gradient's, to XLA.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.axes import Bins, Windows, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering.deferred import deferred_pair
from poolnn._lowering.execute import fold
from poolnn._lowering.reductions import Sum
from poolnn._lowering.schedule import has_long_rows
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import fence


def summed(x: Array, dims: Sequence[int]) -> Array:
    """`x.sum(dims, keepdims=True)`."""
    result: Array = _sum(x, plan=_whole(dims, x.shape))
    return result


def stretched(x: Array, shape: Sequence[Any]) -> Array:
    """`jnp.broadcast_to(x, shape)`, for an `x` of the same rank."""
    dims = [dim for dim, size in enumerate(shape) if x.shape[dim] != size]
    return _stretch(x, plan=_whole(dims, shape)) if dims else x


def _whole(dims: Sequence[int], shape: Sequence[Any]) -> Plan:
    return Plan(tuple(Bins(dim, shape[dim], 1) for dim in dims), channel=None)


def total(x: Array, *, plan: Plan, target: Target) -> Array:
    sizes = [axis.size for axis in plan.axes]
    if target.gathers_rows and target.streams and has_long_rows(plan.axes, x.shape):
        axes = tuple(map(Windows.tiling, plan.dims, sizes, [1] * len(sizes)))
        return fence(fold(Sum(), x, replace(plan, axes=axes), target), target)
    return jnp.expand_dims(Sum().reduce_precisely(x, plan.dims, target), plan.dims)


def broadcast(x: Array, *, plan: Plan, target: Target) -> Array:
    x = fence(x, target) if target.branchless else x  # or a CPU would compute it for each copy
    return jnp.broadcast_to(x, unpooled_shape(x.shape, plan.axes))


_sum, _stretch = deferred_pair(total, broadcast)
