"""Layers that pool to a given output size."""

from dataclasses import field

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._calls import Pooling
from poolnn._geometry.regions import Adaptive, OutputSize
from poolnn._layers.base import PoolingLayer


class AdaptiveMaxPool(PoolingLayer):
    """`adaptive_max_pool` as a layer, with the same options.

    >>> poolnn.AdaptiveMaxPool1d(4)(jnp.ones((8, 50, 32))).shape
    (8, 4, 32)
    """

    output_size: OutputSize = field(kw_only=False)

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.maximum(Adaptive.parse(self._layout(), self.output_size))

    def __call__(self, x: ArrayLike) -> Array:
        return self._build()(x)


class AdaptiveMaxPool1d(AdaptiveMaxPool):
    """`AdaptiveMaxPool` over one axis."""

    _rank = 1


class AdaptiveMaxPool2d(AdaptiveMaxPool):
    """`AdaptiveMaxPool` over two axes."""

    _rank = 2


class AdaptiveMaxPool3d(AdaptiveMaxPool):
    """`AdaptiveMaxPool` over three axes."""

    _rank = 3


class AdaptiveAvgPool(PoolingLayer):
    """`adaptive_avg_pool` as a layer, with the same options.

    >>> poolnn.AdaptiveAvgPool2d(6)(jnp.ones((8, 13, 13, 256))).shape
    (8, 6, 6, 256)
    """

    output_size: OutputSize = field(kw_only=False)

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.average(Adaptive.parse(self._layout(), self.output_size))

    def __call__(self, x: ArrayLike) -> Array:
        return self._build()(x)


class AdaptiveAvgPool1d(AdaptiveAvgPool):
    """`AdaptiveAvgPool` over one axis."""

    _rank = 1


class AdaptiveAvgPool2d(AdaptiveAvgPool):
    """`AdaptiveAvgPool` over two axes."""

    _rank = 2


class AdaptiveAvgPool3d(AdaptiveAvgPool):
    """`AdaptiveAvgPool` over three axes."""

    _rank = 3
