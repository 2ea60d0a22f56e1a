"""A statistic of small windows, as one pass of slices each way. A winner is a tap's number."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._geometry.axes import cells, numbered
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import always_full
from poolnn._ops.order.keys import as_keys, from_keys, has_nan_key
from poolnn._ops.order.statistic import Statistic
from poolnn._windows import slices
from poolnn._windows.borders import Extension
from poolnn._windows.reductions import ArgmaxGradient, Best, Routed, Sum
from poolnn._windows.schedule import sparse
from poolnn._xla.dtypes import widen
from poolnn._xla.fences import fence
from poolnn._xla.masks import or_all, zero_unless
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

WINNER_DTYPE = np.uint8


def suits(plan: Plan, statistic: Statistic) -> bool:
    is_fixed_size = is_fixed(*(axis.size for axis in plan.axes))
    return is_fixed_size and cells(plan.axes) <= statistic.most_taps and not sparse(plan.axes)


def find(x: Array, mask: Array | None, plan: Plan, target: Target, statistic: Statistic) -> Best:
    is_full = mask is None and all(always_full(axis, plan.zeros) for axis in plan.axes)
    valid = None if is_full else _taps(or_all(mask, x, plan), True, plan, target)
    keys = _taps(zero_unless(mask, as_keys(x)), 0, plan, target)
    key, winner = statistic.of_taps(keys, valid, has_nan_key(x.dtype), target)
    return Best(from_keys(key, x.dtype), winner)


def _to_winners(cotangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    extension = Extension.of_all(plan)
    axes = only_windows(numbered(extension.plan(plan).axes))
    routed = slices.spread(ArgmaxGradient(), Routed(widen(cotangent), winner), axes, target)
    return extension.retract(routed.cotangent, target).astype(cotangent.dtype)


def _at_winners(tangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    found = jnp.zeros_like(tangent, shape=winner.shape)
    for number, tap in enumerate(_taps(tangent, 0, plan, target)):
        found = jnp.where(winner == np.uint8(number), tap, found)
    return found


def _taps(array: Array, in_zeros: int, plan: Plan, target: Target) -> list[Array]:
    """A view for each tap. A border of zeros holds `in_zeros`, and other padding 0."""
    extension = Extension.of_all(plan)
    axes = only_windows(extension.plan(plan).axes)
    array = extension.extend(array)
    edges = {axis.dim: (axis.before, axis.past_end) for axis in axes}
    if plan.zeros and in_zeros:
        border = {axis.dim: (axis.before, axis.after) for axis in axes}
        array = ~slices.pad(Sum(), ~array, border)
        edges = {axis.dim: (0, axis.past_end - axis.after) for axis in axes}
    array = slices.pad(Sum(), array, edges)
    # A CPU would redo the keys and the padding for each tap.
    array = fence(array, target) if target.is_cpu else array
    all_taps = np.ndindex(*(axis.kernel for axis in axes))
    return [slices.seen_by(array, axes, taps) for taps in all_taps]


to_winners = Deferred(_to_winners, _at_winners, unpools=True)
