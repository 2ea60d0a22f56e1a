"""A quantile of each segment. The sizes of the segments make no difference to the work."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._ops.order.keys import as_keys, has_nan_key
from poolnn._ops.order.statistic import Quantile
from poolnn._xla.dtypes import filled, highest, lowest
from poolnn._xla.fences import written_out
from poolnn._xla.indexing import take_rows
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def picked_cells(
    x: Array, mask: Array | None, ids: Array, plan: Plan, sides: list[Quantile]
) -> list[Array]:
    """Each segment's cell for each of these `sides` of one quantile, or 0."""
    if 0 in x.shape:
        return [jnp.zeros_like(x, shape=pooled_shape(x.shape, plan.axes)) for _ in sides]
    groups, keys = Groups.of(plan, mask, ids), _keys(lax.stop_gradient(x), plan.dims[0])
    search = functools.partial(Deferred(_search, finds=keys.dtype), has_nan=has_nan_key(x.dtype))
    found = search(keys, ids, mask, plan=plan, sides=tuple(sides))
    return [groups.among(keys == groups.to_cells(key)).end(x) for key in found[: len(sides)]]


@portable_form(lambda x, dim: x.argsort(dim).argsort(dim))  # Converters cannot read a float's bits.
def _keys(x: Array, dim: int) -> Array:
    return written_out(as_keys(x))


def _search(
    keys: Array,
    ids: Array,
    mask: Array | None = None,
    *,
    plan: Plan,
    target: Target,
    sides: tuple[Quantile, ...],
    has_nan: bool,
) -> tuple[Array, Array]:
    """The keys of the first and the last of the `sides`."""
    groups, (axis,) = Groups.of(plan, mask, ids), plan.axes
    count = groups.count(np.int32)
    ranks = [side.rank(count, axis.size, target) for side in (sides[0], sides[-1])]
    if target.is_gpu or target.is_tpu:
        assert groups.mask is not None
        owners = filled(jnp.broadcast_to(ids.astype(int), keys.shape), ~groups.mask, axis.count)
        _, ranked = lax.sort((owners, keys), axis.dim, is_stable=False, num_keys=2)
        start = lax.cumsum(count, axis.dim) - count
        lower, upper, last = (take_rows(ranked, start + n, axis.dim) for n in (*ranks, count - 1))
    else:
        (lower, upper), last = _by_counting(keys, groups, count, *ranks), groups.greatest(keys)
    is_nan = (last == highest(keys.dtype)) & has_nan
    return jnp.where(is_nan, last, lower), jnp.where(is_nan, last, upper)


def _by_counting(
    keys: Array, groups: Groups, count: Array, rank: Array, next_rank: Array
) -> tuple[Array, Array]:
    """The greatest key that at most `rank` keys are below, found one bit after another.

    That is a sum by segment for each bit. A CPU takes less time for all of them than for one sort.
    """

    def with_bit(found: Array, bit: Array) -> Array:
        below = groups.sum_of_kept((keys < groups.to_cells(found ^ bit)).astype(np.int32))
        return jnp.where(below <= rank, found ^ bit, found)

    bits: Any = (1 << np.arange(8 * keys.itemsize, dtype=np.uint64)[::-1]).astype(keys.dtype)
    shape = pooled_shape(keys.shape, groups.plan.axes)
    found = _looped(with_bit, bits, lax.full_like(keys, lowest(keys.dtype), shape=shape))
    is_above = keys > groups.to_cells(found)
    is_tied = count - groups.sum_of_kept(is_above.astype(np.int32)) > next_rank
    return found, jnp.where(is_tied, found, ~groups.among(is_above).greatest(~keys))


@portable_form(functools.reduce)  # jax2onnx loses track of a symbolic size in a loop.
def _looped(step: Callable[[Array, Array], Array], bits: Array, start: Array) -> Array:
    return lax.scan(lambda found, bit: (step(found, bit), None), start, bits)[0]
