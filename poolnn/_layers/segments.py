"""Layers that pool by segments."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.base import PoolingLayer
from poolnn._layers.interfaces.sized import SegmentInterface
from poolnn._ops.pooling import Pooling
from poolnn._ops.segments import segment_avg, segment_max, segment_sum
from poolnn._options.check import Int, Size
from poolnn._options.regions import SegmentRegions
from poolnn._options.spellings import DataFormat


class SegmentLayer(SegmentInterface, PoolingLayer, init=False):
    """A layer that pools one axis by ids."""

    if TYPE_CHECKING:

        def __init__(
            self,
            num_segments: Int,
            *,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _regions(self) -> SegmentRegions:
        return SegmentRegions.parse(self._layout(rank=1), self.num_segments)


class SegmentAvgPool(SegmentLayer, init=False):
    """The average of each segment: `segment_avg_pool` as a layer.

    >>> poolnn.SegmentAvgPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return segment_avg(self._regions())


class SegmentMaxPool(SegmentLayer, init=False):
    """The maximum of each segment: `segment_max_pool` as a layer.

    >>> poolnn.SegmentMaxPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return segment_max(self._regions())


class SegmentSumPool(SegmentLayer, init=False):
    """The sum of each segment: `segment_sum_pool` as a layer.

    >>> poolnn.SegmentSumPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return segment_sum(self._regions())
