"""One call's geometry. This is all that a lowering knows of the options."""

import functools
from dataclasses import dataclass, replace
from enum import StrEnum

from poolnn._geometry.axes import Axes, Windows, numbered


class IndexMode(StrEnum):
    """What an index is flat over."""

    WINDOW = "window"
    PLANE = "plane"
    SAMPLE = "sample"
    TENSOR = "tensor"  # ONNX's


@dataclass(frozen=True)
class Plan:
    """One pooling call on one input shape. It is hashable, and so keys the compiled program.

    Attributes:
        channel: The channel axis, if there is one.
        sliding: Whether the axes hold sliding windows, and not bins.
        native: Whether to take the TPU's form on any device.
        zeros: Whether the padding holds zeros.
        mapped: How many axes `vmap` has put in front.
        narrow: Whether the result is rounded to 16 bits or fewer.
        raw: Whether the input is pooled as it lies in memory, with no mask or conversion first.
        flat: Whether the pooled axes are first merged into one, in the place of the first.
        name: The public function's name, for profiles and HLO dumps.
    """

    axes: Axes
    channel: int | None = None
    keepdims: bool = True
    sliding: bool = False
    native: bool = False
    zeros: bool = False
    mapped: int = 0
    narrow: bool = False
    raw: bool = False
    flat: bool = False
    name: str = "pool"

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(axis.dim for axis in self.axes)

    @property
    def dropped(self) -> tuple[int, ...]:
        """The pooled axes that the result does not have."""
        if self.flat:
            return self.dims[1:]
        return () if self.keepdims else self.dims

    @property
    def is_global(self) -> bool:
        return not self.sliding and all(axis.count == 1 for axis in self.axes)

    def flat_dims(self, mode: IndexMode, ndim: int) -> tuple[int, ...]:
        """The axes of the array over which an index is flat."""
        if mode is IndexMode.TENSOR:
            return tuple(range(self.mapped, ndim))
        if mode is IndexMode.SAMPLE and self.channel is not None:
            return tuple(sorted((*self.dims, self.channel)))
        return self.dims

    def batched(self) -> "Plan":
        """The same call on an array that has gained an axis in front."""
        channel = None if self.channel is None else self.channel + 1
        axes = tuple(replace(axis, dim=axis.dim + 1) for axis in self.axes)
        return replace(self, axes=axes, channel=channel, mapped=self.mapped + 1)

    @functools.cached_property
    def trimmed(self) -> Axes:
        """The windows that are in fact read. A winner is a cell's number in one of these."""
        return numbered([axis.trimmed() for axis in self.axes])


def only_windows(axes: Axes) -> tuple[Windows, ...]:
    """`axes`, for a caller who knows that none of them has adaptive bins."""
    windows = tuple(axis for axis in axes if isinstance(axis, Windows))
    assert len(windows) == len(axes)
    return windows
