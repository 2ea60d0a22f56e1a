"""One pass that reads windows through strided slices. GPUs fuse it, and it shards by halos."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import SymbolicWhole, Windows, pooled_shape, unpooled_shape
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._geometry.tables import along, library, tap_at
from poolnn._windows.reductions import Reduction, State, move, shape_of
from poolnn._windows.schedule import MAX_BLOCK, MIN_ROW, has_long_rows
from poolnn._xla.fences import fence
from poolnn._xla.indexing import pad_or_crop
from poolnn._xla.miscompiles import strided
from poolnn._xla.slow_paths import padded_by_copies, padded_in_loop
from poolnn._xla.targets import Target

Edges: TypeAlias = dict[int, tuple[int, int]]  # For some axes, an amount before and one after.


def pad(reduction: Reduction[State], state: State, edges: Edges) -> State:
    """Pad with the identity, or crop where an amount is negative."""
    if all(amounts == (0, 0) for amounts in edges.values()):
        return state
    amounts = [edges.get(dim, (0, 0)) for dim in range(len(shape_of(state)))]
    return move(functools.partial(pad_or_crop, amounts=amounts), state, reduction.identity(state))


def _padded_copy(reduction: Reduction[State], state: State, edges: Edges, target: Target) -> State:
    """`pad`, for a result that is written out. A CPU is slow to pad short, narrow rows."""
    dim, shape = max(edges), shape_of(state)
    is_short = is_fixed(*shape) and math.prod(shape[dim + 1 :]) < MIN_ROW
    joins = target.is_one_cpu  # A `concatenate` exchanges no halos.
    if not (joins and is_short and max(edges[dim]) > 0 and min(edges[dim]) > -shape[dim]):
        return pad(reduction, state, edges)

    def pad_one(array: Array, fill: Array) -> Array:
        amounts = [edges.get(d, (0, 0)) for d in range(array.ndim)]
        if array.itemsize < 4:
            array = fence(padded_by_copies(array, fill, dim, *edges[dim]), target)
            amounts[dim] = 0, 0
        return pad_or_crop(array, fill, amounts)

    return move(pad_one, state, reduction.identity(state))


def _inner_dims(axes: Sequence[Windows]) -> list[int]:
    """Once each pooled axis is reshaped to `(blocks, stride)`, where the stride axes lie."""
    return [axis.dim + index + 1 for index, axis in enumerate(axes)]


def _weighted(
    reduction: Reduction[State], state: State, axes: Sequence[Windows], taps: Sequence[Any]
) -> State:
    def weight(axis: Windows, tap: Any) -> Any:
        xp = jnp if isinstance(tap, Array) else np
        return xp.take(xp.asarray(axis.weights), tap, mode="clip")

    if not axes[0].weights:
        return state
    return reduction.weighted(state, jnp.asarray(math.prod(map(weight, axes, taps))))


def seen_by(padded: Array, axes: Sequence[Windows], taps: Sequence[int], at: int = 0) -> Array:
    """What each window reads through one tap. The first window starts at index `at`."""
    start, stop, step = [0] * padded.ndim, list(padded.shape), [1] * padded.ndim
    for axis, number in zip(axes, taps, strict=True):
        start[axis.dim], step[axis.dim] = at + number * axis.dilation, axis.stride
        stop[axis.dim] = start[axis.dim] + (axis.count - 1) * axis.stride + 1
    return strided(padded, start, stop, step)


def _seen_with_own_padding(
    reduction: Reduction[State], state: State, axis: Windows, tap: int, origin: Array | int
) -> State:
    """What each window reads through one tap, with padding of its own where it needs any."""
    offset = axis.position(0, tap)
    first = min(max(ceil_div(-offset, axis.stride), 0), axis.count)
    stop = min(max(ceil_div(axis.size - offset, axis.stride), first), axis.count)
    inside = replace(axis, count=stop - first)

    def seen(array: Array, fill: Array) -> Array:
        if first == stop:
            return lax.full_like(array, fill, shape=pooled_shape(array.shape, (axis,)))
        cells = seen_by(array, [inside], [0], axis.position(first, tap))
        return padded_in_loop(cells, fill, axis.dim, first, axis.count - stop, origin)

    return move(seen, state, reduction.identity(state))


def _pads_each_tap(state: object, axes: tuple[Windows, ...], target: Target) -> bool:
    """Whether a `pad` for each tap beats one padded copy, as it does if the loop is vectorized."""
    axis, shape, parts = axes[0], shape_of(state), jax.tree.leaves(state)
    if not (target.is_cpu and len(axes) == 1 and is_fixed(axis.size)):
        return False
    if axis.kernel > MAX_BLOCK or any(map(jnp.iscomplexobj, parts)):
        return False
    if any(part.ndim and part.itemsize < 4 for part in parts):
        return has_long_rows(axes, shape) and axis.stride > 1 and max(axis.padding) <= axis.dilation
    return len(parts) == 1 or math.prod(shape[axis.dim + 1 :]) != 1


def _at_index(state: State, index: int, dim: int) -> State:
    return move(lambda array: lax.slice_in_dim(array, index, index + 1, axis=dim), state)


def _patched(state: State, index: int, patch: State, dim: int) -> State:
    """`state`, with `patch` at one `index` of `dim`. Unlike a `concatenate`, this is no copy."""

    def patched(array: Array, patch: Array) -> Array:
        return jnp.where(lax.broadcasted_iota(np.int32, array.shape, dim) == index, patch, array)

    return move(patched, state, patch)


def fold(
    reduction: Reduction[State],
    state: State,
    axes: tuple[Windows, ...],
    target: Target,
    origin: Array | int = 0,
) -> State:
    """Merge the cells of each window. Each tap is a strided view of the input.

    `origin` is a zero from `slow_paths.in_one_loop`. Only a pass on one axis may have a border.
    """
    edges = {axis.dim: (axis.before, axis.past_end) for axis in axes}
    by_tap = _pads_each_tap(state, axes, target)
    padded = state if by_tap else _padded_copy(reduction, state, edges, target)

    def view(taps: Sequence[int]) -> tuple[State, int]:
        if by_tap:
            cells = _seen_with_own_padding(reduction, state, axes[0], taps[0], origin)
        else:
            cells = move(lambda array: seen_by(array, axes, taps), padded)
        for window, tap, cell in axes[0].border_taps():
            if tap == taps[0]:
                cells = _patched(cells, window, _at_index(state, cell, axes[0].dim), axes[0].dim)
        return _weighted(reduction, cells, axes, taps), sum(map(Windows.number, axes, taps))

    def read(cells: tuple[State, int]) -> State:
        return reduction.through_tap(*cells, axes[-1].span)

    return reduction.merge_taps(read, map(view, np.ndindex(*(axis.kernel for axis in axes))))


def fold_tiles(
    reduction: Reduction[State], state: State, axes: tuple[Windows, ...], target: Target
) -> State:
    """Merge windows of any size that do not overlap, as a reshape and a `reduce`."""
    edges = {a.dim: (a.before, a.count * a.stride - a.before - a.size) for a in axes}
    state = pad(reduction, state, edges)
    shape, tap_dims = list(shape_of(state)), _inner_dims(axes)
    for axis in reversed(axes):
        shape[axis.dim : axis.dim + 1] = axis.count, axis.stride
    stop, step = list(shape), [1] * len(shape)
    number: Array | int = 0
    xp = library(math.prod(axis.kernel for axis in axes))
    for axis, dim in zip(axes, tap_dims, strict=True):
        stop[dim], step[dim] = axis.extent, axis.dilation
        number = number + axis.number(along(xp, dim, axis.kernel, len(shape)))
    taps = move(lambda a: strided(a.reshape(shape), [0] * len(shape), stop, step), state)
    taps = reduction.through_tap(taps, number, axes[-1].span)
    return reduction.reduce_precisely(taps, tap_dims, target)


def _shifts(axis: Windows) -> Sequence[int]:
    """How many blocks of one stride lie between a window's number and each block it touches."""
    if isinstance(axis, SymbolicWhole):
        return [0]
    if axis.dilation > axis.stride:
        return [axis.position(0, tap) // axis.stride for tap in range(axis.kernel)]
    first, last = axis.position(0, 0), axis.position(0, axis.kernel - 1)
    return range(first // axis.stride, last // axis.stride + 1)


def _blocks(axis: Windows) -> int:
    return ceil_div(axis.size, axis.stride)


def _margins(axes: Sequence[Windows], shifts: Sequence[int]) -> Edges:
    """What to add to the windows, so that each block lines up with the one `shifts` before it."""
    return {a.dim: (n, _blocks(a) - a.count - n) for a, n in zip(axes, shifts, strict=True)}


def _taps(axes: Sequence[Windows], phases: Sequence[Any], shifts: Sequence[int]) -> tuple[Any, ...]:
    """For a cell at `phases` in its block: its number in that window, whether it has one, and its
    tap on each weighted axis."""
    number: Any = 0
    exists: Any = True
    weighted = []
    for axis, phase, shift in zip(axes, phases, shifts, strict=True):
        tap, is_tap = tap_at(axis, phase + (shift * axis.stride + axis.before))
        number, exists = number + axis.number(tap), exists & is_tap
        weighted += [tap] * bool(axis.weights)
    return number, exists, weighted


def spread(
    reduction: Reduction[State], state: State, axes: tuple[Windows, ...], target: Target
) -> State:
    """See the input as blocks of one stride. Each block asks the few windows that touch it."""
    shape, phase_dims = unpooled_shape(shape_of(state), axes), _inner_dims(axes)
    blocked, covered = list(shape), list(shape)
    for axis in reversed(axes):
        blocked[axis.dim : axis.dim + 1] = _blocks(axis), axis.stride
        covered[axis.dim] = _blocks(axis) * axis.stride
    all_shifts = list(itertools.product(*map(_shifts, axes)))
    margins = [_margins(axes, shifts) for shifts in all_shifts]

    # A CPU would test each winner by a mispredicted branch. Repeated to the input's size, the
    # winners are compared as vectors.
    by_cell = target.is_cpu and reduction.traits.numbered
    if by_cell:
        views = _from_one_copy(reduction, state, axes, margins, target)
        phases = [
            along(library(covered[a.dim]), a.dim, covered[a.dim], len(shape)) % a.stride
            for a in axes
        ]
    else:
        views = [pad(reduction, state, edges) for edges in margins]
        xp = library(math.prod(axis.stride for axis in axes))
        phases = [along(xp, dim, blocked[dim], len(blocked)) for dim in phase_dims]

    def stretch(array: Array) -> Array:
        if not by_cell:
            return lax.expand_dims(array, phase_dims)
        for axis in axes:
            array = jnp.repeat(array, covered[axis.dim] // array.shape[axis.dim], axis.dim)
        return array

    def read(windows: tuple[State, Any]) -> State:
        view, (number, exists, weighted) = windows
        view = _weighted(reduction, jax.tree.map(stretch, view), axes, weighted)
        return reduction.where(exists, reduction.through_tap(view, number, axes[-1].span))

    taps = (_taps(axes, phases, shifts) for shifts in all_shifts)
    total = reduction.merge_taps(read, zip(views, taps, strict=True))
    total = jax.tree.map(lambda a: lax.slice(a.reshape(covered), [0] * len(shape), shape), total)
    axis = axes[0]
    for window, tap, cell in axis.border_taps():
        sent = _weighted(reduction, _at_index(state, window, axis.dim), axes, [tap])
        sent = fence(reduction.through_tap(sent, axis.number(tap), axis.span), target)
        is_copied = lax.broadcasted_iota(np.int32, shape, axis.dim) == cell
        total = reduction.merge(total, reduction.where(is_copied, sent))
    return total


def _from_one_copy(
    reduction: Reduction[State],
    state: State,
    axes: Sequence[Windows],
    margins: Sequence[Edges],
    target: Target,
) -> list[State]:
    """`state` with each of these margins. If there are several, they are cut from a padded copy."""
    if len(margins) == 1:
        return [pad(reduction, state, margins[0])]
    widest = {dim: (margins[-1][dim][0], margins[0][dim][1]) for dim in margins[0]}
    copy = fence(_padded_copy(reduction, state, widest, target), target)
    last, unit = axes[-1], dict.fromkeys(widest, 1)
    # Repeating short rows inside the loop would keep it scalar, so one device does that first.
    if target.has_fast_gather and last.stride > 1 and not has_long_rows((last,), shape_of(state)):
        unit[last.dim] = last.stride
        copy = fence(move(lambda a: jnp.repeat(a, last.stride, last.dim), copy), target)
    cuts = (
        {d: ((e[d][0] - a) * unit[d], (e[d][1] - b) * unit[d]) for d, (a, b) in widest.items()}
        for e in margins
    )
    return [pad(reduction, copy, cut) for cut in cuts]
