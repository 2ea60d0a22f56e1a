"""Layers that pool to a given output size."""

from dataclasses import field

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._ops.averages import average
from poolnn._ops.extrema import maximum
from poolnn._ops.pooling import Pooling
from poolnn._options.regions import AdaptiveRegions, OutputSize


class AdaptiveLayer(PoolingLayer):
    """A layer that divides each pooled axis into a given number of bins."""

    _output_doc = "The same axes, with `output_size` on the pooled ones."

    output_size: OutputSize = field(kw_only=False)

    def _regions(self) -> AdaptiveRegions:
        return AdaptiveRegions.parse(self._layout(), self.output_size)


class AdaptiveMaxPool(AdaptiveLayer):
    """The maximum of each bin: `adaptive_max_pool` as a layer.

    >>> poolnn.AdaptiveMaxPool2d(6)(jnp.ones((8, 13, 13, 32))).shape
    (8, 6, 6, 32)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class AdaptiveMaxPool1d(AdaptiveMaxPool):
    """`AdaptiveMaxPool` over one axis."""


class AdaptiveMaxPool2d(AdaptiveMaxPool):
    """`AdaptiveMaxPool` over two axes."""


class AdaptiveMaxPool3d(AdaptiveMaxPool):
    """`AdaptiveMaxPool` over three axes."""


class AdaptiveAvgPool(AdaptiveLayer):
    """The average of each bin: `adaptive_avg_pool` as a layer.

    >>> poolnn.AdaptiveAvgPool2d(6)(jnp.ones((8, 13, 13, 32))).shape
    (8, 6, 6, 32)
    """

    def _build(self) -> Pooling[Array]:
        return average(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class AdaptiveAvgPool1d(AdaptiveAvgPool):
    """`AdaptiveAvgPool` over one axis."""


class AdaptiveAvgPool2d(AdaptiveAvgPool):
    """`AdaptiveAvgPool` over two axes."""


class AdaptiveAvgPool3d(AdaptiveAvgPool):
    """`AdaptiveAvgPool` over three axes."""
