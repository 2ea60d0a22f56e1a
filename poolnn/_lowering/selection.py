"""A maximum's gradient as XLA's `select_and_scatter`, which searches the input again."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import linear_call

from poolnn._geometry.axes import Windows
from poolnn._geometry.numbering import ravel
from poolnn._geometry.tables import along
from poolnn._lowering.dtypes import lowest, no_cell, widen
from poolnn._lowering.native import window_arguments
from poolnn._lowering.reductions import Argmax, Best, select
from poolnn._lowering.targets import Quirk, Target
from poolnn._lowering.xla_workarounds import not_below, padded_beforehand


def to_maxima(
    cotangent: Array, x: Array, mask: Array | None, axes: tuple[Windows, ...], target: Target
) -> Array:
    """Add each window's widened cotangent to its first greatest cell. No window is dilated."""
    window = window_arguments(axes, x.ndim)
    padding = window.pop("padding")
    del window["window_dilation"]
    pads_first = Quirk.REORDERS_PADDED_TAPS in target.quirks and any(map(any, padding))
    as_it_is = target.selects_freely and mask is None and not pads_first
    x, keeps_first = (x, not_below) if as_it_is else (_ranks(x, mask), lax.ge)

    def scatter(x: Array, cotangent: Array) -> Any:
        scalar = np.zeros((), x.dtype)
        keeps, add = (jax.make_jaxpr(rule)(scalar, scalar) for rule in (keeps_first, lax.add))

        def run(x: Array, padding: Any) -> Any:
            return lax.select_and_scatter_p.bind(
                x,
                cotangent,
                lax.full_like(x, 0, shape=()),
                select_jaxpr=keeps.jaxpr,
                select_consts=tuple(keeps.consts),
                scatter_jaxpr=add.jaxpr,
                scatter_consts=tuple(add.consts),
                padding=padding,
                **window,
            )

        return padded_beforehand(run, x, padding) if pads_first else run(x, padding)

    def gather(x: Array, tangent: Array) -> Any:
        coordinates = (along(jnp, axis.dim, axis.size, x.ndim) for axis in axes)
        cell = jnp.broadcast_to(ravel(coordinates, [axis.size for axis in axes]), x.shape)
        loser: Any = lowest(x.dtype), no_cell(cell.dtype)
        cells = _Carried(Best(x, cell), tangent)
        outside = _Carried(Best(*loser), np.zeros((), x.dtype))
        return lax.reduce_window(cells, outside, _better, padding=padding, **window).load

    # Forward mode transposes this, and JAX has no rule for that.
    result: Array = linear_call(scatter, gather, widen(x), cotangent)
    return result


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
