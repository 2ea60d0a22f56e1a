"""The dtypes that pooling computes in, and their special values."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def widen(x: Array) -> Array:
    """Narrow floats as float32: sums need its digits, CPUs its speed, and float8 its infinity."""
    is_narrow = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4
    return x.astype(jnp.float32) if is_narrow else x


def inexact(x: Array) -> Array:
    """Integers and booleans as floats."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return x.astype(jnp.float64 if x.itemsize == 8 else jnp.float32)


def filled(x: Array, where: Array, number: Any) -> Array:
    """`x`, but `number` where that holds. In jax2onnx, `jnp.where` would give float64."""
    return lax.select(jnp.broadcast_to(where, x.shape), lax.full_like(x, number), x)


def nan_where(is_invalid: Array, x: Array) -> Array:
    """`x` and its gradient as NaN where that holds. A literal NaN would trip `jax_debug_nans`."""
    valid = (~is_invalid).astype(x.dtype)
    return x * (valid / valid)


def toward_one(magnitude: Array) -> Array:
    """A power of two that brings `magnitude` within 2**16 of 1. Such a factor rounds nothing."""
    factor, step = jnp.ones_like(magnitude), jnp.finfo(magnitude.dtype).maxexp // 2
    while step >= 16:
        scaled, up = magnitude * factor, lax.full_like(magnitude, 2.0**step)
        factor *= filled(filled(up, scaled >= 2.0**-step, 1), scaled > up, 2.0**-step)
        step //= 2
    return factor


def lowest(dtype: Any) -> np.ndarray[Any, Any]:
    if jnp.issubdtype(dtype, jnp.integer):
        return np.array(jnp.iinfo(dtype).min, dtype)
    return np.array(False if dtype == jnp.bool else -np.inf, dtype)


def highest(dtype: Any) -> np.ndarray[Any, Any]:
    return np.array(jnp.iinfo(dtype).max if jnp.issubdtype(dtype, jnp.integer) else np.inf, dtype)


def no_cell(dtype: Any) -> np.ndarray[Any, Any]:
    """The winner of a window that holds no cell. No cell has this number."""
    return np.array(jnp.iinfo(dtype).max, dtype)
