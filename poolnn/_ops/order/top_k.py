"""Top-k pooling, or k-max pooling. NaN is the greatest, and an earlier cell wins a tie."""

import functools
import math
from typing import Any, get_args

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import Bins, Windows, pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._geometry.tables import along
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.max.with_argmax import MaxWithIndices
from poolnn._ops.order.bit_vectors import BitVector
from poolnn._ops.order.forms import within_limits
from poolnn._ops.order.keys import as_keys, key_of_rank
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import TopRegions
from poolnn._options.spellings import DataFormat, TopKOrder
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max
from poolnn._xla.by_index import take_cells
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import as_32_bits, filled, lowest
from poolnn._xla.empty_axes import with_room
from poolnn._xla.fences import fence
from poolnn._xla.indexing import gather_rows, lengthened, resized, take_rows
from poolnn._xla.masks import or_all
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

LEAST_BLOCK = 4  # The fewest cells in a block whose maximum is taken first.


def top(regions: TopRegions, order: object, indices: bool = False) -> Pooling[Any]:
    by_value = regions.layout.check.choice("order", order, get_args(TopKOrder)) == "value"
    body = functools.partial(_top_k, by_value=by_value, indices=indices)
    return within_limits("top_k_pool" + "_with_indices" * indices, regions, body)


