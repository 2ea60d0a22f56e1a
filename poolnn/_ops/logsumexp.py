"""Log-sum-exp pooling, a smooth maximum, over whole axes or by segment."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._groups.whole_axes import stretched
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.parameters import Parameter
from poolnn._options.regions import GlobalRegions, Regions, SegmentRegions
from poolnn._options.spellings import DataFormat
from poolnn._xla.arithmetic import exp_less
from poolnn._xla.compiled import compiled
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.dtypes import filled, inexact, nan_where, widen
from poolnn._xla.fences import written_out

VANISHING = -1000.0  # The exponential of this is 0, in float64 too.


def logsumexp(regions: Regions, temperature: ArrayLike, average: object) -> Pooling[Array]:
    check = regions.layout.check
    parameter = Parameter.parse(check, "temperature", temperature)
    is_mean = check.flag("average", average)

    def op(x: Array, mask: Array | None, ids: Array | None = None, *, plan: Plan) -> Array:
        return _logsumexp(x, mask, ids, parameter.aligned(x, plan), plan=plan, average=is_mean)

    return Pooling("logsumexp_pool", regions, op)


@checked_by(GlobalRegions.parse, logsumexp, filling)
def global_logsumexp_pool(
    x: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    average: bool = False,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take `t * log(sum(exp(x / t)))` over all spatial axes, where `t` is the temperature.

    This smooth maximum gives every element a gradient, as multiple-instance learning needs. Nothing
    overflows if the result fits the dtype.

    >>> round(poolnn.global_logsumexp_pool(jnp.array([1000.0, 1000.0]), axis=0).item(), 2)
    1000.69

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        temperature: A number above 0, one for each channel, or any array that broadcasts to the
            shape of `x` without its pooled axes. As it falls, the result nears the maximum.
        average: Whether to take the mean of the exponentials in place of their sum. The result then
            lies between the average and the maximum.
        keepdims: Whether to keep the pooled axes in the result, with size 1.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout of the input. None is channels last, with a batch axis. Spellings
            such as "NHWC" and "NCHW" need a batch axis too. "channels_last", "channels_first" and
            spellings without N, such as "HWC", also accept a single example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The results, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_logsumexp_pool, locals())


class GlobalLogSumExpPool(
    Pools, Layer, of=global_logsumexp_pool, learns="temperature", ranks="Log-sum-exp pooling"
):
    """Log-sum-exp pooling: `global_logsumexp_pool` as a layer.

    With `learn_temperature=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.GlobalLogSumExpPool`.

    >>> poolnn.GlobalLogSumExpPool2d(temperature=0.2)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    _nnx_explanation = """
    With `learn_temperature=True`, its attribute `temperature` is an `nnx.Param`.

    >>> pool = poolnn.nnx.GlobalLogSumExpPool2d(learn_temperature=True)
    >>> pool(jnp.ones((8, 7, 7, 32))).shape, pool.temperature[...].shape
    ((8, 32), ())
    """


@checked_by(SegmentRegions.parse, logsumexp, filling)
def segment_logsumexp_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    temperature: ArrayLike = 1.0,
    average: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take `t * log(sum(exp(x / t)))` of each segment, where `t` is the temperature.

    >>> x, ids = jnp.array([0.0, 0.0, 5.0]), jnp.array([0, 0, 1])
    >>> poolnn.segment_logsumexp_pool(x, ids, 2, average=True, axis=0).tolist()
    [0.0, 5.0]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
        temperature: A number above 0, one for each channel, or any array that broadcasts to the
            shape of `x` without its pooled axes. As it falls, the result nears the maximum.
        average: Whether to take the mean of the exponentials in place of their sum. The result then
            lies between the average and the maximum.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout of the input: None or "channels_last", "channels_first", or a
            spelling in letters, such as "NCL" or "NHWC". Each of them also accepts a single
            example.
        spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If nothing
            else gives it, it is 1, and ids that may be such a map are refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no channel
            axis.

    Returns:
        The results, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_logsumexp_pool, locals())


