"""A maximum's derivatives from its saved input, which they search again.

A TPU does that with `select_and_scatter` faster than it could route by winners.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.plan import Plan, only_windows
from poolnn._ops.max import winners
from poolnn._ops.max.gradient import at_winners, to_winners
from poolnn._windows.borders import Extension
from poolnn._windows.reduce_window import window_arguments
from poolnn._xla.dtypes import widen
from poolnn._xla.jax_compat import select_and_scatter
from poolnn._xla.miscompiles import padded_beforehand
from poolnn._xla.slow_paths import not_below
from poolnn._xla.targets import Target


def to_maxima(
    cotangent: Array, x: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    """Add each window's cotangent to its first greatest cell.

    No window is dilated, and one in which no cell counts has a cotangent of 0.
    """
    if not target.is_tpu or x.itemsize > 4:  # XLA shards no such operation on float64.
        _, winner = winners.search(x, mask, plan=plan, target=target)
        return to_winners(cotangent, winner, plan=plan, target=target)
    extension = Extension.of_all(plan)
    window = window_arguments(only_windows(extension.plan(plan).trimmed), x.ndim)
    padding = window.pop("padding")
    del window["window_dilation"]
    x, mask = jax.tree.map(extension.extend, (x, mask))
    pads_first = target.emulated and any(map(any, padding))
    # XLA shards the operation only if its rule is one bare comparison.
    as_it_is = target.whole and mask is None and not pads_first
    keys, keeps_first = (widen(x), not_below) if as_it_is else (widen(_ranks(x, mask)), lax.ge)

    def scatter(keys: Array, padding: Sequence[tuple[int, int]]) -> Array:
        return select_and_scatter(keys, widen(cotangent), keeps_first, padding=padding, **window)

    gradient = padded_beforehand(scatter, keys, padding) if pads_first else scatter(keys, padding)
    return extension.retract(gradient, target).astype(cotangent.dtype)


def at_maxima(
    tangent: Array, x: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    """The transpose of `to_maxima`."""
    _, winner = winners.search(x, mask, plan=plan, target=target)
    return at_winners(tangent, winner, plan=plan, target=target)


def _ranks(x: Array, mask: Array | None) -> Array:
    """Floats that a bare `>=` orders as a maximum does: NaN, the numbers, and masked cells.

    Each number moves one step towards 0, which frees the two infinities.
    """
    if x.dtype != jnp.bfloat16:  # bfloat16 can stay: its numbers reach as near 0 as float32's.
        x = widen(x)
    ranks = jnp.where(jnp.isnan(x), jnp.inf, lax.nextafter(x, jnp.zeros_like(x)))
    return ranks if mask is None else jnp.where(mask, ranks, -jnp.inf)
