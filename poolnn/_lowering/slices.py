"""One pass that reads windows through strided slices. GPUs fuse it, and it shards by halos."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Slide, ceil_div
from poolnn._lowering.coordinates import along, tap_at
from poolnn._lowering.reductions import Reduction, State

MAX_CONSTANT = 1024  # entries in a table that becomes part of the program

# Every platform's branch is traced, and they often ask for the same pass.
_traced_once = functools.partial(jax.jit, static_argnames=("reduction", "axes", "span"))


def _pad(reduction: Reduction, state: State, edges: dict[int, tuple[int, int]]) -> State:
    """Pad with the identity, or crop where an amount is negative."""
    if not any(map(any, edges.values())):
        return state
    config = [(*edges.get(dim, (0, 0)), 0) for dim in range(state[0].ndim)]
    fills = reduction.identity(state)
    return tuple(lax.pad(array, fill, config) for array, fill in zip(state, fills, strict=True))


@_traced_once
def fold(reduction: Reduction, state: State, axes: Sequence[Slide], span: int) -> State:
    """Merge the cells of each window. Each tap is a strided view of the input."""
    edges = {axis.dim: (axis.before, axis.length - axis.before - axis.size) for axis in axes}
    state = _pad(reduction, state, edges)
    start, stop, step = [0] * state[0].ndim, list(state[0].shape), [1] * state[0].ndim
    taps = []
    for number, cell in enumerate(np.ndindex(*(axis.kernel for axis in axes))):
        for axis, tap in zip(axes, cell, strict=True):
            start[axis.dim], step[axis.dim] = tap * axis.dilation, axis.stride
            stop[axis.dim] = start[axis.dim] + (axis.count - 1) * axis.stride + 1
        taps.append((tuple(lax.slice(array, start, stop, step) for array in state), number * span))
    return reduction.merge_taps(lambda tap: reduction.through_tap(tap[0], tap[1], span), taps)


def fold_tiles(reduction: Reduction, state: State, axes: Sequence[Slide], span: int) -> State:
    """Merge windows of any size that do not overlap, as a reshape and a `reduce`."""
    edges = {a.dim: (a.before, a.count * a.stride - a.before - a.size) for a in axes}
    state = _pad(reduction, state, edges)
    shape = list(state[0].shape)
    for axis in reversed(axes):
        shape[axis.dim : axis.dim + 1] = axis.count, axis.stride
    state = tuple(array.reshape(shape) for array in state)
    tap_dims = [axis.dim + index + 1 for index, axis in enumerate(axes)]
    cell: Any = 0
    for axis, dim in zip(axes, tap_dims, strict=True):
        state = tuple(lax.slice_in_dim(a, 0, axis.extent, axis.dilation, dim) for a in state)
        cell = cell * axis.kernel + along(dim, axis.kernel, len(shape))
    return reduction.reduce(reduction.through_tap(state, cell * span, span), tap_dims)


def _shifts(axis: Slide) -> Sequence[int]:
    """How many blocks of one stride lie between a window's number and each block it touches."""
    if axis.dilation > axis.stride:
        return [axis.position(0, tap) // axis.stride for tap in range(axis.kernel)]
    first, last = axis.position(0, 0), axis.position(0, axis.kernel - 1)
    return range(first // axis.stride, last // axis.stride + 1)


@_traced_once
def spread(reduction: Reduction, state: State, axes: Sequence[Slide], span: int) -> State:
    """See the input as blocks of one stride. Each block asks the few windows that touch it."""
    shape = list(state[0].shape)
    blocks = {axis.dim: ceil_div(axis.size, axis.stride) for axis in axes}
    phase_dims = [axis.dim + index + 1 for index, axis in enumerate(axes)]
    ndim = len(shape) + len(axes)

    def phases(axis: Slide, dim: int) -> Any:
        if math.prod(axis.stride for axis in axes) > MAX_CONSTANT:
            return along(dim, axis.stride, ndim)
        # A GPU would launch a kernel for each table that it has to compute.
        return np.arange(axis.stride).reshape([-1 if d == dim else 1 for d in range(ndim)])

    def windows(shifts: Sequence[int]) -> tuple[State, Any, Any]:
        cell: Any = 0
        exists: Any = True
        edges = {}
        for axis, shift, dim in zip(axes, shifts, phase_dims, strict=True):
            tap, is_tap = tap_at(axis, phases(axis, dim) + (shift * axis.stride + axis.before))
            cell, exists = cell * axis.kernel + tap, exists & is_tap
            edges[axis.dim] = shift, blocks[axis.dim] - axis.count - shift
        return _pad(reduction, state, edges), cell * span, exists

    def read(windows: tuple[State, Array, Array]) -> State:
        view, first, exists = windows
        view = tuple(lax.expand_dims(array, phase_dims) for array in view)
        return reduction.where(exists, reduction.through_tap(view, first, span))

    total = reduction.merge_taps(read, map(windows, itertools.product(*map(_shifts, axes))))
    covered = list(shape)
    for axis in axes:
        covered[axis.dim], shape[axis.dim] = blocks[axis.dim] * axis.stride, axis.size
    return tuple(lax.slice(array.reshape(covered), [0] * len(shape), shape) for array in total)
