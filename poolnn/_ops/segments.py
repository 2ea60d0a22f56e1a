"""Pooling by segments: each cell names its output, as a graph's nodes name their graph."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering.deferred import deferred, deferred_pair
from poolnn._lowering.derivatives import differentiate
from poolnn._lowering.dtypes import inexact, lowest, widen
from poolnn._lowering.portability import is_portable
from poolnn._lowering.quotients import divide
from poolnn._lowering.rows import gather_rows, scatter_rows
from poolnn._lowering.scatter_sums import sum_by_index
from poolnn._lowering.steps import Direction
from poolnn._lowering.targets import Target
from poolnn._lowering.vmap_guard import refuse_unless_mapped
from poolnn._lowering.xla_workarounds import within_32_bits
from poolnn._ops.compiled import compiled
from poolnn._ops.pooling import Pooling, zero_unless
from poolnn._options.arrays import as_integers, per_cell
from poolnn._options.check import Check, Int, Size
from poolnn._options.layout import Layout
from poolnn._options.regions import SegmentRegions
from poolnn._options.signatures import documented


@documented
def segment_sum_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The sum of each segment along one axis. Integers widen as in `jnp.sum`.

    >>> poolnn.segment_sum_pool(jnp.array([[1], [2], [4]]), jnp.array([1, -1, 1]), 2).tolist()
    [[0], [5]]
    """
    layout = Layout.parse("segment_sum_pool", data_format, spatial_dims, axis, named_rank=1)
    return segment_sum(SegmentRegions.parse(layout, num_segments))(x, segment_ids=segment_ids)


@documented
def segment_avg_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The average of each segment along one axis, summed in at least float32.

    >>> nodes, graph = jnp.array([[1.0], [2.0], [4.0]]), jnp.array([0, 1, 1])
    >>> poolnn.segment_avg_pool(nodes, graph, 2).tolist()
    [[1.0], [3.0]]
    """
    layout = Layout.parse("segment_avg_pool", data_format, spatial_dims, axis, named_rank=1)
    return segment_avg(SegmentRegions.parse(layout, num_segments))(x, segment_ids=segment_ids)


@documented
def segment_max_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The maximum of each segment along one axis. On a tie the first cell gets the whole gradient.

    >>> x, ids = jnp.array([-3, -3, -5, 7]), jnp.array([0, 0, 0, 2])
    >>> poolnn.segment_max_pool(x, ids, 4, axis=0).tolist()
    [-3, 0, 7, 0]
    """
    layout = Layout.parse("segment_max_pool", data_format, spatial_dims, axis, named_rank=1)
    return segment_max(SegmentRegions.parse(layout, num_segments))(x, segment_ids=segment_ids)


def segment_sum(regions: SegmentRegions) -> Pooling[Array]:
    return _by_ids(regions, _sum, takes_complex=True)


def segment_avg(regions: SegmentRegions) -> Pooling[Array]:
    return _by_ids(regions, _average, takes_complex=True)


def segment_max(regions: SegmentRegions) -> Pooling[Array]:
    return _by_ids(regions, _maximum, takes_complex=False)


def _by_ids(regions: SegmentRegions, pool: Callable[..., Array], takes_complex: bool) -> Any:
    check = regions.layout.check

    def op(x: Array, mask: None, plan: Plan, segment_ids: Any = None) -> Array:
        ids = as_integers(check, "segment_ids", segment_ids)
        if regions.layout.is_default and x.ndim == ids.ndim == 2:
            x = refuse_unless_mapped(x, str(_two_readings(check, x.shape)))
        return _segments(
            x, per_cell(check, "segment_ids", ids, x.shape, plan), plan=plan, pool=pool
        )

    return Pooling(regions, op, takes_complex)


def _two_readings(check: Check, shape: tuple[int, ...]) -> ValueError:
    rule = "have a batch axis, 1 to pool and one of channels, when segment_ids has 2 axes too"
    hint = (
        'If it is one example with ids for each channel, pass data_format="LC". '
        "If it is a batch without channels, pass axis=1."
    )
    return check.bad_value("the shape of x", rule, shape, hint)


@compiled
def _segments(x: Array, ids: Array, *, plan: Plan, pool: Callable[..., Array]) -> Array:
    return pool(x, within_32_bits(ids, plan.axes[0].count).astype(np.int32), plan)


def _merged(scatter: Any, fill: Any, x: Array, ids: Array, plan: Plan) -> Array:
    (dim,), into = plan.dims, lax.full_like(x, fill, shape=pooled_shape(x.shape, plan.axes))
    if is_portable() and dim:  # With a symbolic batch, jax2onnx scatters only along axis 0.
        into, ids, x = (array.swapaxes(0, dim) for array in (into, ids, x))
        return scatter_rows(scatter, into, ids, x, 0).swapaxes(0, dim)
    return scatter_rows(scatter, into, ids, x, dim)


def _scatter_sums(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    if target.portable:
        return _merged(lax.scatter_add, 0, x, ids, plan)
    return sum_by_index(x, ids, plan.axes[0].count, plan.dims[0], target)


def _gather_sums(sums: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    return gather_rows(sums, ids, plan.dims[0])


_added, _ = deferred_pair(_scatter_sums, _gather_sums)


def _sum(x: Array, ids: Array, plan: Plan) -> Array:
    x = x.astype(jnp.zeros(0, x.dtype).sum().dtype)
    return _added(widen(x), ids, plan=plan).astype(x.dtype)


def _sizes(ids: Array, plan: Plan) -> Array:
    return _merged(lax.scatter_add, 0, jnp.ones_like(ids), ids, plan)  # as `sum_by_index` counts


def _average(x: Array, ids: Array, plan: Plan) -> Array:
    x = inexact(x)
    total = _added(widen(x), ids, plan=plan)
    return divide(total, _sizes(ids, plan).clip(min=1).astype(total.dtype)).astype(x.dtype)


@deferred(Direction.FOLD)
def _greatest(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    found = _merged(lax.scatter_max, lowest(x.dtype), x, ids, plan)

    def with_zeros() -> Array:
        return zero_unless(_sizes(ids, plan) > 0, found)

    if not target.serial_scatter:
        return with_zeros()
    result: Array = lax.cond((found == lowest(x.dtype)).any(), with_zeros, lambda: found)
    return result


def _maximum(x: Array, ids: Array, plan: Plan) -> Array:
    (dim,) = plan.dims

    def greatest(x: Array, ids: Array) -> tuple[Array, None]:
        return _greatest(widen(x), ids, plan=plan).astype(x.dtype), None

    def forward(x: Array, ids: Array) -> Any:
        x = x if is_portable() else lax.optimization_barrier(x)  # Compare with the very same `x`.
        y, _ = maximum(x, ids)
        holds = (x == gather_rows(y, ids, dim)) | jnp.isnan(x)
        position, size = lax.broadcasted_iota(np.int32, x.shape, dim), x.shape[dim]
        winner = _merged(lax.scatter_min, size, jnp.where(holds, position, size), ids, plan)
        return (y, None), (ids, winner)

    def backward(saved: tuple[Array, Array], cotangent: Array) -> Array:
        ids, winner = saved
        sent = gather_rows(cotangent, ids, dim)
        position = lax.broadcasted_iota(np.int32, sent.shape, dim)
        return jnp.where(gather_rows(winner, ids, dim) == position, sent, 0)

    maximum = differentiate(greatest, forward, backward)
    cells = x.astype(np.uint8) if x.dtype == jnp.bool else x
    return maximum(cells, ids)[0].astype(x.dtype)
