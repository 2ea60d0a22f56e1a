"""What the interfaces of all layers share."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from poolnn._options.check import Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.regions import Regions, Shape
from poolnn._options.spellings import DataFormat


class Interface:
    """A layer as its users see it. Its dataclass fields are its options."""

    def _set_options(self, arguments: Mapping[str, Any]) -> None:
        """Check and keep a constructor's arguments. Linen writes its own constructors instead."""
        raise NotImplementedError

    def _as_linen(self) -> Any:
        """The linen layer with the same options."""
        raise NotImplementedError

    def _build(self) -> Any:
        """Check the options, and return what computes the layer."""
        raise NotImplementedError

    def _for_call(self) -> Any:
        """`_build`, with the present value of an option that is learned."""
        return self._build()


@dataclass(init=False, eq=False, repr=False)
class AxesInterface(Interface):
    """A layer over any axes."""

    _: KW_ONLY
    data_format: DataFormat | None = None
    spatial_dims: int | None = None
    axis: Size | None = None


class PoolingInterface(AxesInterface):
    """A layer that pools."""

    def output_shape(self, input_shape: Sequence[int | None]) -> Shape:
        """Find the shape of the output without computing it.

        >>> poolnn.MaxPool2d(3, 2, "same").output_shape((None, 28, 28, 16))
        (None, 14, 14, 16)

        Args:
            input_shape: The shape of the input. None stands for a size that is not known.
        """
        return self._regions().output_shape(input_shape)

    def _regions(self) -> Regions:
        return self._build().regions


class TakesMask(PoolingInterface):
    """A layer that is called with an input and, optionally, a mask."""

    @explains_keywords
    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
            mask: Booleans or integers that are True, or above 0, for the elements that count. It
                has the shape of `x`, with or without the channel axis, and any size may be 1. An
                output for which no element counts is 0.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        return self._for_call()(x, mask)


def as_linen(layer: object) -> Any:
    """The linen form of any poolnn layer. Anything else is returned for the caller to refuse."""
    return layer._as_linen() if isinstance(layer, Interface) else layer
