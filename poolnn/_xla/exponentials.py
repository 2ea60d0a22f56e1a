"""Exponentials that stay precise near 1."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def exp_less(x: Array, offset: Array) -> Array:
    """`exp(x) - offset`, for an offset of 0 or 1. In float32 a series costs less than `expm1`."""
    if x.dtype == np.float64:
        return jnp.where(offset == 1, jnp.expm1(x), jnp.exp(x))
    exp, x = jnp.exp(x), lax.stop_gradient(x)
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
    series += exp - lax.stop_gradient(exp)  # The derivative needs no series.
    return lax.select((offset == 1) & (jnp.abs(x) < 0.15), series, exp - offset)
