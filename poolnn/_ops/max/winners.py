"""The cell that wins each window: finding it, and naming it by an index.

A winner is a row-major cell number in the trimmed window: one byte up to 255 cells, then two or
four.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.axes import Windows, cells, pooled_shape, unpooled_shape
from poolnn._geometry.plan import IndexMode, Plan, only_windows
from poolnn._geometry.sizes import ceil_div, is_fixed, may_be_empty, ravel, surely_at_most, unravel
from poolnn._geometry.tables import along, cell_counts, clamps_into_window, library, position
from poolnn._windows import keys
from poolnn._windows.converters import infinite_where_empty
from poolnn._windows.execute import fold
from poolnn._windows.keys import as_given, comparable, contenders
from poolnn._windows.reductions import Argmax, Best, Masked
from poolnn._xla.dtypes import filled, moved_as_bits, no_cell
from poolnn._xla.portable import portable_form
from poolnn._xla.slow_paths import searched_once
from poolnn._xla.targets import Target


@portable_form(lambda plan: np.int32)
def winner_dtype(plan: Plan) -> DTypeLike:
    count = cells(plan.trimmed)
    return np.min_scalar_type(count) if is_fixed(count) else np.dtype(np.uint32)


def search(
    x: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> tuple[Array, Array]:
    """Each window's maximum, and its winner or `no_cell`. Where a mask leaves no cell, 0."""
    dtype, plain = winner_dtype(plan), Argmax(narrow=x.itemsize == 2)

    def best_of(x: Array, finish: Callable[[Best], Best], mask: Array | None = None) -> Best:
        if mask is not None and target.is_gpu:  # Mask each tap, or XLA writes out the masked `x`.
            kept = jnp.broadcast_to(mask.astype(dtype), x.shape)
            return fold(plain, Masked(comparable(x, target), kept), plan, target, finish)
        values = contenders(x, mask, target)
        is_keyed = values.dtype == np.int16 and x.dtype in keys.DTYPES
        reduction = keys.KeyArgmax(x.dtype) if is_keyed else plain
        return fold(reduction, Best(values, jnp.zeros((), dtype)), plan, target, finish)

    def first_cell(best: Best) -> Best:
        return best._replace(winner=jnp.where(best.value.astype(bool), best.winner, no_cell(dtype)))

    if mask is None:
        first = _first_cells(plan, pooled_shape(x.shape, plan.axes), dtype)
    else:
        first = best_of(mask, first_cell).winner

    def finish(best: Best) -> Best:
        # If all cells hold the lowest value, padding or a masked cell may have won the tie.
        value, winner = best
        if first is not None:
            winner = jnp.where(winner < first, first, winner)  # `maximum` would not fuse on a CPU.
        value = as_given(value, x.dtype) if x.itemsize == 2 else value
        if mask is not None:
            value = moved_as_bits(lambda v: filled(v, ~has_winner(winner), 0), value, target)
        return Best(value, winner)

    maxima, winner = best_of(x, finish, mask)
    return searched_once(infinite_where_empty(as_given(maxima, x.dtype), plan), winner)


def _first_cells(plan: Plan, shape: tuple[int, ...], dtype: DTypeLike) -> Array | None:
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


def _skipped(axis: Windows, dtype: DTypeLike) -> Any:
    """This axis's share of the number of each window's first cell."""
    if not is_fixed(axis.size, axis.span):
        return axis.number(axis.taps_before(along(jnp, 0, axis.count, 1), 0)).astype(dtype)
    # Only windows that start in the padding skip a tap, so a constant serves any input.
    early: Any = np.arange(min(ceil_div(axis.before, axis.stride), axis.count))
    skipped = axis.number(axis.taps_before(early, 0)).astype(dtype)
    return library(axis.count).pad(skipped, (0, axis.count - len(early)))


def has_winner(winner: Array) -> Array:
    return winner != no_cell(winner.dtype)


def _taps(winner: Array, plan: Plan) -> list[Array]:
    return [tap.astype(int) for tap in unravel(winner, [axis.kernel for axis in plan.trimmed])]


def coordinates(winner: Array, plan: Plan, dims: Iterable[int]) -> list[Array]:
    """Where each winner lies on these axes of the input, which include the pooled ones."""
    taps = _taps(winner, plan)
    at = {dim: along(jnp, dim, winner.shape[dim], winner.ndim) for dim in dims}
    for axis, tap in zip(plan.trimmed, taps, strict=True):
        cell = position(axis, at[axis.dim], tap)
        if isinstance(axis, Windows) and axis.border:
            near = is_fixed(axis.size) and max(axis.before, axis.after) < axis.size
            cell = axis.border.source(cell, axis.size, near)
        at[axis.dim] = cell
    return list(at.values())


def flat_indices(winner: Array, plan: Plan, mode: IndexMode, dtype: DTypeLike) -> Array:
    """Turn each window's winner into an index of the given mode, or -1 where there is none."""
    if mode is IndexMode.WINDOW:
        skipped = map(_taps_trimmed_in_front, only_windows(plan.axes), only_windows(plan.trimmed))
        taps = map(jnp.add, _taps(winner, plan), skipped)
        index = ravel(taps, [axis.kernel for axis in plan.axes])
    else:
        dims, shape = plan.flat_dims(mode, winner.ndim), unpooled_shape(winner.shape, plan.axes)
        index = ravel(coordinates(winner, plan, dims), [shape[dim] for dim in dims])
    is_missing = winner == no_cell(winner.dtype)
    for size in filter(may_be_empty, (axis.size for axis in plan.axes)):
        is_missing |= jnp.asarray(size) == 0
    return jnp.where(is_missing, -1, index).astype(dtype)


def _taps_trimmed_in_front(axis: Windows, trimmed: Windows) -> int:
    return (axis.before - trimmed.before) // axis.dilation
