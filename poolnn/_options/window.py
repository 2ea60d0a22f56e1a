"""The checks of the options of sliding windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from poolnn._geometry.axes import Windows
from poolnn._geometry.borders import Border
from poolnn._geometry.plan import Plan
from poolnn._geometry.rules import PadMode, Rounding, WindowRule
from poolnn._geometry.sizes import is_fixed, surely_at_most
from poolnn._options.check import (
    MAX_SIZE,
    Check,
    Int,
    PerAxis,
    is_int,
    is_sequence,
    per_axis,
    shown,
)
from poolnn._options.keywords import average_hint
from poolnn._options.layout import Layout
from poolnn._options.regions import Regions

Padding: TypeAlias = Int | Sequence[Int | Sequence[Int]]

MAX_CELLS = 2**31 - 1

_BORDERS = {str(border): border for border in Border}
_BORDERS |= {"replicate": Border.EDGE, "circular": Border.WRAP}
_ONE_MODE = (
    "One pad_mode holds for all axes. To pad only some of them, leave it out and give each axis's "
    "amounts, as in padding=((1, 1), (0, 0))."
)


@dataclass(frozen=True)
class WindowRegions(Regions):
    """Checked window options."""

    kernel: PerAxis[int]
    stride: PerAxis[int]
    dilation: PerAxis[int]
    padding: PerAxis[PerAxis[int]]
    pad_mode: PadMode
    rounding: Rounding
    border: Border | None
    native: bool
    centred: bool = False  # Whether to ignore `padding`, and pad by `kernel - 1` in two halves.

    @classmethod
    def parse(
        cls,
        layout: Layout,
        kernel_size: object,
        stride: object,
        pad_mode: object = "valid",
        padding: object = 0,
        dilation: object = 1,
        ceil_mode: object = False,
        border: object = None,
        implementation: object = None,
    ) -> "WindowRegions":
        check = layout.check
        kernel = check.size("kernel_size", kernel_size)
        steps = kernel if stride is None else check.size("stride", stride)
        gaps = check.size("dilation", dilation)
        if implementation is not None:
            hint = "None is the default."
            check.choice("implementation", implementation, ["reduce_window"], hint)
        regions = cls(
            layout.with_sizes(kernel_size=kernel, stride=steps, dilation=gaps),
            kernel,
            steps,
            gaps,
            _parse_padding(check, padding),
            _parse_pad_mode(check, pad_mode),
            _parse_ceil_mode(check, ceil_mode),
            _parse_border(check, border),
            native=implementation is not None,
        )
        # Raise errors now, and not at the first call. If the rank is unknown, go by `padding`.
        regions.rules(regions.layout.rank or len(per_axis(regions.padding, 1)))
        return regions

    def rules(self, rank: int) -> list[WindowRule]:
        """Give each axis its options, and check the rules that join several of them."""
        check, padding = self.layout.check, per_axis(self.padding, rank)
        if self.centred:
            padding = tuple(((k - 1) // 2, k // 2) for k in per_axis(self.kernel, rank))
        if len(padding) != rank:
            is_pair = rank == 1 and len(padding) == 2 and all(map(is_int, padding))
            hint = f"For uneven padding of one axis, write padding={shown((padding,))}." * is_pair
            rule = f"have one entry for each axis of {rank}-D pooling"
            raise check.bad_value("padding", rule, padding, hint)
        sizes = (per_axis(size, rank) for size in (self.kernel, self.stride, self.dilation))
        axes = [
            WindowRule(kernel, stride, dilation, per_axis(amounts, 2), self.pad_mode, self.rounding)
            for kernel, stride, dilation, amounts in zip(*sizes, padding, strict=True)
        ]
        for axis in axes:
            if axis.extent > MAX_SIZE:
                rule = f"keep the window's extent within the limit of {MAX_SIZE:,}"
                got = self.kernel, self.dilation
                raise check.bad_value("kernel_size and dilation", rule, got)
            if any(axis.padding) and self.pad_mode is not PadMode.VALID:
                rule = f"be 0 with pad_mode='{self.pad_mode}'"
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
        fixed = [axis for axis in plan.axes if is_fixed(axis.size)]
        counts = tuple(axis.count for axis in fixed)
        if math.prod(counts) > max(MAX_CELLS, 2 * math.prod(axis.size for axis in fixed)):
            rule = f"not grow the output, here {counts}, past the limit of {MAX_CELLS:,} cells"
            raise self.layout.check.bad_value("padding", rule, self.padding)
        return replace(plan, sliding=True, native=self.native, zeros=self.border is Border.ZEROS)

    def _count_for_any_size(self, index: int, rank: int) -> int | None:
        self.rules(rank)  # Bad padding is an error even where no size is known.
        return None

    def _axis(self, dim: int, size: int, index: int, rank: int) -> Windows:
        axis = self.rules(rank)[index].place(dim, size)
        if surely_at_most(axis.count, 0):
            window = (
                f"a window of extent {axis.extent} (kernel_size={axis.kernel}, "
                f"dilation={axis.dilation}, padding={(axis.before, axis.after)})"
            )
            raise self.layout.check.bad_value(
                f"the size of axis {dim}", f"fit {window}", size, self.layout.reading
            )
        if self.border is None or (axis.before, axis.after) == (0, 0):
            return axis
        if size == 0:
            raise self.layout.check.bad_value(f"the size of axis {dim}", "be at least 1", size)
        return axis if self.border is Border.ZEROS else replace(axis, border=self.border)


def _parse_padding(check: Check, padding: object) -> PerAxis[PerAxis[int]]:
    rule = "be an int, an int per axis, or a (before, after) pair per axis"
    if isinstance(padding, str):
        if padding.lower() in _BORDERS:
            raise check.bad_type("padding", rule, padding, _border_hint(padding))
        mode = padding.lower() if padding.lower() in list(PadMode) else "same"
        hint = (
            f"Write pad_mode={mode!r}, and mind that stride defaults to kernel_size: "
            f"pass stride=1 for Flax's default.{average_hint(check.owner)}"
        )
        raise check.bad_type("padding", rule, padding, hint)
    if is_int(padding):
        return int(padding)
    if not is_sequence(padding):
        raise check.bad_type("padding", rule, padding)
    check.entries("padding", padding)
    if not all(is_int(n) or (is_sequence(n) and all(map(is_int, n))) for n in padding):
        raise check.bad_type("padding", rule, padding, _ONE_MODE * _names_modes(padding))
    if any(is_sequence(n) and len(n) != 2 for n in padding):
        raise check.bad_value("padding", rule, padding)
    return tuple(tuple(map(int, n)) if is_sequence(n) else int(n) for n in padding)


def _parse_pad_mode(check: Check, pad_mode: object) -> PadMode:
    hint = ""
    if _names_modes(pad_mode):
        hint = _ONE_MODE
    elif is_int(pad_mode) or is_sequence(pad_mode):
        hint = f"To pad by an amount, write padding={shown(pad_mode)} as a keyword."
        hint += average_hint(check.owner)
    elif isinstance(pad_mode, str) and pad_mode.lower() in _BORDERS:
        hint = _border_hint(pad_mode)
    return check.choice("pad_mode", pad_mode, list(PadMode), hint)


def _names_modes(value: object) -> bool:
    return is_sequence(value) and any(isinstance(entry, str) for entry in value)


def _border_hint(border: str) -> str:
    return f"To say what padding holds, write border={border.lower()!r}, with pad_mode or padding."


def _parse_border(check: Check, border: object) -> Border | None:
    if border is None:
        return None
    others = {"constant": "zeros", "nearest": "edge", "mirror": "reflect"}
    meant = others.get(border.lower()) if isinstance(border, str) else None
    hint = f"For {border!r}, write border={meant!r}." if meant else ""
    return _BORDERS[check.choice("border", border, _BORDERS, hint)]


def _parse_ceil_mode(check: Check, ceil_mode: object) -> Rounding:
    if isinstance(ceil_mode, bool | np.bool_):
        return Rounding.CEIL if ceil_mode else Rounding.FLOOR
    rule = "be False, True or 'cover_all'"
    if not isinstance(ceil_mode, str):
        raise check.bad_type("ceil_mode", rule, ceil_mode)
    if ceil_mode.lower() != "cover_all":
        raise check.bad_value("ceil_mode", rule, ceil_mode)
    return Rounding.COVER_ALL
