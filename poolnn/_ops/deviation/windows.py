"""Each window's standard deviation, and its derivatives.

float64 holds the square of any float32 exactly. So where there is float64, plain sums of `x` and of
its square serve, which a CPU finds several times as fast as `moments.py`'s.
"""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import cells
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._ops.deviation import moments
from poolnn._windows.counts import window_counts
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Max, Sum, Tap, VectorSum
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.dtypes import filled, inexact, widen
from poolnn._xla.fences import fence
from poolnn._xla.masks import or_all, zero_unless
from poolnn._xla.precise_sums import in_double
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import ANY_DEVICE, Target

EXACT_TERMS = 32  # float64 adds up so many equal squares without rounding.


def window_deviation(x: Array, mask: Array | None, plan: Plan, lost: float) -> Array:
    """The deviations in at least float32, with `lost` subtracted from each count."""
    count = lax.broadcast_to_rank(window_counts(mask, plan, x.ndim, plan.zeros, np.int32), x.ndim)
    given = jnp.asarray(count), or_all(mask, x, plan)
    x = zero_unless(mask, widen(x))
    values = functools.partial(Deferred(_values), plan=plan, lost=lost)
    if x.itemsize >= 4 and jnp.issubdtype(x.dtype, jnp.integer):
        low = x & 0x7FF  # Without these digits, a float holds it exactly.
        found = values(inexact(x), *given, inexact(x - low) - inexact(x) + inexact(low))
        # Whole numbers that differ lie further apart than this, so it stems from rounding.
        return filled(found, found * found * count.astype(found.dtype) < 0.25, 0)

    def deviations(x: Array, given: tuple[Array, Array]) -> Array:
        return with_jvp(lambda x, given: values(x, *given), jvp)(x, given)

    def jvp(x: Array, given: tuple[Array, Array], tangent: Array) -> tuple[Array, Array]:
        y = deviations(x, given)
        slope = Deferred(_tangent, _gradient, smooth=True)
        return y, slope(tangent, x, y, *given, plan=plan, lost=lost)

    return deviations(inexact(x), given)


@dataclass(frozen=True)
class _Powers(VectorSum):
    """Sums a power of float32 cells in float64. Converted beforehand, they would be written out."""

    power: int

    def through_tap(self, state: Array, first: Array | int = 0, span: int = 1) -> Array:
        return state.astype(np.float64) ** self.power if state.dtype == np.float32 else state

    def weighted(self, state: Array, weight: Array) -> Array:
        return super().weighted(self.through_tap(state), weight)

    def alone(self, tap: Tap[Array], span: int) -> Array:
        exists = tap.exists.astype(f"i{tap.state.itemsize}")  # A weight has widened the state.
        return self.through_tap(super().alone(tap._replace(exists=exists), span))


def _takes_sums(x: Array, plan: Plan, target: Target) -> bool:
    is_sized = is_fixed(*(axis.size for axis in plan.axes))
    return target.has_float64 and x.dtype == np.float32 and is_sized


def _values(
    x: Array, count: Array, *arrays: Array, plan: Plan, target: Target, lost: float
) -> Array:
    """The `arrays` are the mask and, for wide integers, what they have lost as floats."""
    if len(arrays) > 1 or not _takes_sums(x, plan, target):
        return moments.deviations(x, count, *arrays, plan=plan, target=target, lost=lost)

    def by_sums() -> Array:
        sums = fold(_Powers(1), x, plan, target)
        # Without the fence, the two sums would share their taps, which a CPU would then write out.
        squares = fold(_Powers(2), fence(x, target) if target.is_cpu else x, plan, target)
        n, share, corrected = _counts(count, lost, target)
        # Rounded to the digits of a float32, the mean keeps the products of a small window exact.
        mean = (((sums * share).view(np.int64) + 2**28) & -(2**29)).view(np.float64)
        excess = sums - n * mean
        distances = (squares - mean * sums) - excess * (mean + excess * share)
        if cells(plan.axes) > EXACT_TERMS:
            # The squares have rounded, but the sums have not. So the greatest magnitude shows
            # whether a window is constant, and gives a distance that is surely there.
            greatest = fold(Max(), x.view(np.int32) & (2**31 - 1), plan, target).view(x.dtype)
            gap = (n * greatest.astype(n.dtype) - jnp.abs(sums)) * share
            distances = filled(jnp.maximum(distances, gap * gap), gap == 0, 0)
        is_flat = (distances <= 0) | (n <= lost) if lost else distances <= 0
        return jnp.sqrt(filled(distances * corrected, is_flat, 0))

    return in_double(by_sums)


def _counts(count: Array, lost: float, target: Target) -> tuple[Array, ...]:
    """`n`, `1 / n` and `1 / (n - lost)` in float64. A CPU would divide again for each channel."""
    n = count.astype(np.float64)
    counts = n, 1 / n.clip(min=1), 1 / filled(n - lost, n <= lost, 1)
    return fence(counts, target) if target.is_cpu else counts


def _derivative(
    moved: Array,
    x: Array,
    y: Array,
    *given: Array,
    plan: Plan,
    target: Target,
    lost: float,
    back: bool,
) -> Array:
    """The tangent of `y` for that of `x`, or going `back` the gradient of `x` for that of `y`."""

    def finite(x: Array) -> Array:  # A NaN reaches its own windows through `y`, and no others.
        return filled(x, ~jnp.isfinite(x), 0)

    def by_moments(x: Array) -> Array:
        return moments.deviations(x, *given, plan=plan, target=ANY_DEVICE, lost=lost)

    def by_sums(moved: Array, wide: Array, y: Array) -> Array:
        """A window's slope in a cell is `(x - mean) * factor`, or 0 where `y` is."""
        _, share, corrected = _counts(given[0], lost, target)
        mean = filled(fold(_Powers(1), x, plan, target) * share, y == 0, 0)
        factor = corrected / filled(y, y == 0, 1)
        if not back:
            total, products = (fold(Sum(), t, plan, target) for t in (moved, moved * finite(wide)))
            return filled((products - mean * total) * factor, y == 0, 0)
        sent = fence(filled(moved * factor, y == 0, 0), target)
        of_means = spread(Sum(), fence(sent * mean, target), plan, target)
        return finite(wide) * spread(Sum(), sent, plan, target) - of_means

    if _takes_sums(x, plan, target):
        return in_double(by_sums, moved, x, y)
    if not back:
        return jax.jvp(by_moments, (finite(x),), (moved,))[1] + 0 * y
    return jax.vjp(by_moments, finite(x))[1](moved)[0] + spread(Sum(), 0 * y, plan, ANY_DEVICE)


def _tangent(*arrays: Array, **options: Any) -> Array:
    return _derivative(*arrays, **options, back=False)


def _gradient(*arrays: Array, **options: Any) -> Array:
    return _derivative(*arrays, **options, back=True)
