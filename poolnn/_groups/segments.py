"""Sums, maxima and ends of segments, as scatters and gathers of whole rows."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._groups.runs import Runs, by_runs, cell_positions
from poolnn._groups.whole_axes import greatest
from poolnn._windows import keys
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max, Sum
from poolnn._xla.arithmetic import divide
from poolnn._xla.by_index import take_cells
from poolnn._xla.dtypes import (
    filled,
    highest,
    lowest,
    moved_as_bits,
    reversed_order,
    toward_one,
    widen,
)
from poolnn._xla.fences import fence
from poolnn._xla.indexing import gather_rows, scatter_rows, take_rows
from poolnn._xla.masks import zero_unless
from poolnn._xla.miscompiles import within_32_bits
from poolnn._xla.portable import portable_form
from poolnn._xla.precise_sums import sum_by_index
from poolnn._xla.primitive import Deferred
from poolnn._xla.slow_paths import in_vectors
from poolnn._xla.targets import Target


def with_mask(ids: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array | None]:
    """The ids as int32, with -1 in masked cells, and None in place of the mask.

    A mask with axes that the ids lack is returned instead, or rows would move one value at a time.
    """
    ids = within_32_bits(ids, plan.axes[0].count).astype(np.int32)
    if mask is None or lax.broadcast_shapes(ids.shape, mask.shape) != ids.shape:
        return ids, mask
    return filled(ids, ~mask, -1), None


def _along_first_axis(
    scatter: Callable[..., Array], fill: ArrayLike, x: Array, ids: Array, plan: Plan
) -> Array:
    """With a symbolic batch, jax2onnx scatters only along axis 0."""
    (dim,), into = plan.dims, lax.full_like(x, fill, shape=pooled_shape(x.shape, plan.axes))
    into, ids, x = (array.swapaxes(0, dim) for array in (into, ids, x))
    return scatter_rows(scatter, into, ids, x, 0).swapaxes(0, dim)


@portable_form(_along_first_axis)
def merged(
    scatter: Callable[..., Array], fill: ArrayLike, x: Array, ids: Array, plan: Plan
) -> Array:
    into = lax.full_like(x, fill, shape=pooled_shape(x.shape, plan.axes))
    return scatter_rows(scatter, into, ids, x, plan.dims[0])


@portable_form(lambda x, ids, plan, target: merged(lax.scatter_add, 0, x, ids, plan))
def scatter_sums(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    return sum_by_index(x, ids, plan.axes[0].count, plan.dims[0], target)


def _sums(x: Array, ids: Array, sizes: Array | None = None, *, plan: Plan, target: Target) -> Array:
    """Each segment's sum, or with their `sizes` its average."""
    add = functools.partial(scatter_sums, plan=plan, target=target)

    def of_runs(runs: Runs, ids: Array) -> Array:
        of_blocks = fold(Sum(), widen(x), runs.blocks, target)
        return add(runs.listed(of_blocks, widen(runs.cells(x))), ids)

    sums = by_runs(of_runs, lambda: add(widen(x), ids), x, ids, plan, target)
    return (sums if sizes is None else divide(sums, sizes.astype(sums.dtype))).astype(x.dtype)


def _to_cells(
    cotangent: Array, ids: Array, sizes: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    (axis,) = plan.axes
    if sizes is not None and is_fixed(axis.count, axis.size) and axis.count > axis.size:
        # Dividing the cells is then less work than dividing the segments.
        cells = _to_cells(cotangent, ids, plan=plan, target=target)
        return _shares(cells, gather_rows(sizes, ids, axis.dim, 1))
    if sizes is not None:
        cotangent = _shares(cotangent, sizes)
    if sizes is not None or target.is_cpu:  # Otherwise XLA recomputes it for each cell.
        cotangent = fence(cotangent, target)
    return moved_as_bits(lambda rows: gather_rows(rows, ids, plan.dims[0]), cotangent, target)


def _shares(cotangent: Array, sizes: Array) -> Array:
    wide = widen(cotangent)
    return (wide * (1 / sizes.astype(wide.dtype))).astype(cotangent.dtype)


def _to_members(of_segments: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    """`_to_cells`, for a caller who hides the cells of no segment. They get any row."""
    if not target.is_cpu:
        return take_rows(of_segments, ids, plan.dims[0])
    # Without the fence, a CPU would compute a row again for each cell that reads it.
    return in_vectors(take_rows(fence(of_segments, target), ids, plan.dims[0]), [1], target)


segment_sums = Deferred(_sums, _to_cells)
to_members = Deferred(_to_members, _sums, unpools=True)


def segment_greatest(x: Array, ids: Array, plan: Plan) -> Array:
    """Each segment's maximum, or the lowest value. It has no gradient."""
    return Deferred(unless_empty)(lax.stop_gradient(x), ids, plan=plan, least=False)


def segment_ends(x: Array, ids: Array, mask: Array, plan: Plan, last: bool) -> Array:
    """Each segment's first or last cell in the mask, or 0."""
    (axis,) = plan.axes
    position = cell_positions(mask, axis.dim)
    score = zero_unless(mask, position + 1 if last else axis.size - position)
    best = segment_greatest(score, ids, plan)
    winner = filled(best - 1 if last else axis.size - best, best <= 0, axis.size)
    return take_cells(x, winner, ids, plan=plan, most=1)


def worst(x: Array, least: bool) -> np.ndarray:
    return (highest if least else lowest)(x.dtype)


def scattered(x: Array, ids: Array, plan: Plan, least: bool) -> Array:
    return merged(lax.scatter_min if least else lax.scatter_max, worst(x, least), x, ids, plan)


def as_maximum(x: Array, least: bool) -> Array:
    return reversed_order(x) if least else x


def unless_empty(
    x: Array, ids: Array, mask: Array | None = None, *, plan: Plan, target: Target, least: bool
) -> Array:
    """The extremes, widened. An empty segment has the value that every other beats."""

    def contenders(x: Array) -> Array:
        return x if mask is None else filled(x, ~mask, worst(x, least))

    def of_runs(runs: Runs, ids: Array) -> Array:
        cells = contenders(x if x.itemsize > 1 else widen(x))  # A float8 may have no infinity.
        compared = keys.comparable(as_maximum(cells, least), target)
        of_blocks = keys.as_given(fold(Max(), compared, runs.blocks, target), cells.dtype)
        listed = runs.listed(as_maximum(of_blocks, least), runs.cells(cells))
        return scattered(widen(listed), ids, plan, least)

    return by_runs(
        of_runs, lambda: scattered(contenders(widen(x)), ids, plan, least), x, ids, plan, target
    )


@Deferred
def scale_for_squares(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    def of_greatest() -> Array:
        magnitudes = unless_empty(jnp.abs(x), ids, plan=plan, target=target, least=False)
        return toward_one(magnitudes.clip(min=0))

    if not target.is_one_cpu:
        return of_greatest()
    # Values of ordinary size need no scale. Testing for that costs far less than the scatter.
    is_extreme = (jnp.abs(x) > 2.0**40) | ((jnp.abs(x) < 2.0**-40) & (x != 0))
    has_extreme = greatest(greatest(is_extreme.astype(x.dtype), plan.dims), range(x.ndim)) > 0
    ones = functools.partial(lax.full_like, x, 1, shape=pooled_shape(x.shape, plan.axes))
    return lax.cond(has_extreme.squeeze(), of_greatest, ones)
