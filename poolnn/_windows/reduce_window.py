"""One pass that is a `lax.reduce_window`, for which a TPU has dedicated code."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from poolnn._geometry.axes import Windows, unpooled_shape
from poolnn._geometry.tables import along
from poolnn._windows.reductions import Best, Reduction, shape_of
from poolnn._windows.slices import pad
from poolnn._xla.targets import Target


def window_arguments(axes: tuple[Windows, ...], ndim: int) -> dict[str, Any]:
    """The keywords with which `lax.reduce_window` gives these windows."""
    kernel, stride, dilation, padding = [1] * ndim, [1] * ndim, [1] * ndim, [(0, 0)] * ndim
    for axis in axes:
        kernel[axis.dim], dilation[axis.dim] = axis.kernel, axis.dilation
        stride[axis.dim], padding[axis.dim] = axis.exact_stride, axis.padding
    return {
        "window_dimensions": tuple(kernel),
        "window_strides": tuple(stride),
        "padding": tuple(padding),
        "window_dilation": tuple(dilation),
    }


def fold(reduction: Reduction[Any], state: Any, axes: tuple[Windows, ...], target: Target) -> Any:
    """Merge the cells of each window."""
    shape = shape_of(state)

    def slide(state: Any) -> Any:
        result = reduction.reduce_window(state, **window_arguments(axes, len(shape)))
        # Without its last taps, which read only padding, a dilated window may fit more often.
        ends = {axis.dim: (0, axis.count - shape_of(result)[axis.dim]) for axis in axes}
        return pad(reduction, result, ends)

    if not reduction.traits.numbered:
        return slide(reduction.through_tap(state, 0, 1))

    # The reducer cannot see its tap. So number the cells such that, within any window, a cell's
    # number less that of the window's start is its number in the window.
    number: Array | int = 0
    origin: Array | int = 0
    for axis in axes:
        cell = along(jnp, axis.dim, axis.size, len(shape)) + axis.before
        start = along(jnp, axis.dim, axis.count, len(shape)) * axis.stride
        number += axis.number(cell // axis.dilation)
        origin += axis.number(start // axis.dilation)
    best = slide(Best(state.value, jnp.broadcast_to(number, shape)))
    return Best(best.value, jnp.maximum(best.winner - origin, 0).astype(state.winner.dtype))


def spread(
    reduction: Reduction[Array], state: Array, axes: tuple[Windows, ...], target: Target
) -> Array:
    """Sum, for each cell, the windows that cover it."""
    like = jnp.zeros_like(state, shape=unpooled_shape(state.shape, axes))
    return jax.linear_transpose(lambda x: fold(reduction, x, axes, target), like)(state)[0]
