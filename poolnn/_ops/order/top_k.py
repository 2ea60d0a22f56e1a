"""Top-k pooling, also called k-max pooling."""

from typing import get_args

from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._ops.order.top_k_forms import top_k
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Int, Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.layout import Layout
from poolnn._options.order_limits import check_order_limits
from poolnn._options.regions import TopRegions
from poolnn._options.spellings import (
    DataFormat,
    TopKOrder,
)
from poolnn._xla.compiled import compiled


@explains_keywords
def global_top_k_pool(
    x: ArrayLike,
    k: Int,
    *,
    order: TopKOrder = "position",
    mask: ArrayLike | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the `k` largest elements over all spatial axes, which is k-max pooling.

    NaN is larger than any number. On a tie, the earlier element wins.

    >>> x = jnp.array([3, 9, 1, 7, 8])
    >>> poolnn.global_top_k_pool(x, 3, axis=0).tolist()
    [9, 7, 8]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        k: How many elements to keep, as a static int. If fewer count, zeros fill the end.
        order: "position" keeps the elements in their row-major order, as k-max pooling does.
            "value" puts the largest first.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1. An output for
            which no element counts is 0.
        data_format: The layout of the input. None is channels last, with a batch axis. Spellings
            such as "NHWC" and "NCHW" need a batch axis too. "channels_last", "channels_first" and
            spellings without N, such as "HWC", also accept a single example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The elements, with one axis of size `k` where the first pooled axis was. With channels last,
        the shape is `(*batch, k, channels)`.
    """
    layout = Layout.parse("global_top_k_pool", data_format, spatial_dims, axis)
    return top(TopRegions.of(layout, k), order)(x, mask)


def top(regions: TopRegions, order: object) -> Pooling[Array]:
    by_value = regions.layout.check.choice("order", order, get_args(TopKOrder)) == "value"

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        check_order_limits(regions, plan)
        return _top_k(x, mask, plan=plan, by_value=by_value).squeeze(plan.dims[1:])

    return Pooling("top_k_pool", regions, op)


@compiled
def _top_k(x: Array, mask: Array | None, *, plan: Plan, by_value: bool) -> Array:
    return top_k(x, mask, plan, by_value)
