"""Each window's `p`-norm and its derivatives, as sums of powers that cannot overflow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._ops.lp import in_double
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Max, Place, Reduction, Sum, larger, pairwise, scalars, select
from poolnn._windows.schedule import Traits
from poolnn._xla.derivatives import differentiate
from poolnn._xla.dtypes import filled
from poolnn._xla.portable import jit, portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.slow_paths import not_below
from poolnn._xla.targets import Target

MULTIPLIED = (1, 2, 3, 4)  # The exponents that need no logarithm.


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


@Deferred
def _root_of_powers(x: Array, *, plan: Plan, target: Target, p: float) -> Array:
    if p < 1:  # These powers cannot overflow, while a scaled total's root could.
        powers = filled(_nonzero(x) ** p, x == 0, 0)
        return fold(Sum(), powers, plan, target) ** (1 / p)
    if in_double.applies(x, p, target):
        return in_double.norms(x, plan, target, int(p))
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


def _nonzero(x: Array) -> Array:
    """1 for 0, where a root's slope is infinite. A higher derivative goes through the roots."""
    return filled(x, x == 0, 1)


def _norm_gradient(
    cotangent: Array, x: Array, y: Array, *, plan: Plan, target: Target, p: float
) -> Array:
    # If no windows overlap, each cell needs just one ratio, which costs less than float64.
    if in_double.applies(x, p, target) and any(axis.reach > 1 for axis in plan.trimmed):
        return in_double.gradient(cotangent, x, y, plan, target, int(p))

    def gradient(arrived: Scaled, x: Array) -> Array:
        return arrived.total * power_of_ratio(x, arrived.scale, p - 1)

    return spread(NormGradient(p), Scaled(y, cotangent), plan, target, gradient, x)


def _norm_tangent(
    tangent: Array, x: Array, y: Array, *, plan: Plan, target: Target, p: float
) -> Array:
    """The sum of `tangent * (x / y) ** (p - 1)` over each window."""
    if in_double.applies(x, p, target):
        return in_double.tangent(tangent, x, y, plan, target, int(p))
    sums = fold(NormTangent(p - 1), Scaled(x, tangent), plan, target)
    return sums.total * power_of_ratio(sums.scale, y, p - 1)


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
