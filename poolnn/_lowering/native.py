"""One pass that is a `lax.reduce_window`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from poolnn._geometry.axes import Windows, pooled_shape
from poolnn._geometry.tables import along
from poolnn._lowering.reductions import Best, Reduction, State, shape_of
from poolnn._lowering.targets import Target


def _reduce_window(reduction: Reduction[State], state: State, axes: tuple[Windows, ...]) -> State:
    ndim = len(shape_of(state))
    kernel, stride, dilation, padding = [1] * ndim, [1] * ndim, [1] * ndim, [(0, 0)] * ndim
    for axis in axes:
        kernel[axis.dim], stride[axis.dim] = axis.kernel, axis.stride
        dilation[axis.dim] = axis.dilation
        padding[axis.dim] = axis.before, max(axis.past_end, 0)
    identity = reduction.identity(state)
    result = lax.reduce_window(
        state, identity, reduction.merge, kernel, stride, padding, window_dilation=dilation
    )
    shape = pooled_shape(shape_of(state), axes)
    return jax.tree.map(lambda array: lax.slice(array, [0] * ndim, shape), result)


def fold(reduction: Reduction[Any], state: Any, axes: tuple[Windows, ...], target: Target) -> Any:
    """Merge the cells of each window."""
    if not reduction.traits.numbered:
        return _reduce_window(reduction, state, axes)

    # The reducer cannot see its tap. So number the cells such that, within any window, a cell's
    # number less that of the window's start is its number in the window.
    shape = shape_of(state)
    number: Any = 0
    origin: Any = 0
    for axis in axes:
        cell = along(jnp, axis.dim, axis.size, len(shape)) + axis.before
        start = along(jnp, axis.dim, axis.count, len(shape)) * axis.stride
        number += axis.number(cell // axis.dilation)
        origin += axis.number(start // axis.dilation)
    best = _reduce_window(reduction, Best(state.value, jnp.broadcast_to(number, shape)), axes)
    return Best(best.value, jnp.maximum(best.winner - origin, 0).astype(state.winner.dtype))
