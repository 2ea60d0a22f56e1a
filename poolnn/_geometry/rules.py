"""How many windows fit on an axis, and where they start: padding modes and rounding."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

from poolnn._geometry.axes import Windows, ceil_div


class PadMode(StrEnum):
    VALID = "valid"
    SAME = "same"
    SAME_UPPER = "same_upper"
    SAME_LOWER = "same_lower"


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

    def count(self, size: Any, minimum: Callable[[Any, Any], Any] = min) -> Any:
        """The number of windows, which may be below 1. For an array, pass its `minimum`."""
        if self.pad_mode is not PadMode.VALID:
            return ceil_div(size, self.stride)
        before, after = self.padding
        slack = size + before + after - self.extent
        if self.rounding is Rounding.FLOOR:
            return slack // self.stride + 1
        last = ceil_div(slack, self.stride)
        if self.rounding is Rounding.COVER_ALL:
            return last + 1
        # Padding is below the extent, so only the last window can start past the input.
        starts_inside = ceil_div(before + size, self.stride)
        return minimum(last + 1, starts_inside)

    def place(self, dim: int, size: int) -> Windows:
        count = self.count(size)
        before, after = self.padding
        if self.pad_mode is not PadMode.VALID:
            total = max((count - 1) * self.stride + self.extent - size, 0)
            before = ceil_div(total, 2) if self.pad_mode is PadMode.SAME_LOWER else total // 2
            after = total - before
        return Windows(dim, size, count, self.kernel, self.stride, self.dilation, before, after)
