"""Average pooling."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows
from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._groups.segments import segment_sums, with_mask
from poolnn._groups.weights import Weighting
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.lengths.adaptive import own_bins
from poolnn._ops.pooling import Pooling, filling
from poolnn._ops.sum import terms, window_sum
from poolnn._options.arrays import check_in_float_range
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
from poolnn._windows.converters import plain_average
from poolnn._windows.counts import window_counts
from poolnn._xla.arithmetic import divide
from poolnn._xla.compiled import compiled
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.dtypes import inexact, widen
from poolnn._xla.masks import zero_unless
from poolnn._xla.portable import portable_form


def average(
    regions: Regions, count_include_pad: object = False, divisor: object = None
) -> Pooling[Array]:
    check = regions.layout.check
    include_padding = check.flag("count_include_pad", count_include_pad)
    fixed = None if divisor is None else check.positive("divisor", divisor, finite=True)

    def op(x: Array, mask: Array | None, **others: Any) -> Array:
        if fixed is not None:
            check_in_float_range(check, "divisor", fixed, x)
        return _average(x, mask, **others, include_padding=include_padding, divisor=fixed)

    return Pooling("avg_pool", regions, op, takes_complex=True)


@checked_by(WindowRegions.parse, average, filling)
def avg_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    count_include_pad: bool = False,
    divisor: float | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take the average of each sliding window.

    Padding does not count unless `count_include_pad` or `border` is set. The sum is taken in at
    least float32, and integer input gives floats.

    >>> x = jnp.array([3.0, 6.0, 9.0, 12.0]).reshape(1, 4, 1)
    >>> poolnn.avg_pool(x, 3, 2, padding=1, ceil_mode=True).ravel().tolist()
    [4.5, 9.0, 12.0]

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
        count_include_pad: Whether padding counts in the divisor, as it does by default in PyTorch
            and Flax. What `ceil_mode` adds beyond the padding never counts.
        divisor: A number to divide by in place of the count of elements.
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
        The averages, with the axes of `x`.
    """
    return run(avg_pool, locals())


class AvgPool(Pools, Layer, of=avg_pool, ranks="Average pooling"):
    """Average pooling: `avg_pool` as a layer.

    Each output is the average of a sliding window. Padding does not count unless
    `count_include_pad` or `border` is set.

    >>> poolnn.AvgPool2d(2, padding=1, count_include_pad=True)(jnp.ones((8, 12, 12, 16))).shape
    (8, 7, 7, 16)
    """


@checked_by(GlobalRegions.parse, average, filling)
def global_avg_pool(
    x: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the average over all spatial axes.

    With a `mask`, this is the mean pooling of a padded batch of token embeddings. With `weights`,
    it is `sum(weights * x) / sum(weights)`. With `logits`, it is attention pooling.

    >>> x = jnp.array([1.0, 3.0, 100.0]).reshape(1, 3, 1)
    >>> poolnn.global_avg_pool(x, mask=jnp.array([[True, True, False]])).tolist()
    [[2.0]]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        weights: The weight of each element, in any shape that a mask may have. In an average
            weights may be negative, but a negative weight makes a standard deviation NaN.
        logits: Attention scores in place of `weights`, in any shape that a mask may have. The
            weights are then their softmax over the elements that count. An element whose score is
            `-inf` does not count.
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
        The averages, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_avg_pool, locals())


class GlobalAvgPool(Pools, Layer, of=global_avg_pool, ranks="Global average pooling"):
    """Global average pooling: `global_avg_pool` as a layer.

    >>> poolnn.GlobalAvgPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """


