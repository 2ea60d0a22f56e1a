"""Where the windows of one call lie. This is all that a lowering knows of the options."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeGuard


def ceil_div(a: Any, b: int) -> Any:
    return -(-a // b)


@dataclass(frozen=True)
class Slide:
    """`count` evenly spaced windows along axis `dim` of an array, which has `size` cells.

    Tap `t` of window `w` reads position `w * stride + t * dilation - before`. `after` is only the
    padding that was asked for: the last window may overhang it, or stop short of it.
    """

    dim: int
    size: int
    count: int
    kernel: int
    stride: int
    dilation: int = 1
    before: int = 0
    after: int = 0

    @classmethod
    def tiling(cls, dim: int, size: int, count: int) -> "Slide":
        """`count` windows side by side, of the size that comes nearest to covering the axis."""
        kernel = max(round(size / max(count, 1)), 1)
        return cls(dim, size, count, kernel, stride=kernel)

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def length(self) -> int:
        """Cells from the start of the first window to the end of the last."""
        return (self.count - 1) * self.stride + self.extent

    @property
    def padded(self) -> bool:
        """Whether any tap falls outside the input."""
        return self.before > 0 or self.length - self.before > self.size

    @property
    def reach(self) -> int:
        """How many windows a cell has to ask, at most, whether they cover it."""
        return min(self.kernel, ceil_div(self.extent, self.stride))

    def position(self, window: Any, tap: Any) -> Any:
        return window * self.stride + tap * self.dilation - self.before

    def trimmed(self) -> "Slide":
        """The same pooling without the taps that only ever read padding, so work is bounded."""
        stride = max(min(self.stride, self.size + self.before), 1)
        last_start = (self.count - 1) * stride - self.before
        first = min(max(ceil_div(-last_start, self.dilation), 0), self.kernel - 1)
        stop = min(ceil_div(self.size + self.before, self.dilation), self.kernel)
        axis = replace(
            self, kernel=max(stop - first, 1), before=self.before - first * self.dilation
        )
        if self.count == 1:  # One window has no stride, so take one that overlaps nothing.
            stride = axis.extent
        return replace(axis, stride=stride)


@dataclass(frozen=True)
class Bins:
    """`count` adaptive bins along axis `dim`, which differ in length or spacing."""

    dim: int
    size: int
    count: int

    @property
    def kernel(self) -> int:
        """The length of the longest bin."""
        latest_start = self.count - math.gcd(self.size, self.count)
        return ceil_div(latest_start + self.size, self.count)

    @property
    def reach(self) -> int:
        return self.transposed().kernel

    def transposed(self) -> "Bins":
        """The bins that cover each cell are themselves a bin, with the two sizes swapped."""
        return Bins(self.dim, self.count, self.size)

    def trimmed(self) -> "Bins":
        return self


Axis: TypeAlias = Slide | Bins
Axes: TypeAlias = tuple[Axis, ...]


def all_slide(axes: Axes) -> TypeGuard[tuple[Slide, ...]]:
    return all(isinstance(axis, Slide) for axis in axes)


def cells(axes: Iterable[Axis]) -> int:
    """The number of cells in a window."""
    return math.prod(axis.kernel for axis in axes)


@dataclass(frozen=True)
class Plan:
    """One pooling call on one input shape. It is hashable, and so keys the compiled program."""

    axes: Axes
    channel: int
    keepdims: bool = True
    reduce_window: bool = False

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(axis.dim for axis in self.axes)

    def flat_dims(self, mode: str) -> range:
        """The axes over which an index into a "plane", a "sample" or the whole "tensor" is flat."""
        dims = self.dims if mode == "plane" else (*self.dims, self.channel)
        return range(0 if mode == "tensor" else min(dims), max(dims) + 1)

    @property
    def trimmed(self) -> Axes:
        return tuple(axis.trimmed() for axis in self.axes)
