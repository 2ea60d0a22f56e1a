"""Layers that blur before they subsample."""

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._layers.windowed import Sequences
from poolnn._ops.blur import BlurOptions, blur
from poolnn._ops.pooling import Pooling


class BlurPool(BlurOptions, PoolingLayer):
    """A binomial filter on each axis, and then the stride: `blur_pool` as a layer.

    `padding=None` gives `ceil(size / stride)` outputs. `border` cannot be None.

    >>> poolnn.BlurPool2d()(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    _output_doc = "The same axes. With `padding=None`, a size becomes `ceil(size / stride)`."

    def _build(self) -> Pooling[Array]:
        return blur(self._layout(), self)

    def __call__(self, x: ArrayLike) -> Array:
        return self._build()(x)


class BlurPool1d(Sequences, BlurPool):
    """`BlurPool` over one axis."""


class BlurPool2d(BlurPool):
    """`BlurPool` over two axes."""


class BlurPool3d(BlurPool):
    """`BlurPool` over three axes."""
