"""Quantile pooling, of which the median is one."""

import functools
from typing import Any, get_args

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import cells
from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.order import segments
from poolnn._ops.order.forms import picked_cells, within_limits
from poolnn._ops.order.statistic import Quantile, of_position
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import GlobalRegions, Regions, SegmentRegions
from poolnn._options.spellings import (
    BorderName,
    CeilMode,
    DataFormat,
    Implementation,
    PadModeName,
    QuantileMethod,
)
from poolnn._options.window import Padding, WindowRegions
from poolnn._windows.counts import window_counts
from poolnn._xla.compiled import compiled
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.dtypes import inexact, widen
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def median(regions: WindowRegions) -> Pooling[Array]:
    return quantile(regions, 0.5, "lower", name="median_pool")


def quantile(
    regions: Regions, q: object, method: object, name: str = "quantile_pool"
) -> Pooling[Array]:
    check = regions.layout.check
    fraction = check.fraction("q", q)
    chosen = check.choice("method", method, get_args(QuantileMethod))
    return within_limits(name, regions, functools.partial(_quantile, q=fraction, method=chosen))


@checked_by(WindowRegions.parse, median, filling)
def median_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take the median of each sliding window.

    Of an even number of elements it takes the lower middle one, as PyTorch does. That is
    `quantile_pool` with `method="lower"`. For NumPy's median leave that method at "linear", and for
    SciPy's use "higher". A window that holds NaN gives NaN. The first element that equals the
    median gets the whole gradient.

    >>> x = jnp.array([1, 2, 99, 4, 5])
    >>> poolnn.median_pool(x, 3, 1, "same", border="edge", axis=0).tolist()
    [1, 2, 4, 5, 5]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        stride: The step between windows: an int, or one for each axis. None means `kernel_size`.
        pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
            outputs: "same" (or "same_upper") puts an odd element of padding at the end,
            "same_lower" puts it at the start, and "causal" pads only at the start.
        padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
            pair for each axis. It needs `pad_mode="valid"`.
        dilation: The step between a window's elements: an int, or one for each axis.
        ceil_mode: True keeps a last, partial window if it starts before the end of the input, as
            PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
        border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
            "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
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
        implementation: None picks the form that suits the device, and "reduce_window" picks a TPU's
            form on any device. That form uses XLA's own window operations, except for a median,
            quantile or mode, which none of them can compute.

    Returns:
        The medians, with the axes and the dtype of `x`.
    """
    return run(median_pool, locals())


class MedianPool(Pools, Layer, of=median_pool, ranks="Median pooling"):
    """Median pooling: `median_pool` as a layer.

    Each output is the median of a sliding window, or the lower of its two middle elements.

    >>> poolnn.MedianPool2d(3, 1, "same", border="reflect")(jnp.ones((8, 12, 12, 16))).shape
    (8, 12, 12, 16)
    """


@checked_by(WindowRegions.parse, quantile, filling)
def quantile_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    q: float = 0.5,
    method: QuantileMethod = "linear",
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take a quantile of each sliding window, as `numpy.quantile` does.

    Empty padding does not count, and a window that holds NaN gives NaN. The gradient of a value
    goes to the first element that holds it.

    >>> poolnn.quantile_pool(jnp.array([1, 2, 9, 4, 6, 5]), 4, 2, axis=0).tolist()
    [3.0, 5.5]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        stride: The step between windows: an int, or one for each axis. None means `kernel_size`.
        pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
            outputs: "same" (or "same_upper") puts an odd element of padding at the end,
            "same_lower" puts it at the start, and "causal" pads only at the start.
        padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
            pair for each axis. It needs `pad_mode="valid"`.
        dilation: The step between a window's elements: an int, or one for each axis.
        ceil_mode: True keeps a last, partial window if it starts before the end of the input, as
            PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
        border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
            "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
        q: The quantile, as a static number from 0 to 1. 0.5 is the median.
        method: What a quantile between two elements is, as in `numpy.quantile`: "linear"
            interpolates, "midpoint" takes their average, and "lower" and "higher" take one of them.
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
        implementation: None picks the form that suits the device, and "reduce_window" picks a TPU's
            form on any device. That form uses XLA's own window operations, except for a median,
            quantile or mode, which none of them can compute.

    Returns:
        The quantiles, with the axes of `x`. "lower" and "higher" keep its dtype, and the other
        methods give floats.
    """
    return run(quantile_pool, locals())


class QuantilePool(Pools, Layer, of=quantile_pool, ranks="Quantile pooling"):
    """Quantile pooling: `quantile_pool` as a layer.

    Each output is a quantile of a sliding window, as `numpy.quantile` gives it.

    >>> poolnn.QuantilePool2d(3, q=0.9)(jnp.ones((8, 12, 12, 16))).shape
    (8, 4, 4, 16)
    """


