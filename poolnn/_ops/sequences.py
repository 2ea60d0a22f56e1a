"""The first and the last cell that counts, such as a sequence's class token or its last one."""

import functools

from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.families.first_last import end_cell
from poolnn._ops.pooling import Pooling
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
