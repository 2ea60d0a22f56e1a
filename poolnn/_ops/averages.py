"""Sum and average pooling."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.dtypes import inexact, widen
from poolnn._lowering.families.sums import window_average, window_sum
from poolnn._lowering.masks import zero_unless
from poolnn._lowering.quotients import divide
from poolnn._ops.pooling import Pooling, WindowCall
from poolnn._ops.weights import Shares, as_weights
from poolnn._options.arrays import check_in_float_range
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import AdaptiveRegions, GlobalRegions, OutputSize, Regions
from poolnn._options.signatures import documented, takes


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

    def op(x: Array, mask: Array | None, plan: Plan, weights: ArrayLike | None = None) -> Array:
        if (checked := as_weights(check, weights, x.shape, plan)) is not None:
            return _weighted(x, mask, checked, plan=plan)
        if fixed is not None:
            check_in_float_range(check, "divisor", fixed, x)
        counts_padding = include_padding or plan.zeros
        return _average(x, mask, plan=plan, include_padding=counts_padding, divisor=fixed)

    return Pooling(regions, op, takes_complex=True)


@compiled
def _total(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    x = x.astype(jnp.zeros(0, x.dtype).sum().dtype)
    return window_sum(zero_unless(mask, widen(x)), plan=plan).astype(x.dtype)


@compiled
def _average(
    x: Array, mask: Array | None, *, plan: Plan, include_padding: bool, divisor: float | None
) -> Array:
    x = inexact(x)
    wide = zero_unless(mask, widen(x))
    if divisor is not None:
        return divide(window_sum(wide, plan=plan), np.array(divisor, wide.dtype)).astype(x.dtype)
    return window_average(wide, mask, plan, include_padding).astype(x.dtype)


@compiled
def _weighted(x: Array, mask: Array | None, weights: Array, *, plan: Plan) -> Array:
    x = inexact(x)
    shares = Shares.of(weights, mask, plan.dims, widen(x).dtype)
    return shares.mean(zero_unless(mask, widen(x)), plan.dims).astype(x.dtype)
