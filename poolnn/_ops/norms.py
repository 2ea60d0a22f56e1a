"""Pooling by a `p`-norm."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.dtypes import filled, inexact, widen
from poolnn._lowering.families.maximum import window_max
from poolnn._lowering.families.norm import window_norm
from poolnn._lowering.families.sums import window_sum
from poolnn._lowering.masks import zero_unless
from poolnn._ops.pooling import Pooling, WindowCall
from poolnn._options.arrays import check_in_float_range, float_range
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import GlobalRegions, Regions
from poolnn._options.signatures import documented, takes


@dataclass(eq=False, repr=False, kw_only=True)
class NormOptions:
    p: float = 2.0


@dataclass(eq=False, repr=False)
class _NormCall(NormOptions, WindowCall):
    pass


@takes(_NormCall)
def lp_pool(call: _NormCall) -> Array:
    """The norm `(sum |x|^p)^(1/p)` of each window. It overflows only if the result does.

    >>> poolnn.lp_pool(jnp.array([0.0, 0.0, -3.0, 4.0]).reshape(1, 4, 1), 2).ravel().tolist()
    [0.0, 5.0]
    """
    return norm(call.windows("lp_pool"), call.p)(call.x, call.mask)


@documented
def global_lp_pool(
    x: ArrayLike,
    *,
    p: float = 2.0,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The `p`-norm over the spatial axes, as in `lp_pool`.

    >>> poolnn.global_lp_pool(jnp.array([3.0, -4.0]).reshape(1, 2, 1)).tolist()
    [[5.0]]
    """
    layout = Layout.parse("global_lp_pool", data_format, spatial_dims, axis)
    return norm(GlobalRegions.parse(layout, keepdims), p)(x, mask)


def norm(regions: Regions, p: object) -> Pooling[Array]:
    check = regions.layout.check
    exponent = check.positive("p", p, finite=False)

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        if exponent > float_range(x)[1]:
            return _norm(x, mask, plan=plan, p=math.inf)
        check_in_float_range(check, "p", exponent, x)
        return _norm(x, mask, plan=plan, p=exponent)

    return Pooling(regions, op)


@compiled
def _norm(x: Array, mask: Array | None, *, plan: Plan, p: float) -> Array:
    x = inexact(x)
    wide = zero_unless(mask, widen(x))
    magnitude = filled(jnp.abs(wide), wide == 0, 0)  # `abs` alone has a gradient of 1 at 0.
    if p == 1:
        result = window_sum(magnitude, plan=plan)
    elif p == math.inf:
        result, _ = window_max(magnitude, None, plan)
        result = filled(result, result < 0, 0)
    else:
        result = window_norm(magnitude, p, plan)
    return result.astype(x.dtype)
