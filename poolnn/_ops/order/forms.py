"""Choose the form of an order statistic from its windows.

No such statistic can be put together from those of smaller windows, so there is no schedule.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import cells, pooled_shape, whole
from poolnn._geometry.plan import Plan, only_windows
from poolnn._groups.whole_axes import end_cell
from poolnn._ops.order import large_windows, long_windows, small_windows
from poolnn._ops.order.keys import as_keys, has_nan_key
from poolnn._ops.order.ranks import Quantile, of_position
from poolnn._ops.order.statistic import Statistic
from poolnn._ops.sum.forms import window_counts
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.dtypes import inexact, widen
from poolnn._xla.empty_axes import with_room
from poolnn._xla.indexing import flattened
from poolnn._xla.masks import both, or_all
from poolnn._xla.one_value import written_out
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def window_statistic(x: Array, mask: Array | None, plan: Plan, statistic: Statistic) -> Array:
    """The cell that `statistic` picks in each window, or 0."""
    return _picked(x, mask, plan, [statistic])[0]


def window_quantile(x: Array, mask: Array | None, plan: Plan, q: float, midway: bool) -> Array:
    """Each window's quantile, between the two nearest cells or `midway` between them, or 0."""
    count = window_counts(mask, plan, x.ndim, plan.zeros, np.int32)
    is_always_whole = (
        not isinstance(count, Array) and not _fraction(q * (count - 1).clip(min=0)).any()
    )
    if q in (0, 1) or is_always_whole:
        return inexact(window_statistic(x, mask, plan, Quantile(q, upper=False)))
    sides = _picked(x, mask, plan, [Quantile(q, upper=False), Quantile(q, upper=True)])
    lower, upper = (widen(inexact(side)) for side in sides)
    count = lax.broadcast_to_rank(jnp.asarray(count), x.ndim)
    weights = [jnp.full_like(count, 0.5, lower.dtype)] * 2
    if not midway:
        options: Any = {"plan": Plan(()), "q": q, "most": cells(plan.axes)}
        weights = [
            Deferred(_weight)(weights[0], count, part=p, **options) for p in (_rest, _fraction)
        ]
    return _between([lower, upper], weights).astype(inexact(x).dtype)


def _picked(x: Array, mask: Array | None, plan: Plan, statistics: list[Any]) -> list[Array]:
    if 0 in x.shape:
        return [jnp.zeros_like(x, shape=pooled_shape(x.shape, plan.axes)) for _ in statistics]
    plan = _without_idle_taps(plan)
    if small_windows.suits(plan, statistics[0]):
        return [small_windows.pool(x, mask, plan, each) for each in statistics]
    if plan.is_global:
        return _of_whole_axes(x, mask, plan, statistics)
    if isinstance(statistics[0], Quantile) and long_windows.suits(plan):
        return long_windows.pool(x, mask, plan, statistics)
    return [large_windows.pool(x, mask, plan, each) for each in statistics]


def _without_idle_taps(plan: Plan) -> Plan:
    """Leave out the taps that only ever read empty padding. Those on a border count."""
    if plan.zeros or not plan.sliding:
        return plan
    axes = (a if a.border else a.trimmed() for a in only_windows(plan.axes))
    return replace(plan, axes=tuple(axes))


def _of_whole_axes(
    x: Array, mask: Array | None, plan: Plan, statistics: list[Statistic]
) -> list[Array]:
    keys, valid = written_out(as_keys(lax.stop_gradient(x))), or_all(mask, x, plan)
    roomy = with_room(keys, plan.dims), with_room(valid, plan.dims)
    options: Any = {"plan": Plan(whole(plan.dims, roomy[0].shape)), "has_nan": has_nan_key(x.dtype)}
    found = (Deferred(_key)(*roomy, statistic=each, **options) for each in statistics)
    return [end_cell(x, both(mask, keys == key), plan) for key in found]


def _key(
    keys: Array, valid: Array, *, plan: Plan, target: Target, statistic: Statistic, has_nan: bool
) -> Array:
    flat = flattened(keys, plan.dims), flattened(valid, plan.dims)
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
    """`part` of each position, in the dtype `like` this array."""
    return of_position(part, q, count, most, like.dtype, target)


def _between(sides: list[Array], weights: list[Array]) -> Array:
    return with_jvp(_interpolated, _interpolated_with_tangent)(sides, weights)


def _interpolated(sides: list[Array], weights: list[Array]) -> Array:
    """The weighted sum. Rounding must not take it beyond either side, or it could overflow."""
    # A weight that has underflowed would turn an infinity into NaN.
    terms = (jnp.where(jnp.abs(s) == np.inf, s, w * s) for s, w in zip(sides, weights, strict=True))
    return lax.add(*terms).clip(*sides)


def _interpolated_with_tangent(
    sides: list[Array], weights: list[Array], tangents: list[Array]
) -> tuple[Array, Array]:
    """Equal sides are one cell, which gets exactly the whole gradient."""
    mixed = weights[0] * tangents[0] + weights[1] * tangents[1]
    return _between(sides, weights), jnp.where(sides[0] < sides[1], mixed, tangents[0])
