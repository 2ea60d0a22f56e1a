"""A quantile of each segment, whose key is found bit by bit, by counting the cells below it.

That is one sum by segment for each bit. A CPU takes less time for them than for one sort, and the
sizes of the segments make no difference.
"""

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
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def picked_cells(
    x: Array, mask: Array | None, ids: Array, plan: Plan, sides: list[Quantile]
) -> list[Array]:
    """Each segment's cell for one quantile, or for the two `sides` of one, or 0."""
    if 0 in x.shape:
        return [jnp.zeros_like(x, shape=pooled_shape(x.shape, plan.axes)) for _ in sides]
    groups, keys = Groups.of(plan, mask, ids), _keys(lax.stop_gradient(x), plan.dims[0])
    count = groups.count(np.int32)
    ranks = [Deferred(_rank)(count, plan=Plan(()), side=s, most=plan.axes[0].size) for s in sides]

    def how_many(flags: Array) -> Array:
        return groups.sum_of_kept(flags.astype(np.int32))

    def with_bit(found: Array, bit: Array) -> Array:
        below = how_many(keys < groups.to_cells(found ^ bit))
        return jnp.where(below <= ranks[0], found ^ bit, found)

    greatest = how_many(keys == highest(keys.dtype))
    bits: Any = (1 << np.arange(8 * keys.itemsize, dtype=np.uint64)[::-1]).astype(keys.dtype)
    found = _looped(with_bit, bits, lax.full_like(greatest, lowest(keys.dtype), keys.dtype))
    if has_nan_key(x.dtype):
        found = filled(found, greatest > 0, highest(keys.dtype))
    picked = [found]
    if len(sides) > 1:  # The upper side has the same key, or else the next one.
        is_above = keys > groups.to_cells(found)
        following = ~groups.among(is_above).greatest(~keys)
        picked.append(jnp.where(count - how_many(is_above) > ranks[1], found, following))
    return [groups.among(keys == groups.to_cells(key)).end(x) for key in picked]


@portable_form(lambda x, dim: x.argsort(dim).argsort(dim))  # Converters cannot read a float's bits.
def _keys(x: Array, dim: int) -> Array:
    return written_out(as_keys(x))


@portable_form(functools.reduce)  # jax2onnx loses track of a symbolic size in a loop.
def _looped(step: Callable[[Array, Array], Array], bits: Array, start: Array) -> Array:
    return lax.scan(lambda found, bit: (step(found, bit), None), start, bits)[0]


def _rank(count: Array, *, plan: Plan, target: Target, side: Quantile, most: int) -> Array:
    return side.rank(count, most, target)