@checked_by(AdaptiveRegions.parse, average, filling)
def adaptive_avg_pool(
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
    """Divide each spatial axis into `output_size` bins, and take the average of each bin.

    As in PyTorch, bin `i` of `m` on an axis of size `n` runs from `floor(i * n / m)` up to
    `ceil((i + 1) * n / m)`.

    >>> x = jnp.array([1.0, 2.0, 3.0, 4.0, 10.0]).reshape(1, 5, 1)
    >>> poolnn.adaptive_avg_pool(x, 3).ravel().tolist()
    [1.5, 3.0, 7.0]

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
        The averages, with `output_size` on the pooled axes.
    """
    return run(adaptive_avg_pool, locals())


class AdaptiveAvgPool(Pools, Layer, of=adaptive_avg_pool, ranks="Adaptive average pooling"):
    """Adaptive average pooling: `adaptive_avg_pool` as a layer.

    >>> poolnn.AdaptiveAvgPool2d(6)(jnp.ones((8, 13, 13, 32))).shape
    (8, 6, 6, 32)
    """


@checked_by(SegmentRegions.parse, average, filling)
def segment_avg_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    weights: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the average of the elements that share a segment id.

    A segment may be the nodes of one graph, or the tokens of one text in a packed batch.

    >>> nodes, graph = jnp.array([[1.0], [2.0], [4.0]]), jnp.array([0, 1, 1])
    >>> poolnn.segment_avg_pool(nodes, graph, 2).tolist()
    [[1.0], [3.0]]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
        weights: The weight of each element, in any shape that a mask may have. In an average
            weights may be negative, but a negative weight makes a standard deviation NaN.
        logits: Attention scores in place of `weights`, in any shape that a mask may have. The
            weights are then their softmax over the elements that count. An element whose score is
            `-inf` does not count.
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
        The averages, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_avg_pool, locals())


class SegmentAvgPool(Pools, Layer, of=segment_avg_pool):
    """The average of each segment: `segment_avg_pool` as a layer.

    >>> poolnn.SegmentAvgPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@compiled
def _average(
    x: Array,
    mask: Array | None,
    ids: Array | None,
    lengths: Array | None,
    weighting: Weighting | None,
    *,
    plan: Plan,
    include_padding: bool,
    divisor: float | None,
) -> Array:
    x = inexact(x)
    if weighting:
        shares = weighting.shares(Groups.of(plan, mask, ids), widen(x).dtype)
        return shares.mean(widen(x)).astype(x.dtype)
    if ids is not None:
        sizes = Groups.of(plan, mask, ids).count(np.int32)
        ids, mask = with_mask(ids, mask, plan)
        return segment_sums(zero_unless(mask, x), ids, sizes.clip(min=1), plan=plan)
    mask, bins = own_bins(mask, lengths, plan)
    if bins:
        return bins.averages(x)
    wide, plan = terms(x, mask, plan)
    if divisor is not None:
        return divide(window_sum(wide, plan=plan), np.array(divisor, wide.dtype)).astype(x.dtype)
    return window_average(wide, mask, plan, include_padding or plan.zeros).astype(x.dtype)


def _as_one_node(x: Array, mask: Array | None, plan: Plan, include_padding: bool) -> Array:
    mean = plain_average(x, plan, include_padding) if mask is None else None
    return window_average.general(x, mask, plan, include_padding) if mean is None else mean


@portable_form(_as_one_node)
def window_average(x: Array, mask: Array | None, plan: Plan, include_padding: bool) -> Array:
    """Each window's average, or 0. `x` holds zeros where the mask hides it."""
    count = window_counts(mask, plan, x.ndim, include_padding, jnp.finfo(x.dtype).dtype)
    count = count.clip(min=1).astype(x.dtype)
    slides = all(isinstance(axis, Windows) and axis.stride == 1 for axis in plan.axes)
    if not (slides and count.ndim == 0):
        return divide(window_sum(x, plan=plan), count)

    def jvp(x: Array, count: Array, tangent: Array) -> tuple[Array, Array]:
        """The gradient then multiplies last, and not once for each window that covers a cell."""
        return mean(x, count), window_sum(tangent * (1 / count), plan=plan)

    mean = with_jvp(lambda x, count: divide(window_sum(x, plan=plan), count), jvp)
    return mean(x, count)
