"""A binomial filter, as a sum whose taps have weights. A convolution is far slower on a CPU."""

import math
from collections.abc import Iterator
from dataclasses import replace

from jax import Array

from poolnn._geometry.axes import Windows
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import is_fixed
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Sum
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def _filter(x: Array, *, plan: Plan, target: Target) -> Array:
    for step, scale in _steps(plan, target):
        x = fold(Sum(), x * scale, step, target)
    return x


def _filter_gradient(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    for step, scale in reversed(list(_steps(plan, target))):
        cotangent = spread(Sum(), cotangent * scale, step, target)
    return cotangent


blurred = Deferred(_filter, _filter_gradient)


def _steps(plan: Plan, target: Target) -> Iterator[tuple[Plan, float]]:
    """Sums over windows, each with a factor, that make up the filter."""
    axes = only_windows(plan.axes)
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
