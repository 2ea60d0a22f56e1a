"""Pooling by a `p`-norm."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.lp.forms import window_norm
from poolnn._ops.max.forms import window_max
from poolnn._ops.pooling import Pooling, filling
from poolnn._ops.sum import window_sum
from poolnn._options.arrays import check_in_float_range, float_range
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.regions import GlobalRegions, Regions
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import filled, inexact, widen
from poolnn._xla.masks import zero_unless


def norm(regions: Regions, p: object) -> Pooling[Array]:
    check = regions.layout.check
    exponent = check.positive("p", p, finite=False)

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        if exponent > float_range(x)[1]:
            return _norm(x, mask, plan=plan, p=math.inf)
        check_in_float_range(check, "p", exponent, x)
        return _norm(x, mask, plan=plan, p=exponent)

    return Pooling("lp_pool", regions, op)


@checked_by(WindowRegions.parse, norm, filling)
def lp_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    p: float = 2.0,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take the norm `sum(abs(x) ** p) ** (1 / p)` of each sliding window.

    Nothing overflows if the result fits the dtype.

    >>> poolnn.lp_pool(jnp.array([0.0, 0.0, -3.0, 4.0]).reshape(1, 4, 1), 2).ravel().tolist()
    [0.0, 5.0]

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
        p: The exponent of the norm: a static number above 0, or `math.inf`.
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
        The norms, with the axes of `x`.
    """
    return run(lp_pool, locals())


class LpPool(Pools, Layer, of=lp_pool, ranks="Lp pooling"):
    """Lp pooling: `lp_pool` as a layer.

    Each output is the norm `sum(abs(x) ** p) ** (1 / p)` of a sliding window.

    >>> poolnn.LpPool2d(2, p=3)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """


@checked_by(GlobalRegions.parse, norm, filling)
def global_lp_pool(
    x: ArrayLike,
    *,
    p: float = 2.0,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the norm `sum(abs(x) ** p) ** (1 / p)` over all spatial axes.

    Nothing overflows if the result fits the dtype.

    >>> poolnn.global_lp_pool(jnp.array([3.0, -4.0]).reshape(1, 2, 1)).tolist()
    [[5.0]]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        p: The exponent of the norm: a static number above 0, or `math.inf`.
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
        The norms, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_lp_pool, locals())


class GlobalLpPool(Pools, Layer, of=global_lp_pool, ranks="Global Lp pooling"):
    """Global Lp pooling: `global_lp_pool` as a layer.

    >>> poolnn.GlobalLpPool2d(p=3)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """


@compiled
def _norm(x: Array, mask: Array | None, *, plan: Plan, p: float) -> Array:
    x = inexact(x)
    wide = zero_unless(mask, widen(x))
    magnitude = filled(jnp.abs(wide), wide == 0, 0)  # `abs` alone has a gradient of 1 at 0.
    if p == 1:
        result = window_sum(magnitude, plan=plan)
    elif p == math.inf:
        result, _ = window_max(magnitude, None, plan)
        result = filled(result, result < 0, 0)
    else:
        result = window_norm(magnitude, p, plan)
    return result.astype(x.dtype)
