"""Layers that pool over whole spatial axes."""

from dataclasses import field

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._calls import Pooling
from poolnn._geometry.regions import Global
from poolnn._layers.base import PoolingLayer


class GlobalMaxPool(PoolingLayer):
    """`global_max_pool` as a layer, with the same options.

    >>> poolnn.GlobalMaxPool2d(keepdims=True)(jnp.ones((8, 7, 7, 32))).shape
    (8, 1, 1, 32)
    """

    keepdims: bool = field(default=False, kw_only=True)

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.maximum(Global.parse(self._layout(), self.keepdims))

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


class GlobalAvgPool(PoolingLayer):
    """`global_avg_pool` as a layer, with the same options.

    >>> poolnn.GlobalAvgPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    keepdims: bool = field(default=False, kw_only=True)

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.average(Global.parse(self._layout(), self.keepdims))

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
