"""Integers in the order of the numbers that they stand for, and the search for one by its rank.

A processor compares such keys in one instruction, where a float's minimum, which minds NaN, takes
five. Equal numbers have equal keys, and so do all NaNs.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._groups.whole_axes import summed
from poolnn._xla.dtypes import as_32_bits, highest, lowest, widen
from poolnn._xla.fences import fence
from poolnn._xla.indexing import lengthened, take_rows
from poolnn._xla.portable import portable_form
from poolnn._xla.targets import Target

MAX_SLICES = 32  # The most slices of the axis that one loop compares and adds up.
LEAST_ROW = 32  # The bytes in a vector.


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


def key_of_rank(keys: Array, rank: Array, dim: int, target: Target) -> Array:
    """`sort(keys, dim)` at `rank`, which has size 1 on `dim`, as the result has."""
    if not (target.is_cpu and is_fixed(keys.shape[dim])):
        return take_rows(lax.sort(keys, dim, is_stable=False), rank, dim)
    last = keys.ndim - 1
    if is_fixed(keys.shape[last]) and keys.shape[last] < min(LEAST_ROW, keys.shape[dim] // 8):
        keys, rank = keys.swapaxes(dim, last), rank.swapaxes(dim, last)
        return _by_counting(keys, rank, last, target).swapaxes(dim, last)
    return _by_counting(keys, rank, dim, target)


def _by_counting(keys: Array, rank: Array, dim: int, target: Target) -> Array:
    """The greatest key that at most `rank` keys are below, found one bit after another.

    A CPU counts far faster than it sorts. It counts among bytes, of which a vector holds the most.
    """
    size, is_last = keys.shape[dim], dim == keys.ndim - 1
    length = max(ceil_div(size, MAX_SLICES), LEAST_ROW if is_last else 1)
    slices, unsigned = ceil_div(size, length), np.dtype(f"u{keys.itemsize}")
    keys = lengthened(keys, dim, slices * length, highest(keys.dtype))

    def with_byte(found: Array, shift: Array) -> tuple[Array, None]:
        # This byte of each key, but 0 or 255 if its earlier bytes are below or above those found.
        start = found >> shift
        excess = (lax.max(keys >> shift, start) - start).view(unsigned)
        digits = fence(lax.min(excess, unsigned.type(255)).astype(np.uint8), target)

        def with_bit(byte: Array, bit: Array) -> tuple[Array, None]:
            below = (
                (part < (byte | bit)).astype(np.uint8) for part in jnp.split(digits, slices, dim)
            )
            count = summed(fence(functools.reduce(lax.add, below), target).astype(np.int32), [dim])
            return jnp.where(count <= rank, byte | bit, byte), None

        bits = jnp.array([128 >> n for n in range(8)], np.uint8)
        byte, _ = lax.scan(with_bit, lax.full_like(found, 0, np.uint8), bits)
        return found + (byte.astype(keys.dtype) << shift), None

    shifts = jnp.arange(8 * keys.itemsize - 8, -1, -8).astype(keys.dtype)
    least = jnp.full_like(lax.slice_in_dim(keys, 0, 1, axis=dim), lowest(keys.dtype))
    return lax.scan(with_byte, least, shifts)[0]
