"""Blur pooling: a low-pass filter before the stride, so that a shift changes the result little."""

import functools
import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._lowering.deferred import deferred
from poolnn._lowering.derivatives import with_transpose
from poolnn._lowering.dtypes import inexact, widen
from poolnn._lowering.execute import fold, spread
from poolnn._lowering.reductions import Sum
from poolnn._lowering.steps import Direction
from poolnn._lowering.targets import Target
from poolnn._ops.compiled import compiled
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.layout import Layout, LayoutOptions
from poolnn._options.signatures import takes
from poolnn._options.window import Padding, WindowRegions, WindowShape

MAX_KERNEL = 127  # Beyond it, the least weight is too small for float32.


@dataclass(eq=False, repr=False)
class BlurOptions(LayoutOptions):
    kernel_size: Size = 3
    stride: Size | None = 2
    _: KW_ONLY
    padding: Padding | None = None
    border: str = "reflect"


@dataclass(eq=False, repr=False)
class _Input:
    x: ArrayLike


@dataclass(eq=False, repr=False)
class _BlurCall(BlurOptions, _Input):
    pass


@takes(_BlurCall)
def blur_pool(call: _BlurCall) -> Array:
    """A binomial filter on each axis, such as `[1, 2, 1] / 4`, and then the stride.

    `padding=None` gives `ceil(size / stride)` outputs. `border` cannot be None.

    >>> poolnn.blur_pool(jnp.array([0.0, 8, 0, 0, 16, 0]), axis=0).tolist()
    [4.0, 2.0, 8.0]
    """
    layout = Layout.parse("blur_pool", call.data_format, call.spatial_dims, call.axis)
    return blur(layout, call)(call.x)


def blur(layout: Layout, given: BlurOptions) -> Pooling[Array]:
    check = layout.check
    kernel = check.size("kernel_size", given.kernel_size, limit=MAX_KERNEL)
    if given.border is None:
        hint = "Write border='zeros' to pad with zeros, or padding=0 not to pad."
        raise check.bad_value("border", "say what a blur's padding holds", None, hint)
    if isinstance(given.padding, str):
        hint = "None gives ceil(size / stride) outputs, and border says what padding holds."
        raise check.bad_type("padding", "be None or an amount", given.padding, hint)
    padding = 0 if given.padding is None else given.padding
    shape = WindowShape(kernel, given.stride, padding=padding, border=given.border)
    regions = replace(WindowRegions.parse(layout, shape), centred=given.padding is None)
    return Pooling(regions, _blur, takes_complex=True)


@compiled
def _blur(x: Array, mask: None, *, plan: Plan) -> Array:
    x = inexact(x)
    there, back = (functools.partial(each, plan=plan) for each in (_filter, _filter_gradient))
    return with_transpose(there, back)(widen(x), None).astype(x.dtype)


@deferred(Direction.FOLD, linear=True)
def _filter(x: Array, *, plan: Plan, target: Target) -> Array:
    for step, scale in _steps(plan, target):
        x = fold(Sum(), x * scale, step, target)
    return x


@deferred(Direction.SPREAD, linear=True)
def _filter_gradient(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    for step, scale in reversed(list(_steps(plan, target))):
        cotangent = spread(Sum(), cotangent * scale, step, target)
    return cotangent


def _steps(plan: Plan, target: Target) -> Iterator[tuple[Plan, float]]:
    """Sums over windows, each with a factor, that make up the filter."""
    axes: Any = plan.axes
    if target.native and is_fixed(*(axis.size for axis in axes)):
        # A TPU has dedicated code only for plain sums. Those of pairs build Pascal's triangle.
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
