"""Median pooling."""

import math

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.families.median import window_median
from poolnn._ops.pooling import Pooling, WindowCall
from poolnn._options.check import is_int, per_axis
from poolnn._options.signatures import takes
from poolnn._options.window import WindowRegions

MAX_CELLS = 2**14  # The work grows with a window's cells, and not with their logarithm.


@takes(WindowCall)
def median_pool(call: WindowCall) -> Array:
    """The lower median of each window, in the input's dtype.

    NaN wins, and the first cell that holds the result gets the whole gradient.

    >>> x = jnp.array([1, 2, 99, 4, 5])
    >>> poolnn.median_pool(x, 3, 1, "same", border="edge", axis=0).tolist()
    [1, 2, 4, 5, 5]
    """
    return median(call.windows("median_pool"))(call.x, call.mask)


def median(regions: WindowRegions) -> Pooling[Array]:
    check = regions.layout.check

    def check_window(rank: int) -> None:
        if math.prod(per_axis(regions.kernel, rank)) > MAX_CELLS:
            rule = f"keep a median's window within the limit of {MAX_CELLS:,} cells"
            raise check.bad_value("kernel_size", rule, regions.kernel)

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        check_window(len(plan.axes))
        sizes = tuple(axis.size for axis in plan.axes)
        if math.prod(filter(is_int, sizes)) >= 2**31:
            raise check.bad_value("a plane of x", "hold fewer than 2**31 cells", sizes)
        return _median(x, mask, plan=plan)

    check_window(regions.layout.rank or 1)
    return Pooling(regions, op)


@compiled
def _median(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    if 0 in x.shape:
        return jnp.zeros(pooled_shape(x.shape, plan.axes), x.dtype)
    return window_median(x, mask, plan)
