"""Choose the form of an order statistic from its windows.

No such statistic can be put together from those of smaller windows, so there is no schedule.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import cells, pooled_shape, whole
from poolnn._geometry.plan import Plan
from poolnn._lowering.derivatives import with_jvp
from poolnn._lowering.dtypes import inexact, widen
from poolnn._lowering.families.first_last import end_cell
from poolnn._lowering.families.order import large_windows, long_windows, small_windows
from poolnn._lowering.families.order.keys import as_keys, has_nan_key
from poolnn._lowering.families.order.quantile import Quantile, of_position
from poolnn._lowering.families.order.statistic import Statistic
from poolnn._lowering.families.sums import window_counts
from poolnn._lowering.families.unpool import flattened
from poolnn._lowering.masks import both, or_all
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import barrier


def window_statistic(x: Array, mask: Array | None, plan: Plan, statistic: Statistic) -> Array:
    """The cell that `statistic` picks in each window, or 0."""
    return _picked(x, mask, plan, [statistic])[0]


def window_quantile(x: Array, mask: Array | None, plan: Plan, q: float, midway: bool) -> Array:
    """Each window's quantile, between the two nearest cells or `midway` between them, or 0."""
    count = window_counts(mask, plan, x.ndim, plan.zeros, np.int32)
    is_known = not isinstance(count, Array)
    if q in (0, 1) or (is_known and not _fraction(q * (count - 1).clip(min=0)).any()):
        return inexact(window_statistic(x, mask, plan, Quantile(q, upper=False)))
    sides = _picked(x, mask, plan, [Quantile(q, upper=False), Quantile(q, upper=True)])
    lower, upper = (widen(inexact(side)) for side in sides)

    def weight(part: Callable[[Any], Any]) -> Array:
        if midway or is_known:
            known = 0.5 if midway else part(q * (count - 1).clip(min=0))
            return lax.broadcast_to_rank(jnp.asarray(known, lower.dtype), x.ndim)
        counts = lax.broadcast_to_rank(count, x.ndim)
        options = {"part": part, "q": q, "most": cells(plan.axes)}
        return Deferred(_weight)(counts.astype(lower.dtype), counts, plan=Plan(()), **options)

    return _between((lower, upper), (weight(_rest), weight(_fraction))).astype(inexact(x).dtype)


def _picked(x: Array, mask: Array | None, plan: Plan, statistics: list[Any]) -> list[Array]:
    if 0 in x.shape:
        return [jnp.zeros_like(x, shape=pooled_shape(x.shape, plan.axes)) for _ in statistics]
    if small_windows.suits(plan, statistics[0]):
        return [small_windows.pool(x, mask, plan, each) for each in statistics]
    if plan.is_global:
        return _of_whole_axes(x, mask, plan, statistics)
    if isinstance(statistics[0], Quantile) and long_windows.suits(plan):
        return long_windows.pool(x, mask, plan, statistics)
    return [large_windows.pool(x, mask, plan, each) for each in statistics]


def _of_whole_axes(
    x: Array, mask: Array | None, plan: Plan, statistics: list[Statistic]
) -> list[Array]:
    keys, counts = barrier(as_keys(lax.stop_gradient(x))), or_all(mask, x, plan)
    options: Any = {"plan": Plan(whole(plan.dims, x.shape)), "has_nan": has_nan_key(x.dtype)}
    found = (Deferred(_key)(keys, counts, statistic=each, **options) for each in statistics)
    return [end_cell(x, both(mask, keys == key), plan) for key in found]


def _key(
    keys: Array, counts: Array, *, plan: Plan, target: Target, statistic: Statistic, has_nan: bool
) -> Array:
    flat = flattened(keys, plan.dims), flattened(counts, plan.dims)
    key = statistic.of_axis(*flat, plan.dims[0], has_nan, target)
    return jnp.expand_dims(key, plan.dims[1:])


def _fraction(position: Any) -> Any:
    xp = position.__array_namespace__()
    # XLA may subtract from the product before it is rounded.
    return xp.where(xp.floor(position) == position, 0, position - xp.floor(position))


def _rest(position: Any) -> Any:
    return 1 - _fraction(position)


def _weight(
    like: Array, count: Array, *, plan: Plan, target: Target, part: Any, q: float, most: int
) -> Array:
    return of_position(part, q, count, most, like.dtype, target)


def _between(sides: tuple[Array, Array], weights: tuple[Array, Array]) -> Array:
    """The weighted sum, which rounding must not take beyond either side, or it could overflow."""

    def weighted(sides: Any, weights: tuple[Array, Array], is_one_cell: Array) -> Array:
        return jnp.where(is_one_cell, sides[0], weights[0] * sides[0] + weights[1] * sides[1])

    def value(sides: Any, weights: Any) -> Array:
        # A weight that has underflowed would turn an infinity into NaN.
        weights = [
            jnp.where(jnp.abs(s) == np.inf, 1, w) for s, w in zip(sides, weights, strict=True)
        ]
        return weighted(sides, weights, sides[0] == sides[1]).clip(*sides)

    def jvp(sides: Any, weights: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
        return between(sides, weights), weighted(tangents, weights, ~(sides[0] < sides[1]))

    between: Any = with_jvp(value, jvp)
    return between(sides, weights)
