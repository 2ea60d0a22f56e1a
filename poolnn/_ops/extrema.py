"""Max and min pooling, and where each maximum lies."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from poolnn._geometry.plan import IndexMode, Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.families.argmax import flat_indices, has_winner
from poolnn._lowering.families.max_zero_border import argmax_or_zero, first_zero, max_or_zero
from poolnn._lowering.families.maximum import window_argmax, window_max
from poolnn._lowering.masks import zero_unless
from poolnn._ops.pooling import Pooling, WindowCall
from poolnn._options.arrays import index_dtype
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import AdaptiveRegions, GlobalRegions, OutputSize, Regions
from poolnn._options.signatures import documented, takes
from poolnn._options.window import WindowRegions


class MaxWithIndices(NamedTuple):
    """The maxima of a pooling, and where in the input each one lies.

    >>> result = poolnn.max_pool_with_argmax(jnp.array([[[1], [3], [4], [2]]]), 2)
    >>> result.values.ravel().tolist(), result.indices.ravel().tolist()
    ([3, 4], [1, 2])
    """

    values: Array
    indices: Array


jax.export.register_namedtuple_serialization(
    MaxWithIndices, serialized_name="poolnn.MaxWithIndices"
)


@dataclass(eq=False, repr=False, kw_only=True)
class IndexOptions:
    index_mode: str = "plane"


@dataclass(eq=False, repr=False)
class _ArgmaxCall(IndexOptions, WindowCall):
    pass


@takes(WindowCall)
def max_pool(call: WindowCall) -> Array:
    """The maximum of each window.

    Padding never wins, NaN always does, and on a tie the first cell gets the whole gradient.

    >>> x = jnp.array([1, 5, 3, 2, 4]).reshape(1, 5, 1)  # batch, length, channels
    >>> poolnn.max_pool(x, 2, stride=1, dilation=2).ravel().tolist()
    [3, 5, 4]
    """
    return maximum(call.windows("max_pool"))(call.x, call.mask)


@takes(WindowCall)
def min_pool(call: WindowCall) -> Array:
    """The minimum of each window. The rules for padding, NaN and ties are `max_pool`'s.

    >>> poolnn.min_pool(jnp.array([1, 5, 3, 2]).reshape(1, 4, 1), 2).ravel().tolist()
    [1, 2]
    """
    return minimum(call.windows("min_pool"))(call.x, call.mask)


@takes(_ArgmaxCall)
def max_pool_with_argmax(call: _ArgmaxCall) -> MaxWithIndices:
    """The maximum of each window, and its flat index in the unpadded input (-1 if there is none).

    >>> x = jnp.array([1, 3, 4, 2]).reshape(1, 4, 1)
    >>> values, indices = poolnn.max_pool_with_argmax(x, 2)
    >>> values.ravel().tolist(), indices.ravel().tolist()
    ([3, 4], [1, 2])
    """
    return argmax(call.windows("max_pool_with_argmax"), call.index_mode)(call.x, call.mask)


@documented
def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The maximum over the spatial axes. On a tie the first cell gets the whole gradient.

    >>> poolnn.global_max_pool(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """
    layout = Layout.parse("global_max_pool", data_format, spatial_dims, axis)
    return maximum(GlobalRegions.parse(layout, keepdims))(x, mask)


@documented
def global_min_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The minimum over the spatial axes. On a tie the first cell gets the whole gradient.

    >>> poolnn.global_min_pool(jnp.array([[4, 2, 7], [1, 5, 3]]), axis=-1).tolist()
    [2, 1]
    """
    layout = Layout.parse("global_min_pool", data_format, spatial_dims, axis)
    return minimum(GlobalRegions.parse(layout, keepdims))(x, mask)


@documented
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """The maximum of each bin. Bin `i` of `m` covers `floor(i*n/m)` up to `ceil((i+1)*n/m)`.

    >>> poolnn.adaptive_max_pool(jnp.ones((8, 13, 17, 32)), (6, None)).shape
    (8, 6, 17, 32)
    """
    layout = Layout.parse("adaptive_max_pool", data_format, spatial_dims, axis)
    return maximum(AdaptiveRegions.parse(layout, output_size))(x, mask)


@documented
def adaptive_max_pool_with_argmax(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    index_mode: str = "plane",
    mask: ArrayLike | None = None,
    data_format: str | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> MaxWithIndices:
    """`adaptive_max_pool` with each maximum's index, flat over the "plane" or the "sample".

    >>> x = jnp.array([1, 7, 3, 4, 2]).reshape(1, 5, 1)
    >>> poolnn.adaptive_max_pool_with_argmax(x, 3).indices.ravel().tolist()
    [1, 1, 3]
    """
    layout = Layout.parse("adaptive_max_pool_with_argmax", data_format, spatial_dims, axis)
    return argmax(AdaptiveRegions.parse(layout, output_size), index_mode)(x, mask)


def maximum(regions: Regions) -> Pooling[Array]:
    return Pooling(regions, _maximum)


def minimum(regions: Regions) -> Pooling[Array]:
    return Pooling(regions, _minimum)


def argmax(regions: Regions, index_mode: object) -> Pooling[MaxWithIndices]:
    check = regions.layout.check
    by_window = [IndexMode.WINDOW] * isinstance(regions, WindowRegions)
    mode = regions.layout.index_mode(index_mode, *by_window)

    def op(x: Array, mask: Array | None, plan: Plan) -> MaxWithIndices:
        # The options' limit on a window's cells keeps its indices within int32.
        dims = () if mode is IndexMode.WINDOW else plan.flat_dims(mode, x.ndim)
        dtype = index_dtype(check, f"a {mode} of x", [x.shape[dim] for dim in dims])
        return _argmax(x, mask, plan=plan, mode=mode, dtype=dtype)

    return Pooling(regions, op)


@compiled
def _maximum(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    if plan.zeros:
        return max_or_zero(x, mask, plan, np.zeros((), x.dtype))
    values, occupied = window_max(x, mask, plan)
    return zero_unless(occupied, values)


@compiled
def _minimum(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    signed = x.astype(jnp.float32) if is_float and float(jnp.finfo(x.dtype).min) > 0 else x
    reverse = jnp.negative if is_float else jnp.invert
    if plan.zeros:
        zero = np.zeros((), signed.dtype)
        least = max_or_zero(reverse(signed), mask, plan, zero if is_float else ~zero)
        return reverse(least).astype(x.dtype)
    values, occupied = window_max(reverse(signed), mask, plan)
    return zero_unless(occupied, reverse(values)).astype(x.dtype)


@compiled
def _argmax(
    x: Array, mask: Array | None, *, plan: Plan, mode: IndexMode, dtype: DTypeLike
) -> MaxWithIndices:
    if plan.zeros:
        values, winner, beaten = argmax_or_zero(x, mask, plan, np.zeros((), x.dtype))
        of_zero = first_zero(plan, x.ndim)[0] if mode is IndexMode.WINDOW else -1
        of_cell = flat_indices(winner, plan, mode, dtype)
        return MaxWithIndices(values, jnp.where(beaten, of_zero, of_cell))
    values, winner = window_argmax(x, mask, plan)
    if mask is not None:
        values = zero_unless(has_winner(winner), values)
    return MaxWithIndices(values, flat_indices(winner, plan, mode, dtype))
