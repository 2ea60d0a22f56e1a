"""Checks of the arrays that a call receives."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed, surely_at_most
from poolnn._options.check import Check, is_int


def as_array(check: Check, name: str, value: Any) -> Array:
    rule = "be an array of numbers that JAX can hold"
    try:
        array = value if isinstance(value, Array) else jnp.asarray(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise check.bad_type(name, rule, type(value)) from error
    if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == jnp.bool):
        raise check.bad_type(name, rule, array.dtype)  # such as a PRNG key
    return array


def is_wide_numpy(value: object) -> bool:
    """Whether `value` holds NumPy's 64-bit integers."""
    is_numpy = isinstance(value, np.ndarray | np.generic)
    return is_numpy and np.asarray(value).dtype in (np.int64, np.uint64)


def as_integers(check: Check, name: str, value: Any) -> Array:
    if is_wide_numpy(value):
        # JAX would wrap these into int32, which could turn a wild index into a valid one.
        limit = np.iinfo(jnp.result_type(int))
        value = value.clip(max(limit.min, np.iinfo(value.dtype).min), limit.max)
    array = as_array(check, name, value)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise check.bad_type(name, "have an integer dtype", array.dtype)
    return array


def as_mask(check: Check, mask: Any, shape: Sequence[int], plan: Plan) -> Array | None:
    """Return `mask` with the rank of the input, and its sizes on the pooled axes."""
    if mask is None:
        return None
    array = as_array(check, "mask", mask)
    if array.dtype != jnp.bool:
        raise check.bad_type("mask", "be boolean, True where a cell counts", array.dtype)
    without_channels = tuple(size for dim, size in enumerate(shape) if dim != plan.channel)
    if plan.channel is not None and array.shape == without_channels:
        return jnp.expand_dims(array, plan.channel)
    if array.ndim == len(shape) and all(
        size in (1, full) for size, full in zip(array.shape, shape, strict=True)
    ):
        full = [shape[dim] if dim in plan.dims else size for dim, size in enumerate(array.shape)]
        return jnp.broadcast_to(array, full)
    rule = f"be {without_channels}, or have {len(shape)} axes and broadcast to {tuple(shape)}"
    raise check.bad_value("the shape of mask", rule, array.shape)


def index_dtype(check: Check, name: str, shape: Sequence[int]) -> np.dtype[Any]:
    """The dtype of flat indices into `shape`. A symbolic size is taken to be small."""
    if math.prod(filter(is_int, shape)) <= 2**31:
        return np.dtype(np.int32)
    if jax.dtypes.canonicalize_dtype(np.int64) != np.int64:
        rule = "hold at most 2**31 cells, for int32 indices"
        raise check.bad_value(name, rule, tuple(shape), "Turn on jax_enable_x64 for int64 indices.")
    return np.dtype(np.int64)


def check_not_empty(check: Check, name: str, size: Any) -> None:
    """Refuse a symbolic size that JAX cannot prove to be above 0."""
    if not (is_fixed(size) or surely_at_most(1, size)):
        hint = f'Pass constraints=["{size} >= 1"] to jax.export.symbolic_shape.'
        raise check.bad_value(name, "be known to be at least 1", size, hint)


def float_range(x: Array) -> tuple[float, float]:
    """The least and the greatest positive number of the floats in which `x` is pooled."""
    info = np.finfo(np.float64 if x.itemsize == (16 if jnp.iscomplexobj(x) else 8) else np.float32)
    return float(info.smallest_normal), float(info.max)


def check_in_float_range(check: Check, name: str, value: float, x: Array) -> None:
    least, greatest = float_range(x)
    if not least <= value <= greatest:
        rule = f"lie between {least:.2g} and {greatest:.2g} for an input of {x.dtype}"
        raise check.bad_value(name, rule, value)
