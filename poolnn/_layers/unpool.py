"""Layers that unpool."""

from typing import TYPE_CHECKING, Any

from poolnn._layers.interfaces.sized import UnpoolInterface
from poolnn._layers.linen import AxesLayer
from poolnn._ops.unpool.api import Unpooling
from poolnn._options.check import Size
from poolnn._options.spellings import DataFormat, Duplicates, FlatIndexMode


class MaxUnpool(UnpoolInterface, AxesLayer, init=False):
    """Max unpooling: `max_unpool` as a layer.

    It puts each value at its index in an array of zeros.

    >>> x = jnp.ones((8, 12, 12, 16))
    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(x)
    >>> poolnn.MaxUnpool2d()(values, indices, x.shape).shape
    (8, 12, 12, 16)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            index_mode: FlatIndexMode = "plane",
            duplicates: Duplicates = "overwrite",
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> Unpooling:
        return Unpooling.parse(self._layout(), self.index_mode, self.duplicates)


class MaxUnpool1d(MaxUnpool, init=False):
    """Max unpooling for input of shape `(*batch, length, channels)`."""


class MaxUnpool2d(MaxUnpool, init=False):
    """Max unpooling for input of shape `(*batch, height, width, channels)`."""


class MaxUnpool3d(MaxUnpool, init=False):
    """Max unpooling for input of shape `(*batch, depth, height, width, channels)`."""
