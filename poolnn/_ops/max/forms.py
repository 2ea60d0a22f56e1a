"""Each window's maximum, and the gradient that goes to the cell that holds it.

The gradient saves the winners or, for a TPU, the input. Finding a winner by `x == y` would send
the gradient to every cell of a tie, and could miss an `x` that was recomputed.
"""

import functools
from typing import TypeAlias

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.plan import Plan
from poolnn._ops.max import tpu, winners
from poolnn._ops.max.gradient import at_winners, to_winners
from poolnn._windows import keys
from poolnn._windows.converters import infinite_where_empty
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max
from poolnn._windows.schedule import selects_and_scatters
from poolnn._xla import targets
from poolnn._xla.derivatives import differentiate
from poolnn._xla.masks import zero_unless
from poolnn._xla.primitive import Deferred, vary_together
from poolnn._xla.targets import Target

Saved: TypeAlias = Array | tuple[Array, Array | None]  # the winners, or the input and its mask


def window_max(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array | None]:
    """Each window's maximum and, with a mask, whether any of its cells counts.

    A window without cells gives the lowest value, or with a mask 0. Only a derivative looks for the
    winner.
    """

    def maximum(x: Array, mask: Array | None) -> tuple[Array, Array | None]:
        values = _maxima(x, mask, plan=plan)
        if mask is None:
            return values, None
        _, occupied = vary_together(values, _maxima(mask, plan=plan))
        return zero_unless(occupied, values), jnp.broadcast_to(occupied, values.shape)

    def forward(x: Array, mask: Array | None) -> tuple[tuple[Array, Array | None], Saved]:
        if _saves_input(x, plan):
            return window_max(x, mask, plan), (x, mask)
        values, winner = window_argmax(x, mask, plan)
        return (values, None if mask is None else winners.has_winner(winner)), winner

    return differentiate(maximum, forward, functools.partial(_backward, plan))(x, mask)


def window_argmax(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """Each window's maximum, and its winner or `no_cell`."""

    def forward(x: Array, mask: Array | None) -> tuple[tuple[Array, Array], Saved]:
        values, winner = window_argmax(x, mask, plan)
        return (values, winner), (x, mask) if _saves_input(x, plan) else winner

    deferred = Deferred(winners.search, finds=winners.winner_dtype(plan))
    search = functools.partial(deferred, plan=plan)
    return differentiate(search, forward, functools.partial(_backward, plan))(x, mask)


def _saves_input(x: Array, plan: Plan) -> bool:
    return selects_and_scatters(plan.trimmed) and (plan.native or targets.expects_tpu(x))


def _backward(plan: Plan, saved: Saved, cotangent: Array) -> Array:
    if isinstance(saved, tuple):
        x, mask = saved
        occupied = None if mask is None else _maxima(mask, plan=plan)
        return _to_maxima(zero_unless(occupied, cotangent), x, mask, plan=plan)
    return _to_winners(cotangent, saved, plan=plan)


def maxima(x: Array, mask: Array | None = None, *, plan: Plan, target: Target) -> Array:
    found = fold(Max(), keys.contenders(x, mask, target), plan, target)
    return infinite_where_empty(keys.as_given(found, x.dtype), plan)


_maxima = Deferred(maxima)
_to_winners = Deferred(to_winners, at_winners, unpools=True)
_to_maxima = Deferred(tpu.to_maxima, tpu.at_maxima, unpools=True)
