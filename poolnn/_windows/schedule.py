"""Choose the passes: a pure function of the geometry, the reduction's traits and the target."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from poolnn._geometry import splits
from poolnn._geometry.axes import (
    Axes,
    Axis,
    Bins,
    Pieces,
    SymbolicWindows,
    Windows,
    all_windows,
    cells,
    is_irregular,
    numbered,
    pooled_shape,
    unpooled_shape,
)
from poolnn._geometry.plan import only_windows
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.splits import Split
from poolnn._geometry.tables import clamps_into_window, distinct_taps, most_cells, most_windows
from poolnn._windows.steps import Chain, Direction, Fit, Pass, Reader, Renumber, Schedule
from poolnn._xla.targets import Target

Shape: TypeAlias = tuple[int, ...]

# The most taps in one pass. More would only lengthen the program.
MAX_TAPS = 27
# The most taps in a CPU's pass whose windows overlap much. It is soon bound by arithmetic.
CPU_TAPS = 13
# The most taps in any fold on a CPU. With more, a converted or masked input is first written out.
MAX_FUSED = 13
# The same for a search by slices, since `slow_paths.in_one_loop` reads each tap twice.
MAX_SEARCHED = 7
# Windows that overlap less than this share too little for a second pass to save work.
LOW_OVERLAP = 3
# Above this, a pass over 16-bit winners costs a GPU more in instructions than two do in bytes.
HIGH_OVERLAP = 16
# A gather pays only where each index fetches at least a vector's worth of neighbouring values.
MIN_ROW = 8
# The most taps that are pooled first, where one axis takes several passes.
MAX_BLOCK = 8
# For an array with fewer values, several passes take a CPU longer than one `reduce`.
SMALL_ARRAY = 2**15
# The most taps of all windows that are read from a border one by one.
MAX_PATCHES = 8
# A padded copy may be this many times the size of input and output together.
MAX_FOOTPRINT = 4
# The most entries in an irregular window's table: for speed, and to spare a much larger copy.
MAX_FAST_TABLE, MAX_TABLE = 2**17, 2**22
# The most entries in a GPU's table. Up to this it is a constant, where computing it costs a kernel.
GPU_TABLE = 2**13


class Traits(NamedTuple):
    """All that a lowering may know of a reduction."""

    paired: bool = False  # Its state is two arrays.
    numbered: bool = False  # The second one holds cells' numbers.
    idempotent: bool = False  # Reading a cell twice changes nothing.
    at_once: bool = False  # Merging many taps together is cheaper than one by one.
    narrow: bool = False  # The values have 16 bits, or the result is rounded to them.
    raw: bool = False  # It is a sum that reads its input as it lies in memory.


def schedule(
    direction: Direction, axes: Axes, shape: Shape, traits: Traits, target: Target
) -> Schedule:
    """How to fold an array of `shape`, or spread into one. `axes` are trimmed and numbered."""
    folding = direction is Direction.FOLD
    native = target.is_tpu and all_windows(axes) and not sparse(axes)
    if not (is_fixed(cells(axes)) or _one_window(axes)):  # Only some axes are pooled whole.
        inner, outer, _ = splits.by_axis(axes, axes[-1])
        return Chain(
            schedule(direction, inner, shape, traits, target),
            schedule(direction, outer, pooled_shape(shape, inner), traits, target),
        )
    if (native and _one_window(axes)) or not is_fixed(cells(axes)):
        return Pass(Reader.TILES if folding else Reader.SLICES, axes)  # `reduce` or broadcast.
    if native and folding and _fixed_padding(axes):
        return Pass(Reader.NATIVE, axes)
    if symbolic := tuple(axis for axis in axes if isinstance(axis, SymbolicWindows)):
        fitted = tuple(a.fitted() if isinstance(a, SymbolicWindows) else a for a in axes)
        steps = schedule(direction, fitted, unpooled_shape(shape, fitted), traits, target)
        return Fit(symbolic, steps)
    if native and not traits.paired:  # Of the gradients, only a sum's is a window operation.
        return Pass(Reader.NATIVE, axes)
    in_halves = traits.numbered and traits.narrow and target.has_16_bit_arithmetic
    is_dear = in_halves and _overlap(axes) > HIGH_OVERLAP
    max_taps = HIGH_OVERLAP if is_dear else _most_overlapping(target)
    return _Scheduler(direction, traits, target, max_taps).schedule(axes, shape)


def _most_overlapping(target: Target) -> int:
    return CPU_TAPS if target.is_cpu else MAX_TAPS


def constant_entries(target: Target) -> int:
    """How many entries of a table to keep as a constant, beyond the usual few."""
    return GPU_TABLE if target.is_gpu and target.whole else 0


def by_table(direction: Direction, axis: Windows, shape: Shape, target: Target) -> bool:
    """Whether to gather an irregular window by tables, and not to slice it from a padded input."""
    if not is_fixed(axis.size):
        return False
    if sparse((axis.trimmed(),)):
        return distinct_taps(axis) * axis.count <= max(MAX_TABLE, axis.footprint)
    # A spread cannot be split: the cell at an edge would have far more links than the others.
    splits_up = direction is Direction.FOLD and not axis.weights
    entries = min(axis.kernel, _most_overlapping(target)) * max(axis.size, axis.count)
    fits = entries <= (constant_entries(target) or MAX_FAST_TABLE)
    is_short = splits_up or axis.kernel <= _most_overlapping(target)
    return target.has_fast_gather and has_long_rows((axis,), shape) and fits and is_short


def by_patches(axis: Windows, target: Target) -> bool:
    """Whether to slice the input as if it were padded, and to patch in the border's few cells."""
    if not (target.is_cpu and is_fixed(axis.size)) or sparse((axis.trimmed(),)):
        return False
    is_small = max(axis.kernel, axis.before + axis.after) <= _most_overlapping(target)
    return is_small and len(axis.trimmed().border_taps()) <= MAX_PATCHES


