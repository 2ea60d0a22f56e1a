"""Leave out the cells that a mask hides."""

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.plan import Plan
from poolnn._lowering.primitive import Deferred
from poolnn._lowering.targets import Target


def both(mask: Array | None, other: Array) -> Array:
    return other if mask is None else mask & other


def or_all(mask: Array | None, x: Array, plan: Plan) -> Array:
    """The mask, or else one that keeps every cell."""
    shape = [size if dim in plan.dims else 1 for dim, size in enumerate(x.shape)]
    return jnp.ones(shape, bool) if mask is None else mask


def zero_unless(mask: Array | None, x: Array) -> Array:
    return x if mask is None else _deferred(x, mask, plan=Plan(axes=()))


def _masked(x: Array, mask: Array, *, plan: Plan, target: Target) -> Array:
    if not (target.branchless and jnp.issubdtype(x.dtype, jnp.floating) and x.itemsize > 1):
        return jnp.where(mask, x, jnp.zeros((), x.dtype))
    bits = x.view(f"i{x.itemsize}")  # LLVM may turn a select into a branch around the load.
    return (bits & -mask.astype(bits.dtype)).view(x.dtype)


# Deferred, or a gradient would save the zeros and the mask, each in the size of `x`.
_deferred = Deferred(_masked, transpose=_masked)
