"""The dtypes that pooling computes in, and their special values."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from poolnn._xla.targets import Target

Result = TypeVar("Result")


def is_narrow(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4


def widen(x: Array) -> Array:
    """Narrow floats as float32: sums need its digits, CPUs its speed, and float8 its infinity."""
    return x.astype(jnp.float32) if is_narrow(x) else x


def moved_as_bits(move: Callable[[Array], Array], x: Array, target: Target) -> Array:
    """`move(x)`, which only copies values or puts zeros. A CPU would widen 16-bit floats for it."""
    # JAX 0.10 would turn a select of bits back into one of bfloat16, and not vectorize that.
    dtypes = (jnp.float16,) if jax.__version_info__ < (0, 11) else (jnp.float16, jnp.bfloat16)
    if not (target.is_cpu and x.dtype in dtypes):
        return move(x)
    return move(x.view(np.uint16)).view(x.dtype)


def inexact(x: Array) -> Array:
    """Integers and booleans as floats."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return x.astype(jnp.float64 if x.itemsize == 8 else jnp.float32)


def in_whole_bytes(pool: Callable[[Array], Result], x: Array) -> Result:
    """`pool(x)`, with integers such as int4 as bytes meanwhile: XLA fails on many uses of them."""
    if not jnp.issubdtype(x.dtype, jnp.integer) or (info := jnp.iinfo(x.dtype)).bits >= 8:
        return pool(x)
    byte = np.int8 if info.min else np.uint8

    def narrowed(y: Array) -> Array:  # Without the clip, an empty window's value would wrap.
        return y.clip(info.min, info.max).astype(x.dtype) if y.dtype == byte else y

    return jax.tree.map(narrowed, pool(x.astype(byte)))


def filled(x: Array, where: Array, number: ArrayLike) -> Array:
    """`x`, but `number` where that holds. In jax2onnx, `jnp.where` would give float64."""
    return lax.select(jnp.broadcast_to(where, x.shape), lax.full_like(x, number), x)


def nan_where(is_invalid: Array, x: Array) -> Array:
    """`x` and its gradient as NaN where that holds. A literal NaN would trip `jax_debug_nans`."""
    # The NaN is `sqrt(-1)`. XLA would simplify a `0 / 0` that is made from the boolean to 0.
    return x * (1 + lax.sqrt(filled(jnp.zeros_like(is_invalid, x.dtype), is_invalid, -1)))


def toward_one(magnitude: Array, within: int = 16) -> Array:
    """A power of two that brings `magnitude` within `2**within` of 1, and so rounds nothing."""
    factor, step = jnp.ones_like(magnitude), jnp.finfo(magnitude.dtype).maxexp // 2
    while step >= within:
        scaled, up = magnitude * factor, lax.full_like(magnitude, 2.0**step)
        factor *= filled(filled(up, scaled >= 2.0**-step, 1), scaled > up, 2.0**-step)
        step //= 2
    return filled(factor, magnitude == 0, 1)


def reversed_order(x: Array) -> Array:
    """Numbers whose maximum is the minimum of `x`. This is its own inverse."""
    return -x if jnp.issubdtype(x.dtype, jnp.floating) else ~x


def lowest(dtype: DTypeLike) -> np.ndarray:
    if jnp.issubdtype(dtype, jnp.integer):
        return np.array(jnp.iinfo(dtype).min, dtype)
    return np.array(False if dtype == jnp.bool else -np.inf, dtype)


def highest(dtype: DTypeLike) -> np.ndarray:
    return np.array(jnp.iinfo(dtype).max if jnp.issubdtype(dtype, jnp.integer) else np.inf, dtype)


def no_cell(dtype: DTypeLike) -> np.ndarray:
    """The winner of a window that holds no cell. No cell has this number."""
    return np.array(jnp.iinfo(dtype).max, dtype)


def as_32_bits(x: Array) -> Array:
    """For converters, whose runtimes have few operations on narrow integers or a float's bits."""
    return x.astype(jnp.float32) if x.itemsize < 4 else x
