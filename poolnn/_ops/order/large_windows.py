"""A statistic of any windows, whose taps are gathered for a few windows at a time.

A winner is a flat index into the pooled axes, or -1, and the gradient is scattered to it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim

from poolnn._geometry.axes import Axes, Windows, cells, pooled_shape, unpooled_shape
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import ceil_div, is_fixed, ravel, unravel
from poolnn._groups.whole_axes import greatest
from poolnn._ops.order.keys import as_keys, from_keys, has_nan_key
from poolnn._ops.order.statistic import Statistic
from poolnn._windows.borders import Extension
from poolnn._windows.reductions import Best
from poolnn._xla import jax2onnx_plugin
from poolnn._xla.by_index import put_cells
from poolnn._xla.dtypes import filled
from poolnn._xla.empty_axes import with_room
from poolnn._xla.fences import fence
from poolnn._xla.indexing import gather_rows, resized
from poolnn._xla.masks import or_all, zero_unless
from poolnn._xla.portable import portable_form
from poolnn._xla.targets import Target

Result = TypeVar("Result")

WINNER_DTYPE = np.int32
MOST_HELD = 4  # A search may hold this many times its input and output before it takes turns.


class Sources(NamedTuple):
    """For each position: its cell's flat index, whether it has one, or holds a border's 0."""

    cell: Array
    inside: Array
    is_zero: Array

    @classmethod
    def at(cls, positions: Sequence[Array], axes: Sequence[Windows], zeros: bool) -> "Sources":
        sources = []
        inside = bordered = jnp.ones((), bool)
        for axis, position in zip(axes, positions, strict=True):
            sources.append(axis.source(position).clip(0, axis.size - 1))
            bordered &= position < axis.size + axis.after
            inside &= bordered if axis.border else (position >= 0) & (position < axis.size)
        cell = ravel(sources, [axis.size for axis in _roomy(tuple(axes))]).astype(np.int32)
        return cls(cell, inside, bordered & ~inside & zeros)


def find(x: Array, mask: Array | None, plan: Plan, target: Target, statistic: Statistic) -> Best:
    def search(x: Array, mask: Array | None) -> Best:
        return in_chunks(x, or_all(mask, x, plan), plan, target, statistic)

    return in_turns(search, cells(plan.axes), plan, x, mask)


def _unless_for_onnx(
    x: Array, mask: Array, plan: Plan, target: Target, statistic: Statistic
) -> Best:
    if jax2onnx_plugin.is_converting():  # It would make a loop that no runtime loads.
        raise ValueError(
            f"{plan.name}: for jax2onnx, the pooled axes must have fixed sizes, and a window must "
            f"have at most {statistic.most_taps} cells and not be mostly padding."
        )
    return in_chunks.general(x, mask, plan, target, statistic)


@portable_form(_unless_for_onnx)
def in_chunks(x: Array, mask: Array, plan: Plan, target: Target, statistic: Statistic) -> Best:
    """Take so few windows at a time that the stack of their taps is as large as the output."""
    axes, has_nan = only_windows(plan.axes), has_nan_key(x.dtype)
    rank, roomy = len(axes), _roomy(axes)
    keys, mask = (with_room(a, plan.dims) for a in (zero_unless(mask, as_keys(x)), mask))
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
        offset = unravel(jnp.arange(taps)[:, None], [axis.kernel for axis in axes])
        sources = Sources.at(list(map(Windows.position, axes, window, offset)), axes, plan.zeros)
        stack, valid = (jnp.take(array, sources.cell, 0, mode="clip") for array in (keys, mask))
        cell, inside, is_zero = (jnp.expand_dims(array, others) for array in sources)
        stack, valid = filled(stack, ~inside, 0), jnp.where(inside, valid, is_zero)
        if taps <= statistic.most_taps:
            key, tap = statistic.of_taps(list(stack), list(valid), has_nan, target)
        else:
            key, tap = _of_stack(stack, valid, statistic, has_nan, target)
        cell = jnp.broadcast_to(filled(cell, ~inside, -1), stack.shape)
        return Best(key, gather_rows(cell, tap[None].astype(np.int32), 0, -1)[0])

    def laid_out(found: Array) -> Array:
        found = lax.slice_in_dim(lax.collapse(found, 0, 2), 0, windows)
        found = jnp.moveaxis(found.reshape(*outputs, *found.shape[1:]), range(rank), plan.dims)
        return resized(found, pooled_shape(found.shape, axes))

    key, winner = jax.tree.map(laid_out, lax.map(chunk, jnp.arange(chunks)))
    return Best(from_keys(key, x.dtype), winner)


def _of_stack(
    keys: Array, valid: Array, statistic: Statistic, has_nan: bool, target: Target
) -> Best:
    """The key picked along axis 0, and the first tap that holds it. With none, that is `taps`."""
    taps, *shape = keys.shape
    if target.is_one_cpu:  # A CPU fills its vectors only along the last axis.
        flat = [jnp.broadcast_to(a, keys.shape).reshape(taps, -1) for a in (keys, valid)]
        keys, valid = fence(flat, target)
    key = statistic.of_axis(keys, valid, 0, has_nan, target)
    to_go = taps - lax.broadcasted_iota(np.int32, keys.shape, 0)
    tap = taps - greatest(zero_unless(valid & (keys == key), to_go), [0])
    return Best(key.reshape(shape), tap.reshape(shape))


def to_winners(cotangent: Array, winner: Array, *, plan: Plan) -> Array:
    roomy = replace(plan, axes=_roomy(plan.axes))
    sent, cell = (resized(a, pooled_shape(a.shape, roomy.axes)) for a in (cotangent, winner))
    gradient = put_cells(sent, cell, plan=roomy, most=most_windows_on_cell(plan))
    return resized(gradient, unpooled_shape(gradient.shape, plan.axes))


def most_windows_on_cell(plan: Plan) -> int | None:
    """How many windows may pick one cell. A border may copy it any number of times: None."""
    return None if Extension.of_all(plan).axes else cells(plan.axes)


def _roomy(axes: Axes) -> Axes:
    """Symbolic axes with at least 2 cells and windows, so that JAX can bound their product."""
    return tuple(
        a if is_fixed(a.size) else replace(a, size=max_dim(a.size, 2), count=max_dim(a.count, 2))
        for a in axes
    )


def in_turns(
    search: Callable[..., Result], held: int, plan: Plan, x: Array, *more: Array | None
) -> Result:
    """`search(x, *more)`, which holds `held` values for each channel of each example.

    With a wide border that is many times the data, so a loop then takes a few planes at a time.
    """
    shape, rank = x.shape, len(plan.axes)
    others = [dim for dim in range(len(shape)) if dim not in plan.dims]
    data = math.prod(a.size for a in plan.axes) + math.prod(a.count for a in plan.axes)
    if not (others and is_fixed(data) and held > MOST_HELD * data):
        return search(x, *more)
    sizes, front = [shape[dim] for dim in others], range(len(others))
    planes = math.prod(sizes)
    length = planes * data // held + 1  # planes in a turn
    turns = ceil_div(planes, length) if is_fixed(planes) else held // data + 1

    def split(array: Array) -> Array:
        """Turns come first. Within one, the planes lie along the last axis that is not pooled."""
        array = jnp.moveaxis(array, others, front)
        pooled = array.shape[-rank:]
        array = jnp.broadcast_to(array, (*sizes, *pooled)).reshape(planes, *pooled)
        array = resized(array, (turns * length, *pooled))
        return array.reshape(turns, *[1] * (len(others) - 1), length, *pooled)

    def turn(parts: tuple[Array | None, ...]) -> Result:
        results = search(*jax.tree.map(lambda part: jnp.moveaxis(part, front, others), parts))
        return jax.tree.map(lambda result: jnp.moveaxis(result, others, front), results)

    def joined(array: Array) -> Array:
        pooled = array.shape[-rank:]
        array = resized(array.reshape(turns * length, *pooled), (planes, *pooled))
        return jnp.moveaxis(array.reshape(*sizes, *pooled), front, others)

    return jax.tree.map(joined, lax.map(turn, jax.tree.map(split, (x, *more))))
