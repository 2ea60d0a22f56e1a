"""Blur pooling, as a sum whose taps have weights. A convolution is far slower on a CPU."""

import math
from collections.abc import Iterator
from dataclasses import replace

from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import is_fixed
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.pooling import Pooling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.spellings import BorderName, DataFormat
from poolnn._options.window import Padding, WindowRegions
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Sum
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import inexact, widen
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

MAX_KERNEL = 127  # Beyond it, the least weight is too small for float32.


def blur(
    layout: Layout, kernel_size: object, stride: object, padding: object, border: object
) -> Pooling[Array]:
    check = layout.check
    kernel = check.size("kernel_size", kernel_size, limit=MAX_KERNEL)
    if border is None:
        hint = "Write border='zeros' to pad with zeros, or padding=0 not to pad."
        raise check.bad_value("border", "say what a blur's padding holds", None, hint)
    if isinstance(padding, str):
        hint = "None gives ceil(size / stride) outputs, and border says what padding holds."
        raise check.bad_type("padding", "be None or an amount", padding, hint)
    windows = WindowRegions.parse(
        layout, kernel, stride, padding=0 if padding is None else padding, border=border
    )
    regions = replace(windows, centred=padding is None)
    return Pooling("blur_pool", regions, _blur, takes_complex=True)


@checked_by(blur)
def blur_pool(
    x: ArrayLike,
    kernel_size: Size = 3,
    stride: Size | None = 2,
    *,
    padding: Padding | None = None,
    border: BorderName = "reflect",
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Blur the input, and then keep one element for each stride.

    The blur is a binomial filter on each axis, such as `[1, 2, 1] / 4`. It reduces aliasing, so a
    small shift of the input changes the output little.

    >>> poolnn.blur_pool(jnp.array([0.0, 8, 0, 0, 16, 0]), axis=0).tolist()
    [4.0, 2.0, 8.0]

    Args:
        x: The input, by default of shape `(*batch, *spatial, channels)`.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        stride: The step between windows: an int, or one for each axis. None means `kernel_size`.
        padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
            pair for each axis. None gives `ceil(size / stride)` outputs.
        border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
            "reflect", "symmetric" or "wrap" (or "circular").
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The blurred and subsampled array, with the axes of `x`.
    """
    return run(blur_pool, locals())


class BlurPool(Pools, Layer, of=blur_pool, ranks="Blur pooling"):
    """Blur pooling: `blur_pool` as a layer.

    It applies a binomial filter on each axis, and then keeps one element for each stride.

    >>> poolnn.BlurPool2d()(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """


@compiled
def _blur(x: Array, mask: None, *, plan: Plan) -> Array:
    x = inexact(x)
    return _blurred(widen(x), plan=plan).astype(x.dtype)


def _filter(x: Array, *, plan: Plan, target: Target) -> Array:
    for step, scale in _steps(plan, target):
        x = fold(Sum(), x * scale, step, target)
    return x


def _filter_gradient(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    for step, scale in reversed(list(_steps(plan, target))):
        cotangent = spread(Sum(), cotangent * scale, step, target)
    return cotangent


_blurred = Deferred(_filter, _filter_gradient)


def _steps(plan: Plan, target: Target) -> Iterator[tuple[Plan, float]]:
    """Sums over windows, each with a factor, that make up the filter."""
    axes = only_windows(plan.axes)
    if target.is_tpu and is_fixed(*(axis.size for axis in axes)):
        # A TPU has dedicated code only for plain sums. Repeated sums of pairs are binomial.
        while any(axis.kernel > 2 for axis in axes):
            pairs, axes = zip(*map(_pairs_first, axes), strict=True)
            yield replace(plan, axes=pairs), 1 / math.prod(axis.kernel for axis in pairs)
        yield replace(plan, axes=axes), 1 / math.prod(axis.kernel for axis in axes)
    else:
        yield replace(plan, axes=tuple(replace(a, weights=_binomial(a.kernel)) for a in axes)), 1


def _binomial(taps: int) -> tuple[float, ...]:
    return tuple(math.comb(taps - 1, tap) / 2 ** (taps - 1) for tap in range(taps))


def _pairs_first(axis: Windows) -> tuple[Windows, Windows]:
    """Neighbouring pairs, and the windows on their results, which are one tap shorter."""
    taps = 1 + (axis.kernel > 2)
    size = axis.before + axis.size + axis.after - (taps - 1)
    rest = Windows(axis.dim, size, axis.count, axis.kernel - (taps - 1), axis.stride)
    return replace(axis, count=size, kernel=taps, stride=1), rest
