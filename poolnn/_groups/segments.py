"""Sums, maxima and ends of segments, as scatters and gathers of whole rows.

A winner is a position on the pooled axis. That of an empty segment is the size of the axis.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._groups.runs import Runs, by_runs, cell_positions
from poolnn._ops.max import winners as argmax
from poolnn._ops.max.forms import maxima
from poolnn._ops.sum.forms import greatest
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Sum
from poolnn._xla.derivatives import searching, selection
from poolnn._xla.dtypes import (
    filled,
    highest,
    lowest,
    moved_as_bits,
    reversed_order,
    toward_one,
    widen,
)
from poolnn._xla.empty_axes import not_empty
from poolnn._xla.index_sums import sum_by_index
from poolnn._xla.indexing import gather_rows, scatter_rows, take_rows
from poolnn._xla.masks import zero_unless
from poolnn._xla.portability import replaceable
from poolnn._xla.primitive import Deferred
from poolnn._xla.quotients import divide
from poolnn._xla.slow_paths import fence, in_vectors, within_32_bits
from poolnn._xla.targets import Target


def with_mask(ids: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array | None]:
    """The ids as int32, and the mask unless they can express it.

    They do not take over a mask for each channel, or rows would have to move one value at a time.
    """
    ids = within_32_bits(ids, plan.axes[0].count).astype(np.int32)
    if mask is None or lax.broadcast_shapes(ids.shape, mask.shape) != ids.shape:
        return ids, mask
    return filled(ids, ~mask, -1), None


@replaceable
def merged(
    scatter: Callable[..., Array], fill: ArrayLike, x: Array, ids: Array, plan: Plan
) -> Array:
    into = lax.full_like(x, fill, shape=pooled_shape(x.shape, plan.axes))
    return scatter_rows(scatter, into, ids, x, plan.dims[0])


@replaceable
def scatter_sums(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    return sum_by_index(x, ids, plan.axes[0].count, plan.dims[0], target)


def _sums(x: Array, ids: Array, sizes: Array | None = None, *, plan: Plan, target: Target) -> Array:
    """Each segment's sum, or with their `sizes` its average."""
    add = functools.partial(scatter_sums, plan=plan, target=target)

    def of_runs(runs: Runs, ids: Array) -> Array:
        return add(
            runs.listed(fold(Sum(), widen(x), runs.blocks, target), widen(runs.cells(x))), ids
        )

    sums = by_runs(of_runs, lambda: add(widen(x), ids), x, ids, plan, target)
    return (sums if sizes is None else divide(sums, sizes.astype(sums.dtype))).astype(x.dtype)


