"""Layers that unpool."""

from dataclasses import field

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._geometry.arguments import Size
from poolnn._layers.base import Layer


class MaxUnpool(Layer):
    """`max_unpool` as a layer, with the same options.

    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(jnp.ones((8, 28, 28, 16)))
    >>> poolnn.MaxUnpool2d()(values, indices, (28, 28)).shape
    (8, 28, 28, 16)
    """

    index_mode: str = field(default="plane", kw_only=True)
    duplicates: str = field(default="overwrite", kw_only=True)

    @nn.nowrap
    def _build(self) -> _calls.Unpooling:
        return _calls.unpooling(self._layout(), self.index_mode, self.duplicates)

    def __call__(self, values: ArrayLike, indices: ArrayLike, output_size: Size) -> Array:
        return self._build()(values, indices, output_size)


class MaxUnpool1d(MaxUnpool):
    """`MaxUnpool` over one axis."""

    _rank = 1


class MaxUnpool2d(MaxUnpool):
    """`MaxUnpool` over two axes."""

    _rank = 2


class MaxUnpool3d(MaxUnpool):
    """`MaxUnpool` over three axes."""

    _rank = 3
