"""Winners as flat indices."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.plan import Plan, Slide
from poolnn._lowering.coordinates import along, position
from poolnn._lowering.reductions import no_cell


def flat_indices(winner: Array, plan: Plan, mode: str, dtype: Any) -> Array:
    """Turn each window's winner into an index of the given mode, or -1 where there is none."""
    index: Any = 0
    remaining, scale = winner, 1
    for axis, trimmed in zip(reversed(plan.axes), reversed(plan.trimmed), strict=True):
        tap = (remaining % trimmed.kernel).astype(int)
        remaining //= trimmed.kernel
        if mode == "window" and isinstance(axis, Slide) and isinstance(trimmed, Slide):
            index += (tap + (axis.before - trimmed.before) // axis.dilation) * scale
            scale *= axis.kernel
        else:
            index += position(trimmed, along(axis.dim, axis.count, winner.ndim), tap) * scale
            scale *= axis.size
    if mode == "sample":
        channels = winner.shape[plan.channel]
        channel = along(plan.channel, channels, winner.ndim)
        is_last = plan.channel > plan.dims[-1]
        index = index * channels + channel if is_last else channel * scale + index
    return jnp.where(winner == no_cell(winner.dtype), -1, index).astype(dtype)
