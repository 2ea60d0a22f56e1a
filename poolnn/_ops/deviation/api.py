"""The standard deviation of windows, of whole axes, or by segment."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._groups.weights import Shares, Weighting
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.deviation.windows import window_deviation
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import GlobalRegions, Regions, SegmentRegions
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._xla.compiled import compiled
from poolnn._xla.derivatives import stationary
from poolnn._xla.dtypes import filled, inexact, nan_where, widen
from poolnn._xla.fences import written_out
from poolnn._xla.masks import zero_unless


def deviation(regions: Regions, correction: object) -> Pooling[Array]:
    check = regions.layout.check
    lost = check.not_negative("correction", correction)

    def op(x: Array, mask: Array | None, **others: Any) -> Array:
        if lost and (weighting := others.get("weighting")):
            rule = f"be 0 with {'weights' if weighting.logits is None else 'logits'}"
            hint = "Weights have no count to correct."
            raise check.bad_value("correction", rule, correction, hint)
        return _deviation(x, mask, **others, correction=lost)

    return Pooling("std_pool", regions, op, too_few=int(lost))


@checked_by(WindowRegions.parse, deviation, filling)
def std_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    correction: float = 0,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take the standard deviation of each sliding window.

    The result stays precise when the mean is large. A constant window gives 0, with a gradient of
    0. Empty padding does not count.

    >>> poolnn.std_pool(jnp.array([10001.0, 10003.0, 10003.0]), 2, 1, axis=0).tolist()
    [1.0, 0.0]

    Args:
        x: The input, by default of shape `(*batch, *spatial, channels)`.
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
        correction: What to subtract from the count before dividing. 1 gives the sample standard
            deviation, which is PyTorch's default.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.
        implementation: None picks the form that suits the device. "reduce_window" picks a TPU's
            form on any device, which uses XLA's own window operations wherever they can serve.

    Returns:
        The standard deviations, with the axes of `x`.
    """
    return run(std_pool, locals())


class StdPool(Pools, Layer, of=std_pool, ranks="Standard deviation pooling"):
    """Standard deviation pooling: `std_pool` as a layer.

    Each output is the standard deviation of a sliding window.

    >>> poolnn.StdPool2d(3, 1, "same")(jnp.ones((8, 12, 12, 16))).shape
    (8, 12, 12, 16)
    """


@checked_by(GlobalRegions.parse, deviation, filling)
def global_std_pool(
    x: ArrayLike,
    *,
    correction: float = 0,
    weights: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the standard deviation over all spatial axes.

    The result stays precise when the mean is large. Constant input gives 0, with a gradient of 0.

    >>> poolnn.global_std_pool(jnp.array([10001.0, 10003.0]), axis=0).tolist()
    1.0

    Args:
        x: The input, by default of shape `(*batch, *spatial, channels)`.
        correction: What to subtract from the count before dividing. 1 gives the sample standard
            deviation, which is PyTorch's default.
        weights: The weight of each element, in any shape that a mask may have. In an average
            weights may be negative, but a negative weight makes a standard deviation NaN.
        logits: Attention scores in place of `weights`, in any shape that a mask may have. The
            weights are then their softmax over the elements that count. An element whose score is
            `-inf` does not count.
        keepdims: Whether to keep the pooled axes in the result, with size 1.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The standard deviations, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_std_pool, locals())


class GlobalStdPool(Pools, Layer, of=global_std_pool, ranks="Standard deviation pooling"):
    """Standard deviation pooling: `global_std_pool` as a layer.

    >>> poolnn.GlobalStdPool2d(correction=1)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """


