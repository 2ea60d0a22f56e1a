"""Each window's maximum, and the gradient that goes to the cell that holds it.

The gradient saves the winners, or else the input, which a TPU searches again faster than it could
route by winners. Finding a winner by `x == y` would pay a tie twice, and could miss an `x` that was
recomputed.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._lowering import plain, selection, winners
from poolnn._lowering.deferred import deferred, vary_together
from poolnn._lowering.derivatives import differentiate
from poolnn._lowering.dtypes import widen
from poolnn._lowering.execute import fold
from poolnn._lowering.extension import Extension
from poolnn._lowering.reductions import Max
from poolnn._lowering.schedule import selects_and_scatters
from poolnn._lowering.steps import Direction
from poolnn._lowering.targets import Target


def window_max(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array | None]:
    """Each window's maximum or the lowest value and, with a mask, whether any of its cells counts.

    Only a derivative looks for the winner.
    """

    def maximum(x: Array, mask: Array | None) -> tuple[Array, Array | None]:
        values = _max(x, mask, plan=plan)
        if mask is None:
            return values, None
        _, occupied = vary_together(values, _max(mask, plan=plan))
        return values, jnp.broadcast_to(occupied, values.shape)

    def forward(x: Array, mask: Array | None) -> Any:
        if _saves_input(plan):
            return window_max(x, mask, plan), (x, mask)
        values, winner = window_argmax(x, mask, plan)
        return (values, None if mask is None else winners.exist(winner)), winner

    return differentiate(maximum, forward, functools.partial(_backward, plan))(x, mask)


def window_argmax(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """Each window's maximum, and its winner or `no_cell`."""

    def search(x: Array, mask: Array | None) -> Any:
        return _argmax(x, mask, plan=plan)

    def forward(x: Array, mask: Array | None) -> Any:
        values, winner = window_argmax(x, mask, plan)
        return (values, winner), (x, mask) if _saves_input(plan) else winner

    return differentiate(search, forward, functools.partial(_backward, plan))(x, mask)


def _saves_input(plan: Plan) -> bool:
    return plan.maybe_native and selects_and_scatters(plan.trimmed)


def _backward(plan: Plan, saved: Any, cotangent: Array) -> Any:
    if _saves_input(plan):
        return _to_maxima(cotangent, *lax.stop_gradient(saved), plan=plan)
    return _to_winners(cotangent, saved, plan=plan)


@deferred(Direction.FOLD)
def _max(x: Array, mask: Array | None = None, *, plan: Plan, target: Target) -> Array:
    maxima = fold(Max(), winners.contenders(x, mask, target), plan, target)
    maxima = plain.with_infinity_where_empty(maxima, plan) if target.portable else maxima
    return winners.as_given(maxima, x.dtype)


_argmax = deferred(Direction.FOLD, finds=winners.dtype_of)(winners.search)
_to_winners = deferred(Direction.SPREAD, linear=True)(winners.to_winners)


@deferred(Direction.SPREAD, linear=True)
def _to_maxima(
    cotangent: Array, x: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    """A window in which no cell counts must have a cotangent of 0."""
    if target.native and x.itemsize <= 4:  # XLA shards no such operation on float64.
        extension = Extension.of_all(plan)
        axes: Any = extension.plan(plan).trimmed
        x, mask = jax.tree.map(extension.extend, (x, mask))
        gradient = selection.to_maxima(widen(cotangent), x, mask, axes, target)
        return extension.retract(gradient, target).astype(cotangent.dtype)
    _, winner = winners.search(x, mask, plan=plan, target=target)
    return winners.to_winners(cotangent, winner, plan=plan, target=target)
