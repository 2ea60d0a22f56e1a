"""The general lowering: one `lax.reduce_window` for any window."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from poolnn._geometry.plan import Slide
from poolnn._lowering.coordinates import along
from poolnn._lowering.reductions import Argmax, Reduction, State


def _reduce_window(reduction: Reduction, state: State, axes: Sequence[Slide]) -> State:
    ndim = state[0].ndim
    kernel, stride, dilation, padding = [1] * ndim, [1] * ndim, [1] * ndim, [(0, 0)] * ndim
    for axis in axes:
        kernel[axis.dim], stride[axis.dim] = axis.kernel, axis.stride
        dilation[axis.dim] = axis.dilation
        padding[axis.dim] = axis.before, max(axis.length - axis.before - axis.size, 0)
    identity = reduction.identity(state)
    result = lax.reduce_window(
        state, identity, reduction.merge, kernel, stride, padding, window_dilation=dilation
    )
    for axis in axes:
        result = [lax.slice_in_dim(array, 0, axis.count, axis=axis.dim) for array in result]
    return tuple(result)


def fold(reduction: Reduction, state: State, axes: Sequence[Slide]) -> State:
    """Merge the cells of each window."""
    if not isinstance(reduction, Argmax):
        return _reduce_window(reduction, state, axes)

    # The reducer cannot see its tap. So number the cells such that, within any window, a cell's
    # number less that of the window's start is its number in the window.
    values, winner = state
    number: Any = 0
    origin: Any = 0
    for axis in axes:
        cell = along(axis.dim, axis.size, values.ndim) + axis.before
        start = along(axis.dim, axis.count, values.ndim) * axis.stride
        number = number * axis.kernel + cell // axis.dilation
        origin = origin * axis.kernel + start // axis.dilation
    values, number = _reduce_window(
        reduction, (values, jnp.broadcast_to(number, values.shape)), axes
    )
    return values, jnp.maximum(number - origin, 0).astype(winner.dtype)
