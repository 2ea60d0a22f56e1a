"""How many windows fit on an axis, and where they start: padding modes and rounding."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from jax import lax

from poolnn._geometry.axes import SymbolicWindows, Windows
from poolnn._geometry.sizes import Ints, ceil_div, is_fixed


class PadMode(StrEnum):
    VALID = "valid"
    SAME = "same"
    SAME_UPPER = "same_upper"
    SAME_LOWER = "same_lower"
    CAUSAL = "causal"


class Rounding(Enum):
    """What becomes of a last window that does not fit."""

    FLOOR = auto()  # It is dropped.
    CEIL = auto()  # It is kept if it starts before the input's end.
    COVER_ALL = auto()  # It is kept.


@dataclass(frozen=True)
class WindowRule:
    """The options of a window along one axis of any size."""

    kernel: int
    stride: int
    dilation: int
    padding: tuple[int, int]
    pad_mode: PadMode
    rounding: Rounding

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window may reach beyond the padding."""
        if self.rounding is Rounding.FLOOR or self.pad_mode is not PadMode.VALID:
            return 0
        if self.rounding is Rounding.COVER_ALL:
            return self.stride - 1
        return min(self.stride - 1, self.extent - 1 - self.padding[1])

    @property
    def least_size(self) -> int:
        """The size at which there is one window. Each further stride adds one."""
        if self.pad_mode is not PadMode.VALID:
            return 1
        return self.extent - sum(self.padding) - self.overhang

    def count(self, size: Ints) -> Ints:
        """The number of windows, which may be below 1."""
        if self.pad_mode is not PadMode.VALID:
            return ceil_div(size, self.stride)
        return (size + sum(self.padding) + self.overhang - self.extent) // self.stride + 1

    def place(self, dim: int, size: int) -> Windows:
        # With other formulas than its own, JAX could not prove a symbolic count equal to a
        # convolution's.
        window = [size], [self.extent], [self.stride]
        before, after = self.padding
        if self.pad_mode is PadMode.CAUSAL:
            before = self.extent - 1
        elif self.pad_mode is not PadMode.VALID:
            mode = "SAME_LOWER" if self.pad_mode is PadMode.SAME_LOWER else "SAME"
            ((before, after),) = lax.padtype_to_pads(*window, mode)
        options = self.kernel, self.stride, self.dilation, before, after
        if is_fixed(size):
            return Windows(dim, size, self.count(size), *options)
        (count,) = lax.reduce_window_shape_tuple(*window, [(before, after + self.overhang)])
        return SymbolicWindows(dim, size, count, *options, self.overhang)
