"""The first or the last cell that counts, in row-major order."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.numbering import ravel, unravel
from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import along
from poolnn._lowering.empty_axes import not_empty
from poolnn._lowering.portability import replaceable


def end_cell(x: Array, mask: Array | None, plan: Plan, last: bool = False) -> Array:
    """The first or last cell that counts, or 0. It reads no other."""
    x, mask = jax.tree.map(lambda array: not_empty(array, plan.dims), (x, mask))
    sizes = [x.shape[dim] for dim in plan.dims]
    if mask is None:
        for dim, size in zip(plan.dims, sizes, strict=True):
            x = lax.slice_in_dim(x, (size - 1) * last, (size - 1) * last + 1, axis=dim)
        return x
    number = ravel((along(jnp, dim, x.shape[dim], x.ndim) for dim in plan.dims), sizes)
    score = jnp.where(mask, number + 1 if last else math.prod(sizes) - number, 0)
    best = lax.expand_dims(lax.reduce_max(score, plan.dims), plan.dims)
    return best_cell(x, score, best, plan.dims, last)


@replaceable
def best_cell(x: Array, score: Array, best: Array, dims: tuple[int, ...], last: bool) -> Array:
    """The cell whose score is the `best`, unless that is 0. A score counts cells from one end."""
    sizes = [x.shape[dim] for dim in dims]
    count = math.prod(sizes)
    found = (best - 1 if last else count - best).clip(0, count - 1)
    for dim, position in zip(dims, unravel(found, sizes), strict=True):
        x = jnp.take_along_axis(x, position, dim, mode="clip")
    return jnp.where(best > 0, x, jnp.zeros((), x.dtype))
