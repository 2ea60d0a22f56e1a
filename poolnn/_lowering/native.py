"""Passes that are XLA's own window operations, for which a TPU has dedicated code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import linear_call

from poolnn._geometry.axes import Windows, unpooled_shape
from poolnn._geometry.numbering import ravel
from poolnn._geometry.tables import along
from poolnn._lowering.dtypes import lowest, no_cell, widen
from poolnn._lowering.reductions import Argmax, Best, Reduction, select, shape_of
from poolnn._lowering.targets import Target
from poolnn._lowering.xla_workarounds import not_below


def window_arguments(axes: tuple[Windows, ...], ndim: int) -> dict[str, Any]:
    """The keywords with which `lax.reduce_window` gives exactly these windows."""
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
    window = window_arguments(axes, len(shape))
    if not reduction.traits.numbered:
        return reduction.reduce_window(state, **window)

    # The reducer cannot see its tap. So number the cells such that, within any window, a cell's
    # number less that of the window's start is its number in the window.
    number: Any = 0
    origin: Any = 0
    for axis in axes:
        cell = along(jnp, axis.dim, axis.size, len(shape)) + axis.before
        start = along(jnp, axis.dim, axis.count, len(shape)) * axis.stride
        number += axis.number(cell // axis.dilation)
        origin += axis.number(start // axis.dilation)
    best = reduction.reduce_window(Best(state.value, jnp.broadcast_to(number, shape)), **window)
    return Best(best.value, jnp.maximum(best.winner - origin, 0).astype(state.winner.dtype))


def spread(
    reduction: Reduction[Array], state: Array, axes: tuple[Windows, ...], target: Target
) -> Array:
    """Sum, for each cell, the windows that cover it."""
    like = jnp.zeros_like(state, shape=unpooled_shape(state.shape, axes))
    result: Array = jax.linear_transpose(lambda x: fold(reduction, x, axes, target), like)(state)[0]
    return result


def to_maxima(
    cotangent: Array, x: Array, mask: Array | None, axes: tuple[Windows, ...], target: Target
) -> Array:
    """Add each window's cotangent to its first greatest cell. The windows are not dilated."""
    as_it_is = target.selects_freely and mask is None
    x, keeps_first = (x, not_below) if as_it_is else (_ranks(x, mask), lax.ge)
    window = window_arguments(axes, x.ndim)
    del window["window_dilation"]

    def scatter(x: Array, cotangent: Array) -> Any:
        zero = lax.full_like(x, 0, shape=())
        scalar = np.zeros((), x.dtype)
        keeps, add = (jax.make_jaxpr(rule)(scalar, scalar) for rule in (keeps_first, lax.add))
        return lax.select_and_scatter_p.bind(
            x,
            cotangent,
            zero,
            select_jaxpr=keeps.jaxpr,
            select_consts=tuple(keeps.consts),
            scatter_jaxpr=add.jaxpr,
            scatter_consts=tuple(add.consts),
            **window,
        )

    def gather(x: Array, tangent: Array) -> Any:
        coordinates = (along(jnp, axis.dim, axis.size, x.ndim) for axis in axes)
        cell = jnp.broadcast_to(ravel(coordinates, [axis.size for axis in axes]), x.shape)
        loser: Any = lowest(x.dtype), no_cell(cell.dtype)
        padding = _Carried(Best(*loser), np.zeros((), x.dtype))
        return lax.reduce_window(_Carried(Best(x, cell), tangent), padding, _better, **window).load

    # Forward mode transposes this, and JAX has no rule for that.
    result: Array = linear_call(scatter, gather, widen(x), widen(cotangent))
    return result.astype(cotangent.dtype)


def _ranks(x: Array, mask: Array | None) -> Array:
    """Floats that a bare `>=` orders as a maximum does: NaN, the numbers, and masked cells.

    Each number moves one step towards 0, which frees the two infinities.
    """
    if x.dtype != jnp.bfloat16:  # Its least numbers are as small as float32's.
        x = widen(x)
    ranks = jnp.where(jnp.isnan(x), jnp.inf, lax.nextafter(x, jnp.zeros_like(x)))
    return ranks if mask is None else jnp.where(mask, ranks, -jnp.inf)


class _Carried(NamedTuple):
    best: Any
    load: Any


def _better(a: _Carried, b: _Carried) -> _Carried:
    return select(Argmax.wins(a.best, b.best), a, b)
