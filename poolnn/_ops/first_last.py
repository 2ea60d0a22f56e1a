"""The first and the last cell that counts, such as a sequence's class token or its last one."""

import functools

from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.regions import GlobalRegions, Regions, SegmentRegions
from poolnn._options.spellings import DataFormat
from poolnn._xla.compiled import compiled


def end(regions: Regions, last: bool) -> Pooling[Array]:
    name = "last_pool" if last else "first_pool"
    return Pooling(name, regions, functools.partial(_end, last=last), takes_complex=True)


@checked_by(GlobalRegions.parse, end, filling, last=False)
def global_first_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the first element that the mask keeps, such as a text's class token.

    Over several axes, first means first in row-major order.

    >>> poolnn.global_first_pool(jnp.array([10, 20, 30, 40]), mask=[0, 1, 1, 0], axis=0).tolist()
    20

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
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
        The first elements, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_first_pool, locals())


class GlobalFirstPool(Pools, Layer, of=global_first_pool):
    """The first element that the mask keeps: `global_first_pool` as a layer.

    >>> poolnn.GlobalFirstPool()(jnp.ones((2, 3, 32)), mask=[[1, 1, 0], [0, 1, 1]]).shape
    (2, 32)
    """


@checked_by(GlobalRegions.parse, end, filling, last=True)
def global_last_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the last element that the mask keeps, such as a text's last token.

    The padding may be on either side. Over several axes, last means last in row-major order.

    >>> poolnn.global_last_pool(jnp.array([10, 20, 30, 40]), mask=[0, 1, 1, 0], axis=0).tolist()
    30

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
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
        The last elements, of shape `(*batch, channels)` unless `keepdims` is set.
    """
    return run(global_last_pool, locals())


class GlobalLastPool(Pools, Layer, of=global_last_pool):
    """The last element that the mask keeps: `global_last_pool` as a layer.

    >>> poolnn.GlobalLastPool()(jnp.ones((2, 3, 32)), mask=[[1, 1, 0], [0, 1, 1]]).shape
    (2, 32)
    """


@checked_by(SegmentRegions.parse, end, filling, last=False)
def segment_first_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the first element of each segment, such as each packed text's class token.

    >>> x, ids = jnp.array([10, 20, 30, 40]), jnp.array([0, 0, 1, 1])
    >>> poolnn.segment_first_pool(x, ids, 3, axis=0).tolist()
    [10, 30, 0]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout of the input: None or "channels_last", "channels_first", or a
            spelling in letters, such as "NCL" or "NHWC". Each of them also accepts a single
            example.
        spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If nothing
            else gives it, it is 1, and ids that may be such a map are refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no channel
            axis.

    Returns:
        The first elements, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_first_pool, locals())


class SegmentFirstPool(Pools, Layer, of=segment_first_pool):
    """The first element of each segment: `segment_first_pool` as a layer.

    >>> poolnn.SegmentFirstPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@checked_by(SegmentRegions.parse, end, filling, last=True)
def segment_last_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the last element of each segment, such as each packed text's last token.

    >>> x, ids = jnp.array([10, 20, 30, 40]), jnp.array([0, 0, 1, 1])
    >>> poolnn.segment_last_pool(x, ids, 3, axis=0).tolist()
    [20, 40, 0]

    Args:
        x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format` or
            `axis` says otherwise. It needs no batch axis.
        segment_ids: The segment of each element, as integers in any order. It has the shape of `x`,
            with or without the channel axis. An id out of range, such as -1, belongs to no segment.
        num_segments: The number of segments, as a static int. An empty segment gives 0.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout of the input: None or "channels_last", "channels_first", or a
            spelling in letters, such as "NCL" or "NHWC". Each of them also accepts a single
            example.
        spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If nothing
            else gives it, it is 1, and ids that may be such a map are refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no channel
            axis.

    Returns:
        The last elements, with one axis of size `num_segments` in place of the pooled ones.
    """
    return run(segment_last_pool, locals())


class SegmentLastPool(Pools, Layer, of=segment_last_pool):
    """The last element of each segment: `segment_last_pool` as a layer.

    >>> poolnn.SegmentLastPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """


@compiled
def _end(x: Array, mask: Array | None, ids: Array | None, *, plan: Plan, last: bool) -> Array:
    return Groups.of(plan, mask, ids).end(x, last)
