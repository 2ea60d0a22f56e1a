"""Each window's `p`-norm and its derivatives, as sums of powers that cannot overflow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Max, Place, Reduction, Sum, larger, pairwise, scalars, select
from poolnn._windows.schedule import Traits
from poolnn._xla.derivatives import differentiate
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import fence
from poolnn._xla.portable import jit, portable_form
from poolnn._xla.precise_sums import in_double
from poolnn._xla.primitive import Deferred
from poolnn._xla.slow_paths import not_below
from poolnn._xla.targets import Target

MULTIPLIED = (1, 2, 3, 4)  # The exponents that need no logarithm.
# Powers in float64 are clipped to between this and its reciprocal, so that 0 / 0 and inf / inf
# give 1. The power of any other float32 lies well inside.
HUGE = 2.0**700
# Subtract a third of a float64's high word from this, and get its inverse cube root to within 4%.
INVERSE_ROOT_BITS = 0x553EF0FF


class Scaled(NamedTuple):
    """`total` times a power of `scale`, kept apart so that the power cannot overflow."""

    scale: Array
    total: Array


def window_norm(magnitude: Array, p: float, plan: Plan) -> Array:
    """Each window's `p`-norm, for a finite `p` and an input that is not negative."""

    def function(x: Array, _: None) -> tuple[Array, None]:
        return _root_of_powers(x, plan=plan, p=p), None

    def forward(x: Array, _: None) -> tuple[tuple[Array, None], tuple[Array, Array]]:
        y = window_norm(x, p, plan)
        return (y, None), (x, y)

    def backward(saved: tuple[Array, Array], cotangent: Array) -> Array:
        return _gradient(cotangent, *saved, plan=plan, p=p)

    return differentiate(function, forward, backward)(magnitude, None)[0]


def _takes_double(x: Array, p: float, target: Target) -> bool:
    """Whether to sum plain powers in float64, which holds these powers of any float32.

    On a CPU that is about 1.5 times as fast as powers of ratios, each of which takes a division.
    """
    return target.is_cpu and is_fixed(*x.shape) and x.dtype == np.float32 and p in (2, 3, 4)


@Deferred
def _root_of_powers(x: Array, *, plan: Plan, target: Target, p: float) -> Array:
    if p < 1:  # These powers cannot overflow, while a scaled total's root could.
        powers = filled(_nonzero(x) ** p, x == 0, 0)
        return fold(Sum(), powers, plan, target) ** (1 / p)
    if _takes_double(x, p, target):
        finish = {2: jnp.sqrt, 3: _cube_root, 4: lambda sums: jnp.sqrt(jnp.sqrt(sums))}[int(p)]
        found = in_double(lambda x: fold(Sum(), x ** int(p), plan, target, finish), x)
        return fence(found, target)
    return power_sum_root(x, plan, target, p)


def _by_plain_reductions(x: Array, plan: Plan, target: Target, p: float) -> Array:
    if not plan.is_global:
        return power_sum_root.general(x, plan, target, p)
    scale = lax.stop_gradient(fold(Max(), x, plan, target))  # One window needs only one scale.
    powers = power_of_ratio(x, jnp.broadcast_to(scale, x.shape), p)
    return root(Scaled(scale, fold(Sum(), powers, plan, target)), p)


@portable_form(_by_plain_reductions)
def power_sum_root(x: Array, plan: Plan, target: Target, p: float) -> Array:
    cells = Scaled(x, jnp.ones((), x.dtype))
    norms = fold(PowerSum(p), cells, plan, target, lambda powers: root(powers, p))
    return cast(Array, norms)


def root(powers: Scaled, p: float) -> Array:
    total = _nonzero(powers.total)
    return powers.scale * (jnp.sqrt(total) if p == 2 else jnp.exp(jnp.log(total) / p))


def _cube_root(x: Array) -> Array:
    """By Newton's method, to 9 digits. XLA's own takes one value at a time."""
    high = (x.view(np.int64) >> 32).astype(np.int32).astype(np.float32)
    guess = INVERSE_ROOT_BITS - (high * np.float32(1 / 3)).astype(np.int32)
    inverse = (guess.astype(np.int64) << 32).view(x.dtype)
    for _ in range(3):
        inverse *= 4 / 3 - (x / 3 * inverse) * (inverse * inverse)
    return lax.select((x > 0) & (x < np.inf), x * inverse * inverse, x)


def _nonzero(x: Array) -> Array:
    """1 for 0, where a root's slope is infinite. A higher derivative goes through the roots."""
    return filled(x, x == 0, 1)


def _norm_gradient(
    cotangent: Array, x: Array, y: Array, *, plan: Plan, target: Target, p: float
) -> Array:
    def by_plain_powers(cotangent: Array, x: Array, y: Array) -> Array:
        sent = fence(cotangent / _slope(y, p), target)
        # A NaN has reached its windows through `y`, and one outside all windows must get 0.
        return spread(Sum(), sent, plan, target) * _slope(filled(x, jnp.isnan(x), 0), p)

    # If no windows overlap, each cell needs just one ratio, which costs less than float64.
    if _takes_double(x, p, target) and any(axis.reach > 1 for axis in plan.trimmed):
        return in_double(by_plain_powers, cotangent, x, y)

    def gradient(arrived: Scaled, x: Array) -> Array:
        return arrived.total * power_of_ratio(x, arrived.scale, p - 1)

    return spread(NormGradient(p), Scaled(y, cotangent), plan, target, gradient, x)


