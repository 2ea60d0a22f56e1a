"""Leave out the cells that a mask hides."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._xla.dtypes import nan_where, widen
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

Result = TypeVar("Result")


def both(mask: Array | None, other: Array) -> Array:
    return other if mask is None else mask & other


def or_all(mask: Array | None, x: Array, plan: Plan) -> Array:
    """The mask, or else one that keeps every cell."""
    shape = [size if dim in plan.dims else 1 for dim, size in enumerate(x.shape)]
    return jnp.ones(shape, bool) if mask is None else mask


def under_signed_mask(pool: Callable[[Array, Array], Result], x: Array, mask: Array) -> Result:
    """`pool` under a traced mask of integers. A negative entry turns float results into NaN.

    Such a mask is likely an additive one, which means the opposite. A traced value cannot raise an
    error, so NaN shows the mistake.
    """
    # This is 0 or NaN. A literal NaN would trip `jax_debug_nans` for every mask.
    poison = lax.sqrt(mask.astype(np.float32).clip(max=0))
    if jnp.issubdtype(x.dtype, jnp.inexact):
        wide = widen(x)  # Subtracting the poison is faster on a CPU than selecting NaN.
        return pool((wide - poison.astype(wide.dtype)).astype(x.dtype), mask != 0)
    result = pool(x, mask > 0)
    if not (isinstance(result, Array) and jnp.issubdtype(result.dtype, jnp.inexact)):
        return result
    # As floats, large integers would lose digits. So a second pooling finds where NaN belongs.
    found: Any = pool(jnp.broadcast_to(poison, x.shape).astype(result.dtype), mask != 0)
    return cast(Result, nan_where(jnp.isnan(found), result))


def zero_unless(mask: Array | None, x: Array) -> Array:
    return x if mask is None else _deferred(x, mask, plan=Plan(axes=()))


def _masked(x: Array, mask: Array, *, plan: Plan, target: Target) -> Array:
    if not (target.is_cpu and jnp.issubdtype(x.dtype, jnp.floating) and x.itemsize > 1):
        return jnp.where(mask, x, jnp.zeros((), x.dtype))
    bits = x.view(f"i{x.itemsize}")  # LLVM may turn a select into a branch around the load.
    return (bits & -mask.astype(bits.dtype)).view(x.dtype)


# JAX's own rule for a select would save the zeros and the mask, each in the size of `x`.
_deferred = Deferred(_masked, transpose=_masked)
