"""Integers in the order of the numbers that they stand for.

A processor compares such keys in one instruction, where a float's minimum, which minds NaN, takes
five. Equal numbers have equal keys, and so do all NaNs.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from poolnn._xla.dtypes import as_32_bits, highest, lowest, widen
from poolnn._xla.portable import portable_form


@portable_form(lambda dtype: False)
def has_nan_key(dtype: DTypeLike) -> bool:
    """Whether the highest key of such numbers stands for NaN."""
    return bool(jnp.issubdtype(dtype, jnp.floating))


@portable_form(as_32_bits)
def as_keys(x: Array) -> Array:
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x.astype(np.uint8) if x.dtype == jnp.bool else x
    x = widen(x) if x.itemsize < 2 else x
    bits = x.view(f"i{x.itemsize}")
    magnitude = bits & highest(bits.dtype)
    is_nan = magnitude > np.array(np.inf, x.dtype).view(bits.dtype)
    return jnp.where(is_nan, highest(bits.dtype), jnp.where(bits < 0, -magnitude, magnitude))


@portable_form(lambda keys, dtype: keys.astype(dtype))
def from_keys(keys: Array, dtype: np.dtype) -> Array:
    if not jnp.issubdtype(dtype, jnp.floating):
        return keys.astype(dtype)
    bits = jnp.where(keys < 0, -keys | lowest(keys.dtype), keys)
    return bits.view(dtype if dtype.itemsize > 1 else np.float32).astype(dtype)
