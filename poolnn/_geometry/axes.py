"""The windows along one pooled axis."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeGuard

import numpy as np
from jax.core import max_dim

from poolnn._geometry.borders import Border
from poolnn._geometry.sizes import IntArray, Ints, ceil_div, is_fixed, place_values


@dataclass(frozen=True)
class _Pooled:
    """Axis `dim` of an array, whose `size` cells are pooled into `count`.

    Cells are numbered within their window. Tap 0 adds `first` to that, and each next tap `span`.
    """

    dim: int
    size: int
    count: int
    first: int = field(default=0, kw_only=True)
    span: int = field(default=1, kw_only=True)

    def number(self, tap: Ints) -> Ints:
        """This axis's share of a cell's row-major number in the whole window."""
        return self.first + tap * self.span


@dataclass(frozen=True)
class Windows(_Pooled):
    """Evenly spaced windows of `kernel` taps.

    `after` is only the padding that was asked for: the last window may overhang it, or stop short.
    With a `border`, that padding holds copies of cells. `weights` are those of the taps in a sum.
    """

    kernel: int
    stride: int
    dilation: int = 1
    before: int = 0
    after: int = 0
    border: Border | None = field(default=None, kw_only=True)
    weights: tuple[float, ...] = field(default=(), kw_only=True)

    @classmethod
    def tiling(cls, dim: int, size: int, count: int) -> "Windows":
        """`count` windows side by side, of the size that comes nearest to covering the axis."""
        kernel = max(round(size / max(count, 1)), 1) if is_fixed(size, count) else 1
        return cls(dim, size, count, kernel, stride=kernel)

    def position(self, window: Ints, tap: Ints | int) -> Ints:
        return window * self.stride + tap * self.dilation - self.before

    def taps_before(self, window: IntArray, bound: int) -> IntArray:
        """How many of each window's taps lie before position `bound`."""
        return ceil_div(bound - self.position(window, 0), self.dilation).clip(0, self.kernel)

    def source(self, position: IntArray) -> IntArray:
        """The cell that lies at each position, or is copied there."""
        return self.border.source(position, self.size) if self.border else position

    def extended(self) -> "Windows":
        """The same windows on an input to which its border has been joined."""
        if not self.border:
            return self
        size = self.before + self.size + self.after
        return replace(self, size=size, before=0, after=0, border=None)

    def border_taps(self) -> list[tuple[int, int, int]]:
        """Each window and tap that reads the border, and the cell whose copy it finds there."""
        if not self.border:
            return []
        found = []
        for position in (*range(-self.before, 0), *range(self.size, self.size + self.after)):
            for tap in range(self.kernel):
                window, between = divmod(position - self.position(0, tap), self.stride)
                if not between and 0 <= window < self.count:
                    found.append((window, tap, int(self.source(np.array(position)))))
        return found

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def length(self) -> int:
        """Cells from the start of the first window to the end of the last."""
        return (self.count - 1) * self.stride + self.extent

    @property
    def past_end(self) -> int:
        """How far the last window reaches beyond the input. It is negative if that stops short."""
        return self.length - self.before - self.size

    @property
    def padding(self) -> tuple[int, int]:
        """What to put before and after the input, so that every window fits."""
        return self.before, max(self.past_end, 0)

    @property
    def exact_stride(self) -> int:
        """The stride, but for a lone window one so long that no second window fits."""
        return max(1 - self.past_end, 1) if self.count == 1 else self.stride

    @property
    def footprint(self) -> int:
        """Cells in a copy of the axis that is padded to hold every window and every stride."""
        return max(self.length, self.count * self.stride)

    @property
    def padded(self) -> bool:
        """Whether any tap falls outside the input."""
        return self.before > 0 or self.past_end > 0

    @property
    def reach(self) -> int:
        """How many windows, at most, have a tap in any one stride's worth of cells."""
        return min(self.kernel, ceil_div(self.extent, self.stride))

    @property
    def overlap(self) -> float:
        """How many windows cover a cell, on average."""
        return self.kernel / self.stride

    @property
    def period(self) -> int:
        """Two windows that share a cell read it through taps a multiple of this apart."""
        return self.stride // math.gcd(self.stride, self.dilation)

    @property
    def live(self) -> range:
        """The windows that overlap the input. If none does, one of the others."""
        first = max(ceil_div(self.before - self.extent + 1, self.stride), 0)
        first = min(first, self.count - 1)
        stop = min(ceil_div(self.size + self.before, self.stride), self.count)
        return range(first, max(stop, first + 1))

    def transposed(self) -> "Windows":
        """At stride 1: windows over the outputs, each holding those that read one cell."""
        before = self.extent - 1 - self.before
        return replace(self, size=self.count, count=self.size, before=before, after=0)

    def trimmed(self) -> "Windows":
        """The same pooling without the taps that only ever read padding, so work is bounded."""
        if self.border:
            plain = self.extended().trimmed()
            return replace(self, kernel=plain.kernel, stride=plain.stride)
        if self.weights:
            return replace(self, stride=self.extent) if self.count == 1 else self
        stride = max(min(self.stride, self.size + self.before), 1)
        last_start = (self.count - 1) * stride - self.before
        first = min(max(ceil_div(-last_start, self.dilation), 0), self.kernel - 1)
        stop = min(ceil_div(self.size + self.before, self.dilation), self.kernel)
        before = self.before - first * self.dilation
        axis = replace(self, kernel=max(stop - first, 1), before=before)
        if self.count == 1:  # One window has no stride, so take one that overlaps nothing.
            stride = axis.extent
        return replace(axis, stride=stride)

    def __str__(self) -> str:
        window = f"k{self.kernel} s{self.stride}" + f" d{self.dilation}" * (self.dilation > 1)
        start = f" from {-self.before}" * bool(self.before)
        notes = f" {self.border}" * bool(self.border) + " weighted" * bool(self.weights)
        return f"axis {self.dim} {self.size}->{self.count} {window}{start}{notes}"