def _to_cells(
    cotangent: Array, ids: Array, sizes: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    if sizes is not None:
        wide = widen(cotangent)
        cotangent = (wide * (1 / sizes.astype(wide.dtype))).astype(cotangent.dtype)
    if sizes is not None or target.streams:  # or it would be computed again for each cell
        cotangent = fence(cotangent, target)
    return moved_as_bits(lambda rows: gather_rows(rows, ids, plan.dims[0]), cotangent, target)


def _to_members(of_segments: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    """`_to_cells`, for a caller who hides the cells of no segment. They get any row."""
    if not target.streams:
        return take_rows(of_segments, ids, plan.dims[0])
    # Without the fence, a CPU would compute a row again for each cell that reads it.
    return in_vectors(take_rows(fence(of_segments, target), ids, plan.dims[0]), [1], target)


segment_sums = Deferred(_sums, _to_cells)
to_members = Deferred(_to_members, _sums, unpools=True)


def segment_extremes(x: Array, ids: Array, mask: Array | None, plan: Plan, least: bool) -> Array:
    """Each segment's maximum, or with `least` its minimum, or 0."""

    def values(x: Array, given: tuple[Array, Array | None]) -> Array:
        return Deferred(_extremes)(x, *given, plan=plan, least=least)

    extremes = selection(values, *_search_and_gradient(plan, least))
    return extremes(_as_numbers(x), with_mask(ids, mask, plan)).astype(x.dtype)


def segment_argmax(x: Array, ids: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """Each segment's maximum and its position, or 0 and -1."""
    search = searching(*_search_and_gradient(plan, least=False))
    values, winner = search(_as_numbers(x), with_mask(ids, mask, plan))
    return values.astype(x.dtype), filled(winner, winner == plan.axes[0].size, -1)


def segment_greatest(x: Array, ids: Array, plan: Plan) -> Array:
    """Each segment's maximum, or the lowest value. It has no gradient."""
    return Deferred(_unless_empty)(lax.stop_gradient(x), ids, plan=plan, least=False)


def scale_for_squares(x: Array, ids: Array, plan: Plan) -> Array:
    return Deferred(_scale_for_squares)(lax.stop_gradient(x), ids, plan=plan)


def segment_ends(x: Array, ids: Array, mask: Array, plan: Plan, last: bool) -> Array:
    """Each segment's first or last cell in the mask, or 0."""
    (axis,) = plan.axes
    position = cell_positions(mask, axis.dim)
    score = zero_unless(mask, position + 1 if last else axis.size - position)
    best = segment_greatest(score, ids, plan)
    winner = filled(best - 1 if last else axis.size - best, best <= 0, axis.size)
    return Deferred(_at_winners, _to_winners)(x, winner, ids, plan=plan)


def _search_and_gradient(plan: Plan, least: bool) -> tuple[Callable, Callable]:
    def search(x: Array, given: tuple[Array, Array | None]) -> tuple[Array, Array]:
        return Deferred(_search, finds=_position_dtype)(x, *given, plan=plan, least=least)

    def to_winners(cotangent: Array, winner: Array, given: tuple[Array, Array | None]) -> Array:
        gradient = Deferred(_to_winners, _at_winners, unpools=True)
        return gradient(cotangent, winner, given[0], plan=plan)

    return search, to_winners


def _position_dtype(plan: Plan) -> DTypeLike:
    return np.int32


def _as_numbers(x: Array) -> Array:
    return x.astype(np.uint8) if x.dtype == jnp.bool else x


def _worst(x: Array, least: bool) -> np.ndarray:
    return (highest if least else lowest)(x.dtype)


def _scattered(x: Array, ids: Array, plan: Plan, least: bool) -> Array:
    return merged(lax.scatter_min if least else lax.scatter_max, _worst(x, least), x, ids, plan)


def _as_maximum(x: Array, least: bool) -> Array:
    return reversed_order(x) if least else x


def _unless_empty(
    x: Array, ids: Array, mask: Array | None = None, *, plan: Plan, target: Target, least: bool
) -> Array:
    """The extremes, widened. An empty segment has the value that every other beats."""

    def contenders(x: Array) -> Array:
        return x if mask is None else filled(x, ~mask, _worst(x, least))

    def of_runs(runs: Runs, ids: Array) -> Array:
        cells = contenders(x if x.itemsize > 1 else widen(x))  # A float8 may have no infinity.
        of_blocks = maxima(_as_maximum(cells, least), plan=runs.blocks, target=target)
        listed = runs.listed(_as_maximum(of_blocks, least), runs.cells(cells))
        return _scattered(widen(listed), ids, plan, least)

    return by_runs(
        of_runs, lambda: _scattered(contenders(widen(x)), ids, plan, least), x, ids, plan, target
    )


def _extremes(
    x: Array, ids: Array, mask: Array | None = None, *, plan: Plan, target: Target, least: bool
) -> Array:
    found = _unless_empty(x, ids, mask, plan=plan, target=target, least=least)

    def with_zeros() -> Array:
        ones = jnp.ones_like(ids)
        ones = ones if mask is None else ones * mask.astype(ones.dtype)
        return zero_unless(merged(lax.scatter_add, 0, ones, ids, plan) > 0, found)

    if not target.serial_scatter:
        return with_zeros().astype(x.dtype)
    result: Array = lax.cond((found == _worst(found, least)).any(), with_zeros, lambda: found)
    return result.astype(x.dtype)


def _scale_for_squares(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    def of_greatest() -> Array:
        magnitudes = _unless_empty(jnp.abs(x), ids, plan=plan, target=target, least=False)
        return toward_one(magnitudes.clip(min=0))

    if not target.serial_scatter:
        return of_greatest()
    # Looking at every value costs far less than scattering it.
    is_extreme = (jnp.abs(x) > 2.0**40) | ((jnp.abs(x) < 2.0**-40) & (x != 0))
    has_extreme = greatest(greatest(is_extreme.astype(x.dtype), plan.dims), range(x.ndim)) > 0
    ones = functools.partial(lax.full_like, x, 1, shape=pooled_shape(x.shape, plan.axes))
    result: Array = lax.cond(has_extreme.squeeze(), of_greatest, ones)
    return result


def _search(
    x: Array, ids: Array, mask: Array | None = None, *, plan: Plan, target: Target, least: bool
) -> tuple[Array, Array]:
    (axis,) = plan.axes

    def among(x: Array, position: Array, ids: Array) -> tuple[Array, Array]:
        """A position beyond the axis marks a cell that does not count."""
        x = widen(fence(x, target))  # Compare with the very same `x`.
        if mask is not None:
            x = filled(x, position == axis.size, _worst(x, least))
        y = _scattered(x, ids, plan, least)
        holds = (x == gather_rows(y, ids, axis.dim)) | jnp.isnan(x)
        return y, merged(lax.scatter_min, axis.size, filled(position, ~holds, axis.size), ids, plan)

    def of_runs(runs: Runs, ids: Array) -> tuple[Array, Array]:
        cells = x if x.itemsize > 1 else widen(x)
        values, winner = argmax.search(
            _as_maximum(cells, least), mask, plan=runs.blocks, target=target
        )
        starts = cell_positions(winner, axis.dim) * runs.blocks.axes[0].kernel
        of_blocks, cells = starts + winner.astype(np.int32), runs.cells(cells)
        of_cells = jnp.broadcast_to(runs.positions, cells.shape)
        if mask is not None:
            of_blocks = filled(of_blocks, ~argmax.has_winner(winner), axis.size)
            of_cells = filled(of_cells, ~runs.cells(jnp.broadcast_to(mask, x.shape)), axis.size)
        values, position = runs.listed((_as_maximum(values, least), of_blocks), (cells, of_cells))
        return among(values, position, ids)

    def of_cells() -> tuple[Array, Array]:
        position = cell_positions(x, axis.dim)
        return among(x, position if mask is None else filled(position, ~mask, axis.size), ids)

    values, winner = by_runs(of_runs, of_cells, x, ids, plan, target)
    return filled(values, winner == axis.size, 0).astype(x.dtype), winner


def _to_winners(
    cotangent: Array, winner: Array, ids: Array, *, plan: Plan, target: Target
) -> Array:
    def send(cotangent: Array) -> Array:
        sent, to = (gather_rows(array, ids, plan.dims[0]) for array in (cotangent, winner))
        return filled(sent, to != cell_positions(to, plan.dims[0]), 0)

    return moved_as_bits(send, cotangent, target)


def _at_winners(tangent: Array, winner: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    if plan.axes[0].size == 0:
        return jnp.zeros_like(tangent, shape=pooled_shape(tangent.shape, plan.axes))
    return gather_rows(not_empty(tangent, plan.dims), winner, plan.dims[0])