@checked_by(GlobalRegions.parse, quantile, filling)
def global_quantile_pool(
    x: ArrayLike,
    q: float = 0.5,
    *,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take a quantile over all spatial axes, as `numpy.quantile` does.

    Any NaN gives NaN. The gradient of a value goes to the first element that holds it.

    >>> poolnn.global_quantile_pool(jnp.array([1, 2, 4, 99]), mask=[1, 1, 1, 0], axis=0).tolist()
    2.0

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        q: The quantile, as a static number from 0 to 1. 0.5 is the median.
        method: What a quantile between two elements is, as in `numpy.quantile`: "linear"
            interpolates, "midpoint" takes their average, and "lower" and "higher" take one of them.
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
        The quantiles, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_quantile_pool, locals())


class GlobalQuantilePool(Pools, Layer, of=global_quantile_pool, ranks="Global quantile pooling"):
    """Global quantile pooling: `global_quantile_pool` as a layer.

    >>> poolnn.GlobalQuantilePool2d(0.9)(jnp.ones((8, 3, 3, 32))).shape
    (8, 32)
    """


@checked_by(SegmentRegions.parse, quantile, filling)
def segment_quantile_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    q: float = 0.5,
    method: QuantileMethod = "linear",
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take a quantile of the elements that share a segment id, which by default is their median.

    Any NaN gives NaN. The gradient of a value goes to the first element that holds it.

    >>> x, ids = jnp.array([1, 99, 2, 4, 7]), jnp.array([0, 0, 0, 1, 1])
    >>> poolnn.segment_quantile_pool(x, ids, 2, axis=0).tolist()
    [2.0, 5.5]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
        q: The quantile, as a static number from 0 to 1. 0.5 is the median.
        method: What a quantile between two elements is, as in `numpy.quantile`: "linear"
            interpolates, "midpoint" takes their average, and "lower" and "higher" take one of them.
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
        The quantiles, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_quantile_pool, locals())


class SegmentQuantilePool(Pools, Layer, of=segment_quantile_pool):
    """A quantile of each segment: `segment_quantile_pool` as a layer.

    >>> poolnn.SegmentQuantilePool(2, q=0.9)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@compiled
def _quantile(
    x: Array, mask: Array | None, ids: Array | None, *, plan: Plan, q: float, method: QuantileMethod
) -> Array:
    def picked(*uppers: bool) -> list[Array]:
        sides = [Quantile(q, upper) for upper in uppers]
        if ids is None:
            return picked_cells(x, mask, plan, sides)
        return segments.picked_cells(x, mask, ids, plan, sides)

    if method in ("lower", "higher"):
        return picked(method == "higher")[0]
    if ids is None:
        count, most = window_counts(mask, plan, x.ndim, plan.zeros, np.int32), cells(plan.axes)
    else:
        count, most = Groups.of(plan, mask, ids).count(np.int32), plan.axes[0].size
    may_lie_between = isinstance(count, Array) or _fraction(q * (count - 1).clip(min=0)).any()
    if q in (0, 1) or not may_lie_between:
        return inexact(picked(False)[0])
    lower, upper = (widen(inexact(side)) for side in picked(False, True))
    count = lax.broadcast_to_rank(jnp.asarray(count), x.ndim)
    weights = [jnp.full_like(count, 0.5, lower.dtype)] * 2
    if method == "linear":
        weight = functools.partial(Deferred(_weight), plan=Plan(()), q=q, most=most)
        weights = [weight(weights[0], count, part=part) for part in (_rest, _fraction)]
    return _between([lower, upper], weights).astype(inexact(x).dtype)


def _fraction(position: Any) -> Any:
    xp = position.__array_namespace__()
    # XLA may fuse this subtraction with the product, and so miss that a position is whole.
    return xp.where(xp.floor(position) == position, 0, position - xp.floor(position))


def _rest(position: Any) -> Any:
    return 1 - _fraction(position)


def _weight(
    like: Array, count: Array, *, plan: Plan, target: Target, part: Any, q: float, most: int
) -> Array:
    """`part` of each position, in the dtype of `like`."""
    return of_position(part, q, count, most, like.dtype, target)


def _between(sides: list[Array], weights: list[Array]) -> Array:
    return with_jvp(_interpolated, _interpolated_with_tangent)(sides, weights)


def _interpolated(sides: list[Array], weights: list[Array]) -> Array:
    """The weighted sum. Rounding must not take it beyond either side, or it could overflow."""
    # A weight that has underflowed would turn an infinity into NaN.
    terms = (jnp.where(jnp.abs(s) == np.inf, s, w * s) for s, w in zip(sides, weights, strict=True))
    return lax.add(*terms).clip(*sides)


def _interpolated_with_tangent(
    sides: list[Array], weights: list[Array], tangents: list[Array]
) -> tuple[Array, Array]:
    """Equal sides are one cell, which gets exactly the whole gradient."""
    mixed = weights[0] * tangents[0] + weights[1] * tangents[1]
    return _between(sides, weights), jnp.where(sides[0] < sides[1], mixed, tangents[0])
