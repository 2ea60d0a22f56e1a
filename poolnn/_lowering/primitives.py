"""The differentiable poolings on which all others are built: max, sum and norm."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan, cells
from poolnn._lowering.choice import fold, spread
from poolnn._lowering.coordinates import first_cells
from poolnn._lowering.derivatives import differentiate
from poolnn._lowering.reductions import (
    Argmax,
    ArgmaxGradient,
    Max,
    NormGradient,
    PowerSum,
    State,
    Sum,
    lowest,
    no_cell,
    power_of_ratio,
    widen,
)


def _search(plan: Plan, x: Array, mask: Array | None) -> tuple[Array, Array]:
    winner_dtype, wide = np.min_scalar_type(cells(plan.trimmed)), widen(x)

    def find(x: Array) -> State:
        return fold(Argmax(), (x, jnp.zeros_like(x, winner_dtype)), plan)

    if mask is None:
        values, winner = find(wide)
        first = first_cells(plan.trimmed, winner.shape, winner_dtype)
    else:
        values, winner = find(jnp.where(mask, wide, lowest(wide.dtype)))
        has_a_cell, first = find(mask)
        first = jnp.where(has_a_cell, first, no_cell(winner_dtype))
    if first is not None:
        # A cell that does not count wins only if it comes first, and all tie at the lowest value.
        winner = jnp.maximum(winner, first)
    # Keeps XLA from searching a second time inside the backward pass.
    return lax.optimization_barrier((values.astype(x.dtype), winner))


def _to_winners(plan: Plan, winner: Array, cotangent: Array) -> Array:
    return spread(ArgmaxGradient(), (widen(cotangent), winner), plan)[0].astype(cotangent.dtype)


def window_argmax(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """Each window's maximum, and its winner: a row-major cell number in the trimmed window."""

    def forward(x: Array, mask: Array | None) -> Any:
        values, winner = window_argmax(x, mask, plan)
        return (values, winner), winner

    search, backward = functools.partial(_search, plan), functools.partial(_to_winners, plan)
    return differentiate(search, forward, backward)(x, mask)


def window_max(x: Array, plan: Plan) -> Array:
    """Each window's maximum. Only a derivative makes it look for the winner."""

    def maximum(x: Array, _: None) -> tuple[Array, None]:
        return fold(Max(), (widen(x),), plan)[0].astype(x.dtype), None

    def forward(x: Array, _: None) -> Any:
        values, winner = window_argmax(x, None, plan)
        return (values, None), winner

    return differentiate(maximum, forward, functools.partial(_to_winners, plan))(x, None)[0]


def window_sum(x: Array, plan: Plan) -> Array:
    """Each window's sum."""

    def add(x: Array, _: None) -> tuple[Array, None]:
        return fold(Sum(), (x,), plan)[0], None

    def forward(x: Array, _: None) -> Any:
        return (window_sum(x, plan), None), None

    def backward(_: None, cotangent: Array) -> Array:
        return spread(Sum(), (cotangent,), plan)[0]

    return differentiate(add, forward, backward, linear=True)(x, None)[0]


def window_norm(magnitude: Array, p: float, plan: Plan) -> Array:
    """Each window's `p`-norm, for a finite `p` and an input that is not negative."""

    def norm(x: Array, _: None) -> tuple[Array, None]:
        if p < 1:  # These powers cannot overflow, while a scaled total's root could.
            return fold(Sum(), (x**p,), plan)[0] ** (1 / p), None
        total, scale = fold(PowerSum(p), (jnp.ones_like(x), x), plan)
        return scale * (jnp.sqrt(total) if p == 2 else total ** (1 / p)), None

    def forward(x: Array, _: None) -> Any:
        y = window_norm(x, p, plan)
        return (y, None), (x, y)

    def backward(saved: tuple[Array, Array], cotangent: Array) -> Array:
        x, y = saved
        total, least_norm = spread(NormGradient(p), (cotangent, y), plan)
        return total * power_of_ratio(x, least_norm, p - 1)

    return differentiate(norm, forward, backward)(magnitude, None)[0]
