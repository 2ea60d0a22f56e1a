"""Layers that pool by segments."""

from dataclasses import field

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._ops.pooling import Pooling
from poolnn._ops.segments import segment_avg, segment_max, segment_sum
from poolnn._options.check import Int
from poolnn._options.regions import SegmentRegions


class SegmentLayer(PoolingLayer):
    """A layer that pools one axis by ids."""

    _output_doc = "The same axes, with `num_segments` on the one pooled axis."

    num_segments: Int = field(kw_only=False)

    def _regions(self) -> SegmentRegions:
        return SegmentRegions.parse(self._layout(rank=1), self.num_segments)


class SegmentAvgPool(SegmentLayer):
    """The average of each segment: `segment_avg_pool` as a layer.

    >>> poolnn.SegmentAvgPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return segment_avg(self._regions())

    def __call__(self, x: ArrayLike, segment_ids: ArrayLike) -> Array:
        return self._build()(x, segment_ids=segment_ids)


class SegmentMaxPool(SegmentLayer):
    """The maximum of each segment: `segment_max_pool` as a layer.

    >>> poolnn.SegmentMaxPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return segment_max(self._regions())

    def __call__(self, x: ArrayLike, segment_ids: ArrayLike) -> Array:
        return self._build()(x, segment_ids=segment_ids)


class SegmentSumPool(SegmentLayer):
    """The sum of each segment: `segment_sum_pool` as a layer.

    >>> poolnn.SegmentSumPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return segment_sum(self._regions())

    def __call__(self, x: ArrayLike, segment_ids: ArrayLike) -> Array:
        return self._build()(x, segment_ids=segment_ids)
