"""Each window's median, and the gradient that goes to the first cell that holds it.

No median can be put together from those of smaller windows, so there is no schedule. A small window
is one pass of slices each way. Any other gathers the taps of a few windows at a time, and scatters
its gradient.
"""

import functools
import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim
from jax.typing import DTypeLike

from poolnn._geometry.axes import Axes, Windows, cells, numbered, pooled_shape, unpooled_shape
from poolnn._geometry.numbering import ravel, unravel
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._geometry.tables import always_full
from poolnn._lowering.derivatives import selection
from poolnn._lowering.dtypes import widen
from poolnn._lowering.families import median_search, unpool
from poolnn._lowering.portability import replaceable
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.targets import Target
from poolnn._lowering.windows import slices
from poolnn._lowering.windows.borders import Extension
from poolnn._lowering.windows.reductions import ArgmaxGradient, Best, Routed, Sum
from poolnn._lowering.windows.schedule import sparse
from poolnn._lowering.xla_workarounds import fence, searched_once


def window_median(x: Array, mask: Array | None, plan: Plan) -> Array:
    """Each window's median, or 0. Only a derivative looks for the cell that holds it."""

    median = selection(
        functools.partial(Deferred(_median), plan=plan),
        functools.partial(Deferred(_search, finds=_winner_dtype), plan=plan),
        lambda cotangent, winner, _: _gradient(cotangent, winner, plan=plan),
    )
    return median(x, mask)


def _winner_dtype(plan: Plan) -> DTypeLike:
    return np.uint8 if _is_sliced(plan) else np.int32


def _is_sliced(plan: Plan) -> bool:
    """Whether a winner is a tap's number. Otherwise it is a flat index into the plane."""
    is_small = cells(plan.axes) <= median_search.MAX_NETWORK and not sparse(plan.axes)
    return is_small and is_fixed(*(axis.size for axis in plan.axes))


def _find(x: Array, mask: Array | None, plan: Plan, target: Target) -> Best:
    keys, has_nan = median_search.as_keys(x)
    if mask is None:
        mask = jnp.ones([x.shape[dim] if dim in plan.dims else 1 for dim in range(x.ndim)], bool)
        is_full = all(always_full(axis, plan.zeros) for axis in plan.axes)
    else:
        is_full = False
    if _is_sliced(plan):
        counts = None if is_full else _taps(mask, True, plan, target)
        median, winner = median_search.by_network(_taps(keys, 0, plan, target), counts, has_nan)
    else:
        median, winner = in_chunks(keys, mask, has_nan, plan)
    return Best(median_search.from_keys(median, x.dtype), winner)


def _median(x: Array, mask: Array | None = None, *, plan: Plan, target: Target) -> Array:
    return _find(x, mask, plan, target).value


