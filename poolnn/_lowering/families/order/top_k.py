"""The `k` greatest cells along one axis. NaN is the greatest, and an earlier cell wins a tie."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Bins, pooled_shape, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._lowering.dtypes import filled, lowest
from poolnn._lowering.empty_axes import not_empty
from poolnn._lowering.families.order.bit_vectors import BitVector
from poolnn._lowering.families.order.keys import as_keys
from poolnn._lowering.families.order.search import key_of_rank
from poolnn._lowering.families.unpool import flattened
from poolnn._lowering.indexing import gather_rows, pad_or_crop, scatter_rows, take_rows
from poolnn._lowering.masks import or_all
from poolnn._lowering.portability import replaceable
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import barrier


@replaceable
def top_k(x: Array, mask: Array | None, plan: Plan, by_value: bool) -> Array:
    """The cells lie along the first pooled axis. Zeros fill its end if too few count."""
    dim, k = plan.dims[0], plan.axes[0].count
    if 0 in x.shape:
        return jnp.zeros_like(x, shape=pooled_shape(x.shape, plan.axes))
    cells = not_empty(flattened(x, plan.dims), [dim])
    counts = None if mask is None and is_fixed(cells.shape[dim]) else or_all(mask, x, plan)
    counts = None if counts is None else not_empty(flattened(counts, plan.dims), [dim])
    flat = Plan((Bins(dim, cells.shape[dim], k),))
    like = jnp.zeros_like(cells, np.int32, pooled_shape(cells.shape, flat.axes))
    keys = barrier(as_keys(lax.stop_gradient(cells)))
    winners = Deferred(_search)(like, keys, counts, plan=flat, by_value=by_value)
    return jnp.expand_dims(
        Deferred(_at_winners, _to_winners)(cells, winners, plan=flat), plan.dims[1:]
    )


def _search(
    like: Array,
    keys: Array,
    counts: Array | None = None,
    *,
    plan: Plan,
    target: Target,
    by_value: bool,
) -> Array:
    """The winners' positions, `like` this array. A missing one lies beyond the axis."""
    (axis,) = plan.axes
    dim, size, k = axis.dim, axis.size, axis.count
    if target.streams and is_fixed(size):
        winners = _above_threshold(keys, counts, dim, min(k, size), target)
        if by_value:
            chosen = filled(take_rows(keys, winners, dim), winners == size, lowest(keys.dtype))
            winners = lax.sort((~chosen, winners), dim)[1]
        return _resized(winners, dim, k, size)
    position = lax.broadcasted_iota(np.int32, keys.shape, dim)
    if counts is not None:
        keys, position = filled(keys, ~counts, lowest(keys.dtype)), filled(position, ~counts, size)
    winners = _resized(
        lax.sort((~keys, position), dim, is_stable=False, num_keys=2)[1], dim, k, size
    )
    return winners if by_value else lax.sort(winners, dim, is_stable=False)


def _resized(winners: Array, dim: int, k: int, missing: int) -> Array:
    amounts = [(0, k - size if d == dim else 0) for d, size in enumerate(winners.shape)]
    return pad_or_crop(winners, jnp.asarray(missing, winners.dtype), amounts)


def _above_threshold(keys: Array, counts: Array | None, dim: int, k: int, target: Target) -> Array:
    """Without a sort: the cells above the `k`th greatest key, and the first few that equal it."""
    size = keys.shape[dim]
    keys = keys if counts is None else filled(keys, ~counts, lowest(keys.dtype))
    threshold = key_of_rank(keys, jnp.full((1,) * keys.ndim, size - k, np.int32), dim, target)
    above = BitVector.along(keys > threshold, dim, target)
    ties = keys == threshold if counts is None else (keys == threshold) & counts
    chosen = above.union(BitVector.along(ties, dim, target).first(k - above.ones), target)
    return filled(*chosen.places(k), size)


def _at_winners(x: Array, winners: Array, *, plan: Plan, target: Target) -> Array:
    return gather_rows(x, winners, plan.dims[0])


def _to_winners(cotangent: Array, winners: Array, *, plan: Plan, target: Target) -> Array:
    zeros = jnp.zeros_like(cotangent, shape=unpooled_shape(cotangent.shape, plan.axes))
    return scatter_rows(lax.scatter, zeros, winners, cotangent, plan.dims[0])
