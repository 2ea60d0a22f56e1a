"""Layers that pool over sliding windows."""

from dataclasses import field
from typing import cast

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._calls import MaxWithIndices, Pooling
from poolnn._geometry.arguments import Size
from poolnn._geometry.window import Padding, Window
from poolnn._layers.base import PoolingLayer


class WindowLayer(PoolingLayer):
    """A layer with the window options of `max_pool`."""

    kernel_size: Size = field(kw_only=False)
    stride: Size | None = field(default=None, kw_only=False)
    pad_mode: str = field(default="valid", kw_only=False)
    padding: Padding = field(default=0, kw_only=True)
    dilation: Size = field(default=1, kw_only=True)
    ceil_mode: bool | str = field(default=False, kw_only=True)
    implementation: str | None = field(default=None, kw_only=True)

    @nn.nowrap
    def _window(self) -> Window:
        sizes = self.kernel_size, self.stride, self.pad_mode, self.padding, self.dilation
        return Window.parse(self._layout(), *sizes, self.ceil_mode, self.implementation)


class _Sequences:
    """What the 1-D window layers add."""

    def output_lengths(self, lengths: ArrayLike) -> Array:
        """Each sequence's length after this layer, at least 0.

        >>> poolnn.MaxPool1d(3, 2).output_lengths(jnp.array([7, 4, 1])).tolist()
        [3, 1, 0]
        """
        return _calls.output_lengths(cast(WindowLayer, self)._window(), lengths)


class MaxPool(WindowLayer):
    """`max_pool` as a layer, with the same options.

    >>> poolnn.MaxPool2d(3, stride=2, pad_mode="same")(jnp.ones((8, 28, 28, 16))).shape
    (8, 14, 14, 16)
    """

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.maximum(self._window())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class MaxPool1d(_Sequences, MaxPool):
    """`MaxPool` over one axis."""

    _rank = 1


class MaxPool2d(MaxPool):
    """`MaxPool` over two axes."""

    _rank = 2


class MaxPool3d(MaxPool):
    """`MaxPool` over three axes."""

    _rank = 3


class AvgPool(WindowLayer):
    """`avg_pool` as a layer, with the same options.

    >>> layer = poolnn.AvgPool1d(2, padding=1, count_include_pad=True)
    >>> layer(jnp.array([2.0, 4.0]).reshape(1, 2, 1)).ravel().tolist()
    [1.0, 2.0]
    """

    count_include_pad: bool = field(default=False, kw_only=True)
    divisor: float | None = field(default=None, kw_only=True)

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.average(self._window(), self.count_include_pad, self.divisor)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class AvgPool1d(_Sequences, AvgPool):
    """`AvgPool` over one axis."""

    _rank = 1


class AvgPool2d(AvgPool):
    """`AvgPool` over two axes."""

    _rank = 2


class AvgPool3d(AvgPool):
    """`AvgPool` over three axes."""

    _rank = 3


class LpPool(WindowLayer):
    """`lp_pool` as a layer, with the same options.

    >>> poolnn.LpPool1d(2, p=1)(jnp.array([-3.0, 4.0]).reshape(1, 2, 1)).ravel().tolist()
    [7.0]
    """

    p: float = field(default=2.0, kw_only=True)

    @nn.nowrap
    def _build(self) -> Pooling[Array]:
        return _calls.norm(self._window(), self.p)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class LpPool1d(_Sequences, LpPool):
    """`LpPool` over one axis."""

    _rank = 1


class LpPool2d(LpPool):
    """`LpPool` over two axes."""

    _rank = 2


class LpPool3d(LpPool):
    """`LpPool` over three axes."""

    _rank = 3


class MaxPoolWithArgmax(WindowLayer):
    """`max_pool_with_argmax` as a layer, with the same options.

    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(jnp.array([[[1], [9]], [[3], [4]]]))
    >>> values.item(), indices.item()
    (9, 1)
    """

    index_mode: str = field(default="plane", kw_only=True)

    @nn.nowrap
    def _build(self) -> Pooling[MaxWithIndices]:
        return _calls.argmax(self._window(), self.index_mode)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> MaxWithIndices:
        return self._build()(x, mask)


class MaxPoolWithArgmax1d(_Sequences, MaxPoolWithArgmax):
    """`MaxPoolWithArgmax` over one axis."""

    _rank = 1


class MaxPoolWithArgmax2d(MaxPoolWithArgmax):
    """`MaxPoolWithArgmax` over two axes."""

    _rank = 2


class MaxPoolWithArgmax3d(MaxPoolWithArgmax):
    """`MaxPoolWithArgmax` over three axes."""

    _rank = 3
