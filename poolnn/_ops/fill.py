"""`fill_value`: the result of any pooling wherever it has nothing to pool."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import along
from poolnn._groups.groups import Groups
from poolnn._groups.weights import Weighting
from poolnn._ops.lengths.adaptive import own_bins
from poolnn._windows.counts import window_counts
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import inexact, widen


@compiled
def is_empty(
    x: Array,
    mask: Array | None,
    ids: Array | None,
    lengths: Array | None,
    weighting: Weighting | None,
    *,
    plan: Plan,
    too_few: int,
    ranked: bool,
) -> Array:
    """Whether each output has `too_few` cells that count, or weights that add up to 0.

    If the outputs are `ranked`, as the top k are, each uses up one of the cells.
    """
    if weighting:
        groups, dtype = Groups.of(plan, mask, ids), widen(inexact(x)).dtype
        empty = ~lax.stop_gradient(weighting).shares(groups, dtype).exist
    elif ids is not None:
        empty = Groups.of(plan, mask, ids).count(np.float32) <= float(too_few)
    elif ranked:
        (axis,) = plan.axes
        empty = Groups.of(plan, mask).count(int) <= along(jnp, axis.dim, axis.count, x.ndim)
    else:
        mask, bins = own_bins(mask, lengths, plan)
        cells, windows = (bins.counts, bins.windows) if bins else (mask, plan)
        empty = window_counts(cells, windows, x.ndim, plan.zeros, np.float32) <= float(too_few)
    return jnp.broadcast_to(empty, pooled_shape(x.shape, plan.axes))
