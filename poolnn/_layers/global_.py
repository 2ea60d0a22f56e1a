"""Layers that pool over whole spatial axes."""

from dataclasses import field

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._ops.averages import average
from poolnn._ops.extrema import maximum
from poolnn._ops.pooling import Pooling
from poolnn._options.regions import GlobalRegions


class GlobalLayer(PoolingLayer):
    """A layer that pools whole axes."""

    _output_doc = "`(*batch, channels)`, unless `keepdims` keeps the pooled axes."

    keepdims: bool = field(default=False, kw_only=True)

    @nn.nowrap
    def _regions(self) -> GlobalRegions:
        return GlobalRegions.parse(self._layout(), self.keepdims)


class GlobalMaxPool(GlobalLayer):
    """The maximum over the spatial axes: `global_max_pool` as a layer.

    >>> poolnn.GlobalMaxPool2d(keepdims=True)(jnp.ones((8, 7, 7, 32))).shape
    (8, 1, 1, 32)
    """

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalMaxPool1d(GlobalMaxPool):
    """`GlobalMaxPool` over one axis."""

    _rank = 1


class GlobalMaxPool2d(GlobalMaxPool):
    """`GlobalMaxPool` over two axes."""

    _rank = 2


class GlobalMaxPool3d(GlobalMaxPool):
    """`GlobalMaxPool` over three axes."""

    _rank = 3


class GlobalAvgPool(GlobalLayer):
    """The average over the spatial axes: `global_avg_pool` as a layer.

    >>> poolnn.GlobalAvgPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return average(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalAvgPool1d(GlobalAvgPool):
    """`GlobalAvgPool` over one axis."""

    _rank = 1


class GlobalAvgPool2d(GlobalAvgPool):
    """`GlobalAvgPool` over two axes."""

    _rank = 2


class GlobalAvgPool3d(GlobalAvgPool):
    """`GlobalAvgPool` over three axes."""

    _rank = 3
