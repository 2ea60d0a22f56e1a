"""Checks of the arrays that a call receives."""

import cmath
import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import may_be_empty
from poolnn._options.check import Check, is_int


def as_array(check: Check, name: str, value: object) -> Array:
    rule = "be an array of numbers that JAX can hold"
    try:
        # Without a dtype, JAX would compile a program for each shape of NumPy array.
        dtype = jax.dtypes.canonicalize_dtype(value.dtype) if type(value) is np.ndarray else None
        array = value if isinstance(value, Array) else jnp.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0][:200]  # such as a ragged list, or a tensor's dtype
        raise check.bad_type(name, rule, type(value), cause) from error
    if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == jnp.bool):
        raise check.bad_type(name, rule, array.dtype)  # such as a PRNG key
    if array is not value and jnp.issubdtype(array.dtype, jnp.integer):
        check_not_wrapped(check, name, value)
    return array


def check_not_wrapped(check: Check, name: str, value: object) -> None:
    """Refuse 64-bit integers that JAX would wrap into 32 bits."""
    hint = "Turn on jax_enable_x64 for 64-bit integers, or convert the array yourself."
    leaves = (leaf for leaf in jax.tree.leaves(value) if not isinstance(leaf, Array | int))
    for wide in filter(is_wide_numpy, map(np.asarray, leaves)):
        held = np.iinfo(jax.dtypes.canonicalize_dtype(wide.dtype))
        for extreme in extremes(wide):
            if not held.min <= extreme <= held.max:
                raise check.bad_value(name, f"hold numbers that fit {held.dtype}", extreme, hint)


def is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def extremes(value: object) -> Iterator[float]:
    """The least and then the greatest of 0 and the numbers in `value`, which is not traced.

    Each waits for the device, so it is found only when it is asked for.
    """
    array = value if isinstance(value, Array) else np.asarray(value)
    for reduce in (array.min, array.max):
        with jax.ensure_compile_time_eval():
            extreme = reduce(initial=0).item()
        yield extreme


def is_wide_numpy(value: object) -> TypeGuard[np.ndarray | np.integer]:
    """Whether `value` holds NumPy's 64-bit integers."""
    return isinstance(value, np.ndarray | np.generic) and value.dtype in (np.int64, np.uint64)


def as_integers(check: Check, name: str, value: object) -> Array:
    if is_wide_numpy(value):
        # JAX would wrap these into int32, which could turn a wild index into a valid one.
        limit = np.iinfo(jnp.result_type(int))
        value = value.clip(max(limit.min, np.iinfo(value.dtype).min), limit.max)
    array = as_array(check, name, value)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise check.bad_type(name, "have an integer dtype", array.dtype)
    return array


def as_real(check: Check, name: str, value: object) -> Array:
    array = as_array(check, name, value)
    if jnp.iscomplexobj(array):
        raise check.bad_type(name, "have a real dtype", array.dtype)
    return array


def as_key(check: Check, key: Any) -> Array:
    """One PRNG key, typed or raw."""
    rule = "be one key from jax.random.key"
    try:
        is_typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        typed: Array = key if is_typed else jax.random.wrap_key_data(key)
    except (AttributeError, TypeError) as error:
        raise check.bad_type("key", rule, key) from error
    if typed.shape:
        raise check.bad_value("the shape of key", "be (), that of one key", typed.shape)
    return typed


def as_mask(check: Check, mask: object, shape: Sequence[int], plan: Plan) -> Array | None:
    """`mask` as booleans, shaped by `per_cell`. Traced signed integers keep their dtype."""
    if mask is None:
        return None
    array = as_array(check, "mask", mask != 0 if is_wide_numpy(mask) else mask)
    if jnp.issubdtype(array.dtype, jnp.inexact):
        rule = "be boolean or integer, and True or above 0 where a cell counts"
        hint = (
            "Floats are ambiguous, since an additive mask means the opposite: 0 where a cell "
            "counts. Pass mask == 0 for such a mask, and mask != 0 for one of ones and zeros."
        )
        raise check.bad_type("mask", rule, array.dtype, hint)
    if jnp.issubdtype(array.dtype, jnp.signedinteger) or is_wide_numpy(mask):
        if is_traced(mask):
            return per_cell(check, "mask", array, shape, plan)
        if (least := next(extremes(mask))) < 0:
            hint = "If it is an additive mask, which is 0 where a cell counts, pass mask == 0."
            raise check.bad_value("mask", "hold no negative number", least, hint)
    return per_cell(check, "mask", array if array.dtype == jnp.bool else array != 0, shape, plan)


