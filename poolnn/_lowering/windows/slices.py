"""One pass that reads windows through strided slices. GPUs fuse it, and it shards by halos."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Windows, unpooled_shape
from poolnn._geometry.sizes import ceil_div
from poolnn._geometry.symbolic import SymbolicWhole
from poolnn._geometry.tables import along, library, tap_at
from poolnn._lowering.indexing import pad_or_crop
from poolnn._lowering.targets import Target
from poolnn._lowering.windows.reductions import Reduction, State, move, shape_of
from poolnn._lowering.xla_workarounds import fence

Edges: TypeAlias = dict[int, tuple[int, int]]  # For some axes, an amount before and one after.


def pad(reduction: Reduction[State], state: State, edges: Edges) -> State:
    """Pad with the identity, or crop where an amount is negative."""
    if all(amounts == (0, 0) for amounts in edges.values()):
        return state
    amounts = [edges.get(dim, (0, 0)) for dim in range(len(shape_of(state)))]

    def pad_one(array: Array, fill: Array) -> Array:
        return pad_or_crop(array, fill, amounts) if array.ndim else array

    return jax.tree.map(pad_one, state, reduction.identity(state))


def resize(reduction: Reduction[State], state: State, shape: Sequence[int]) -> State:
    """Pad or crop the end of each axis, to give `shape`."""
    ends = ((0, new - old) for new, old in zip(shape, shape_of(state), strict=True))
    return pad(reduction, state, dict(enumerate(ends)))


def _inner_dims(axes: Sequence[Windows]) -> list[int]:
    """Where the second of each pair lies, once every pooled axis has become two."""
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


def seen_by(padded: Array, axes: Sequence[Windows], taps: Sequence[int]) -> Array:
    """What each window reads through one tap, from an array in which the first starts at 0."""
    start, stop, step = [0] * padded.ndim, list(padded.shape), [1] * padded.ndim
    for axis, number in zip(axes, taps, strict=True):
        start[axis.dim], step[axis.dim] = number * axis.dilation, axis.stride
        stop[axis.dim] = start[axis.dim] + (axis.count - 1) * axis.stride + 1
    return lax.slice(padded, start, stop, step)


def fold(
    reduction: Reduction[State], state: State, axes: tuple[Windows, ...], target: Target
) -> State:
    """Merge the cells of each window. Each tap is a strided view of the input."""
    edges = {axis.dim: (axis.before, axis.past_end) for axis in axes}
    state = pad(reduction, state, edges)

    def view(taps: Sequence[int]) -> tuple[State, int]:
        cells = move(lambda array: seen_by(array, axes, taps), state)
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
    taps = move(lambda a: lax.slice(a.reshape(shape), [0] * len(shape), stop, step), state)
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

    # Over blocks or a `pad`, a loop on short rows tests each winner by a mispredicted branch.
    by_cell = target.branchless and reduction.traits.numbered
    if by_cell:
        views = _from_one_copy(reduction, state, margins, target)
        phases = [along(jnp, a.dim, covered[a.dim], len(shape)) % a.stride for a in axes]
    else:
        views = [pad(reduction, state, edges) for edges in margins]
        xp = library(math.prod(axis.stride for axis in axes))
        phases = [along(xp, dim, blocked[dim], len(blocked)) for dim in phase_dims]

    def stretch(array: Array) -> Array:
        array = lax.expand_dims(array, phase_dims)
        return jnp.broadcast_to(array, blocked).reshape(covered) if by_cell else array

    def read(windows: tuple[State, Any]) -> State:
        view, (number, exists, weighted) = windows
        view = _weighted(reduction, jax.tree.map(stretch, view), axes, weighted)
        return reduction.where(exists, reduction.through_tap(view, number, axes[-1].span))

    taps = (_taps(axes, phases, shifts) for shifts in all_shifts)
    total = reduction.merge_taps(read, zip(views, taps, strict=True))
    return jax.tree.map(lambda a: lax.slice(a.reshape(covered), [0] * len(shape), shape), total)


def _from_one_copy(
    reduction: Reduction[State], state: State, margins: Sequence[Edges], target: Target
) -> list[State]:
    """`state` with each of these margins. If there are several, they are cut from a padded copy."""
    if len(margins) == 1:
        return [pad(reduction, state, margins[0])]
    widest = {dim: (margins[-1][dim][0], margins[0][dim][1]) for dim in margins[0]}
    copy = fence(pad(reduction, state, widest), target)
    cuts = ({d: (e[d][0] - a, e[d][1] - b) for d, (a, b) in widest.items()} for e in margins)
    return [pad(reduction, copy, cut) for cut in cuts]
