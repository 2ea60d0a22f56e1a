"""Max pooling that also finds where each maximum lies."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from poolnn._geometry.plan import IndexMode, Plan
from poolnn._geometry.sizes import ravel
from poolnn._geometry.tables import along
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.lengths.adaptive import own_bins
from poolnn._ops.max.forms import window_argmax
from poolnn._ops.max.segments import segment_argmax
from poolnn._ops.max.winners import flat_indices
from poolnn._ops.max.zero_border import argmax_or_zero, first_zero
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.arrays import index_dtype
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import AdaptiveRegions, OutputSize, Regions, SegmentRegions
from poolnn._options.spellings import (
    BorderName,
    CeilMode,
    DataFormat,
    FlatIndexMode,
    Implementation,
    PadModeName,
    WindowIndexMode,
)
from poolnn._options.window import Padding, WindowRegions
from poolnn._stored_names import PublicClass
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import filled


class _ValuesAndIndices(NamedTuple):
    values: Array
    indices: Array


class MaxWithIndices(_ValuesAndIndices, metaclass=PublicClass):
    """The named tuple `(values, indices)`: the maxima, and where each one lies in the input.

    >>> result = poolnn.max_pool_with_argmax(jnp.array([[[1], [3], [4], [2]]]), 2)
    >>> result.values.ravel().tolist(), result.indices.ravel().tolist()
    ([3, 4], [1, 2])
    """

    __slots__ = ()


jax.export.register_namedtuple_serialization(
    MaxWithIndices, serialized_name="poolnn.MaxWithIndices"
)


def argmax(regions: Regions, index_mode: object = "plane") -> Pooling[MaxWithIndices]:
    check = regions.layout.check
    by_window = [IndexMode.WINDOW] * isinstance(regions, WindowRegions)
    mode = regions.layout.index_mode(index_mode, *by_window)

    def op(x: Array, mask: Array | None, plan: Plan, **arrays: Any) -> MaxWithIndices:
        # The options' limit on a window's cells keeps its indices within int32.
        dims = () if mode is IndexMode.WINDOW or "ids" in arrays else plan.flat_dims(mode, x.ndim)
        dtype = index_dtype(check, f"a {mode} of x", [x.shape[dim] for dim in dims])
        return _argmax(x, mask, **arrays, plan=plan, mode=mode, dtype=dtype)

    return Pooling("max_pool_with_argmax", regions, op)


@checked_by(WindowRegions.parse, argmax, filling)
def max_pool_with_argmax(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    index_mode: WindowIndexMode = "plane",
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> MaxWithIndices:
    """Take the maximum of each sliding window, and find its index.

    This is PyTorch's `return_indices=True`. `max_unpool` puts the values back at their indices.

    >>> x = jnp.array([1, 3, 4, 2]).reshape(1, 4, 1)
    >>> values, indices = poolnn.max_pool_with_argmax(x, 2)
    >>> values.ravel().tolist(), indices.ravel().tolist()
    ([3, 4], [1, 2])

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
        index_mode: What the flat indices run over: "plane" is the pooled axes, as in PyTorch,
            "sample" is the pooled and channel axes, as in TensorFlow, and "window" is the window's
            own elements.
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
        The named tuple `(values, indices)`. The indices point into the unpadded input, and are -1
        where no element of the input is the maximum.
    """
    return run(max_pool_with_argmax, locals())


class MaxPoolWithArgmax(Pools, Layer, of=max_pool_with_argmax, ranks="Max pooling with indices"):
    """Max pooling with indices: `max_pool_with_argmax` as a layer.

    This is PyTorch's `return_indices=True`. `MaxUnpool` puts the values back at their indices.

    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(jnp.ones((8, 12, 12, 16)))
    >>> values.shape, indices.shape
    ((8, 6, 6, 16), (8, 6, 6, 16))
    """

    _call_result = "The named tuple `(values, indices)`. `output_shape` gives the shape of both."


@checked_by(AdaptiveRegions.parse, argmax, filling)
def adaptive_max_pool_with_argmax(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    index_mode: FlatIndexMode = "plane",
    lengths: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> MaxWithIndices:
    """Take the maximum of each bin as `adaptive_max_pool` does, and find its index.

    >>> x = jnp.array([1, 7, 3, 4, 2]).reshape(1, 5, 1)
    >>> poolnn.adaptive_max_pool_with_argmax(x, 3).indices.ravel().tolist()
    [1, 1, 3]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        output_size: The size of the output: an int, or one for each pooled axis. None keeps an axis
            as it is.
        index_mode: What the flat indices run over: "plane" is the pooled axes, as in PyTorch, and
            "sample" is the pooled and channel axes, as in TensorFlow.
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
        The named tuple `(values, indices)`, with `output_size` on the pooled axes.
    """
    return run(adaptive_max_pool_with_argmax, locals())


@checked_by(SegmentRegions.parse, argmax, filling)
def segment_max_pool_with_argmax(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> MaxWithIndices:
    """Take the maximum of each segment as `segment_max_pool` does, and find its position.

    >>> x, ids = jnp.array([3, 9, 5, 7]), jnp.array([0, 0, 0, 2])
    >>> poolnn.segment_max_pool_with_argmax(x, ids, 3, axis=0).indices.tolist()
    [1, -1, 3]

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
        The named tuple `(values, indices)`, with one axis of size `num_segments` in place of the
        pooled ones. The indices are flat over those in row-major order, and -1 for an empty
        segment.
    """
    return run(segment_max_pool_with_argmax, locals())


@compiled
def _argmax(
    x: Array,
    mask: Array | None,
    ids: Array | None,
    lengths: Array | None,
    *,
    plan: Plan,
    mode: IndexMode,
    dtype: DTypeLike,
) -> MaxWithIndices:
    if ids is not None:
        return MaxWithIndices(*segment_argmax(x, ids, mask, plan))
    mask, bins = own_bins(mask, lengths, plan)
    if bins:
        values, position = bins.search(x)
        dims = plan.flat_dims(mode, x.ndim)
        at = (position if d in plan.dims else along(jnp, d, x.shape[d], x.ndim) for d in dims)
        index = ravel((each.astype(dtype) for each in at), [x.shape[dim] for dim in dims])
        return MaxWithIndices(values, filled(index, position < 0, -1))
    if plan.zeros:
        values, winner, beaten = argmax_or_zero(x, mask, plan, np.zeros((), x.dtype))
        of_zero = first_zero(plan, x.ndim)[0] if mode is IndexMode.WINDOW else -1
        of_cell = flat_indices(winner, plan, mode, dtype)
        return MaxWithIndices(values, jnp.where(beaten, of_zero, of_cell))
    values, winner = window_argmax(x, mask, plan)
    return MaxWithIndices(values, flat_indices(winner, plan, mode, dtype))
