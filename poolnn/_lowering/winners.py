"""The cell that wins each window: finding it, naming it, and sending a cotangent to it.

A winner is a row-major cell number in the trimmed window: one byte up to 255 cells, then two or
four.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Windows, cells, pooled_shape, unpooled_shape
from poolnn._geometry.numbering import ravel, unravel
from poolnn._geometry.plan import IndexMode, Plan
from poolnn._geometry.sizes import ceil_div, is_fixed, may_be_empty, surely_at_most
from poolnn._geometry.tables import (
    along,
    cell_counts,
    clamps_into_window,
    library,
    position,
    taps_before,
)
from poolnn._lowering import plain
from poolnn._lowering.dtypes import lowest, no_cell, widen
from poolnn._lowering.execute import fold, spread
from poolnn._lowering.reductions import Argmax, ArgmaxGradient, Best, Routed
from poolnn._lowering.schedule import for_winners
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import narrowed, searched_once


def dtype_of(plan: Plan) -> Any:
    count = cells(plan.trimmed)
    return np.min_scalar_type(count) if is_fixed(count) else np.dtype(np.uint32)


def contenders(x: Array, mask: Array | None, target: Target) -> Array:
    """`x` in the dtype in which it is compared, with the lowest value in each masked cell."""
    if not (target.compares_halves and x.itemsize == 2):
        x = widen(x)
    if target.portable and x.itemsize < 4:  # Runtimes have few operations on these.
        x = x.astype(jnp.float32)
    return x if mask is None else jnp.where(mask, x, lowest(x.dtype))


def as_given(maxima: Array, dtype: Any) -> Array:
    """Undo `contenders`' change of dtype. No integer can hold the `-inf` of an empty window."""
    if jnp.issubdtype(maxima.dtype, jnp.floating) and not jnp.issubdtype(dtype, jnp.floating):
        maxima = jnp.maximum(maxima, float(lowest(dtype)))
    return maxima.astype(dtype)


def search(x: Array, mask: Array | None = None, *, plan: Plan, target: Target) -> Any:
    """Each window's maximum, and its winner or `no_cell`."""
    dtype = np.dtype(np.int32) if target.portable else dtype_of(plan)
    target = for_winners(plan.trimmed, x.itemsize, target)

    def best_of(x: Array, finish: Callable[[Best], Best]) -> Best:
        return fold(Argmax(), Best(x, jnp.zeros((), dtype)), plan, target, finish)

    def first_cell(best: Best) -> Best:
        return best._replace(winner=jnp.where(best.value.astype(bool), best.winner, no_cell(dtype)))

    if mask is None:
        first = _first_cells(plan, pooled_shape(x.shape, plan.axes), dtype)
    else:
        first = best_of(contenders(mask, None, target), first_cell).winner

    def finish(best: Best) -> Best:
        # A cell that does not count wins only if it comes first, and all tie at the lowest value.
        winner = best.winner if first is None else jnp.maximum(best.winner, first)
        if x.itemsize != 2:
            return Best(best.value, winner)
        return Best(as_given(narrowed(best.value, x.dtype, target), x.dtype), winner)

    # The branchless search widens each tap as it reads it.
    reader = replace(target, compares_halves=True) if target.branchless else target
    maxima, winner = best_of(contenders(x, mask, reader), finish)
    maxima = plain.with_infinity_where_empty(maxima, plan) if target.portable else maxima
    return searched_once(as_given(maxima, x.dtype), winner, target)


def _first_cells(plan: Plan, shape: tuple[int, ...], dtype: Any) -> Array | None:
    """The number of each window's first cell of input, or `no_cell`. None if that is always 0."""
    axes = [axis.extended() for axis in plan.trimmed if isinstance(axis, Windows)]
    if all(surely_at_most(axis.before, 0) and clamps_into_window(axis) for axis in axes):
        return None
    first = lax.full(shape, 0, dtype)
    for axis in axes:
        first += lax.broadcast_in_dim(_skipped(axis, dtype), shape, [axis.dim])
    for axis in axes:
        if not clamps_into_window(axis):
            window = along(library(axis.count), axis.dim, axis.count, len(shape))
            first = jnp.where(cell_counts(axis, window) == 0, no_cell(dtype), first)
    return first


def _skipped(axis: Windows, dtype: Any) -> Any:
    """This axis's share of the number of each window's first cell."""
    if not is_fixed(axis.size, axis.span):
        return axis.number(taps_before(axis, along(jnp, 0, axis.count, 1), 0)).astype(dtype)
    # Only windows that start in the padding skip a tap, so a constant serves any input.
    early: Any = np.arange(min(ceil_div(axis.before, axis.stride), axis.count))
    skipped = axis.number(taps_before(axis, early, 0)).astype(dtype)
    return library(axis.count).pad(skipped, (0, axis.count - len(early)))


def exist(winner: Array) -> Array:
    return winner != no_cell(winner.dtype)


def to_winners(cotangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    """Add each window's cotangent to its winner."""
    target = for_winners(plan.trimmed, cotangent.itemsize, target)
    routed = Routed(widen(cotangent), winner)
    gradient = spread(ArgmaxGradient(), routed, plan, target, lambda arrived: arrived.cotangent)
    return gradient.astype(cotangent.dtype)


def flat_indices(winner: Array, plan: Plan, mode: IndexMode, dtype: Any) -> Array:
    """Turn each window's winner into an index of the given mode, or -1 where there is none."""
    taps = [tap.astype(int) for tap in unravel(winner, [axis.kernel for axis in plan.trimmed])]
    if mode is IndexMode.WINDOW:
        skipped = map(_taps_trimmed_in_front, plan.axes, plan.trimmed)
        index = ravel(map(jnp.add, taps, skipped), [axis.kernel for axis in plan.axes])
    else:
        dims, shape = plan.flat_dims(mode, winner.ndim), unpooled_shape(winner.shape, plan.axes)
        at = {dim: along(jnp, dim, winner.shape[dim], winner.ndim) for dim in dims}
        for axis, tap in zip(plan.trimmed, taps, strict=True):
            cell = position(axis, at[axis.dim], tap)
            at[axis.dim] = axis.source(cell) if isinstance(axis, Windows) else cell
        index = ravel(at.values(), [shape[dim] for dim in dims])
    is_missing = winner == no_cell(winner.dtype)
    for size in filter(may_be_empty, (axis.size for axis in plan.axes)):
        is_missing |= jnp.asarray(size) == 0
    return jnp.where(is_missing, -1, index).astype(dtype)


def _taps_trimmed_in_front(axis: Any, trimmed: Any) -> int:
    taps: int = (axis.before - trimmed.before) // axis.dilation
    return taps
