"""One pass that reads windows through strided slices. GPUs fuse it, and it shards by halos."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Windows, unpooled_shape
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._geometry.symbolic import SymbolicWhole
from poolnn._geometry.tables import along, library, tap_at
from poolnn._lowering.reductions import Reduction, State, move, shape_of
from poolnn._lowering.targets import Target

Edges: TypeAlias = dict[int, tuple[int, int]]  # For some axes, an amount before and one after.


def pad(reduction: Reduction[State], state: State, edges: Edges, target: Target) -> State:
    """Pad with the identity, or crop where an amount is negative."""
    if all(amounts == (0, 0) for amounts in edges.values()):
        return state
    amounts = [edges.get(dim, (0, 0)) for dim in range(len(shape_of(state)))]

    def pad_one(array: Array, fill: Any) -> Array:
        if not array.ndim:
            return array
        if not (target.portable and is_fixed(*itertools.chain(*amounts))):
            return lax.pad(array, fill, [(*pair, 0) for pair in amounts])
        # With a symbolic batch, jax2onnx fails on `lax.pad`, and TFLite on a negative amount.
        added, cut = np.maximum(amounts, 0), np.maximum(np.negative(amounts), 0).T.tolist()
        if added.any():
            array = jnp.pad(array, added.tolist(), constant_values=fill)
        stop = list(map(operator.sub, array.shape, cut[1]))
        return lax.slice(array, cut[0], stop) if np.any(cut) else array

    return jax.tree.map(pad_one, state, reduction.identity(state))


def _inner_dims(axes: Sequence[Windows]) -> list[int]:
    """Where the second of each pair lies, once every pooled axis has become two."""
    return [axis.dim + index + 1 for index, axis in enumerate(axes)]


def fold(
    reduction: Reduction[State], state: State, axes: tuple[Windows, ...], target: Target
) -> State:
    """Merge the cells of each window. Each tap is a strided view of the input."""
    edges = {axis.dim: (axis.before, axis.past_end) for axis in axes}
    state = pad(reduction, state, edges, target)
    shape = shape_of(state)

    def view(taps: Sequence[int]) -> tuple[State, int]:
        start, stop, step, number = [0] * len(shape), list(shape), [1] * len(shape), 0
        for axis, tap in zip(axes, taps, strict=True):
            start[axis.dim], step[axis.dim] = tap * axis.dilation, axis.stride
            stop[axis.dim] = start[axis.dim] + (axis.count - 1) * axis.stride + 1
            number += axis.number(tap)
        return move(lambda array: lax.slice(array, start, stop, step), state), number

    def read(tap: tuple[State, Array]) -> State:
        return reduction.through_tap(*tap, axes[-1].span)

    return reduction.merge_taps(read, map(view, np.ndindex(*(axis.kernel for axis in axes))))


def fold_tiles(
    reduction: Reduction[State], state: State, axes: tuple[Windows, ...], target: Target
) -> State:
    """Merge windows of any size that do not overlap, as a reshape and a `reduce`."""
    edges = {a.dim: (a.before, a.count * a.stride - a.before - a.size) for a in axes}
    state = pad(reduction, state, edges, target)
    shape, tap_dims = list(shape_of(state)), _inner_dims(axes)
    for axis in reversed(axes):
        shape[axis.dim : axis.dim + 1] = axis.count, axis.stride
    stop, step, number = list(shape), [1] * len(shape), 0
    xp = library(math.prod(axis.kernel for axis in axes))
    for axis, dim in zip(axes, tap_dims, strict=True):
        stop[dim], step[dim] = axis.extent, axis.dilation
        number = number + axis.number(along(xp, dim, axis.kernel, len(shape)))
    taps = move(lambda a: lax.slice(a.reshape(shape), [0] * len(shape), stop, step), state)
    return reduction.reduce(reduction.through_tap(taps, number, axes[-1].span), tap_dims)


def _shifts(axis: Windows) -> Sequence[int]:
    """How many blocks of one stride lie between a window's number and each block it touches."""
    if isinstance(axis, SymbolicWhole):
        return [0]
    if axis.dilation > axis.stride:
        return [axis.position(0, tap) // axis.stride for tap in range(axis.kernel)]
    first, last = axis.position(0, 0), axis.position(0, axis.kernel - 1)
    return range(first // axis.stride, last // axis.stride + 1)


def spread(
    reduction: Reduction[State], state: State, axes: tuple[Windows, ...], target: Target
) -> State:
    """See the input as blocks of one stride. Each block asks the few windows that touch it."""
    shape, phase_dims = unpooled_shape(shape_of(state), axes), _inner_dims(axes)
    blocks = {axis.dim: ceil_div(axis.size, axis.stride) for axis in axes}
    xp = library(math.prod(axis.stride for axis in axes))

    def windows(shifts: Sequence[int]) -> tuple[State, Any, Any]:
        number: Any = 0
        exists: Any = True
        edges = {}
        for axis, shift, dim in zip(axes, shifts, phase_dims, strict=True):
            phase = along(xp, dim, axis.stride, len(shape) + len(axes))
            tap, is_tap = tap_at(axis, phase + (shift * axis.stride + axis.before))
            number, exists = number + axis.number(tap), exists & is_tap
            edges[axis.dim] = shift, blocks[axis.dim] - axis.count - shift
        return pad(reduction, state, edges, target), number, exists

    def read(windows: tuple[State, Array, Array]) -> State:
        view, number, exists = windows
        view = jax.tree.map(lambda array: lax.expand_dims(array, phase_dims), view)
        return reduction.where(exists, reduction.through_tap(view, number, axes[-1].span))

    total = reduction.merge_taps(read, map(windows, itertools.product(*map(_shifts, axes))))
    covered = list(shape)
    for axis in axes:
        covered[axis.dim] = blocks[axis.dim] * axis.stride
    return jax.tree.map(lambda a: lax.slice(a.reshape(covered), [0] * len(shape), shape), total)
