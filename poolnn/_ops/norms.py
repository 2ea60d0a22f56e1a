"""Pooling by a `p`-norm."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import cells
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._lowering.deferred import deferred
from poolnn._lowering.derivatives import differentiate
from poolnn._lowering.dtypes import filled, inexact, widen
from poolnn._lowering.execute import fold, spread
from poolnn._lowering.extension import Extension
from poolnn._lowering.long_sums import in_double, may_drift
from poolnn._lowering.maxima import window_max
from poolnn._lowering.reductions import Max, Reduction, Sum, select
from poolnn._lowering.schedule import Traits
from poolnn._lowering.steps import Direction
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import not_below
from poolnn._ops.averages import window_sum
from poolnn._ops.compiled import compiled
from poolnn._ops.pooling import Pooling, WindowCall, zero_unless
from poolnn._options.arrays import check_in_float_range, float_range
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import GlobalRegions, Regions
from poolnn._options.signatures import documented, takes


@dataclass(eq=False, repr=False, kw_only=True)
class NormOptions:
    p: float = 2.0


@dataclass(eq=False, repr=False)
class _NormCall(NormOptions, WindowCall):
    pass


@takes(_NormCall)
def lp_pool(call: _NormCall) -> Array:
    """The norm `(sum |x|^p)^(1/p)` of each window. It overflows only if the result does.

    >>> poolnn.lp_pool(jnp.array([0.0, 0.0, -3.0, 4.0]).reshape(1, 4, 1), 2).ravel().tolist()
    [0.0, 5.0]
    """
    return norm(call.windows("lp_pool"), call.p)(call.x, call.mask)


@documented
def global_lp_pool(
    x: ArrayLike,
    *,
    p: float = 2.0,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The `p`-norm over the spatial axes, as in `lp_pool`.

    >>> poolnn.global_lp_pool(jnp.array([3.0, -4.0]).reshape(1, 2, 1)).tolist()
    [[5.0]]
    """
    layout = Layout.parse("global_lp_pool", data_format, spatial_dims, axis)
    return norm(GlobalRegions.parse(layout, keepdims), p)(x, mask)


def norm(regions: Regions, p: object) -> Pooling[Array]:
    check = regions.layout.check
    exponent = check.positive("p", p, finite=False)

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        if exponent > float_range(x)[1]:
            return _norm(x, mask, plan=plan, p=math.inf)
        check_in_float_range(check, "p", exponent, x)
        return _norm(x, mask, plan=plan, p=exponent)

    return Pooling(regions, op)


@compiled
def _norm(x: Array, mask: Array | None, *, plan: Plan, p: float) -> Array:
    x = inexact(x)
    wide = zero_unless(mask, widen(x))
    magnitude = filled(jnp.abs(wide), wide == 0, 0)  # `abs` alone has a gradient of 1 at 0.
    if p == 1:
        result = window_sum(magnitude, plan)
    elif p == math.inf:
        result, _ = window_max(magnitude, None, plan)
        result = filled(result, result < 0, 0)
    else:
        result = _window_norm(magnitude, p, plan)
    return result.astype(x.dtype)


def _window_norm(magnitude: Array, p: float, plan: Plan) -> Array:
    """Each window's `p`-norm, for a finite `p` and an input that is not negative."""

    def function(x: Array, _: None) -> tuple[Array, None]:
        return _root_of_powers(x, plan=plan, p=p), None

    def forward(x: Array, _: None) -> Any:
        y = _window_norm(x, p, plan)
        return (y, None), (x, y)

    def backward(saved: tuple[Array, Array], cotangent: Array) -> Any:
        return _norm_gradient(cotangent, *saved, plan=plan, p=p)

    return differentiate(function, forward, backward)(magnitude, None)[0]


@deferred(Direction.FOLD)
def _root_of_powers(x: Array, *, plan: Plan, target: Target, p: float) -> Array:
    if p < 1:  # These powers cannot overflow, while a scaled total's root could.
        powers = filled(_nonzero(x) ** p, x == 0, 0)
        return fold(Sum(), powers, plan, target) ** (1 / p)

    def root(powers: "Scaled") -> Array:
        total = _nonzero(powers.total)
        return powers.scale * (jnp.sqrt(total) if p == 2 else total ** (1 / p))

    if target.portable and plan.is_global:  # With one window, two plain reductions do.
        scale = lax.stop_gradient(fold(Max(), x, plan, target))
        total = fold(Sum(), _power_of_ratio(x, jnp.broadcast_to(scale, x.shape), p), plan, target)
        return root(Scaled(total, scale))
    norms: Any = fold(PowerSum(p), Scaled(jnp.ones_like(x), x), plan, target, root)
    return norms


