"""The first and the last cell that counts, such as a sequence's class token or its last one."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.numbering import ravel, unravel
from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import along
from poolnn._lowering.empty_axes import not_empty
from poolnn._lowering.portability import is_portable
from poolnn._ops.compiled import compiled
from poolnn._ops.pooling import Pooling, zero_unless
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import GlobalRegions
from poolnn._options.signatures import documented


@documented
def global_first_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The first cell that counts, in row-major order.

    >>> poolnn.global_first_pool(jnp.array([10, 20, 30, 40]), mask=[0, 1, 1, 0], axis=0).tolist()
    20
    """
    layout = Layout.parse("global_first_pool", data_format, spatial_dims, axis)
    return end(GlobalRegions.parse(layout, keepdims), last=False)(x, mask)


@documented
def global_last_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The last cell that counts, in row-major order, whichever side the padding is on.

    >>> poolnn.global_last_pool(jnp.array([10, 20, 30, 40]), mask=[0, 1, 1, 0], axis=0).tolist()
    30
    """
    layout = Layout.parse("global_last_pool", data_format, spatial_dims, axis)
    return end(GlobalRegions.parse(layout, keepdims), last=True)(x, mask)


def end(regions: GlobalRegions, last: bool) -> Pooling[Array]:
    return Pooling(regions, functools.partial(_end, last=last), takes_complex=True)


@compiled
def _end(x: Array, mask: Array | None, *, plan: Plan, last: bool) -> Array:
    return end_cell(x, mask, plan, last)


def end_cell(x: Array, mask: Array | None, plan: Plan, last: bool = False) -> Array:
    """The first or last cell that counts, or 0. It reads no other."""
    x, mask = jax.tree.map(lambda array: not_empty(array, plan.dims), (x, mask))
    sizes = [x.shape[dim] for dim in plan.dims]
    if mask is None:
        for dim, size in zip(plan.dims, sizes, strict=True):
            x = lax.slice_in_dim(x, (size - 1) * last, (size - 1) * last + 1, axis=dim)
        return x
    count = math.prod(sizes)
    number = ravel((along(jnp, dim, x.shape[dim], x.ndim) for dim in plan.dims), sizes)
    score = jnp.where(mask, number + 1 if last else count - number, 0)
    best = lax.expand_dims(lax.reduce_max(score, plan.dims), plan.dims)
    if is_portable():  # TFLite gathers from no array whose batch is symbolic.
        kept = zero_unless(mask & (score == best), x)
        return kept.sum(plan.dims, keepdims=True).astype(x.dtype)
    found = (best - 1 if last else count - best).clip(0, count - 1)
    for dim, position in zip(plan.dims, unravel(found, sizes), strict=True):
        x = jnp.take_along_axis(x, position, dim, mode="clip")
    return jnp.where(best > 0, x, jnp.zeros((), x.dtype))
