"""Sum and average pooling."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows
from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import divisors, library
from poolnn._lowering import plain
from poolnn._lowering.deferred import deferred_pair
from poolnn._lowering.derivatives import with_transpose
from poolnn._lowering.dtypes import inexact, widen
from poolnn._lowering.execute import fold, spread
from poolnn._lowering.portability import is_portable
from poolnn._lowering.quotients import divide, divide_last
from poolnn._lowering.reductions import Sum
from poolnn._lowering.targets import Target
from poolnn._ops.compiled import compiled
from poolnn._ops.pooling import Pooling, WindowCall, zero_unless
from poolnn._ops.weights import Shares, as_weights
from poolnn._options.arrays import check_in_float_range
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import AdaptiveRegions, GlobalRegions, OutputSize, Regions
from poolnn._options.signatures import documented, takes

MAX_COUNTS = 2**14  # The largest constant table of counts. A computed one costs a GPU a kernel.


@dataclass(eq=False, repr=False, kw_only=True)
class AverageOptions:
    count_include_pad: bool = False
    divisor: float | None = None


@dataclass(eq=False, repr=False)
class _AverageCall(AverageOptions, WindowCall):
    pass


@takes(WindowCall)
def sum_pool(call: WindowCall) -> Array:
    """The sum of each window. Integers widen as in `jnp.sum`.

    >>> poolnn.sum_pool(jnp.array([1, 5, 3, 2]).reshape(1, 4, 1), 2).ravel().tolist()
    [6, 5]
    """
    return total(call.windows("sum_pool"))(call.x, call.mask)


@takes(_AverageCall)
def avg_pool(call: _AverageCall) -> Array:
    """The average of each window, summed in at least float32.

    >>> x = jnp.array([3.0, 6.0, 9.0, 12.0]).reshape(1, 4, 1)
    >>> poolnn.avg_pool(x, 3, 2, padding=1, ceil_mode=True).ravel().tolist()
    [4.5, 9.0, 12.0]
    """
    pooling = average(call.windows("avg_pool"), call.count_include_pad, call.divisor)
    return pooling(call.x, call.mask)


@documented
def global_sum_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The sum over the spatial axes. Integers widen as in `jnp.sum`.

    >>> poolnn.global_sum_pool(jnp.array([1, 3, 100]), mask=[1, 1, 0], axis=0).tolist()
    4
    """
    layout = Layout.parse("global_sum_pool", data_format, spatial_dims, axis)
    return total(GlobalRegions.parse(layout, keepdims))(x, mask)


@documented
def global_avg_pool(
    x: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The average over the spatial axes or, with weights, `sum(weights * x) / sum(weights)`.

    >>> x = jnp.array([1.0, 3.0, 100.0]).reshape(1, 3, 1)
    >>> poolnn.global_avg_pool(x, mask=jnp.array([[True, True, False]])).tolist()
    [[2.0]]
    """
    layout = Layout.parse("global_avg_pool", data_format, spatial_dims, axis)
    return average(GlobalRegions.parse(layout, keepdims))(x, mask, weights=weights)


@documented
def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The average of each of `adaptive_max_pool`'s bins.

    >>> x = jnp.array([1.0, 2.0, 3.0, 4.0, 10.0]).reshape(1, 5, 1)
    >>> poolnn.adaptive_avg_pool(x, 3).ravel().tolist()
    [1.5, 3.0, 7.0]
    """
    layout = Layout.parse("adaptive_avg_pool", data_format, spatial_dims, axis)
    return average(AdaptiveRegions.parse(layout, output_size))(x, mask)


def total(regions: Regions) -> Pooling[Array]:
    return Pooling(regions, _total, takes_complex=True)


def average(
    regions: Regions, count_include_pad: object = False, divisor: object = None
) -> Pooling[Array]:
    check = regions.layout.check
    include_padding = check.flag("count_include_pad", count_include_pad)
    fixed = None if divisor is None else check.positive("divisor", divisor, finite=True)

    def op(x: Array, mask: Array | None, plan: Plan, weights: Any = None) -> Array:
        if weights is not None:
            return _weighted(x, mask, as_weights(check, weights, x.shape, plan), plan=plan)
        if fixed is not None:
            check_in_float_range(check, "divisor", fixed, x)
        counts_padding = include_padding or plan.zeros
        return _average(x, mask, plan=plan, include_padding=counts_padding, divisor=fixed)

    return Pooling(regions, op, takes_complex=True)


@compiled
def _total(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    x = x.astype(jnp.zeros(0, x.dtype).sum().dtype)
    return window_sum(zero_unless(mask, widen(x)), plan).astype(x.dtype)


@compiled
def _average(
    x: Array, mask: Array | None, *, plan: Plan, include_padding: bool, divisor: float | None
) -> Array:
    x = inexact(x)
    wide = zero_unless(mask, widen(x))
    if divisor is not None:
        return divide(window_sum(wide, plan), np.array(divisor, wide.dtype)).astype(x.dtype)
    as_one_node = is_portable() and mask is None
    if as_one_node and (mean := plain.average(wide, plan, include_padding)) is not None:
        return mean.astype(x.dtype)
    count = _count(mask, plan, x.ndim, include_padding, jnp.finfo(wide.dtype).dtype)
    count = count.clip(min=1).astype(wide.dtype)
    slides = all(isinstance(axis, Windows) and axis.stride == 1 for axis in plan.axes)
    if slides and count.ndim == 0 and not is_portable():  # The output is as large as the input.
        return divide_last(lambda x: window_sum(x, plan), wide, count).astype(x.dtype)
    return divide(window_sum(wide, plan), count).astype(x.dtype)


@compiled
def _weighted(x: Array, mask: Array | None, weights: Any, *, plan: Plan) -> Array:
    x = inexact(x)
    shares = Shares.of(weights, mask, plan.dims, widen(x).dtype)
    return shares.mean(zero_unless(mask, widen(x)), plan.dims).astype(x.dtype)


def _count(mask: Array | None, plan: Plan, ndim: int, include_padding: bool, dtype: Any) -> Any:
    def by_geometry(include_padding: bool) -> Any:
        entries = math.prod(axis.count for axis in plan.axes)
        xp = np if is_portable() else library(entries, MAX_COUNTS)
        return divisors(plan.axes, ndim, include_padding, dtype, xp)

    if mask is None:
        return by_geometry(include_padding)
    kept = window_sum(mask.astype(jnp.int32), plan).astype(dtype)
    return kept + (by_geometry(True) - by_geometry(False)) if include_padding else kept


def window_sum(x: Array, plan: Plan) -> Array:
    """Each window's sum."""
    there, back = (functools.partial(each, plan=plan) for each in (_sum, _sum_gradient))
    return with_transpose(there, back)(x, None)


def _fold_sum(x: Array, *, plan: Plan, target: Target) -> Array:
    # For 16 bits XLA's own order is precise enough, and any other would write out the widened `x`.
    return fold(Sum(), x, plan, replace(target, reduces_in_trees=True) if plan.narrow else target)


def _spread_sum(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    return spread(Sum(), cotangent, plan, target)


_sum, _sum_gradient = deferred_pair(_fold_sum, _spread_sum)
