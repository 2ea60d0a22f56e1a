"""Sliding windows: their options, padding and output sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from poolnn._geometry.arguments import MAX_SIZE, Check, Int, is_int, is_sequence, per_axis
from poolnn._geometry.layout import Layout
from poolnn._geometry.plan import Plan, Slide, ceil_div
from poolnn._geometry.regions import Regions

Padding: TypeAlias = Int | Sequence[Int | Sequence[Int]]

MAX_CELLS = 2**31 - 1
_PAD_MODES = ("valid", "same", "same_upper", "same_lower")


@dataclass(frozen=True)
class Sliding:
    """The options of a window along one axis."""

    kernel: int
    stride: int
    dilation: int
    padding: tuple[int, int]
    pad_mode: str
    ceil_mode: bool | str

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def count(self, size: Any, minimum: Callable[[Any, Any], Any] = min) -> Any:
        """The number of windows, which may be below 1. For an array, pass its `minimum`."""
        if self.pad_mode != "valid":
            return ceil_div(size, self.stride)
        before, after = self.padding
        slack = size + before + after - self.extent
        if not self.ceil_mode:
            return slack // self.stride + 1
        last = ceil_div(slack, self.stride)
        if self.ceil_mode == "cover_all":
            return last + 1
        # Padding is below the extent, so only the last window can start past the input.
        starts_inside = ceil_div(before + size, self.stride)
        return minimum(last + 1, starts_inside)

    def slide(self, dim: int, size: int) -> Slide:
        count = self.count(size)
        before, after = self.padding
        if self.pad_mode != "valid":
            total = max((count - 1) * self.stride + self.extent - size, 0)
            before = ceil_div(total, 2) if self.pad_mode == "same_lower" else total // 2
            after = total - before
        return Slide(dim, size, count, self.kernel, self.stride, self.dilation, before, after)


@dataclass(frozen=True)
class Window(Regions):
    """Checked window options. Each size is an int for all axes, or a tuple with one for each."""

    kernel: Any
    stride: Any
    dilation: Any
    padding: Any
    pad_mode: str
    ceil_mode: bool | str
    reduce_window: bool

    @classmethod
    def parse(
        cls,
        layout: Layout,
        kernel_size: object,
        stride: object,
        pad_mode: object,
        padding: object,
        dilation: object,
        ceil_mode: object,
        implementation: object,
    ) -> "Window":
        check = layout.check
        kernel = check.size("kernel_size", kernel_size)
        stride = kernel if stride is None else check.size("stride", stride)
        dilation = check.size("dilation", dilation)
        if implementation is not None:
            check.choice(
                "implementation", implementation, ["reduce_window"], "None is the default."
            )
        window = cls(
            layout.with_sizes(kernel_size=kernel, stride=stride, dilation=dilation),
            kernel,
            stride,
            dilation,
            _parse_padding(check, padding),
            _parse_pad_mode(check, pad_mode),
            _parse_ceil_mode(check, ceil_mode),
            reduce_window=implementation is not None,
        )
        # Where only the input can tell the rank, the rules can still be checked on a likely one.
        window.per_axis(window.layout.rank or len(per_axis(window.padding, 1)))
        return window

    def per_axis(self, rank: int) -> list[Sliding]:
        """Give each axis its options, and check the rules that join several of them."""
        check, padding = self.layout.check, per_axis(self.padding, rank)
        if len(padding) != rank:
            is_pair = rank == 1 and len(padding) == 2 and all(map(is_int, padding))
            hint = f"For uneven padding of one axis, write padding={(padding,)}." * is_pair
            rule = f"have one entry for each axis of {rank}-D pooling"
            raise check.bad_value("padding", rule, padding, hint)
        sizes = (per_axis(size, rank) for size in (self.kernel, self.stride, self.dilation))
        axes = [
            Sliding(kernel, stride, dilation, per_axis(amounts, 2), self.pad_mode, self.ceil_mode)
            for kernel, stride, dilation, amounts in zip(*sizes, padding, strict=True)
        ]
        for axis in axes:
            if axis.extent > MAX_SIZE:
                rule = f"keep the window's extent within the limit of {MAX_SIZE:,}"
                raise check.bad_value(
                    "kernel_size and dilation", rule, (self.kernel, self.dilation)
                )
            if any(axis.padding) and self.pad_mode != "valid":
                rule = f"be 0 with pad_mode={self.pad_mode!r}"
                hint = "Explicit padding goes with pad_mode='valid'."
                raise check.bad_value("padding", rule, self.padding, hint)
            if not all(0 <= amount < axis.extent for amount in axis.padding):
                rule = f"be at least 0 and below the window's extent of {axis.extent}"
                raise check.bad_value("padding", rule, self.padding)
        if math.prod(axis.kernel for axis in axes) > MAX_CELLS:
            rule = f"keep a window within the limit of {MAX_CELLS:,} cells"
            raise check.bad_value("kernel_size", rule, self.kernel)
        return axes

    def plan(self, shape: Sequence[int]) -> Plan:
        plan = super().plan(shape)
        counts = tuple(axis.count for axis in plan.axes)
        if math.prod(counts) > max(MAX_CELLS, 2 * math.prod(axis.size for axis in plan.axes)):
            rule = f"not grow the output, here {counts}, past the limit of {MAX_CELLS:,} cells"
            raise self.layout.check.bad_value("padding", rule, self.padding)
        return replace(plan, reduce_window=self.reduce_window)

    def _count_for_any_size(self, index: int, rank: int) -> int | None:
        self.per_axis(rank)  # Bad padding is an error even where no size is known.
        return None

    def _axis(self, dim: int, size: int, index: int, rank: int) -> Slide:
        axis = self.per_axis(rank)[index].slide(dim, size)
        if axis.count < 1:
            window = (
                f"a window of extent {axis.extent} (kernel_size={axis.kernel}, "
                f"dilation={axis.dilation}, padding={(axis.before, axis.after)})"
            )
            side = "last" if self.layout.channels_last else "first"
            hint = f"The input is read as channels {side}."
            raise self.layout.check.bad_value(
                f"the size of axis {dim}", f"fit {window}", size, hint
            )
        return axis


def _parse_padding(check: Check, padding: object) -> Any:
    rule = "be an int, an int per axis, or a (before, after) pair per axis"
    if isinstance(padding, str):
        mode = padding.lower() if padding.lower() in _PAD_MODES else "same"
        hint = (
            f"Write pad_mode={mode!r}, and mind that stride defaults to kernel_size: "
            "pass stride=1 for Flax's default."
        )
        raise check.bad_type("padding", rule, padding, hint)
    if is_int(padding):
        return int(padding)
    if not is_sequence(padding):
        raise check.bad_type("padding", rule, padding)
    if not all(is_int(n) or (is_sequence(n) and all(map(is_int, n))) for n in padding):
        raise check.bad_type("padding", rule, padding)
    if not padding or any(is_sequence(n) and len(n) != 2 for n in padding):
        raise check.bad_value("padding", rule, padding)
    return tuple(tuple(map(int, n)) if is_sequence(n) else int(n) for n in padding)


def _parse_pad_mode(check: Check, pad_mode: object) -> str:
    is_amount = is_int(pad_mode) or is_sequence(pad_mode)
    hint = f"To pad by an amount, write padding={pad_mode!r} as a keyword." * is_amount
    return check.choice("pad_mode", pad_mode, _PAD_MODES, hint)


def _parse_ceil_mode(check: Check, ceil_mode: object) -> bool | str:
    if isinstance(ceil_mode, bool | np.bool_):
        return bool(ceil_mode)
    rule = "be False, True or 'cover_all'"
    if not isinstance(ceil_mode, str):
        raise check.bad_type("ceil_mode", rule, ceil_mode)
    if ceil_mode.lower() != "cover_all":
        raise check.bad_value("ceil_mode", rule, ceil_mode)
    return "cover_all"