def _nonzero(x: Array) -> Array:
    """1 for 0, where a root's slope is infinite. `portable` differentiates the roots as written."""
    return filled(x, x == 0, 1)


def _spread_norm(
    cotangent: Array, x: Array, y: Array, *, plan: Plan, target: Target, p: float
) -> Array:
    def gradient(arrived: Scaled, x: Array) -> Array:
        return arrived.total * _power_of_ratio(x, arrived.scale, p - 1)

    return spread(NormGradient(p), Scaled(cotangent, y), plan, target, gradient, x)


def _fold_tangent(
    tangent: Array, x: Array, y: Array, *, plan: Plan, target: Target, p: float
) -> Any:
    """The transpose of `_spread_norm`, in which JAX may add up a window in one chain."""

    single = replace(target, doubles=False)

    def transpose(tangent: Array, x: Array, y: Array) -> Any:
        back = functools.partial(_spread_norm, x=x, y=y, plan=plan, target=single, p=p)
        return jax.linear_transpose(back, y)(tangent)

    # A border on a symbolic axis needs that size as a value. See `in_double`.
    is_plain = is_fixed(*(axis.size for axis in Extension.of_all(plan).axes))
    is_long = is_plain and may_drift(cells(plan.axes), x.dtype, target)
    return in_double(transpose, tangent, x, y) if is_long else transpose(tangent, x, y)


_norm_gradient = deferred(Direction.SPREAD, linear=True, transpose=_fold_tangent)(_spread_norm)


class Scaled(NamedTuple):
    """`total` times a power of `scale`, kept apart so that the power cannot overflow."""

    total: Array
    scale: Array


@dataclass(frozen=True)
class _ScaledSum(Reduction[Scaled]):
    traits = Traits(paired=True)
    p: float

    def weighted(self, state: Scaled, weight: Array) -> Scaled:
        return state._replace(total=Sum().weighted(state.total, weight))


class PowerSum(_ScaledSum):
    """Sums `total * scale ** p`, in terms of the largest scale."""

    def identity(self, state: Scaled) -> Any:
        zero: Any = np.zeros((), state.total.dtype)
        return Scaled(zero, zero)

    def merge(self, a: Scaled, b: Scaled) -> Scaled:
        small, large = _by_scale(a, b)
        total = large.total + small.total * _power_of_ratio(small.scale, large.scale, self.p)
        # NaN wins. Not `maximum`, whose derivative would be shared between equal scales.
        return Scaled(total, select(not_below(large.scale, small.scale), large, small).scale)


class NormGradient(_ScaledSum):
    """Sums `total / scale ** (p - 1)`, in terms of the smallest scale."""

    def identity(self, state: Scaled) -> Any:
        fills: Any = np.array([0, np.inf], state.total.dtype)
        return Scaled(*fills)

    def merge(self, a: Scaled, b: Scaled) -> Scaled:
        small, large = _by_scale(a, b)
        total = small.total + large.total * _power_of_ratio(small.scale, large.scale, self.p - 1)
        return Scaled(total, small.scale)


def _by_scale(a: Scaled, b: Scaled) -> tuple[Scaled, Scaled]:
    swap = b.scale < a.scale
    return select(swap, b, a), select(swap, a, b)


def _power_of_ratio(small: Array, large: Array, exponent: float) -> Array:
    """`(small / large) ** exponent`, with no NaN, even in a derivative, from 0 or infinity."""
    degenerate = (small == 0) | (large == jnp.inf)
    top, bottom = filled(small, degenerate, 1), filled(large, degenerate, 1)
    if exponent < 1:  # The ratio could underflow, but these powers cannot.
        power = top**exponent / bottom**exponent
    else:
        power = (top / bottom) ** (int(exponent) if exponent in (1, 2, 3, 4) else exponent)
    return jnp.where(degenerate, (small == large).astype(power.dtype), power)
