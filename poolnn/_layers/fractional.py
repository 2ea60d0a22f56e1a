"""Layers that pool over randomly spaced windows."""

from dataclasses import field

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._ops.fractional import fractional
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.regions import FractionalRegions


class FractionalMaxPool(PoolingLayer):
    """The maxima of randomly spaced windows: `fractional_max_pool` as a layer.

    >>> poolnn.FractionalMaxPool2d(2, 9)(jnp.ones((8, 12, 12, 16)), samples=0.5).shape
    (8, 9, 9, 16)
    """

    _output_doc = "The same axes, with `output_size` on the pooled ones."

    kernel_size: Size = field(kw_only=False)
    output_size: Size = field(kw_only=False)

    def _build(self) -> Pooling[Array]:
        return fractional(
            FractionalRegions.parse(self._layout(), self.kernel_size, self.output_size)
        )

    def __call__(
        self, x: ArrayLike, *, key: ArrayLike | None = None, samples: ArrayLike | None = None
    ) -> Array:
        return self._build()(x, key=key, samples=samples)


class FractionalMaxPool1d(FractionalMaxPool):
    """`FractionalMaxPool` over one axis."""


class FractionalMaxPool2d(FractionalMaxPool):
    """`FractionalMaxPool` over two axes."""


class FractionalMaxPool3d(FractionalMaxPool):
    """`FractionalMaxPool` over three axes."""
