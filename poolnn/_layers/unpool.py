"""Layers that unpool."""

from dataclasses import field

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import AxesLayer
from poolnn._ops.unpool import Unpooling
from poolnn._options.check import Size


class MaxUnpool(AxesLayer):
    """Each value at its index, among zeros: `max_unpool` as a layer.

    >>> x = jnp.ones((8, 12, 12, 16))
    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(x)
    >>> poolnn.MaxUnpool2d()(values, indices, x.shape).shape
    (8, 12, 12, 16)
    """

    _output_doc = "`output_size`."

    index_mode: str = field(default="plane", kw_only=True)
    duplicates: str = field(default="overwrite", kw_only=True)

    def _build(self) -> Unpooling:
        return Unpooling.parse(self._layout(), self.index_mode, self.duplicates)

    def __call__(self, values: ArrayLike, indices: ArrayLike, output_size: Size) -> Array:
        return self._build()(values, indices, output_size)


class MaxUnpool1d(MaxUnpool):
    """`MaxUnpool` over one axis."""


class MaxUnpool2d(MaxUnpool):
    """`MaxUnpool` over two axes."""


class MaxUnpool3d(MaxUnpool):
    """`MaxUnpool` over three axes."""
