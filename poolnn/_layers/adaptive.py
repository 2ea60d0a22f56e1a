"""Layers that pool to a given output size."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.interfaces.sized import AdaptiveInterface
from poolnn._layers.linen import PoolingLayer
from poolnn._ops.average import average
from poolnn._ops.max.api import maximum
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.regions import AdaptiveRegions, OutputSize
from poolnn._options.spellings import DataFormat


class AdaptiveLayer(AdaptiveInterface, PoolingLayer, init=False):
    """A layer that divides each pooled axis into a given number of bins."""

    if TYPE_CHECKING:

        def __init__(
            self,
            output_size: OutputSize,
            *,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _regions(self) -> AdaptiveRegions:
        return AdaptiveRegions.parse(self._layout(), self.output_size)


class AdaptiveMaxPool(AdaptiveLayer, init=False):
    """Adaptive max pooling: `adaptive_max_pool` as a layer.

    >>> poolnn.AdaptiveMaxPool2d(6)(jnp.ones((8, 13, 13, 32))).shape
    (8, 6, 6, 32)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())


class AdaptiveMaxPool1d(AdaptiveMaxPool, init=False):
    """Adaptive max pooling for input of shape `(*batch, length, channels)`."""


class AdaptiveMaxPool2d(AdaptiveMaxPool, init=False):
    """Adaptive max pooling for input of shape `(*batch, height, width, channels)`."""


class AdaptiveMaxPool3d(AdaptiveMaxPool, init=False):
    """Adaptive max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class AdaptiveAvgPool(AdaptiveLayer, init=False):
    """Adaptive average pooling: `adaptive_avg_pool` as a layer.

    >>> poolnn.AdaptiveAvgPool2d(6)(jnp.ones((8, 13, 13, 32))).shape
    (8, 6, 6, 32)
    """

    def _build(self) -> Pooling[Array]:
        return average(self._regions())


class AdaptiveAvgPool1d(AdaptiveAvgPool, init=False):
    """Adaptive average pooling for input of shape `(*batch, length, channels)`."""


class AdaptiveAvgPool2d(AdaptiveAvgPool, init=False):
    """Adaptive average pooling for input of shape `(*batch, height, width, channels)`."""


class AdaptiveAvgPool3d(AdaptiveAvgPool, init=False):
    """Adaptive average pooling for input of shape `(*batch, depth, height, width, channels)`."""
