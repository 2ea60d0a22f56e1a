"""The ways to divide an input among the outputs. Sliding windows are in `window.py`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

from poolnn._geometry.axes import (
    Axis,
    Bins,
    SymbolicWhole,
    SymbolicWindows,
    Windows,
    in_array_order,
    whole,
)
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._options.check import Int, PerAxis, is_int, is_sequence, is_size, per_axis
from poolnn._options.layout import Layout

OutputSize: TypeAlias = Int | Sequence[Int | None] | None
Shape: TypeAlias = tuple[int | None, ...]

_STATIC_HINT = "It sets the result's shape, so an array of one number needs int() around it."


@dataclass(frozen=True)
class Regions(ABC):
    """Checked options that say which cells each output pools."""

    prefix: ClassVar[str] = ""  # What the names of the public functions start with.
    layout: Layout

    @abstractmethod
    def _axis(self, dim: int, size: int, index: int, rank: int) -> Axis:
        """Place the regions on `dim`, which is number `index` of the `rank` pooled axes."""

    @abstractmethod
    def _count_for_any_size(self, index: int, rank: int) -> int | None:
        """The output size, if it does not depend on the input's."""

    def plan(self, shape: Sequence[int]) -> Plan:
        dims, channel = self.layout.locate(shape)
        axes = (self._axis(dim, shape[dim], index, len(dims)) for index, dim in enumerate(dims))
        return Plan(in_array_order(axes), channel)

    def output_shape(self, shape: Sequence[int | None]) -> Shape:
        check = self.layout.check
        rule = "be a tuple or list of sizes, each an int of at least 0 or None"
        if not is_sequence(shape) or any(isinstance(size, str | float) for size in shape):
            raise check.bad_type("input_shape", rule, shape)
        dims, _ = self.layout.locate(shape)
        if error := self.layout.lacks_batch(shape):
            raise error
        if not all(shape[dim] is None or is_size(shape[dim]) for dim in dims):
            raise check.bad_type("input_shape", rule, shape)
        if any(is_int(size) and size < 0 for size in shape):
            raise check.bad_value("input_shape", rule, shape)
        result = list(shape)
        for index, dim in enumerate(dims):
            if shape[dim] is None:
                result[dim] = self._count_for_any_size(index, len(dims))
            else:
                size = int(shape[dim]) if is_int(shape[dim]) else shape[dim]
                result[dim] = self._axis(dim, size, index, len(dims)).count
        return tuple(result)


@dataclass(frozen=True)
class AdaptiveRegions(Regions):
    """A given number of bins on each axis."""

    prefix = "adaptive_"
    output_size: PerAxis[int | None]

    @classmethod
    def parse(cls, layout: Layout, output_size: object) -> "AdaptiveRegions":
        size = layout.check.size("output_size", output_size, allow_none=True)
        return cls(layout.with_sizes(output_size=size), size)

    def _count_for_any_size(self, index: int, rank: int) -> int | None:
        return per_axis(self.output_size, rank)[index]

    def _axis(self, dim: int, size: int, index: int, rank: int) -> Axis:
        wanted = self._count_for_any_size(index, rank)
        if not is_fixed(size):
            if wanted not in (1, None):
                rule = "be fixed, unless output_size is 1 or None on that axis"
                raise self.layout.check.bad_type(f"the size of axis {dim}", rule, size)
            if wanted is None:
                return SymbolicWindows(dim, size, count=size, kernel=1, stride=1)
            return SymbolicWhole(dim, size, count=1, kernel=size, stride=size)
        if size < 1:
            raise self.layout.check.bad_value(f"the size of axis {dim}", "be at least 1", size)
        count = wanted or size
        stride, spare = divmod(size, count)
        if stride and spare <= 1:  # Then the bins are of one length and evenly spaced.
            return Windows(dim, size, count, kernel=stride + spare, stride=stride)
        return Bins(dim, size, count)


