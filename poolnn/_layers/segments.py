"""Layers that pool by segments."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.interfaces.segments import (
    SegmentAvgInterface,
    SegmentInterface,
    SegmentOptions,
    SegmentStdInterface,
)
from poolnn._layers.linen import PoolingLayer
from poolnn._ops.average import average
from poolnn._ops.deviation import deviation
from poolnn._ops.first_last import end
from poolnn._ops.max.api import maximum, minimum
from poolnn._ops.pooling import Pooling
from poolnn._ops.sum.api import total
from poolnn._options.check import Int, Size
from poolnn._options.regions import SegmentRegions
from poolnn._options.spellings import DataFormat


class SegmentLayer(SegmentOptions, PoolingLayer, init=False):
    """A layer that pools by ids."""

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
        return SegmentRegions.parse(self._layout(), self.num_segments)


class SegmentAvgPool(SegmentLayer, SegmentAvgInterface, init=False):
    """The average of each segment: `segment_avg_pool` as a layer.

    >>> poolnn.SegmentAvgPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return average(self._regions())


class SegmentStdPool(SegmentStdInterface, SegmentLayer, init=False):
    """The standard deviation of each segment: `segment_std_pool` as a layer.

    >>> poolnn.SegmentStdPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            num_segments: Int,
            *,
            correction: float = 0,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return deviation(self._regions(), self.correction)


class SegmentMaxPool(SegmentLayer, SegmentInterface, init=False):
    """The maximum of each segment: `segment_max_pool` as a layer.

    >>> poolnn.SegmentMaxPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())


class SegmentMinPool(SegmentLayer, SegmentInterface, init=False):
    """The minimum of each segment: `segment_min_pool` as a layer.

    >>> poolnn.SegmentMinPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return minimum(self._regions())


class SegmentSumPool(SegmentLayer, SegmentInterface, init=False):
    """The sum of each segment: `segment_sum_pool` as a layer.

    >>> poolnn.SegmentSumPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return total(self._regions())


class SegmentFirstPool(SegmentLayer, SegmentInterface, init=False):
    """The first element of each segment: `segment_first_pool` as a layer.

    >>> poolnn.SegmentFirstPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return end(self._regions(), last=False)


class SegmentLastPool(SegmentLayer, SegmentInterface, init=False):
    """The last element of each segment: `segment_last_pool` as a layer.

    >>> poolnn.SegmentLastPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    def _build(self) -> Pooling[Array]:
        return end(self._regions(), last=True)