def _search(
    x: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> tuple[Array, Array]:
    return searched_once(*_find(x, mask, plan, target))


def _to_winners(cotangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    if not _is_sliced(plan):
        roomy = _roomy(plan.axes)
        outputs, shape = pooled_shape(winner.shape, roomy), unpooled_shape(winner.shape, roomy)
        sent, cell = (slices.resize(Sum(), a, outputs) for a in (widen(cotangent), winner))
        most = None if Extension.of_all(plan).axes else cells(plan.axes)  # windows on a cell
        gradient = unpool.added(sent, cell, plan.dims, shape, target, most)
        gradient = slices.resize(Sum(), gradient, unpooled_shape(shape, plan.axes))
        return gradient.astype(cotangent.dtype)
    extension = Extension.of_all(plan)
    axes = only_windows(numbered(extension.plan(plan).axes))
    routed = slices.spread(ArgmaxGradient(), Routed(widen(cotangent), winner), axes, target)
    return extension.retract(routed.cotangent, target).astype(cotangent.dtype)


def _at_winners(tangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    if not _is_sliced(plan):
        roomy = _roomy(plan.axes)
        tangent = slices.resize(Sum(), tangent, unpooled_shape(tangent.shape, roomy))
        cell = slices.resize(Sum(), winner, pooled_shape(winner.shape, roomy))
        return slices.resize(Sum(), unpool.taken(tangent, cell, plan.dims, target), winner.shape)
    found = jnp.zeros_like(tangent, shape=winner.shape)
    for number, tap in enumerate(_taps(tangent, 0, plan, target)):
        found = jnp.where(winner == np.uint8(number), tap, found)
    return found


_gradient = Deferred(_to_winners, _at_winners, unpools=True)


def _taps(array: Array, in_zeros: int, plan: Plan, target: Target) -> list[Array]:
    """A view for each tap. A border of zeros holds `in_zeros`, and other padding 0."""
    extension = Extension.of_all(plan)
    axes = only_windows(extension.plan(plan).axes)
    array = extension.extend(array)
    edges = {axis.dim: (axis.before, axis.past_end) for axis in axes}
    if plan.zeros and in_zeros:
        border = {axis.dim: (axis.before, axis.after) for axis in axes}
        array = ~slices.pad(Sum(), ~array, border)
        edges = {axis.dim: (0, axis.past_end - axis.after) for axis in axes}
    array = slices.pad(Sum(), array, edges)
    # A CPU would redo the keys and the padding for each tap.
    array = fence(array, target) if target.streams else array
    return [
        slices.seen_by(array, axes, taps) for taps in np.ndindex(*(axis.kernel for axis in axes))
    ]


def _roomy(axes: Axes) -> Axes:
    """The axes with at least 2 cells and windows: JAX cannot bound other products of symbols."""
    return tuple(
        a if is_fixed(a.size) else replace(a, size=max_dim(a.size, 2), count=max_dim(a.count, 2))
        for a in axes
    )


@replaceable
def in_chunks(keys: Array, mask: Array, has_nan: bool, plan: Plan) -> Best:
    """Take so few windows at a time that the stack of their taps is as large as the output."""
    axes = only_windows(plan.axes)
    rank, roomy = len(axes), _roomy(axes)
    keys, mask = (slices.resize(Sum(), a, unpooled_shape(a.shape, roomy)) for a in (keys, mask))
    keys, mask = (
        lax.collapse(jnp.moveaxis(a, plan.dims, range(rank)), 0, rank) for a in (keys, mask)
    )
    outputs, taps = [axis.count for axis in roomy], cells(axes)
    windows = math.prod(outputs)
    chunks = min(taps, windows) if is_fixed(windows) else taps
    length = ceil_div(windows, chunks) if is_fixed(windows) else windows // chunks + 1
    others = tuple(range(2, keys.ndim + 1))

    def chunk(number: Array) -> Best:
        window = unravel(number * length + jnp.arange(length)[None], outputs)
        tap = unravel(jnp.arange(taps)[:, None], [axis.kernel for axis in axes])
        sources = []
        inside: Array | bool = True
        bordered: Array | bool = True
        for axis, position in zip(axes, map(Windows.position, axes, window, tap), strict=True):
            sources.append(axis.source(position).clip(0, axis.size - 1))
            bordered &= position < axis.size + axis.after
            inside &= bordered if axis.border else (position >= 0) & (position < axis.size)
        cell = ravel(sources, [axis.size for axis in roomy]).astype(np.int32)
        stack, counts = (jnp.take(array, cell, 0, mode="clip") for array in (keys, mask))
        cell, inside, bordered = (jnp.expand_dims(a, others) for a in (cell, inside, bordered))
        stack, counts = (
            jnp.where(inside, stack, 0),
            jnp.where(inside, counts, bordered & plan.zeros),
        )
        if taps <= median_search.MAX_NETWORK:
            median, winner = median_search.by_network(list(stack), list(counts), has_nan)
        else:
            median, winner = median_search.by_bits(stack, counts, has_nan)
        is_winner = (
            jnp.expand_dims(jnp.arange(taps, dtype=winner.dtype), (1, *others)) == winner[None]
        )
        return Best(median, jnp.where(is_winner & inside, cell, -1).max(0))

    def laid_out(found: Array) -> Array:
        found = lax.slice_in_dim(lax.collapse(found, 0, 2), 0, windows)
        found = jnp.moveaxis(found.reshape(*outputs, *found.shape[1:]), range(rank), plan.dims)
        return slices.resize(Sum(), found, pooled_shape(found.shape, axes))

    result: Best = jax.tree.map(laid_out, lax.map(chunk, jnp.arange(chunks)))
    return result
