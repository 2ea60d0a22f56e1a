"""Weighted sums over whole axes. Where channels share weights, one CPU multiplies matrices."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import pooled_shape, whole
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._groups.whole_axes import stretched, summed
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.masks import zero_unless
from poolnn._xla.precise_sums import LONGEST_CHAIN
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

LEAST_SIDE = 96  # With a shorter side, a product is slower than the plain sum.


def weighted_sum(x: Array, weights: Array, mask: Array | None, plan: Plan) -> Array:
    """The sum of `weights * x` in the mask, outside of which the weights must be 0."""
    plain = _plain(x, weights, mask, plan.dims)
    if not plan.raw:  # A product would need a widened or computed `x` written out.
        return plain
    value = Deferred(_value, _to_cells)(x, weights, mask, plan=Plan(whole(plan.dims, x.shape)))
    return _as_value(plain, value)


def _as_value(plain: Array, value: Array) -> Array:
    """`value`, with the derivatives of `plain`. XLA drops the rest of `plain`."""
    return with_jvp(lambda _, value: value, lambda a, b, tangent: (_as_value(a, b), tangent))(
        plain, value
    )


def _plain(x: Array, weights: Array, mask: Array | None, dims: tuple[int, ...]) -> Array:
    return summed(stretched(weights, x.shape) * zero_unless(mask, x), dims)


def _value(
    x: Array, weights: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    def plain() -> Array:
        return _plain(x, weights, mask, plan.dims)

    first, last = plan.dims[0], plan.dims[-1]
    if not (target.is_one_cpu and x.dtype == np.float32 and is_fixed(*x.shape)):
        return plain()
    if weights.shape != (*x.shape[: last + 1], *[1] * (x.ndim - last - 1)):
        return plain()
    size, row = math.prod(x.shape[first : last + 1]), math.prod(x.shape[last + 1 :])
    # A product adds its terms in one chain, so it must take them in pieces.
    piece = max(n for n in range(1, LONGEST_CHAIN + 1) if size % n == 0)
    if last - first >= len(plan.dims) or min(piece, row) < LEAST_SIDE:
        return plain()
    pieces = jnp.einsum(
        "pn,pnr->pr", weights.reshape(-1, piece), x.reshape(-1, piece, row), precision="highest"
    )
    sums = summed(pieces.reshape(-1, size // piece, row), [1]).reshape(
        pooled_shape(x.shape, plan.axes)
    )
    if mask is None:
        return sums
    result: Array = lax.cond(jnp.isnan(sums).any(), plain, lambda: sums)  # It may be a hidden NaN.
    return result


def _to_cells(
    cotangent: Array, weights: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    return zero_unless(mask, weights * cotangent)
