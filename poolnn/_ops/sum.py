"""Sum pooling, and the sums of windows that other ops build on."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows, all_windows
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._groups.segments import segment_sums, with_mask
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import GlobalRegions, Regions, SegmentRegions
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Sum
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import widen
from poolnn._xla.fences import fence
from poolnn._xla.masks import zero_unless
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def total(regions: Regions) -> Pooling[Array]:
    return Pooling("sum_pool", regions, _total, takes_complex=True)


@checked_by(WindowRegions.parse, total, filling)
def sum_pool(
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
    """Take the sum of each sliding window.

    Small integer types are widened, as in `jnp.sum`.

    >>> poolnn.sum_pool(jnp.array([1, 5, 3, 2]).reshape(1, 4, 1), 2).ravel().tolist()
    [6, 5]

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
        The sums, with the axes of `x`.
    """
    return run(sum_pool, locals())


class SumPool(Pools, Layer, of=sum_pool, ranks="Sum pooling"):
    """Sum pooling: `sum_pool` as a layer.

    Each output is the sum of a sliding window.

    >>> poolnn.SumPool2d(2)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """


@checked_by(GlobalRegions.parse, total, filling)
def global_sum_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the sum over all spatial axes.

    Small integer types are widened, as in `jnp.sum`.

    >>> poolnn.global_sum_pool(jnp.array([1, 3, 100]), mask=[1, 1, 0], axis=0).tolist()
    4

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
        The sums, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_sum_pool, locals())


class GlobalSumPool(Pools, Layer, of=global_sum_pool, ranks="Global sum pooling"):
    """Global sum pooling: `global_sum_pool` as a layer.

    >>> poolnn.GlobalSumPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """


@checked_by(SegmentRegions.parse, total, filling)
def segment_sum_pool(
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
    """Take the sum of the elements that share a segment id.

    Small integer types are widened, as in `jnp.sum`.

    >>> poolnn.segment_sum_pool(jnp.array([[1], [2], [4]]), jnp.array([1, -1, 1]), 2).tolist()
    [[0], [5]]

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
        The sums, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_sum_pool, locals())


class SegmentSumPool(Pools, Layer, of=segment_sum_pool):
    """The sum of each segment: `segment_sum_pool` as a layer.

    >>> poolnn.SegmentSumPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@compiled
def _total(x: Array, mask: Array | None, ids: Array | None, *, plan: Plan) -> Array:
    x = x.astype(jnp.zeros(0, x.dtype).sum().dtype)
    if ids is not None:
        ids, mask = with_mask(ids, mask, plan)
        return segment_sums(zero_unless(mask, x), ids, plan=plan)
    wide, plan = terms(x, mask, plan)
    return window_sum(wide, plan=plan).astype(x.dtype)


def _sum(x: Array, *, plan: Plan, target: Target) -> Array:
    return fold(Sum(narrow=plan.narrow, raw=plan.raw), x, plan, target)


def _sum_gradient(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    axes = plan.trimmed
    # At stride 1 the gradient is a sum over mirrored windows. A CPU runs that faster than a spread,
    # unless the spread gathers a few float32 taps.
    has_few_taps = all(axis.kernel in (1, 2, 3) for axis in axes)
    keeps_up = target.has_fast_gather and not plan.narrow and has_few_taps
    if target.is_cpu and all_windows(axes) and all(map(_is_dense, axes)) and not keeps_up:
        mirrored = replace(plan, axes=tuple(axis.transposed() for axis in axes))
        return fold(Sum(), cotangent, mirrored, target)
    if target.is_cpu and plan.is_global:  # Otherwise it is computed again for each cell.
        cotangent = fence(cotangent, target)
    return spread(Sum(), cotangent, plan, target)


def _is_dense(axis: Windows) -> bool:
    return is_fixed(axis.size) and axis.stride == 1 and 0 <= axis.before < axis.extent <= axis.size


window_sum = Deferred(_sum, _sum_gradient)


def terms(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Plan]:
    """What to add up, and a plan that says whether XLA can read that straight from `x`."""
    is_raw = mask is None and x.dtype != jnp.float16
    return zero_unless(mask, widen(x)), replace(plan, raw=is_raw)
