"""Layers that pool over sliding windows."""

from typing import Any

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._ops.averages import AverageOptions, average, total
from poolnn._ops.extrema import IndexOptions, MaxWithIndices, argmax, maximum, minimum
from poolnn._ops.lengths import pooled_lengths
from poolnn._ops.median import median
from poolnn._ops.norms import NormOptions, norm
from poolnn._ops.pooling import Pooling
from poolnn._options.window import WindowOptions, WindowRegions


class WindowLayer(WindowOptions, PoolingLayer):
    """A layer that pools over sliding windows."""

    _output_doc = (
        "The same axes. Unless `pad_mode` or `ceil_mode` says otherwise, a size becomes\n"
        "    `(size + before + after - dilation * (kernel_size - 1) - 1) // stride + 1`.\n"
        "    `output_shape` works it out."
    )

    def _regions(self) -> WindowRegions:
        return WindowRegions.parse(self._layout(), self, self.implementation)


class Sequences:
    """What the 1-D window layers add."""

    def output_lengths(self, lengths: ArrayLike) -> Array:
        """Each sequence's length after this layer, at least 0.

        >>> poolnn.MaxPool1d(3, 2).output_lengths(jnp.array([7, 4, 1])).tolist()
        [3, 1, 0]
        """
        layer: Any = self
        return pooled_lengths(layer._build().regions, lengths)


class MaxPool(WindowLayer):
    """The maximum of each window: `max_pool` as a layer.

    Padding never wins, NaN always does, and on a tie the first cell gets the whole gradient.

    >>> poolnn.MaxPool2d(3, stride=2, pad_mode="same")(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class MaxPool1d(Sequences, MaxPool):
    """`MaxPool` over one axis."""


class MaxPool2d(MaxPool):
    """`MaxPool` over two axes."""


class MaxPool3d(MaxPool):
    """`MaxPool` over three axes."""


class AvgPool(AverageOptions, WindowLayer):
    """The average of each window, summed in at least float32: `avg_pool` as a layer.

    >>> poolnn.AvgPool2d(2, padding=1, count_include_pad=True)(jnp.ones((8, 12, 12, 16))).shape
    (8, 7, 7, 16)
    """

    def _build(self) -> Pooling[Array]:
        return average(self._regions(), self.count_include_pad, self.divisor)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class AvgPool1d(Sequences, AvgPool):
    """`AvgPool` over one axis."""


class AvgPool2d(AvgPool):
    """`AvgPool` over two axes."""


class AvgPool3d(AvgPool):
    """`AvgPool` over three axes."""


class LpPool(NormOptions, WindowLayer):
    """The norm `(sum |x|^p)^(1/p)` of each window: `lp_pool` as a layer.

    >>> poolnn.LpPool2d(2, p=3)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return norm(self._regions(), self.p)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class LpPool1d(Sequences, LpPool):
    """`LpPool` over one axis."""


class LpPool2d(LpPool):
    """`LpPool` over two axes."""


class LpPool3d(LpPool):
    """`LpPool` over three axes."""


class MaxPoolWithArgmax(IndexOptions, WindowLayer):
    """The maximum of each window, and its flat index: `max_pool_with_argmax` as a layer.

    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(jnp.ones((8, 12, 12, 16)))
    >>> values.shape, indices.shape
    ((8, 6, 6, 16), (8, 6, 6, 16))
    """

    def _build(self) -> Pooling[MaxWithIndices]:
        return argmax(self._regions(), self.index_mode)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> MaxWithIndices:
        return self._build()(x, mask)


class MaxPoolWithArgmax1d(Sequences, MaxPoolWithArgmax):
    """`MaxPoolWithArgmax` over one axis."""


class MaxPoolWithArgmax2d(MaxPoolWithArgmax):
    """`MaxPoolWithArgmax` over two axes."""


class MaxPoolWithArgmax3d(MaxPoolWithArgmax):
    """`MaxPoolWithArgmax` over three axes."""


class MinPool(WindowLayer):
    """The minimum of each window: `min_pool` as a layer.

    >>> poolnn.MinPool2d(2)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return minimum(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class MinPool1d(Sequences, MinPool):
    """`MinPool` over one axis."""


class MinPool2d(MinPool):
    """`MinPool` over two axes."""


class MinPool3d(MinPool):
    """`MinPool` over three axes."""


class SumPool(WindowLayer):
    """The sum of each window: `sum_pool` as a layer.

    >>> poolnn.SumPool2d(2)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return total(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class SumPool1d(Sequences, SumPool):
    """`SumPool` over one axis."""


class SumPool2d(SumPool):
    """`SumPool` over two axes."""


class SumPool3d(SumPool):
    """`SumPool` over three axes."""


class MedianPool(WindowLayer):
    """The lower median of each window: `median_pool` as a layer.

    >>> poolnn.MedianPool2d(3, 1, "same", border="reflect")(jnp.ones((8, 12, 12, 16))).shape
    (8, 12, 12, 16)
    """

    def _build(self) -> Pooling[Array]:
        return median(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class MedianPool1d(Sequences, MedianPool):
    """`MedianPool` over one axis."""


class MedianPool2d(MedianPool):
    """`MedianPool` over two axes."""


class MedianPool3d(MedianPool):
    """`MedianPool` over three axes."""
