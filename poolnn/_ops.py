"""What each pooling means: its dtypes, masks, divisors and empty windows."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from poolnn._compile import compiled
from poolnn._geometry.plan import Plan
from poolnn._lowering.coordinates import cell_counts
from poolnn._lowering.indices import flat_indices
from poolnn._lowering.primitives import window_argmax, window_max, window_norm, window_sum
from poolnn._lowering.reductions import no_cell, widen
from poolnn._lowering.unpool import unpool


def _masked(x: Array, mask: Array | None) -> Array:
    return x if mask is None else jnp.where(mask, x, jnp.zeros((), x.dtype))


def _inexact(x: Array) -> Array:
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return x.astype(jnp.float64 if x.itemsize == 8 else jnp.float32)


@jax.custom_jvp
def _divide(sums: Array, count: Array) -> Array:
    return sums / count


# XLA repeats this for every window that covers a cell, so it must not be a division.
_divide.defjvps(lambda tangent, _, sums, count: tangent * (1 / count), None)


def _zero_if_empty(values: Array, winner: Array, mask: Array | None) -> Array:
    return values if mask is None else _masked(values, winner != no_cell(winner.dtype))


def _reverse_order(x: Array) -> Array:
    return -x if jnp.issubdtype(x.dtype, jnp.floating) else ~x


@compiled
def extremum(x: Array, mask: Array | None, *, plan: Plan, largest: bool = True) -> Array:
    order = (lambda x: x) if largest else _reverse_order
    if mask is None:
        return order(window_max(order(x), plan))
    values, winner = window_argmax(order(x), mask, plan)
    return _zero_if_empty(order(values), winner, mask)


@compiled
def argmax(
    x: Array, mask: Array | None, *, plan: Plan, mode: str, dtype: Any
) -> tuple[Array, Array]:
    values, winner = window_argmax(x, mask, plan)
    return _zero_if_empty(values, winner, mask), flat_indices(winner, plan, mode, dtype)


@compiled
def total(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    x = x.astype(jnp.zeros(0, x.dtype).sum().dtype)
    return window_sum(widen(_masked(x, mask)), plan).astype(x.dtype)


def _count(mask: Array | None, plan: Plan, ndim: int, include_padding: bool, dtype: Any) -> Array:
    def by_geometry(include_padding: bool) -> Any:
        counts = (cell_counts(axis, ndim, include_padding) for axis in plan.axes)
        return math.prod(jnp.asarray(count, dtype) for count in counts)

    if mask is None:
        return by_geometry(include_padding)
    kept = window_sum(mask.astype(jnp.int32), plan).astype(dtype)
    return kept + (by_geometry(True) - by_geometry(False)) if include_padding else kept


@compiled
def average(
    x: Array,
    mask: Array | None,
    *,
    plan: Plan,
    include_padding: bool = False,
    divisor: float | None = None,
) -> Array:
    x = _inexact(x)
    sums = window_sum(widen(_masked(x, mask)), plan)
    if divisor is not None:
        return (sums / divisor).astype(x.dtype)
    count = _count(mask, plan, x.ndim, include_padding, sums.real.dtype)
    return _divide(sums, jnp.maximum(count, 1).astype(sums.dtype)).astype(x.dtype)


@compiled
def norm(x: Array, mask: Array | None, *, plan: Plan, p: float) -> Array:
    x = _inexact(x)
    wide = widen(_masked(x, mask))
    magnitude = jnp.where(wide == 0, 0, jnp.abs(wide))  # `abs` alone has a gradient of 1 at 0.
    if p == 1:
        result = window_sum(magnitude, plan)
    elif p == math.inf:
        result = window_max(magnitude, plan)
        result = jnp.where(result < 0, 0, result)
    else:
        result = window_norm(magnitude, p, plan)
    return result.astype(x.dtype)


@compiled
def restore(values: Array, indices: Array, *, plan: Plan, mode: str, add: bool) -> Array:
    wide = widen(values) if add else values
    return unpool(wide, indices.astype(int), plan, mode, add).astype(values.dtype)
