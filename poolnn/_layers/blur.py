"""Layers that blur before they subsample."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.interfaces.windowed import BlurInterface, Sequences
from poolnn._layers.linen import PoolingLayer
from poolnn._ops.blur import blur
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.spellings import BorderName, DataFormat
from poolnn._options.window import Padding


class BlurPool(BlurInterface, PoolingLayer, init=False):
    """Blur pooling: `blur_pool` as a layer.

    It applies a binomial filter on each axis, and then keeps one element for each stride.

    >>> poolnn.BlurPool2d()(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size = 3,
            stride: Size | None = 2,
            *,
            padding: Padding | None = None,
            border: BorderName = "reflect",
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return blur(self._layout(), self.kernel_size, self.stride, self.padding, self.border)


class BlurPool1d(BlurPool, Sequences, init=False):
    """Blur pooling for input of shape `(*batch, length, channels)`."""


class BlurPool2d(BlurPool, init=False):
    """Blur pooling for input of shape `(*batch, height, width, channels)`."""


class BlurPool3d(BlurPool, init=False):
    """Blur pooling for input of shape `(*batch, depth, height, width, channels)`."""