def _norm_tangent(
    tangent: Array, x: Array, y: Array, *, plan: Plan, target: Target, p: float
) -> Array:
    """The sum of `tangent * (x / y) ** (p - 1)` over each window."""

    def by_plain_powers(tangent: Array, x: Array, y: Array) -> Array:
        return fold(Sum(), tangent * _slope(x, p), plan, target) / _slope(y, p)

    if _takes_double(x, p, target):
        return in_double(by_plain_powers, tangent, x, y)
    sums = fold(NormTangent(p - 1), Scaled(x, tangent), plan, target)
    return sums.total * power_of_ratio(sums.scale, y, p - 1)


def _slope(x: Array, p: float) -> Array:
    power = x ** int(p - 1)
    return jnp.where(power > HUGE, HUGE, jnp.where(power < 1 / HUGE, 1 / HUGE, power))


_gradient = Deferred(_norm_gradient, _norm_tangent, unpools=True, smooth=True)


@dataclass(frozen=True)
class _ScaledSum(Reduction[Scaled]):
    traits = Traits(paired=True, at_once=True)
    p: float

    def through_tap(self, state: Scaled, first: Array | int, span: int) -> Scaled:
        return state._replace(total=jnp.broadcast_to(state.total, state.scale.shape))

    def weighted(self, state: Scaled, weight: Array) -> Scaled:
        return state._replace(total=Sum().weighted(state.total, weight))


class PowerSum(_ScaledSum):
    """Sums `total * scale ** p`, in terms of the largest scale."""

    def identity(self, state: Scaled) -> Scaled:
        return Scaled(*scalars(*np.zeros(2, state.total.dtype)))

    def merge(self, a: Scaled, b: Scaled) -> Scaled:
        small, large = _by_scale(a, b)
        total = large.total + small.total * power_of_ratio(small.scale, large.scale, self.p)
        # NaN wins. Not `maximum`, whose derivative would be shared between equal scales.
        return Scaled(select(not_below(large.scale, small.scale), large, small).scale, total)

    def merge_taps(self, read: Callable[[Place], Scaled], taps: Iterable[Place]) -> Scaled:
        parts = list(map(jit(read), taps))
        largest = pairwise(larger, [part.scale for part in parts])
        shares = jit(lambda part: part.total * self.share(part.scale, largest))
        return Scaled(largest, pairwise(lax.add, list(map(shares, parts))))

    def share(self, scale: Array, largest: Array) -> Array:
        """A NaN or an infinity among the scales shows in the total."""
        ratio = scale / filled(largest, ~((largest > 0) & (largest < jnp.inf)), 1)
        if self.p in MULTIPLIED:
            return ratio ** int(self.p)
        return _power(ratio, self.p)


class NormTangent(PowerSum):
    """A power sum by plain reductions: JAX often fails to differentiate a general `reduce`."""

    def share(self, scale: Array, largest: Array) -> Array:
        return power_of_ratio(scale, largest, self.p)

    def reduce_precisely(self, state: Scaled, dims: Sequence[int], target: Target) -> Scaled:
        largest = Max().reduce(lax.stop_gradient(state.scale), dims)
        stretched = jnp.broadcast_to(lax.expand_dims(largest, dims), state.scale.shape)
        ratios = power_of_ratio(state.scale, stretched, self.p)
        return Scaled(largest, Sum().reduce_precisely(state.total * ratios, dims, target))


class NormGradient(_ScaledSum):
    """Sums `total / scale ** (p - 1)`, in terms of the smallest scale."""

    def identity(self, state: Scaled) -> Scaled:
        return Scaled(*scalars(*np.array([np.inf, 0], state.total.dtype)))

    def merge(self, a: Scaled, b: Scaled) -> Scaled:
        small, large = _by_scale(a, b)
        total = small.total + large.total * power_of_ratio(small.scale, large.scale, self.p - 1)
        return Scaled(small.scale, total)

    def merge_taps(self, read: Callable[[Place], Scaled], taps: Iterable[Place]) -> Scaled:
        parts = list(map(jit(read), taps))
        if len(parts) == 1:
            return parts[0]
        least = pairwise(_smaller, [part.scale for part in parts])
        shares = jit(lambda part: part.total * power_of_ratio(least, part.scale, self.p - 1))
        return Scaled(least, pairwise(lax.add, list(map(shares, parts))))


def _power(x: Array, exponent: float) -> Array:
    """`x ** exponent`, or 0 for 0. A CPU vectorizes `exp` and `log`, but not `pow`."""
    return filled(jnp.exp(exponent * jnp.log(_nonzero(x))), x == 0, 0)


def _smaller(a: Array, b: Array) -> Array:
    return lax.select(lax.lt(b, a), b, a)


def _by_scale(a: Scaled, b: Scaled) -> tuple[Scaled, Scaled]:
    swap = b.scale < a.scale
    return select(swap, b, a), select(swap, a, b)


def power_of_ratio(small: Array, large: Array, exponent: float) -> Array:
    """`(small / large) ** exponent`, with no NaN, even in a derivative, from 0 or infinity."""
    degenerate = (small == 0) | (large == jnp.inf)
    top, bottom = filled(small, degenerate, 1), filled(large, degenerate, 1)
    if exponent in MULTIPLIED:
        power = (top / bottom) ** int(exponent)
    elif exponent < 1:  # The ratio could underflow, but hardly that of the square roots.
        of_roots = jnp.sqrt(top) / jnp.sqrt(bottom)
        power = _power(filled(of_roots, of_roots == 0, jnp.finfo(top.dtype).tiny), 2 * exponent)
    else:
        power = _power(top / bottom, exponent)
    return jnp.where(degenerate, (small == large).astype(power.dtype), power)
