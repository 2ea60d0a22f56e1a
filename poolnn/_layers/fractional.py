"""Layers that pool over randomly spaced windows."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.interfaces.sized import FractionalInterface
from poolnn._layers.linen import PoolingLayer
from poolnn._ops.fractional import fractional
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.regions import FractionalRegions
from poolnn._options.spellings import DataFormat


class FractionalMaxPool(FractionalInterface, PoolingLayer, init=False):
    """Fractional max pooling: `fractional_max_pool` as a layer.

    Each output is the maximum of a randomly placed window.

    >>> poolnn.FractionalMaxPool2d(2, 9)(jnp.ones((8, 12, 12, 16)), samples=0.5).shape
    (8, 9, 9, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size,
            output_size: Size,
            *,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return fractional(
            FractionalRegions.parse(self._layout(), self.kernel_size, self.output_size)
        )


class FractionalMaxPool1d(FractionalMaxPool, init=False):
    """Fractional max pooling for input of shape `(*batch, length, channels)`."""


class FractionalMaxPool2d(FractionalMaxPool, init=False):
    """Fractional max pooling for input of shape `(*batch, height, width, channels)`."""


class FractionalMaxPool3d(FractionalMaxPool, init=False):
    """Fractional max pooling for input of shape `(*batch, depth, height, width, channels)`."""
