"""Layers that pick elements by their order: the median, other quantiles, the mode, the top k."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.global_ import GlobalLayer
from poolnn._layers.interfaces.global_ import GlobalQuantileInterface, TopKInterface
from poolnn._layers.interfaces.windowed import QuantileInterface, Sequences
from poolnn._layers.linen import PoolingLayer
from poolnn._layers.windowed import PlainWindowLayer, WindowLayer
from poolnn._ops.order.mode import mode
from poolnn._ops.order.quantile import median, quantile
from poolnn._ops.order.top_k import top
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Int, Size
from poolnn._options.regions import TopRegions
from poolnn._options.spellings import (
    BorderName,
    CeilMode,
    DataFormat,
    Implementation,
    PadModeName,
    QuantileMethod,
    TopKOrder,
)
from poolnn._options.window import Padding


class MedianPool(PlainWindowLayer, init=False):
    """Median pooling: `median_pool` as a layer.

    Each output is the median of a sliding window, or the lower of its two middle elements.

    >>> poolnn.MedianPool2d(3, 1, "same", border="reflect")(jnp.ones((8, 12, 12, 16))).shape
    (8, 12, 12, 16)
    """

    def _build(self) -> Pooling[Array]:
        return median(self._regions())


class MedianPool1d(MedianPool, Sequences, init=False):
    """Median pooling for input of shape `(*batch, length, channels)`."""


class MedianPool2d(MedianPool, init=False):
    """Median pooling for input of shape `(*batch, height, width, channels)`."""


class MedianPool3d(MedianPool, init=False):
    """Median pooling for input of shape `(*batch, depth, height, width, channels)`."""


class QuantilePool(QuantileInterface, WindowLayer, init=False):
    """Quantile pooling: `quantile_pool` as a layer.

    Each output is a quantile of a sliding window, as `numpy.quantile` gives it.

    >>> poolnn.QuantilePool2d(3, q=0.9)(jnp.ones((8, 12, 12, 16))).shape
    (8, 4, 4, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size,
            stride: Size | None = None,
            pad_mode: PadModeName = "valid",
            *,
            padding: Padding = 0,
            dilation: Size = 1,
            ceil_mode: CeilMode = False,
            border: BorderName | None = None,
            q: float = 0.5,
            method: QuantileMethod = "linear",
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            implementation: Implementation | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return quantile(self._regions(), self.q, self.method)


class QuantilePool1d(QuantilePool, Sequences, init=False):
    """Quantile pooling for input of shape `(*batch, length, channels)`."""


class QuantilePool2d(QuantilePool, init=False):
    """Quantile pooling for input of shape `(*batch, height, width, channels)`."""


class QuantilePool3d(QuantilePool, init=False):
    """Quantile pooling for input of shape `(*batch, depth, height, width, channels)`."""


class ModePool(PlainWindowLayer, init=False):
    """Mode pooling: `mode_pool` as a layer.

    Each output is the commonest value of a sliding window. The least value wins a tie.

    >>> poolnn.ModePool2d(4)(jnp.ones((8, 12, 12, 1), int)).shape
    (8, 3, 3, 1)
    """

    def _build(self) -> Pooling[Array]:
        return mode(self._regions())


class ModePool1d(ModePool, Sequences, init=False):
    """Mode pooling for input of shape `(*batch, length, channels)`."""


class ModePool2d(ModePool, init=False):
    """Mode pooling for input of shape `(*batch, height, width, channels)`."""


class ModePool3d(ModePool, init=False):
    """Mode pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalQuantilePool(GlobalQuantileInterface, GlobalLayer, init=False):
    """Global quantile pooling: `global_quantile_pool` as a layer.

    >>> poolnn.GlobalQuantilePool2d(0.9)(jnp.ones((8, 3, 3, 32))).shape
    (8, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            q: float = 0.5,
            *,
            method: QuantileMethod = "linear",
            keepdims: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return quantile(self._regions(), self.q, self.method)


class GlobalQuantilePool1d(GlobalQuantilePool, init=False):
    """Global quantile pooling for input of shape `(*batch, length, channels)`."""


class GlobalQuantilePool2d(GlobalQuantilePool, init=False):
    """Global quantile pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalQuantilePool3d(GlobalQuantilePool, init=False):
    """Global quantile pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalTopKPool(TopKInterface, PoolingLayer, init=False):
    """Top-k pooling, or k-max pooling: `global_top_k_pool` as a layer.

    >>> poolnn.GlobalTopKPool2d(3)(jnp.ones((8, 7, 7, 32))).shape
    (8, 3, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            k: Int,
            *,
            order: TopKOrder = "position",
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return top(TopRegions.of(self._layout(), self.k), self.order)


class GlobalTopKPool1d(GlobalTopKPool, init=False):
    """Top-k pooling for input of shape `(*batch, length, channels)`."""


class GlobalTopKPool2d(GlobalTopKPool, init=False):
    """Top-k pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalTopKPool3d(GlobalTopKPool, init=False):
    """Top-k pooling for input of shape `(*batch, depth, height, width, channels)`."""