@checked_by(TopRegions.of, top, filling)
def global_top_k_pool(
    x: ArrayLike,
    k: Int,
    *,
    order: TopKOrder = "position",
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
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
        k: How many elements to keep, as a static int. If fewer count, `fill_value` or 0 follows.
        order: "position" keeps the elements in their row-major order, as k-max pooling does.
            "value" puts the largest first.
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
        The elements, with one axis of size `k` where the first pooled axis was. With channels last,
        the shape is `(*batch, k, channels)`.
    """
    return run(global_top_k_pool, locals())


class GlobalTopKPool(Pools, Layer, of=global_top_k_pool, ranks="Top-k pooling"):
    """Top-k pooling, or k-max pooling: `global_top_k_pool` as a layer.

    >>> poolnn.GlobalTopKPool2d(3)(jnp.ones((8, 7, 7, 32))).shape
    (8, 3, 32)
    """


@checked_by(TopRegions.of, top, filling, indices=True)
def global_top_k_pool_with_indices(
    x: ArrayLike,
    k: Int,
    *,
    order: TopKOrder = "position",
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> MaxWithIndices:
    """Take the `k` largest elements as `global_top_k_pool` does, and find their indices.

    >>> poolnn.global_top_k_pool_with_indices(jnp.array([3, 9, 1, 7]), 2, axis=0).indices.tolist()
    [1, 3]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        k: How many elements to keep, as a static int. If fewer count, `fill_value` or 0 follows.
        order: "position" keeps the elements in their row-major order, as k-max pooling does.
            "value" puts the largest first.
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
        The named tuple `(values, indices)`, with one axis of size `k` in place of the pooled ones.
        The indices are flat over those in row-major order, and -1 where fewer than `k` count.
    """
    return run(global_top_k_pool_with_indices, locals())


@compiled
def _top_k(
    x: Array, mask: Array | None, *, plan: Plan, by_value: bool, indices: bool
) -> Array | MaxWithIndices:
    (axis,), shape = plan.axes, pooled_shape(x.shape, plan.axes)
    if 0 in x.shape:
        zeros = jnp.zeros_like(x, shape=shape)
        return MaxWithIndices(zeros, jnp.full_like(zeros, -1, np.int32)) if indices else zeros
    if not is_fixed(axis.size):
        x, mask = (with_room(array, plan.dims) for array in (x, or_all(mask, x, plan)))
    plan = Plan((Bins(axis.dim, x.shape[axis.dim], axis.count),), name=plan.name)
    like = jnp.zeros_like(x, np.int32, shape)  # A deferred result has its first array's dtype.
    winners = Deferred(search)(like, lax.stop_gradient(x), mask, plan=plan, by_value=by_value)
    values = take_cells(x, winners, plan=plan, most=1)
    if not indices:
        return values
    return MaxWithIndices(values, filled(winners, winners >= x.shape[axis.dim], -1))


def _by_top_k(
    like: Array, x: Array, valid: Array | None = None, *, plan: Plan, target: Target, by_value: bool
) -> Array:
    """Converters know `lax.top_k`, but no sort by several keys."""
    (axis,), x = plan.axes, as_32_bits(x)
    if not (is_fixed(axis.size) and axis.size <= 2**24 and jnp.issubdtype(x.dtype, jnp.floating)):
        raise ValueError(
            f"{plan.name}: inside portable(), the pooled axes must have a fixed size of at "
            "most 2**24, and x must not hold integers of 32 bits or more, got "
            f"{x.dtype}{list(x.shape)}."
        )
    k = min(axis.count, axis.size)
    x = x if valid is None else filled(x, ~valid, -np.inf)
    winners = lax.top_k(x.swapaxes(axis.dim, -1), k)[1]
    if valid is not None:
        count = valid.astype(np.int32).sum(axis.dim, np.int32, keepdims=True).swapaxes(axis.dim, -1)
        winners = filled(winners, along(np, x.ndim - 1, k, x.ndim) >= count, axis.size)
    if not by_value:  # TFLite takes the top k only of floats, and only if the indices are used.
        winners = take_rows(winners, lax.top_k(-winners.astype(np.float32), k)[1], x.ndim - 1)
    return resized(winners.swapaxes(axis.dim, -1), like.shape, axis.size)


@portable_form(_by_top_k)
def search(
    like: Array, x: Array, valid: Array | None = None, *, plan: Plan, target: Target, by_value: bool
) -> Array:
    """The winners' positions, in the shape of `like`. A missing one lies beyond the axis.

    An ascending sort of inverted keys puts the greatest first.
    """
    (axis,) = plan.axes
    dim, size, k = axis.dim, axis.size, axis.count
    if target.is_cpu and is_fixed(size):
        winners = _in_best_blocks(x, valid, dim, min(k, size), target)
        if by_value:
            chosen = _hidden_lowest(as_keys(take_rows(x, winners, dim)), winners < size)
            winners = lax.sort((~chosen, winners), dim)[1]
        return resized(winners, like.shape, size)
    keys = _hidden_lowest(as_keys(x), valid)
    position = lax.broadcasted_iota(np.int32, x.shape, dim)
    position = position if valid is None else filled(position, ~valid, size)
    _, by_rank = lax.sort((~keys, position), dim, is_stable=False, num_keys=2)
    winners = resized(by_rank, like.shape, size)
    return winners if by_value else lax.sort(winners, dim, is_stable=False)


def _hidden_lowest(keys: Array, valid: Array | None) -> Array:
    return keys if valid is None else filled(keys, ~valid, lowest(keys.dtype))


def _in_best_blocks(x: Array, valid: Array | None, dim: int, k: int, target: Target) -> Array:
    """The winners in the order of their positions. They all lie in the top `k` blocks of cells."""
    size = x.shape[dim]
    length = math.isqrt(size // k)  # As many blocks as there are cells in `k` of them.
    if length < LEAST_BLOCK:
        return _above_threshold(as_keys(x), valid, dim, k, target)
    length = min(2 ** round(math.log2(length)), size // k)
    maxima = _block_maxima(_hidden_lowest(as_keys(x), valid), dim, length, target)
    occupied = None if valid is None else _block_maxima(valid, dim, length, target)
    start = jnp.repeat(_above_threshold(maxima, occupied, dim, k, target) * length, length, dim)
    cells = fence(start + lax.broadcasted_iota(np.int32, start.shape, dim) % length, target)
    inside = cells < size
    if valid is not None:
        inside &= take_rows(jnp.broadcast_to(valid, x.shape), cells, dim)
    chosen = _above_threshold(as_keys(take_rows(x, cells, dim)), inside, dim, k, target)
    return gather_rows(cells, chosen, dim, size)


def _block_maxima(x: Array, dim: int, length: int, target: Target) -> Array:
    size, count = x.shape[dim], ceil_div(x.shape[dim], length)
    if dim < x.ndim - 1:
        return fold(Max(), x, Plan((Windows(dim, size, count, length, length),)), target)
    # Each block gets an axis of its own, since a CPU pools only a whole last axis in vectors.
    x = lengthened(x, dim, count * length, lowest(x.dtype)).reshape(*x.shape[:dim], count, length)
    return fold(Max(), x, Plan((Windows.tiling(dim + 1, length, 1),)), target).squeeze(dim + 1)


def _above_threshold(keys: Array, valid: Array | None, dim: int, k: int, target: Target) -> Array:
    """Without a sort: the cells above the `k`th greatest key, and the first few that equal it."""
    size, keys = keys.shape[dim], fence(_hidden_lowest(keys, valid), target)
    threshold = key_of_rank(keys, jnp.full((1,) * keys.ndim, size - k, np.int32), dim, target)
    ties = keys == threshold if valid is None else (keys == threshold) & valid
    chosen = BitVector.filled_up(keys > threshold, ties, k, dim, target)
    return filled(*chosen.places(k), size)
