"""Max and min pooling."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.lengths.adaptive import own_bins
from poolnn._ops.max.forms import window_max
from poolnn._ops.max.segments import segment_extremes
from poolnn._ops.max.zero_border import max_or_zero
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import (
    AdaptiveRegions,
    GlobalRegions,
    OutputSize,
    Regions,
    SegmentRegions,
)
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import reversed_order
from poolnn._xla.masks import zero_unless


def maximum(regions: Regions) -> Pooling[Array]:
    return Pooling("max_pool", regions, _maximum)


def minimum(regions: Regions) -> Pooling[Array]:
    return Pooling("min_pool", regions, _minimum)


@checked_by(WindowRegions.parse, maximum, filling)
def max_pool(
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
    """Take the maximum of each sliding window.

    Empty padding is never the maximum. NaN is larger than any number. On a tie, the first element
    gets the whole gradient.

    >>> x = jnp.array([1, 5, 3, 2, 4]).reshape(1, 5, 1)  # batch, length, channels
    >>> poolnn.max_pool(x, 2, stride=1, dilation=2).ravel().tolist()
    [3, 5, 4]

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
        The maxima, with the axes of `x`.
    """
    return run(max_pool, locals())


class MaxPool(Pools, Layer, of=max_pool, ranks="Max pooling"):
    """Max pooling: `max_pool` as a layer.

    Each output is the maximum of a sliding window. Empty padding is never the maximum, and NaN is
    larger than any number. On a tie, the first element gets the whole gradient.

    >>> poolnn.MaxPool2d(3, stride=2, pad_mode="same")(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """


@checked_by(WindowRegions.parse, minimum, filling)
def min_pool(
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
    """Take the minimum of each sliding window.

    Empty padding is never the minimum, and a window that holds NaN gives NaN. On a tie, the first
    element gets the whole gradient.

    >>> poolnn.min_pool(jnp.array([1, 5, 3, 2]).reshape(1, 4, 1), 2).ravel().tolist()
    [1, 2]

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
        The minima, with the axes of `x`.
    """
    return run(min_pool, locals())


class MinPool(Pools, Layer, of=min_pool, ranks="Min pooling"):
    """Min pooling: `min_pool` as a layer.

    Each output is the minimum of a sliding window.

    >>> poolnn.MinPool2d(2)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """


@checked_by(GlobalRegions.parse, maximum, filling)
def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the maximum over all spatial axes.

    NaN is larger than any number. On a tie, the first element gets the whole gradient.

    >>> poolnn.global_max_pool(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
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
        The maxima, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_max_pool, locals())


class GlobalMaxPool(Pools, Layer, of=global_max_pool, ranks="Global max pooling"):
    """Global max pooling: `global_max_pool` as a layer.

    >>> poolnn.GlobalMaxPool2d(keepdims=True)(jnp.ones((8, 7, 7, 32))).shape
    (8, 1, 1, 32)
    """


@checked_by(GlobalRegions.parse, minimum, filling)
def global_min_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the minimum over all spatial axes.

    Any NaN gives NaN. On a tie, the first element gets the whole gradient.

    >>> poolnn.global_min_pool(jnp.array([[4, 2, 7], [1, 5, 3]]), axis=-1).tolist()
    [2, 1]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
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
        The minima, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_min_pool, locals())


class GlobalMinPool(Pools, Layer, of=global_min_pool, ranks="Global min pooling"):
    """Global min pooling: `global_min_pool` as a layer.

    >>> poolnn.GlobalMinPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """


@checked_by(AdaptiveRegions.parse, maximum, filling)
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    lengths: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Divide each spatial axis into `output_size` bins, and take the maximum of each bin.

    As in PyTorch, bin `i` of `m` on an axis of size `n` runs from `floor(i * n / m)` up to
    `ceil((i + 1) * n / m)`.

    >>> poolnn.adaptive_max_pool(jnp.ones((8, 13, 17, 32)), (6, None)).shape
    (8, 6, 17, 32)

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        output_size: The size of the output: an int, or one for each pooled axis. None keeps an axis
            as it is.
        lengths: The length of each sequence in a padded batch, as integers in the shape of the
            batch axes. Each sequence then gets its own bins. It needs exactly one pooled axis.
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
        The maxima, with `output_size` on the pooled axes.
    """
    return run(adaptive_max_pool, locals())


class AdaptiveMaxPool(Pools, Layer, of=adaptive_max_pool, ranks="Adaptive max pooling"):
    """Adaptive max pooling: `adaptive_max_pool` as a layer.

    >>> poolnn.AdaptiveMaxPool2d(6)(jnp.ones((8, 13, 13, 32))).shape
    (8, 6, 6, 32)
    """


@checked_by(SegmentRegions.parse, maximum, filling)
def segment_max_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the maximum of the elements that share a segment id.

    NaN is larger than any number. On a tie, the first element gets the whole gradient.

    >>> x, ids = jnp.array([-3, -3, -5, 7]), jnp.array([0, 0, 0, 2])
    >>> poolnn.segment_max_pool(x, ids, 4, axis=0).tolist()
    [-3, 0, 7, 0]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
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
        The maxima, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_max_pool, locals())


class SegmentMaxPool(Pools, Layer, of=segment_max_pool):
    """The maximum of each segment: `segment_max_pool` as a layer.

    >>> poolnn.SegmentMaxPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@checked_by(SegmentRegions.parse, minimum, filling)
def segment_min_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the minimum of the elements that share a segment id.

    Any NaN gives NaN. On a tie, the first element gets the whole gradient.

    >>> x, ids = jnp.array([3, 1, 5, 7]), jnp.array([0, 0, 0, 2])
    >>> poolnn.segment_min_pool(x, ids, 4, axis=0).tolist()
    [1, 0, 7, 0]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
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
        The minima, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_min_pool, locals())


class SegmentMinPool(Pools, Layer, of=segment_min_pool):
    """The minimum of each segment: `segment_min_pool` as a layer.

    >>> poolnn.SegmentMinPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@compiled
def _maximum(
    x: Array, mask: Array | None, ids: Array | None, lengths: Array | None, *, plan: Plan
) -> Array:
    if ids is not None:
        return segment_extremes(x, ids, mask, plan, least=False)
    mask, bins = own_bins(mask, lengths, plan)
    if bins:
        return bins.maxima(x)
    if plan.zeros:
        return max_or_zero(x, mask, plan, np.zeros((), x.dtype))
    return window_max(x, mask, plan)[0]


@compiled
def _minimum(x: Array, mask: Array | None, ids: Array | None, *, plan: Plan) -> Array:
    if ids is not None:
        return segment_extremes(x, ids, mask, plan, least=True)
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    signed = x.astype(jnp.float32) if is_float and float(jnp.finfo(x.dtype).min) > 0 else x
    if plan.zeros:
        zero = np.zeros((), signed.dtype)
        least = max_or_zero(reversed_order(signed), mask, plan, zero if is_float else ~zero)
        return reversed_order(least).astype(x.dtype)
    values, occupied = window_max(reversed_order(signed), mask, plan)
    return zero_unless(occupied, reversed_order(values)).astype(x.dtype)
