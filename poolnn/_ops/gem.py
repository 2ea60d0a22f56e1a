"""The generalized mean (GeM) over whole axes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._groups.whole_axes import greatest, stretched, summed
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.lp.forms import MULTIPLIED
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.arrays import check_in_float_range, float_range
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.parameters import Parameter
from poolnn._options.regions import GlobalRegions
from poolnn._options.spellings import DataFormat
from poolnn._xla.arithmetic import exp_less
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import filled, inexact, nan_where, widen

TINY_P = 0.01  # A plain mean of powers has a relative error of 1e-7 / p in float32.


def gem(regions: GlobalRegions, p: ArrayLike, eps: object) -> Pooling[Array]:
    check = regions.layout.check
    floor = check.not_negative("eps", eps)
    exponent = Parameter.parse(check, "p", p)

    def op(x: Array, mask: Array | None, plan: Plan) -> Array:
        if floor:
            check_in_float_range(check, "eps", floor, x)
        known = exponent.value if isinstance(exponent.value, np.ndarray) else None
        if known is not None and not known.ndim and known in MULTIPLIED:
            return _gem(x, mask, None, plan=plan, eps=floor, whole_p=int(known))
        aligned = exponent.aligned(x, plan)
        may_be_tiny = known is None or bool((known < TINY_P).any())
        return _gem(x, mask, aligned, plan=plan, eps=floor, may_be_tiny=may_be_tiny)

    return Pooling("gem_pool", regions, op)


@checked_by(GlobalRegions.parse, gem, filling)
def global_gem_pool(
    x: ArrayLike,
    p: ArrayLike = 3.0,
    *,
    eps: float = 1e-6,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the generalized mean (GeM) over all spatial axes.

    That is `mean(maximum(x, eps) ** p) ** (1 / p)`, which is the average at `p=1` and nears the
    maximum as `p` grows. `p` may be traced, and gets a gradient. Nothing overflows if the result
    fits the dtype.

    >>> round(poolnn.global_gem_pool(jnp.array([30.0, 60.0]), axis=0).item(), 4)
    49.5289

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        p: The exponent, above 0: a number, one for each channel, or any array that broadcasts to
            the result without `keepdims`.
        eps: Elements below this value are raised to it, and get no gradient.
        keepdims: Whether to keep the pooled axes in the result, with size 1.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout of the input. None is channels last, with a batch axis. Spellings
            such as "NHWC" and "NCHW" need a batch axis too. "channels_last", "channels_first" and
            spellings without N, such as "HWC", also accept a single example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The generalized means, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_gem_pool, locals())


class GlobalGeMPool(Pools, Layer, of=global_gem_pool, learns="p", ranks="GeM pooling"):
    """Generalized mean (GeM) pooling: `global_gem_pool` as a layer.

    With `learn_p=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.GlobalGeMPool`.

    >>> poolnn.GlobalGeMPool2d(p=4)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    _nnx_explanation = """
    With `learn_p=True`, its attribute `p` is an `nnx.Param`, which may be set to another one.

    >>> pool = poolnn.nnx.GlobalGeMPool2d(learn_p=True)
    >>> pool(jnp.ones((8, 7, 7, 32))).shape, pool.p[...].shape
    ((8, 32), ())
    """


@compiled
def _gem(
    x: Array,
    mask: Array | None,
    p: Array | None,
    *,
    plan: Plan,
    eps: float,
    whole_p: int = 1,
    may_be_tiny: bool = False,
) -> Array:
    x = inexact(x)
    if p is None:
        return _root_of_mean(x, mask, whole_p, plan, eps).astype(x.dtype)
    p = stretched(p.astype(widen(x).dtype), pooled_shape(x.shape, plan.axes))
    result = _root_of_mean(x, mask, filled(p, ~(p > 0), 1), plan, eps, may_be_tiny)
    return nan_where(~(p > 0), result).astype(x.dtype)


def _root_of_mean(
    x: Array, mask: Array | None, p: Any, plan: Plan, eps: float, may_be_tiny: bool = False
) -> Array:
    least, highest = float_range(x)
    floor = max(eps, least)
    cells = widen(x) if mask is None else filled(widen(x), ~mask, 0)
    # Powers of ratios to the largest cell cannot overflow. The result does not depend on the scale.
    most = 1 / least if isinstance(p, int) else highest  # `1 / scale` must not be 0.
    scale = greatest(cells, plan.dims).clip(floor, most)
    raised = filled(cells, cells < floor, floor)  # A CPU's `maximum` may drop NaN before a sum.
    # With a tiny `p` all powers are near 1, so their distances from 1 are added up.
    is_tiny: Any = p < TINY_P if may_be_tiny else np.False_
    offset = is_tiny.astype(cells.dtype)
    if isinstance(p, int):
        powers = (raised / scale) ** p
    else:  # The ratio could underflow before a small `p` lifts it.
        logs = stretched(p, raised.shape) * (jnp.log(raised) - jnp.log(scale))
        powers = exp_less(logs, offset) if may_be_tiny else jnp.exp(logs)
    if not eps:
        powers = jnp.where(cells < least, -offset, powers)
    if mask is not None:
        powers *= mask.astype(powers.dtype)
    count = Groups.of(plan, mask).count(powers.dtype)
    mean = summed(powers, plan.dims) / count.clip(min=1)
    is_empty = (mean + offset <= 0) | (count == 0)
    mean = filled(mean, is_empty, 1)
    half = mean ** (0.5 / p) if not may_be_tiny else _root(mean, is_tiny, 0.5 / p)
    return filled(scale * half * half, is_empty, 0)  # `half * half` alone could underflow.


def _root(mean: Array, is_offset: Array, exponent: Array) -> Array:
    of_offset = jnp.exp(jnp.log1p(mean) * filled(exponent, ~is_offset, 0))
    return lax.select(is_offset, of_offset, filled(mean, is_offset, 1) ** exponent)