def per_cell(check: Check, name: str, array: Array, shape: Sequence[int], plan: Plan) -> Array:
    """Give a mask, weights or ids the rank of the input, and its sizes on the pooled axes."""
    given, lacking = array.shape, lacking_axes(array.ndim, len(shape), plan.channel)
    if array.ndim + len(lacking) == len(shape) and not set(lacking) & set(plan.dims):
        array = jnp.expand_dims(array, lacking)
        if broadcasts(array.shape, shape):
            sizes = enumerate(array.shape)
            return jnp.broadcast_to(array, [shape[d] if d in plan.dims else n for d, n in sizes])
    if plan.channel is None:
        rule = f"be {tuple(shape)}, less any trailing axes that are not pooled"
    else:
        without_channels = tuple(size for dim, size in enumerate(shape) if dim != plan.channel)
        rule = f"be {without_channels} or {tuple(shape)}"
    raise check.bad_value(f"the shape of {name}", f"{rule}, where any size may be 1", given)


def lacking_axes(ndim: int, full_ndim: int, channel: int | None) -> tuple[int, ...]:
    """The input's axes that a mask of `ndim` axes leaves out."""
    if channel is None:
        return tuple(range(ndim, full_ndim))
    return (channel,) if ndim == full_ndim - 1 else ()


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, full) for size, full in pairs)


def index_dtype(check: Check, name: str, shape: Sequence[int]) -> np.dtype:
    """The dtype of flat indices into `shape`. A symbolic size is taken to be small."""
    if math.prod(filter(is_int, shape)) <= 2**31:
        return np.dtype(np.int32)
    if jax.dtypes.canonicalize_dtype(np.int64) != np.int64:
        rule = "hold at most 2**31 cells, for int32 indices"
        raise check.bad_value(name, rule, tuple(shape), "Turn on jax_enable_x64 for int64 indices.")
    return np.dtype(np.int64)


def check_not_empty(check: Check, name: str, size: int) -> None:
    """Refuse a symbolic size that JAX cannot prove to be above 0."""
    if may_be_empty(size):
        hint = f'Pass constraints=["{size} >= 1"] to jax.export.symbolic_shape.'
        raise check.bad_value(name, "be known to be at least 1", size, hint)


def float_range(x: Array | np.generic) -> tuple[float, float]:
    """The least and the greatest positive number of the floats in which `x` is pooled."""
    info = np.finfo(np.float64 if x.itemsize == (16 if jnp.iscomplexobj(x) else 8) else np.float32)
    return float(info.smallest_normal), float(info.max)


def check_in_float_range(check: Check, name: str, value: float, x: Array | np.generic) -> None:
    least, greatest = float_range(x)
    if not least <= value <= greatest:
        rule = f"lie between {least:.2g} and {greatest:.2g} for an input of {x.dtype}"
        raise check.bad_value(name, rule, value)


def as_fill(check: Check, value: complex, dtype: np.dtype) -> np.ndarray:
    """`fill_value` in the result's dtype. A float may round it, but must not overflow."""
    with contextlib.suppress(OverflowError, TypeError, ValueError), np.errstate(all="ignore"):
        if jnp.issubdtype(dtype, jnp.inexact):
            fill = np.array(value * 1.0, complex if dtype.kind == "c" else float).astype(dtype)
            is_near = cmath.isclose(fill.item(), value, rel_tol=0.5, abs_tol=1)
            if is_near or (cmath.isnan(value) and cmath.isnan(fill.item())):
                return fill
        elif (fill := np.array(value, dtype)).item() == value:
            return fill
    hint = f"Pass a number that {dtype} can hold, or convert x to a dtype that holds this one."
    raise check.bad_value("fill_value", f"fit the result's dtype, {dtype}", value, hint)