@checked_by(SegmentRegions.parse, deviation, filling)
def segment_std_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    correction: float = 0,
    weights: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the standard deviation of the elements that share a segment id.

    The result stays precise when the mean is large. A constant segment gives 0, with a gradient of
    0.

    >>> x, ids = jnp.array([10001.0, 10003.0, 5.0]), jnp.array([0, 0, 1])
    >>> poolnn.segment_std_pool(x, ids, 2, axis=0).tolist()
    [1.0, 0.0]

    Args:
        x: The input, by default of shape `(*batch, length, channels)`. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. By default an empty one gives 0.
        correction: What to subtract from the count before dividing. 1 gives the sample standard
            deviation, which is PyTorch's default.
        weights: The weight of each element, in any shape that a mask may have. In an average
            weights may be negative, but a negative weight makes a standard deviation NaN.
        logits: Attention scores in place of `weights`, in any shape that a mask may have. The
            weights are then their softmax over the elements that count. An element whose score is
            `-inf` does not count.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout: None or "channels_last", "channels_first", or a spelling in
            letters, such as "NCL" or "NHWC". Each of them also takes one example.
        spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If nothing
            else gives it, it is 1, and ids that may be such a map are refused.
        axis: The axis or axes to pool, in place of `data_format`. `x` then needs no channel axis.

    Returns:
        The standard deviations, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_std_pool, locals())


class SegmentStdPool(Pools, Layer, of=segment_std_pool):
    """The standard deviation of each segment: `segment_std_pool` as a layer.

    >>> poolnn.SegmentStdPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@compiled
def _deviation(
    x: Array,
    mask: Array | None,
    ids: Array | None,
    weighting: Weighting | None,
    *,
    plan: Plan,
    correction: float,
) -> Array:
    if plan.sliding:
        return window_deviation(written_out(x), mask, plan, correction).astype(inexact(x).dtype)
    x, groups = written_out(x), Groups.of(plan, mask, ids)
    if weighting is None:
        variance, scale = _variance(x, groups, correction)
    else:
        variance, scale = _weighted_variance(x, weighting.shares(groups, widen(inexact(x)).dtype))
    is_flat = variance == 0  # The root's slope is infinite there.
    result = filled(jnp.sqrt(filled(variance, is_flat, 1)), is_flat, 0) / scale
    if weighting and weighting.weights is not None:
        result = nan_where(groups.among(weighting.weights < 0).count(np.int32) > 0, result)
    return result.astype(inexact(x).dtype)


def _from_a_cell(x: Array, among: Groups) -> Array:
    """`x` minus its group's first cell. Minus a rounded mean, constant input would not give 0."""
    cell = among.end(lax.stop_gradient(x))
    if x.itemsize < 4 or jnp.issubdtype(x.dtype, jnp.floating):
        return widen(inexact(x)) - among.to_cells(widen(inexact(cell)), x.shape)
    cell = among.to_cells(cell, x.shape)  # As floats, large integers would lose their last digits.
    distance = inexact((jnp.maximum(x, cell) - jnp.minimum(x, cell)).astype(f"u{x.itemsize}"))
    return jnp.where(x < cell, -distance, distance)


def _variance(x: Array, groups: Groups, correction: float) -> tuple[Array, Array]:
    """The variance of `x` times a scale, and that scale."""
    x = _from_a_cell(x, groups)
    scale = groups.scale_for_squares(x)
    count = lax.broadcast_to_rank(groups.count(x.dtype), x.ndim)
    is_enough = count > correction
    if correction:
        groups = groups.among(groups.to_cells(is_enough))
    mean = stationary(groups.sum_of_kept(x) / count.clip(min=1))
    x = (x - groups.to_cells(mean, x.shape)) * groups.to_cells(scale, x.shape)
    squares = groups.sum(jnp.square(groups.kept(x)))
    return squares / filled(count - correction, ~is_enough, 1), scale


def _weighted_variance(x: Array, shares: Shares) -> tuple[Array, Array]:
    groups, roots = shares.groups, shares.roots
    if roots is None:
        roots = jnp.sqrt(jnp.abs(lax.stop_gradient(shares.of_cell)))
        groups = groups.among(groups.to_cells(shares.exist))
    # Measure from a heavy cell, as a light one may lie far off. The heaviest root is at least 0.5.
    x = groups.kept(_from_a_cell(x, groups.among(roots > 0.4)))
    scale = groups.scale_for_squares(roots * x)
    mean = stationary(shares.mean(x))
    x = (x - groups.to_cells(mean, x.shape)) * groups.to_cells(scale, x.shape)
    # The scale may raise a weightless cell to infinity, which its weight would turn into NaN.
    return shares.mean_square(zero_unless(jnp.abs(x) != np.inf, groups.kept(x))), scale
