"""Maxima under a border of zeros: those without a border, unless a zero beats them.

A padded copy would take twice as long, and could be far larger than the input.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import numbered
from poolnn._geometry.plan import IndexMode, Plan, only_windows
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import along, library, start
from poolnn._ops.max import winners
from poolnn._ops.max.forms import window_argmax, window_max
from poolnn._xla.derivatives import selection
from poolnn._xla.fences import barrier

_NO_ZERO = np.iinfo(np.int32).max


def first_zero(plan: Plan, ndim: int) -> tuple[Array, Array]:
    """The number of each window's first tap that holds a zero, and whether there is one."""
    firsts = []
    holds_cells: Array | bool = True
    for axis in only_windows(numbered(plan.axes)):
        xp = library(axis.count) if is_fixed(axis.size) else jnp
        window = along(xp, axis.dim, axis.count, ndim)
        inside, live = (axis.taps_before(window, axis.size + n) for n in (0, axis.after))
        first = xp.where(inside < live, axis.number(inside), _NO_ZERO)
        firsts.append(xp.where(start(axis, window) < 0, 0, first).astype(np.int32))
        holds_cells = holds_cells & (live > 0)
    first = functools.reduce(jnp.minimum, firsts)
    return first, (first < _NO_ZERO) & holds_cells


def argmax_or_zero(
    x: Array, mask: Array | None, plan: Plan, zero: ArrayLike
) -> tuple[Array, Array, Array]:
    """Each window's maximum or `zero`, its winner among the cells, and whether a zero beat that."""
    values, winner = window_argmax(x, mask, plan)
    first, has_zero = first_zero(plan, x.ndim)
    tap = winners.flat_indices(winner, plan, IndexMode.WINDOW, np.int32)
    beaten = has_zero & ((tap < 0) | (values < zero) | ((values == zero) & (first < tap)))
    is_zero = beaten if mask is None else beaten | (tap < 0)
    # Without a barrier, the gradient would work that out again for each tap.
    return jnp.where(barrier(is_zero), zero, values), winner, beaten


def max_or_zero(x: Array, mask: Array | None, plan: Plan, zero: ArrayLike) -> Array:
    """The first result of `argmax_or_zero`. Only a derivative needs to know who wins a tie."""

    def values(x: Array, mask: Array | None) -> Array:
        found, occupied = window_max(x, mask, plan)
        beaten = first_zero(plan, x.ndim)[1] & (found < zero)
        return jnp.where(beaten if occupied is None else beaten | ~occupied, zero, found)

    return selection(values, functools.partial(argmax_or_zero, plan=plan, zero=zero))(x, mask)
