"""Sums and maxima by segment, as scatters and gathers of whole rows."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering.derivatives import selection
from poolnn._lowering.dtypes import lowest, widen
from poolnn._lowering.indexing import gather_rows, scatter_rows
from poolnn._lowering.masks import zero_unless
from poolnn._lowering.portability import replaceable
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.scatter_sums import sum_by_index
from poolnn._lowering.targets import Target


@replaceable
def merged(
    scatter: Callable[..., Array], fill: ArrayLike, x: Array, ids: Array, plan: Plan
) -> Array:
    into = lax.full_like(x, fill, shape=pooled_shape(x.shape, plan.axes))
    return scatter_rows(scatter, into, ids, x, plan.dims[0])


def sizes(ids: Array, plan: Plan) -> Array:
    """How many cells each segment has. XLA merges this with the count in `sum_by_index`."""
    return merged(lax.scatter_add, 0, jnp.ones_like(ids), ids, plan)


@replaceable
def scatter_sums(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    return sum_by_index(x, ids, plan.axes[0].count, plan.dims[0], target)


def _gather_sums(sums: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    return gather_rows(sums, ids, plan.dims[0])


segment_sums = Deferred(scatter_sums, _gather_sums)


@Deferred
def _greatest(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    found = merged(lax.scatter_max, lowest(x.dtype), x, ids, plan)

    def with_zeros() -> Array:
        return zero_unless(sizes(ids, plan) > 0, found)

    if not target.serial_scatter:
        return with_zeros()
    result: Array = lax.cond((found == lowest(x.dtype)).any(), with_zeros, lambda: found)
    return result


def segment_maxima(x: Array, ids: Array, plan: Plan) -> Array:
    """Each segment's maximum, or 0. A winner is a position on the pooled axis."""
    (dim,) = plan.dims

    def greatest(x: Array, ids: Array) -> Array:
        return _greatest(widen(x), ids, plan=plan).astype(x.dtype)

    def search(x: Array, ids: Array) -> tuple[Array, Array]:
        x = lax.optimization_barrier(x)  # Compare with the very same `x`.
        y = greatest(x, ids)
        holds = (x == gather_rows(y, ids, dim)) | jnp.isnan(x)
        position, size = lax.broadcasted_iota(np.int32, x.shape, dim), x.shape[dim]
        return y, merged(lax.scatter_min, size, jnp.where(holds, position, size), ids, plan)

    def to_winners(cotangent: Array, winner: Array, ids: Array) -> Array:
        sent = gather_rows(cotangent, ids, dim)
        position = lax.broadcasted_iota(np.int32, sent.shape, dim)
        return jnp.where(gather_rows(winner, ids, dim) == position, sent, 0)

    return selection(greatest, search, to_winners)(x, ids)