@dataclass(frozen=True)
class Bins(_Pooled):
    """Adaptive bins, which differ in length or spacing."""

    @property
    def kernel(self) -> int:
        """The length of the longest bin."""
        latest_start = self.count - math.gcd(self.size, self.count)
        return ceil_div(latest_start + self.size, self.count)

    @property
    def footprint(self) -> int:
        return self.size

    @property
    def padded(self) -> bool:
        """A short bin lacks its last tap."""
        return True

    @property
    def reach(self) -> int:
        return self.transposed().kernel

    @property
    def overlap(self) -> float:
        return self.reach

    def transposed(self) -> "Bins":
        """The bins that cover each cell are themselves a bin, with the two sizes swapped."""
        return Bins(self.dim, self.count, self.size)

    def trimmed(self) -> "Bins":
        return self

    def __str__(self) -> str:
        return f"axis {self.dim} {self.size}->{self.count} bins"


@dataclass(frozen=True)
class Pieces(Bins):
    """`bins` cut into pieces of `length` cells. Each bin has equally many pieces."""

    bins: Bins
    length: int

    @property
    def kernel(self) -> int:
        return self.length

    def __str__(self) -> str:
        return f"{self.bins} in pieces of {self.length}"


Axis: TypeAlias = Windows | Bins
Axes: TypeAlias = tuple[Axis, ...]  # in the array's order, adjacent or not


def is_irregular(axis: Axis) -> TypeGuard[Windows]:
    """Whether these are windows with a border or weights."""
    return isinstance(axis, Windows) and bool(axis.border or axis.weights)


def all_windows(axes: Axes) -> TypeGuard[tuple[Windows, ...]]:
    """Whether `reduce_window` could express these."""
    return all(isinstance(axis, Windows) and not is_irregular(axis) for axis in axes)


def whole(dims: Iterable[int], shape: Sequence[int]) -> Axes:
    """One bin on each of these axes."""
    return tuple(Bins(dim, shape[dim], 1) for dim in dims)


def in_array_order(axes: Iterable[Axis]) -> Axes:
    return tuple(sorted(axes, key=lambda axis: axis.dim))


def cells(axes: Iterable[Axis]) -> int:
    """The number of cells in a window."""
    return math.prod(axis.kernel for axis in axes)


def numbered(axes: Sequence[Axis], unit: int = 1) -> Axes:
    """Number the window's cells row-major over `axes` as listed, in steps of `unit`."""
    spans = place_values([axis.kernel for axis in axes])
    return tuple(replace(axis, span=span * unit) for axis, span in zip(axes, spans, strict=True))


def pooled_shape(shape: Sequence[int], axes: Axes) -> tuple[int, ...]:
    counts = {axis.dim: axis.count for axis in axes}
    return tuple(counts.get(dim, size) for dim, size in enumerate(shape))


def unpooled_shape(shape: Sequence[int], axes: Axes) -> tuple[int, ...]:
    sizes = {axis.dim: axis.size for axis in axes}
    return tuple(sizes.get(dim, size) for dim, size in enumerate(shape))


@dataclass(frozen=True)
class SymbolicWindows(Windows):
    """Windows on an axis of symbolic size. `count` may turn out to be 0.

    The last window may reach up to `overhang` cells beyond the padding.
    """

    overhang: int = 0

    @property
    def padding(self) -> tuple[int, int]:
        return self.before, self.after + self.overhang

    @property
    def exact_stride(self) -> int:
        return self.stride

    def trimmed(self) -> "SymbolicWindows":
        return self

    def fitted(self) -> Windows:
        """At least one window, on a copy that is padded or cut to hold just the windows.

        Every difference between its sizes is a plain int, so it pools as a fixed axis does.
        """
        count = max_dim(self.count, 1)
        size = (count - 1) * self.stride + self.extent
        window = self.kernel, self.stride, self.dilation
        plain = Windows(self.dim, size, count, *window, first=self.first, span=self.span)
        return replace(plain, weights=self.weights)


@dataclass(frozen=True)
class SymbolicWhole(Windows):
    """One window over an axis of symbolic size, so that its kernel is a symbol too."""

    def trimmed(self) -> "SymbolicWhole":
        return self