class SegmentLogSumExpPool(Pools, Layer, of=segment_logsumexp_pool, learns="temperature"):
    """The log-sum-exp of each segment: `segment_logsumexp_pool` as a layer.

    With `learn_temperature=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.SegmentLogSumExpPool`.

    >>> poolnn.SegmentLogSumExpPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    _nnx_explanation = """
    With `learn_temperature=True`, its attribute `temperature` is an `nnx.Param`.

    >>> pool = poolnn.nnx.SegmentLogSumExpPool(2, learn_temperature=True)
    >>> pool(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape, pool.temperature[...].shape
    ((2, 16), ())
    """


@compiled
def _logsumexp(
    x: Array, mask: Array | None, ids: Array | None, t: Array, *, plan: Plan, average: bool
) -> Array:
    def value(x_and_t: Any, mask_and_ids: Any) -> Array:
        return _Terms.of(x_and_t[0], x_and_t[1], Groups.of(plan, *mask_and_ids), average).result

    def jvp(x_and_t: Any, mask_and_ids: Any, tangents: Any) -> tuple[Array, Array]:
        groups = Groups.of(plan, *mask_and_ids)
        terms = _Terms.of(x_and_t[0], x_and_t[1], groups, average)
        return terms.result, terms.tangent(tangents[0], tangents[1], groups)

    cells, is_invalid = widen(inexact(written_out(x))), ~(t > 0)
    t = filled(t.astype(cells.dtype), is_invalid, 1)
    # JAX's own derivative would multiply by `t` before it divides by it, and so could overflow.
    result = with_jvp(value, jvp)((cells, t), (mask, ids))
    return nan_where(is_invalid, result).astype(inexact(x).dtype)


class _Terms(NamedTuple):
    """With `z = (x - max) / t`, the `result` is `max + t * log`, where `log` is that of `total`.

    `total` is `sum(exp(z))`. Where that is 0, it holds 1, to avoid `log(0)`, and `vanishes` is set.
    """

    result: Array
    log: Array
    z: Array
    total: Array
    vanishes: Array

    @classmethod
    def of(cls, x: Array, t: Array, groups: Groups, average: bool) -> "_Terms":
        limits, fixed_t = jnp.finfo(x.dtype), lax.stop_gradient(t)
        # `x - max` may overflow while `z` does not, so a large `t` first shrinks both.
        shrink = filled(jnp.ones_like(t), fixed_t > 1, 0.25)
        top = groups.greatest(x).clip(limits.min, limits.max) * shrink
        z = (x * shrink - groups.to_cells(top, x.shape)) * (1 / (fixed_t * shrink))
        # This 1 carries the derivative in `t`. An infinite `z` would make that NaN: clip first.
        one = lax.exp(lax.log(fixed_t) - lax.log(t))
        z = groups.among(~(z < VANISHING)).kept(z, VANISHING) * stretched(one, x.shape)

        total, count = groups.sum(lax.exp(z)), groups.count(z.dtype)
        vanishes = total == 0
        total = filled(total, vanishes, 1)
        log = _log_of_mean(z, total, count.clip(min=1), groups) if average else lax.log(total)
        result = (top + stretched(t * shrink, log.shape) * log) / shrink
        result = filled(filled(result, vanishes, -np.inf), count == 0, 0)
        return cls(result, log, z, total, vanishes)

    def tangent(self, of_x: Array, of_t: Array, groups: Groups) -> Array:
        moved = groups.kept(of_x - self.z * stretched(of_t, of_x.shape))
        mean = groups.sum(lax.exp(self.z) * moved) / self.total
        return filled(mean + self.log * stretched(of_t, mean.shape), self.vanishes, 0)


def _log_of_mean(z: Array, total: Array, count: Array, groups: Groups) -> Array:
    """At a high temperature all terms are near 1, so their distances from 1 are added up."""
    less_one = groups.sum_of_kept(exp_less(z, jnp.ones((), z.dtype))) / count
    is_near_one = less_one > -0.5
    near_one = lax.log1p(filled(less_one, ~is_near_one, 0))
    return lax.select(is_near_one, near_one, lax.log(total / count))
