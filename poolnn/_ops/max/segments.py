"""The maximum or minimum of each segment, and its position.

A winner is a position on the pooled axis. That of an empty segment is the size of the axis.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._groups.runs import Runs, by_runs, cell_positions
from poolnn._groups.segments import as_maximum, merged, scattered, unless_empty, with_mask, worst
from poolnn._ops.max import winners
from poolnn._xla.by_index import put_cells
from poolnn._xla.derivatives import searching, selection
from poolnn._xla.dtypes import filled, widen
from poolnn._xla.fences import fence
from poolnn._xla.indexing import gather_rows
from poolnn._xla.masks import zero_unless
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def segment_extremes(x: Array, ids: Array, mask: Array | None, plan: Plan, least: bool) -> Array:
    """Each segment's maximum, or with `least` its minimum, or 0."""

    def values(x: Array, given: tuple[Array, Array | None]) -> Array:
        return Deferred(_extremes)(x, *given, plan=plan, least=least)

    extremes = selection(values, _searching(plan, least))
    return extremes(_as_numbers(x), with_mask(ids, mask, plan)).astype(x.dtype)


def segment_argmax(x: Array, ids: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """Each segment's maximum and its position, or 0 and -1."""
    values, winner = _searching(plan, least=False)(_as_numbers(x), with_mask(ids, mask, plan))
    return values.astype(x.dtype), filled(winner, winner == plan.axes[0].size, -1)


def _searching(plan: Plan, least: bool) -> Callable[..., tuple[Array, Array]]:
    search = Deferred(_search, finds=np.int32)
    return searching(
        lambda x, given: search(x, *given, plan=plan, least=least),
        lambda cotangent, winner, given: put_cells(cotangent, winner, given[0], plan=plan, most=1),
    )


def _as_numbers(x: Array) -> Array:
    return x.astype(np.uint8) if x.dtype == jnp.bool else x


def _extremes(
    x: Array, ids: Array, mask: Array | None = None, *, plan: Plan, target: Target, least: bool
) -> Array:
    found = unless_empty(x, ids, mask, plan=plan, target=target, least=least)
    ones = jnp.ones_like(ids)
    ones = ones if mask is None else ones * mask.astype(ones.dtype)

    def with_zeros() -> Array:
        return zero_unless(merged(lax.scatter_add, 0, ones, ids, plan) > 0, found)

    if not target.is_one_cpu:  # Only one CPU can skip the count by a cheap branch.
        return with_zeros().astype(x.dtype)
    # Channels that share their ids and their mask are empty together, so one of them shows it.
    sample = lax.slice(found, [0] * x.ndim, pooled_shape(ones.shape, plan.axes))
    result: Array = lax.cond((sample == worst(found, least)).any(), with_zeros, lambda: found)
    return result.astype(x.dtype)


def _search(
    x: Array, ids: Array, mask: Array | None = None, *, plan: Plan, target: Target, least: bool
) -> tuple[Array, Array]:
    (axis,) = plan.axes

    def among(x: Array, position: Array, ids: Array) -> tuple[Array, Array]:
        """A position beyond the axis marks a cell that does not count."""
        x = widen(fence(x, target))  # Computed twice, `x` might not equal its maximum.
        if mask is not None:
            x = filled(x, position == axis.size, worst(x, least))
        y = scattered(x, ids, plan, least)
        holds = (x == gather_rows(y, ids, axis.dim)) | jnp.isnan(x)
        return y, merged(lax.scatter_min, axis.size, filled(position, ~holds, axis.size), ids, plan)

    def of_runs(runs: Runs, ids: Array) -> tuple[Array, Array]:
        cells = x if x.itemsize > 1 else widen(x)
        contenders = as_maximum(cells, least)
        values, winner = winners.search(contenders, mask, plan=runs.blocks, target=target)
        starts = cell_positions(winner, axis.dim) * runs.blocks.axes[0].kernel
        of_blocks, cells = starts + winner.astype(np.int32), runs.cells(cells)
        of_cells = jnp.broadcast_to(runs.positions, cells.shape)
        if mask is not None:
            of_blocks = filled(of_blocks, ~winners.has_winner(winner), axis.size)
            of_cells = filled(of_cells, ~runs.cells(jnp.broadcast_to(mask, x.shape)), axis.size)
        values, position = runs.listed((as_maximum(values, least), of_blocks), (cells, of_cells))
        return among(values, position, ids)

    def of_cells() -> tuple[Array, Array]:
        position = cell_positions(x, axis.dim)
        return among(x, position if mask is None else filled(position, ~mask, axis.size), ids)

    values, winner = by_runs(of_runs, of_cells, x, ids, plan, target)
    return filled(values, winner == axis.size, 0).astype(x.dtype), winner
