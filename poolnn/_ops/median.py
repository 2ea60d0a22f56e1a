"""Median pooling."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.families.median import window_median
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size, is_int, per_axis
from poolnn._options.keywords import explains_keywords
from poolnn._options.layout import Layout
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions

MAX_CELLS = 2**14  # The work grows with a window's cells, and not with their logarithm.


@explains_keywords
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
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take the median of each sliding window.

    Of an even number of elements it takes the lower middle one, as PyTorch does. A window that
    holds NaN gives NaN. The first element that equals the median gets the whole gradient.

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
            the shape of `x`, with or without the channel axis, and any size may be 1. An output for
            which no element counts is 0.
        data_format: The layout of the input. None is channels last, with a batch axis. Spellings
            such as "NHWC" and "NCHW" need a batch axis too. "channels_last", "channels_first" and
            spellings without N, such as "HWC", also accept a single example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.
        implementation: None picks the form that suits the device. "reduce_window" uses XLA's own
            window operations on any device, as a TPU does.

    Returns:
        The medians, with the axes and the dtype of `x`.
    """
    layout = Layout.parse("median_pool", data_format, spatial_dims, axis)
    windows = WindowRegions.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, border, implementation
    )
    return median(windows)(x, mask)


def median(regions: WindowRegions) -> Pooling[Array]:
    check = regions.layout.check

    def check_window(rank: int) -> None:
        if math.prod(per_axis(regions.kernel, rank)) > MAX_CELLS:
            rule = f"keep a median's window within the limit of {MAX_CELLS:,} cells"
            raise check.bad_value("kernel_size", rule, regions.kernel)

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        check_window(len(plan.axes))
        sizes = tuple(axis.size for axis in plan.axes)
        if math.prod(filter(is_int, sizes)) >= 2**31:
            raise check.bad_value("a plane of x", "hold fewer than 2**31 cells", sizes)
        return _median(x, mask, plan=plan)

    check_window(regions.layout.rank or 1)
    return Pooling("median_pool", regions, op)


@compiled
def _median(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    if 0 in x.shape:
        return jnp.zeros(pooled_shape(x.shape, plan.axes), x.dtype)
    return window_median(x, mask, plan)
