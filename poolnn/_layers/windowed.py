"""Layers that pool over sliding windows."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.interfaces.windowed import (
    ArgmaxInterface,
    AvgInterface,
    LpInterface,
    Sequences,
    WindowInterface,
    WindowOptions,
)
from poolnn._layers.linen import PoolingLayer
from poolnn._ops.average import average
from poolnn._ops.lp.api import norm
from poolnn._ops.max.api import maximum, minimum
from poolnn._ops.max.with_argmax import MaxWithIndices, argmax
from poolnn._ops.pooling import Pooling
from poolnn._ops.sum.api import total
from poolnn._options.check import Size
from poolnn._options.spellings import (
    BorderName,
    CeilMode,
    DataFormat,
    Implementation,
    PadModeName,
    WindowIndexMode,
)
from poolnn._options.window import Padding, WindowRegions


class WindowLayer(WindowOptions, PoolingLayer, init=False):
    """A layer that pools over sliding windows."""

    def _regions(self) -> WindowRegions:
        return WindowRegions.parse(
            self._layout(),
            self.kernel_size,
            self.stride,
            self.pad_mode,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.border,
            self.implementation,
        )


class PlainWindowLayer(WindowInterface, WindowLayer, init=False):
    """A layer that has no options but those of its windows."""

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size,
            stride: Size | None = None,
            pad_mode: PadModeName = "valid",
            *,
            padding: Padding = 0,
            dilation: Size = 1,
            ceil_mode: CeilMode = False,
            border: BorderName | None = None,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            implementation: Implementation | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...


class MaxPool(PlainWindowLayer, init=False):
    """Max pooling: `max_pool` as a layer.

    Each output is the maximum of a sliding window. Empty padding is never the maximum, and NaN is
    larger than any number. On a tie, the first element gets the whole gradient.

    >>> poolnn.MaxPool2d(3, stride=2, pad_mode="same")(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())


class MaxPool1d(MaxPool, Sequences, init=False):
    """Max pooling for input of shape `(*batch, length, channels)`."""


class MaxPool2d(MaxPool, init=False):
    """Max pooling for input of shape `(*batch, height, width, channels)`."""


class MaxPool3d(MaxPool, init=False):
    """Max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class MinPool(PlainWindowLayer, init=False):
    """Min pooling: `min_pool` as a layer.

    Each output is the minimum of a sliding window.

    >>> poolnn.MinPool2d(2)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return minimum(self._regions())


class MinPool1d(MinPool, Sequences, init=False):
    """Min pooling for input of shape `(*batch, length, channels)`."""


class MinPool2d(MinPool, init=False):
    """Min pooling for input of shape `(*batch, height, width, channels)`."""


class MinPool3d(MinPool, init=False):
    """Min pooling for input of shape `(*batch, depth, height, width, channels)`."""


class SumPool(PlainWindowLayer, init=False):
    """Sum pooling: `sum_pool` as a layer.

    Each output is the sum of a sliding window.

    >>> poolnn.SumPool2d(2)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    def _build(self) -> Pooling[Array]:
        return total(self._regions())


class SumPool1d(SumPool, Sequences, init=False):
    """Sum pooling for input of shape `(*batch, length, channels)`."""


class SumPool2d(SumPool, init=False):
    """Sum pooling for input of shape `(*batch, height, width, channels)`."""


class SumPool3d(SumPool, init=False):
    """Sum pooling for input of shape `(*batch, depth, height, width, channels)`."""


class AvgPool(AvgInterface, WindowLayer, init=False):
    """Average pooling: `avg_pool` as a layer.

    Each output is the average of a sliding window. Padding does not count unless
    `count_include_pad` or `border` is set.

    >>> poolnn.AvgPool2d(2, padding=1, count_include_pad=True)(jnp.ones((8, 12, 12, 16))).shape
    (8, 7, 7, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size,
            stride: Size | None = None,
            pad_mode: PadModeName = "valid",
            *,
            padding: Padding = 0,
            dilation: Size = 1,
            ceil_mode: CeilMode = False,
            border: BorderName | None = None,
            count_include_pad: bool = False,
            divisor: float | None = None,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            implementation: Implementation | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return average(self._regions(), self.count_include_pad, self.divisor)


class AvgPool1d(AvgPool, Sequences, init=False):
    """Average pooling for input of shape `(*batch, length, channels)`."""


class AvgPool2d(AvgPool, init=False):
    """Average pooling for input of shape `(*batch, height, width, channels)`."""


class AvgPool3d(AvgPool, init=False):
    """Average pooling for input of shape `(*batch, depth, height, width, channels)`."""


class LpPool(LpInterface, WindowLayer, init=False):
    """Lp pooling: `lp_pool` as a layer.

    Each output is the norm `sum(abs(x) ** p) ** (1 / p)` of a sliding window.

    >>> poolnn.LpPool2d(2, p=3)(jnp.ones((8, 12, 12, 16))).shape
    (8, 6, 6, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size,
            stride: Size | None = None,
            pad_mode: PadModeName = "valid",
            *,
            padding: Padding = 0,
            dilation: Size = 1,
            ceil_mode: CeilMode = False,
            border: BorderName | None = None,
            p: float = 2.0,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            implementation: Implementation | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[Array]:
        return norm(self._regions(), self.p)


class LpPool1d(LpPool, Sequences, init=False):
    """Lp pooling for input of shape `(*batch, length, channels)`."""


class LpPool2d(LpPool, init=False):
    """Lp pooling for input of shape `(*batch, height, width, channels)`."""


class LpPool3d(LpPool, init=False):
    """Lp pooling for input of shape `(*batch, depth, height, width, channels)`."""


class MaxPoolWithArgmax(ArgmaxInterface, WindowLayer, init=False):
    """Max pooling with indices: `max_pool_with_argmax` as a layer.

    This is PyTorch's `return_indices=True`. `MaxUnpool` puts the values back at their indices.

    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(jnp.ones((8, 12, 12, 16)))
    >>> values.shape, indices.shape
    ((8, 6, 6, 16), (8, 6, 6, 16))
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            kernel_size: Size,
            stride: Size | None = None,
            pad_mode: PadModeName = "valid",
            *,
            padding: Padding = 0,
            dilation: Size = 1,
            ceil_mode: CeilMode = False,
            border: BorderName | None = None,
            index_mode: WindowIndexMode = "plane",
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            implementation: Implementation | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Pooling[MaxWithIndices]:
        return argmax(self._regions(), self.index_mode)


class MaxPoolWithArgmax1d(MaxPoolWithArgmax, Sequences, init=False):
    """Max pooling with indices for input of shape `(*batch, length, channels)`."""


class MaxPoolWithArgmax2d(MaxPoolWithArgmax, init=False):
    """Max pooling with indices for input of shape `(*batch, height, width, channels)`."""


class MaxPoolWithArgmax3d(MaxPoolWithArgmax, init=False):
    """Max pooling with indices for input of shape `(*batch, depth, height, width, channels)`."""
