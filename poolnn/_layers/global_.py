"""Layers that pool over whole spatial axes."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.interfaces.global_ import (
    GlobalAvgInterface,
    GlobalInterface,
    GlobalLpInterface,
    GlobalOptions,
    GlobalStdInterface,
)
from poolnn._layers.linen import PoolingLayer
from poolnn._ops.average import average
from poolnn._ops.deviation import deviation
from poolnn._ops.first_last import end
from poolnn._ops.lp.api import norm
from poolnn._ops.max.api import maximum, minimum
from poolnn._ops.pooling import Pooling
from poolnn._ops.sum.api import total
from poolnn._options.check import Size
from poolnn._options.regions import GlobalRegions
from poolnn._options.spellings import DataFormat


class GlobalLayer(GlobalOptions, PoolingLayer, init=False):
    """A layer that pools whole axes."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            keepdims: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _regions(self) -> GlobalRegions:
        return GlobalRegions.parse(self._layout(), self.keepdims)


class GlobalMaxPool(GlobalLayer, GlobalInterface, init=False):
    """Global max pooling: `global_max_pool` as a layer.

    >>> poolnn.GlobalMaxPool2d(keepdims=True)(jnp.ones((8, 7, 7, 32))).shape
    (8, 1, 1, 32)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())


class GlobalMaxPool1d(GlobalMaxPool, init=False):
    """Global max pooling for input of shape `(*batch, length, channels)`."""


class GlobalMaxPool2d(GlobalMaxPool, init=False):
    """Global max pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalMaxPool3d(GlobalMaxPool, init=False):
    """Global max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalMinPool(GlobalLayer, GlobalInterface, init=False):
    """Global min pooling: `global_min_pool` as a layer.

    >>> poolnn.GlobalMinPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return minimum(self._regions())


class GlobalMinPool1d(GlobalMinPool, init=False):
    """Global min pooling for input of shape `(*batch, length, channels)`."""


class GlobalMinPool2d(GlobalMinPool, init=False):
    """Global min pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalMinPool3d(GlobalMinPool, init=False):
    """Global min pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalSumPool(GlobalLayer, GlobalInterface, init=False):
    """Global sum pooling: `global_sum_pool` as a layer.

    >>> poolnn.GlobalSumPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return total(self._regions())


class GlobalSumPool1d(GlobalSumPool, init=False):
    """Global sum pooling for input of shape `(*batch, length, channels)`."""


class GlobalSumPool2d(GlobalSumPool, init=False):
    """Global sum pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalSumPool3d(GlobalSumPool, init=False):
    """Global sum pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalAvgPool(GlobalLayer, GlobalAvgInterface, init=False):
    """Global average pooling: `global_avg_pool` as a layer.

    >>> poolnn.GlobalAvgPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return average(self._regions())


class GlobalAvgPool1d(GlobalAvgPool, init=False):
    """Global average pooling for input of shape `(*batch, length, channels)`."""


class GlobalAvgPool2d(GlobalAvgPool, init=False):
    """Global average pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalAvgPool3d(GlobalAvgPool, init=False):
    """Global average pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalLpPool(GlobalLpInterface, GlobalLayer, init=False):
    """Global Lp pooling: `global_lp_pool` as a layer.

    >>> poolnn.GlobalLpPool2d(p=3)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            p: float = 2.0,
            keepdims: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return norm(self._regions(), self.p)


class GlobalLpPool1d(GlobalLpPool, init=False):
    """Global Lp pooling for input of shape `(*batch, length, channels)`."""


class GlobalLpPool2d(GlobalLpPool, init=False):
    """Global Lp pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalLpPool3d(GlobalLpPool, init=False):
    """Global Lp pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalStdPool(GlobalStdInterface, GlobalLayer, init=False):
    """Standard deviation pooling: `global_std_pool` as a layer.

    >>> poolnn.GlobalStdPool2d(correction=1)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            correction: float = 0,
            keepdims: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return deviation(self._regions(), self.correction)


class GlobalStdPool1d(GlobalStdPool, init=False):
    """Standard deviation pooling for input of shape `(*batch, length, channels)`."""


class GlobalStdPool2d(GlobalStdPool, init=False):
    """Standard deviation pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalStdPool3d(GlobalStdPool, init=False):
    """Standard deviation pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalFirstPool(GlobalLayer, GlobalInterface, init=False):
    """The first element that the mask keeps: `global_first_pool` as a layer.

    >>> poolnn.GlobalFirstPool()(jnp.ones((2, 3, 32)), mask=[[1, 1, 0], [0, 1, 1]]).shape
    (2, 32)
    """

    def _build(self) -> Pooling[Array]:
        return end(self._regions(), last=False)


class GlobalLastPool(GlobalLayer, GlobalInterface, init=False):
    """The last element that the mask keeps: `global_last_pool` as a layer.

    >>> poolnn.GlobalLastPool()(jnp.ones((2, 3, 32)), mask=[[1, 1, 0], [0, 1, 1]]).shape
    (2, 32)
    """

    def _build(self) -> Pooling[Array]:
        return end(self._regions(), last=True)