def as_one_line(axes: Axes, shape: Shape, target: Target) -> Windows | None:
    """Whole planes as one axis, if their lines are too short to fill a CPU's vectors."""
    if not (target.is_one_cpu and len(axes) > 1 and _adjacent(axes) and all_windows(axes)):
        return None
    is_whole = all(a.kernel == a.size and not (a.padded or is_irregular(a)) for a in axes)
    is_short = _row(axes, shape) < MIN_ROW and axes[-1].size * _row(axes, shape) < 2 * MIN_ROW
    if not (is_whole and is_short and _one_window(axes)):
        return None
    return Windows.tiling(axes[-1].dim, cells(axes), 1)


def selects_and_scatters(axes: Axes) -> bool:
    """Whether a maximum's gradient suits XLA's own operation, which has no dilation."""
    if sparse(axes):
        return False
    axes = tuple(axis.extended() if is_irregular(axis) else axis for axis in axes)
    if not all_windows(axes) or _one_window(axes):
        return False
    return _fixed_padding(axes) and all(map(clamps_into_window, axes))


@dataclass(frozen=True)
class _Scheduler:
    direction: Direction
    traits: Traits
    target: Target
    max_taps: int  # in a pass whose windows overlap much

    def schedule(self, axes: Axes, shape: Shape) -> Schedule:
        if reader := self._reader(axes, shape):
            return Pass(reader, axes)
        if len(axes) > 1:
            return self._by_axis(axes, shape)
        (axis,) = axes
        if isinstance(axis, Bins):
            return self._chain(splits.into_pieces(axis, MAX_BLOCK), shape)
        if self._takes_chunks(axes, shape):
            chunks = splits.into_chunks(axis, _chunk_length(axis))
            return self._chain(chunks, shape, interleaved=True)
        if not sparse(axes):
            return self._chain(splits.into_blocks(axis, self._block_size(axis)), shape)
        # The windows are mostly padding. Split them until they share no cell and all overlap the
        # input, so that gathering their cells costs no more than reading it.
        if axis.kernel > axis.period and axis.stride > 1:
            return self._chain(splits.into_blocks(axis, axis.period), shape)
        if len(axis.live) < axis.count and axis.stride > 1:
            return self._chain(splits.live_only(axis), shape)
        return Pass(Reader.GATHERS, axes)

    def _reader(self, axes: Axes, shape: Shape) -> Reader | None:
        """How to take these axes in one pass, or None if several are better."""
        folding = self.direction is Direction.FOLD
        if len(axes) == 1 and isinstance(axes[0], Bins):  # No slice can follow bins.
            return None if folding and self._takes_pieces(axes[0]) else Reader.GATHERS
        if any(map(is_irregular, axes)):
            return self._irregular_reader(only_windows(axes), shape)
        if sparse(axes):
            return None
        if folding and self._is_small(axes, shape):
            return Reader.TILES
        rows = self._gathers_rows(axes, shape)
        reach = math.prod(axis.reach for axis in axes)
        gains_rows = self.target.is_cpu and len(axes) > 1 and self._gains_rows(axes, shape, reach)
        if gains_rows or (cells(axes) if folding else reach) > self._most_taps(axes):
            return Reader.TILES if folding and self._tiles(axes, shape) else None
        # A `pad` is either copied, or puts branches in the inner loop.
        pads = any(axis.padded for axis in axes) if folding else reach > 1
        if all_windows(axes) and not (rows and pads):
            return Reader.NATIVE if pads and self._slides(axes) else Reader.SLICES
        return Reader.GATHERS if _adjacent(axes) else None

    def _block_size(self, axis: Windows) -> int:
        """A CPU's first pass over a lone window takes many taps, so that it writes little.

        A block that leaves no rest is best, unless it is so small that the pass writes a quarter.
        """
        most = min(MAX_SEARCHED if self.traits.numbered else MAX_BLOCK, axis.kernel // 2)
        if not (self.target.is_cpu and axis.count == 1 and most > MAX_BLOCK // 2):
            return _even_block_size(axis)
        blocks = range(most, MAX_BLOCK // 2, -1)
        return next((block for block in blocks if axis.kernel % block == 0), most)

    def _is_small(self, axes: Axes, shape: Shape) -> bool:
        """Whether a CPU would spend longer starting a lone window's passes than running them."""
        is_lone = self.target.is_cpu and _one_window(axes) and _are_tiles(axes)
        if not is_lone or self.traits.paired or self.traits.raw or not is_fixed(*shape):
            return False
        return cells(axes) > MAX_FUSED and math.prod(shape) < SMALL_ARRAY

    def _gains_rows(self, axes: Axes, shape: Shape, reach: int) -> bool:
        """Whether a CPU should split by axis, so that all passes but one have long rows."""
        row = _row(axes, shape)
        if self.direction is Direction.SPREAD:
            # With no channels, `slices.spread` compares winners as vectors along the last axis.
            by_cell = row == 1 and self.traits.numbered and all_windows(axes)
            return row < MIN_ROW and reach > 1 and not by_cell
        if any(axis.padded for axis in axes):
            if self.traits.paired:  # Split, it would still pad a copy, unless it can gather.
                return self.target.has_fast_gather and row < MIN_ROW and reach > 1
            return not self._gathers_rows(axes, shape)  # A pass on one axis needs no padded copy.
        is_dense = row == 1 and all_windows(axes) and all(axis.stride == 1 for axis in axes)
        return row < MIN_ROW and _overlap(axes) > 1 and not is_dense

    def _most_taps(self, axes: Axes) -> int:
        if _overlap(axes) >= LOW_OVERLAP:
            return self.max_taps
        # `MAX_FUSED` is for a converted or masked input, which a raw float32 sum does not have.
        is_raw = self.traits.raw and not self.traits.narrow
        is_fused = self.target.is_cpu and self.direction is Direction.FOLD and not is_raw
        return MAX_FUSED if is_fused else MAX_TAPS

    def _irregular_reader(self, axes: tuple[Windows, ...], shape: Shape) -> Reader | None:
        """The reader for weights, or for a border that has not been joined to the input."""
        folding = self.direction is Direction.FOLD
        tabled = [
            by_table(self.direction, a, shape, self.target)
            or bool(a.border and not by_patches(a, self.target))
            for a in axes
        ]
        reader = Reader.GATHERS if any(tabled) else Reader.SLICES
        if len(axes) == 1:
            is_long = folding and axes[0].kernel > self._most_taps(axes)
            return None if is_long and not (axes[0].weights or sparse(axes)) else reader
        if sparse(axes) or (any(tabled) and not (all(tabled) and has_long_rows(axes, shape))):
            return None
        if any(tabled):
            taps = math.prod(map(most_cells if folding else most_windows, axes))
        elif any(axis.border for axis in axes):
            return None  # Patches follow one axis.
        else:
            taps = cells(axes) if folding else math.prod(axis.reach for axis in axes)
        return reader if taps <= self._most_taps(axes) else None

    def _tiles(self, axes: Axes, shape: Shape) -> bool:
        """Whether a `reduce` suits, which is one pass for any size."""
        if not (_are_tiles(axes) and self.target.has_general_reduce):
            return False
        if not self.target.is_cpu:
            return not self._gathers_rows(axes, shape)
        # A CPU vectorizes it only in a library. That needs its input written out, which pays for a
        # sum of 16-bit floats.
        if self.traits.raw and self.traits.narrow and _one_window(axes):
            return not self._gathers_rows(axes, shape)
        is_short = _row(axes[:1], shape) < MIN_ROW
        return is_short and cells(axes) > MAX_TAPS and not self._takes_chunks(axes[-1:], shape)

    def _takes_pieces(self, bins: Bins) -> bool:
        """Whether to cut bins into pieces, since one CPU vectorizes no loop with many gathers."""
        most = MAX_BLOCK if self.traits.numbered else self.max_taps
        is_uncut = not isinstance(bins, Pieces)
        return self.target.is_one_cpu and is_uncut and bins.kernel > most

    def _takes_chunks(self, axes: Axes, shape: Shape) -> bool:
        """Whether a long, lone window has short rows, so that only its chunks fill vectors."""
        (axis,) = axes
        is_lone = all_windows(axes) and axis.count == 1 and not (axis.padded or sparse(axes))
        is_short = _row(axes, shape) < MIN_ROW and axis.kernel >= 2 * MIN_ROW
        return self.target.is_cpu and self.direction is Direction.FOLD and is_lone and is_short

    def _gathers_rows(self, axes: Axes, shape: Shape) -> bool:
        if not self.target.has_fast_gather or _row(axes, shape) < MIN_ROW:
            return False
        if self.target.is_gpu and len(axes) == 1 and not self.traits.paired:
            return False  # It would gain little, and XLA often cuts such a sum into two kernels.
        table = max(max(axis.kernel * axis.count, axis.reach * axis.size) for axis in axes)
        return not 0 < constant_entries(self.target) < table

    def _slides(self, axes: tuple[Windows, ...]) -> bool:
        """Whether `reduce_window` suits. As a strided spread, most of its taps would be gaps."""
        dense = self.direction is Direction.FOLD or all(axis.stride == 1 for axis in axes)
        plain = not self.traits.paired and all(axis.dilation == 1 for axis in axes)
        return self.target.is_gpu and dense and plain

    def _by_axis(self, axes: Axes, shape: Shape) -> Schedule:
        inner = self._inner_axis(axes, shape)
        split = splits.by_axis(axes, inner)
        if inner is axes[-1]:
            return self._chain(split, shape)
        if self.direction is Direction.FOLD or not self.traits.numbered:
            return self._chain(split, shape, interleaved=True)
        # A spread peels digits off a winner's number from the top, so the inner axis must be last.
        old = (*split.outer, inner)
        new = numbered(old, unit=axes[-1].span)
        return Renumber(old, new, self._chain(splits.by_axis(new, new[-1]), shape))

    def _inner_axis(self, axes: Axes, shape: Shape) -> Axis:
        """The axis to pool first. The last one keeps the cells in order."""
        # A CPU prefetches the first axis's taps best. But ties must then compare winners' numbers,
        # which pays only if the data shrinks a lot.
        shrinks = self.direction is Direction.FOLD and _overlap(axes) < LOW_OVERLAP
        shrinks |= _growth(axes) < 1 / MAX_BLOCK and _row(axes, shape) < MIN_ROW
        streamed = self.target.is_cpu and (shrinks or not self.traits.paired)
        preferred = axes[0] if streamed else axes[-1]
        if _growth([preferred]) > 2 * max(_growth(axes), 1):  # It would make a huge array.
            return min(axes, key=lambda axis: _growth([axis]))
        return preferred

    def _chain(self, split: Split, shape: Shape, interleaved: bool = False) -> Chain:
        return Chain(
            self.schedule(split.inner, shape),
            self.schedule(split.outer, pooled_shape(shape, split.inner)),
            self.schedule(split.rest, shape) if split.rest else None,
            interleaved,
        )


def _overlap(axes: Axes) -> float:
    return math.prod(axis.overlap for axis in axes)


def _growth(axes: Iterable[Axis]) -> float:
    """The output's size over the input's. A symbolic axis is taken to be long."""
    return math.prod(a.count / a.size if is_fixed(a.size) else a.overlap / a.kernel for a in axes)


def _fixed_padding(axes: Axes) -> bool:
    return all(is_fixed(*axis.padding) for axis in axes if isinstance(axis, Windows))


def _one_window(axes: Axes) -> bool:
    return all(axis.count == 1 for axis in axes)


def _are_tiles(axes: Axes) -> bool:
    return all_windows(axes) and all(axis.extent <= axis.stride for axis in axes)


def _adjacent(axes: Axes) -> bool:
    return all(b.dim == a.dim + 1 for a, b in itertools.pairwise(axes))


def has_long_rows(axes: Axes, shape: Shape) -> bool:
    """Whether one gather on these axes fetches enough neighbouring values with each index."""
    return _adjacent(axes) and _row(axes, shape) >= MIN_ROW


def _row(axes: Axes, shape: Shape) -> int:
    """How many values follow the pooled axes in memory. A symbolic number counts as enough."""
    row = math.prod(shape[axes[-1].dim + 1 :])
    return row if is_fixed(row) else MIN_ROW


def sparse(axes: Axes) -> bool:
    """Whether the windows hold so much padding that a padded copy would dwarf the data."""
    axes = tuple(axis for axis in axes if is_fixed(axis.size))
    data = math.prod(axis.size for axis in axes) + math.prod(axis.count for axis in axes)
    return math.prod(axis.footprint for axis in axes) > MAX_FOOTPRINT * data


def _chunk_length(axis: Windows) -> int:
    """A multiple of the vector's width that leaves little for later passes.

    Scalar code would take a mispredicted branch for each cell of an activation that is fused in.
    The cells past the last chunk fill no vector, so they cost the most.
    """
    counts = range(2, min(MAX_FUSED, axis.kernel // MIN_ROW) + 1)
    lengths = (axis.kernel // (count * MIN_ROW) * MIN_ROW for count in counts)
    fitting = (length for length in lengths if axis.kernel // length <= MAX_FUSED)
    return min(fitting, key=lambda length: length + MIN_ROW * (axis.kernel % length))


def _even_block_size(axis: Windows) -> int:
    """How many neighbouring taps to pool first."""
    even = min(math.sqrt(axis.kernel), MAX_BLOCK)

    def merit(block: int) -> tuple[bool, bool, float]:
        # Fewer inner windows save the most, then having no rest, then passes of even cost.
        thins_out = splits.block_stride(axis, block) > axis.dilation
        return thins_out, axis.kernel % block == 0, -abs(block - even)

    blocks = list(range(2, min(axis.kernel // 2, MAX_BLOCK) + 1))
    if axis.dilation == 1 and MAX_BLOCK < axis.stride < axis.kernel:
        blocks.append(axis.stride)
    return max(blocks, key=merit)