@dataclass(frozen=True)
class GlobalRegions(Regions):
    """One bin on each axis, which is then dropped unless `keepdims`."""

    prefix = "global_"
    keepdims: bool

    @classmethod
    def parse(cls, layout: Layout, keepdims: object) -> "GlobalRegions":
        return cls(layout, layout.check.flag("keepdims", keepdims))

    def _count_for_any_size(self, index: int, rank: int) -> int:
        return 1

    def _axis(self, dim: int, size: int, index: int, rank: int) -> Axis:
        return AdaptiveRegions(self.layout, 1)._axis(dim, size, index, rank)

    def plan(self, shape: Sequence[int]) -> Plan:
        return replace(super().plan(shape), keepdims=self.keepdims)

    def output_shape(self, shape: Sequence[int | None]) -> Shape:
        kept = super().output_shape(shape)
        dims, _ = self.layout.locate(shape)
        return tuple(size for dim, size in enumerate(kept) if self.keepdims or dim not in dims)


@dataclass(frozen=True)
class _OnOneAxis(Regions):
    """`count` outputs on the first pooled axis. The result lacks the other pooled axes."""

    count: int

    def plan(self, shape: Sequence[int]) -> Plan:
        plan = super().plan(shape)
        first, *others = whole(plan.dims, shape)
        return replace(plan, axes=(replace(first, count=self.count), *others), flat=bool(others))

    def output_shape(self, shape: Sequence[int | None]) -> Shape:
        sizes = list(super().output_shape(shape))
        first, *dropped = sorted(self.layout.locate(shape).dims)
        sizes[first] = self.count
        return tuple(size for dim, size in enumerate(sizes) if dim not in dropped)


@dataclass(frozen=True)
class TopRegions(_OnOneAxis, GlobalRegions):
    """Whole axes, of which `count` cells are kept."""

    @classmethod
    def of(cls, layout: Layout, k: object) -> "TopRegions":
        if not is_int(k):
            raise layout.check.bad_type("k", "be a static int", k, _STATIC_HINT)
        layout.check.size("k", k, limit=2**31 - 1)
        return cls(layout, keepdims=True, count=int(k))


@dataclass(frozen=True)
class FractionalRegions(Regions):
    """A given number of windows on each axis. Where they start is known only at run time."""

    prefix = "fractional_"
    kernel: PerAxis[int]
    output_size: PerAxis[int]

    @classmethod
    def parse(cls, layout: Layout, kernel_size: object, output_size: object) -> "FractionalRegions":
        kernel = layout.check.size("kernel_size", kernel_size)
        size = layout.check.size("output_size", output_size)
        return cls(layout.with_sizes(kernel_size=kernel, output_size=size), kernel, size)

    def _count_for_any_size(self, index: int, rank: int) -> int:
        return per_axis(self.output_size, rank)[index]

    def _axis(self, dim: int, size: int, index: int, rank: int) -> Axis:
        check, name = self.layout.check, f"the size of axis {dim}"
        count, kernel = self._count_for_any_size(index, rank), per_axis(self.kernel, rank)[index]
        if not is_fixed(size):
            raise check.bad_type(name, "be fixed", size)
        if size < count + kernel - 1:
            rule = f"be at least output_size + kernel_size - 1, which is {count + kernel - 1}"
            raise check.bad_value(name, rule, size, self.layout.reading)
        return Windows(dim, size, count, kernel, stride=1)


@dataclass(frozen=True)
class SegmentRegions(_OnOneAxis):
    """An output for each segment. Which cells it pools is known only at run time."""

    prefix = "segment_"
    given: Layout  # As the user gave it. `layout` has defaults filled in.

    @classmethod
    def parse(cls, layout: Layout, num_segments: object) -> "SegmentRegions":
        check = layout.check
        if not is_size(num_segments):
            raise check.bad_type("num_segments", "be a static int", num_segments, _STATIC_HINT)
        size = check.size("num_segments", num_segments, allow_symbols=True, limit=2**31 - 1)
        (count,) = per_axis(size, 1)
        # Do not insist on a batch axis: the shape of the ids shows whether there is one.
        return cls(replace(layout, rank=layout.rank or 1, has_batch=False), count, layout)

    def _count_for_any_size(self, index: int, rank: int) -> int:
        return self.count

    def _axis(self, dim: int, size: int, index: int, rank: int) -> Axis:
        return Bins(dim, size, self.count)
