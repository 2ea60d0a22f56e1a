"""Visit boxes of any sizes in pieces of one size, so that work follows each box's own size.

A piece has a *slot* for each bin of one box, and each slot holds a few points, which are samples or
cells. A box's bins are all about as large, so little of a piece is wasted. If only a few of them
meet the map, those take over the slots of the others.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._ops.boxes import taps
from poolnn._ops.boxes.geometry import Boxes, Cells, parts
from poolnn._ops.boxes.on_boxes import Task
from poolnn._xla.dtypes import filled
from poolnn._xla.indexing import gather_rows, rows_of, scatter_rows, take_rows
from poolnn._xla.portable import portable_form
from poolnn._xla.precise_sums import LEAST_ROW
from poolnn._xla.slow_paths import on_all_cores
from poolnn._xla.targets import Target

State = TypeVar("State")
Tree = TypeVar("Tree")

LONGEST_CHUNK = 2**15  # A chunk adds up so many counts, each as large. More would overflow int32.
CHUNKS_IN_MAP = 16  # Even a lone box that covers the map takes only about so many trips.
GPU_PIECES = 3  # The pieces for each box in one trip of a GPU, which waits for its host at each.
CACHED_VALUES = 2**18  # A chunk that writes more on a CPU has left the cache before it is read.


class Chunk(NamedTuple):
    """Pieces: the number of each one's box, and that of its first point on each axis.

    A box out of range marks a piece that is not real. None says that there is one piece of each
    box, in order. `box` is `(*batch, pieces)`, and each `first` has a last axis of 1. If slots are
    shared out, `bins` says on each axis which bin a slot serves.
    """

    box: Array | None
    first: Sequence[Array]
    bins: Sequence[Array] = ()

    def look_up(self, per_box: Tree) -> Tree:
        """Each piece's part of arrays `(*batch, boxes, ...)`, which differ only in their last axis.

        Those of one dtype share a gather, since each is a kernel to compile and to launch.
        """
        if self.box is None:
            return per_box
        arrays, tree = jax.tree.flatten(per_box)
        found = {}
        for dtype in dict.fromkeys(array.dtype for array in arrays):
            alike = [array for array in arrays if array.dtype == dtype]
            joined, last = jnp.concatenate(alike, -1), alike[0].ndim - 1
            rows = take_rows(joined, _with_rank_of(joined, self.box), self.box.ndim - 1)
            found[dtype] = iter(lax.split(rows, [array.shape[-1] for array in alike], last))
        return jax.tree.unflatten(tree, [next(found[array.dtype]) for array in arrays])

    def boxes(self, boxes: Boxes) -> Boxes:
        """Each piece's box, which is not good unless the piece is real."""
        own = self.look_up(boxes)
        if self.box is None:
            return own
        return own._replace(good=own.good & (self.box < boxes.number)[..., None])

    def places(self, boxes: int) -> Array:
        """Each piece's box. With `bins`, each slot's bin among those of all `boxes`, or -1."""
        assert self.box is not None
        place = filled(self.box, self.box >= boxes, -1)
        for bins in self.bins:
            own = jnp.expand_dims(bins, range(self.box.ndim, place.ndim))
            place = place[..., None]
            place = filled(place * bins.shape[-1] + own, (place < 0) | (own < 0), -1)
        return place

    def of_bins(self, per_bin: Array) -> Array:
        """`look_up` for an array `(*batch, boxes, *strip, channels)`, with a bin for each slot."""
        if self.box is None or not self.bins:
            return self.look_up(per_bin)
        dim = self.box.ndim - 1
        return taps.read(lax.collapse(per_bin, dim, -1), self.places(per_bin.shape[dim]))

    def merge(self, op: Callable[..., Array], per_box: Array, per_piece: Array) -> Array:
        """Merge each piece's result into its box's by `lax.add`, `lax.max` or `lax.min`."""
        if self.box is None:
            return op(per_box, per_piece)
        scatter = {lax.add: lax.scatter_add, lax.max: lax.scatter_max, lax.min: lax.scatter_min}
        dim = self.box.ndim - 1
        arrays = per_box, _with_rank_of(per_piece, self.places(per_box.shape[dim])), per_piece
        into, places, values = (lax.collapse(a, dim, dim + 1 + len(self.bins)) for a in arrays)
        return scatter_rows(scatter[op], into, places, values, dim).reshape(per_box.shape)

    def on_all_cores(self, target: Target) -> "Chunk":
        """Let all of a CPU's cores share the loop that uses this. A scatter would gain nothing."""
        first, *others = self.first
        return self._replace(first=[on_all_cores(first, target), *others])


Visit: TypeAlias = Callable[[State, Chunk], State]


def _with_rank_of(array: Array, box: Array) -> Array:
    return jnp.expand_dims(box, range(box.ndim, array.ndim))


def chunk_length(task: Task, pieces: int, written: int, copies: int) -> int:
    """How many of `pieces` to take at a time, if so many values are `written` for each bin of one.

    Work on a piece takes `copies` times the memory of its result. So the pieces are split into that
    many chunks, and one needs no more than the whole result. On a CPU it also fits the cache.
    """
    if task.target.is_cpu and is_fixed(pieces, written):
        copies = max(copies, ceil_div(pieces * written * task.grid.strip_bins, CACHED_VALUES))
    return ceil_div(pieces, copies)


def worth_a_trip(task: Task, taps: int) -> int:
    """How many pieces, with so many `taps` for each bin, a loop of unknown length should take."""
    in_map = task.cells // (taps * task.grid.strip_bins)
    boxes = task.boxes.number * (GPU_PIECES if task.target.is_gpu else 1)
    return max_dim(boxes, in_map // CHUNKS_IN_MAP)


def of_equal_boxes(
    boxes: Boxes, points: int, sides: Sequence[int], length: int, visit: Visit[State], state: State
) -> State:
    """Fold `visit` over boxes whose bins all have so many `points` on each axis."""
    counts = [np.int32(ceil_div(points, side)) for side in sides]
    like, each = boxes.first_row, math.prod(map(int, counts))
    if length == like.shape[-2]:
        return _in_step(like, counts, sides, visit, state)
    index = numbered(like, length)

    def trip(number: Array, state: State) -> State:
        block, piece = (op(number, np.int32(each)) for op in (lax.div, lax.rem))
        box = index + block * jnp.asarray(length, np.int32)
        first = _firsts(jnp.zeros_like(index)[..., None] + piece, counts, sides)
        return visit(state, Chunk(box, first))

    return _repeat(jnp.asarray(ceil_div(like.shape[-2], length) * each, np.int32), trip, state)


def _in_step(
    like: Array, counts: Sequence[Any], sides: Sequence[int], visit: Visit[State], state: State
) -> State:
    """Each trip takes the same piece of every box."""

    def trip(piece: Array | int, state: State) -> State:
        return visit(state, Chunk(None, _firsts(jnp.zeros_like(like) + piece, counts, sides)))

    times = math.prod(counts)
    is_once = not isinstance(times, Array) and times == 1
    return trip(0, state) if is_once else _repeat(times, trip, state)


def _counts(lines: Sequence[Cells], sides: Sequence[int]) -> list[Array]:
    """How many pieces each box takes on each axis."""
    longest = (line.number.max(-1, keepdims=True) for line in lines)
    return [parts(points, side) for points, side in zip(longest, sides, strict=True)]


class Reach(NamedTuple):
    """What the pieces of boxes of any sizes must cover.

    Attributes:
        slots: On each axis, the points of each slot.
        bins: On each axis, the bin that each slot serves, or -1. Empty if each serves its own.
        most_in_a_bin: The most pieces that add to any one bin.
    """

    slots: Sequence[Cells]
    bins: Sequence[Array]
    most_in_a_bin: Array

    @classmethod
    def of(cls, task: Task, lines: Sequence[Cells], sides: Sequence[int]) -> "Reach":
        """From the points of each bin, and those of a piece."""
        most = functools.reduce(lax.mul, _counts(lines, sides)).max()
        if not _shares_slots(next(iter(task.factors.values())).shape[-1]):
            return cls(lines, (), most)
        slots, bins = zip(*map(_shared_out, lines, sides), strict=True)
        return cls(slots, bins, most)


@portable_form(lambda channels: False)
def _shares_slots(channels: int) -> bool:
    """Shared slots are scattered one by one. With few channels, that costs more than their taps."""
    return is_fixed(channels) and channels >= LEAST_ROW


def _shared_out(line: Cells, side: int) -> tuple[Cells, Array]:
    """One axis's slots and their bins. If some bins miss the map, each of the others takes several.

    A box that reaches far beyond the map would otherwise fill just one slot of each of its pieces.
    If 2 bins of 7 meet the map, `each` gets 3 slots, and the `nth` slot a `share` of its points.
    """
    slots, last = line.number.shape[-1], line.number.ndim - 1
    slot = lax.broadcasted_iota(np.int32, line.number.shape, last)
    first = filled(slot, line.number == 0, slots).min(last, keepdims=True)
    stop = filled(slot + 1, line.number == 0, 0).max(last, keepdims=True)
    each = lax.div(np.int32(slots), (stop - first).clip(min=1))
    share = lax.div(_counts([line], [side])[0] + each - 1, each) * side
    nth = lax.div(slot, each)
    own, skipped = first + nth, (slot - nth * each) * share
    number = (gather_rows(line.number, own, last) - skipped).clip(0, share)
    return Cells(take_rows(line.start, own, last) + skipped, number), filled(own, number == 0, -1)


def _as_the_largest(
    reach: Reach, sides: Sequence[int], length: int, visit: Visit[State], state: State
) -> State:
    """Converters cannot scatter, so every box takes as many trips as the largest."""
    counts = _counts(reach.slots, sides)
    return _in_step(counts[0], [count.max() for count in counts], sides, visit, state)


@portable_form(_as_the_largest)
def of_any_boxes(
    reach: Reach, sides: Sequence[int], length: int, visit: Visit[State], state: State
) -> State:
    """Fold `visit` over boxes whose slots `reach` so many points on each axis.

    All pieces form one list, whose length is known only at run time. A trip takes a chunk of it,
    from as many boxes as the chunk has room for.
    """
    counts = _counts(reach.slots, sides)
    totals, length = functools.reduce(lax.mul, counts), min_dim(length, LONGEST_CHUNK)
    index, dim = numbered(totals, length), totals.ndim - 2
    boxes, room = (jnp.asarray(size, np.int32) for size in (totals.shape[-2], length))

    def trip(carry: tuple[Array, Array, State]) -> tuple[Array, Array, State]:
        first_box, done, state = carry  # So many pieces of the first box are done.
        # No more boxes than pieces fit in a chunk. Of the next so many, these pieces are `left`.
        left = filled(rows_of(totals, first_box + index)[..., 0], first_box + index >= boxes, 0)
        skipped = done * (1 - index.clip(max=1))
        left = (left - skipped).clip(max=room + 1)
        ends = lax.cumsum(left, dim)
        ending = scatter_rows(lax.scatter_add, jnp.zeros_like(ends), ends, jnp.ones_like(ends), dim)
        own = lax.cumsum(ending, dim)  # So many boxes end at or before each piece.
        starts = ends - left - skipped
        box = lax.select(own < room, first_box + own, lax.full_like(own, boxes))
        piece = index - take_rows(starts, own, dim)
        across, bins = Chunk(box, ()).look_up(([n.clip(min=1) for n in counts], reach.bins))
        state = visit(state, Chunk(box, _firsts(piece[..., None], across, sides), bins))
        finished = (ends <= room).sum(dim, np.int32, keepdims=True)
        done = filled(room - take_rows(starts, finished, dim), finished == room, 0)
        return jnp.minimum(first_box + finished, boxes), done, state

    zero = jnp.zeros_like(totals[..., 0, :])
    return lax.while_loop(lambda carry: carry[0].min() < boxes, trip, (zero, zero, state))[2]


def numbered(like: Array, length: int) -> Array:
    """`0, 1, ...` for each image. Adding zeros makes it vary in a `shard_map` as `like` does."""
    shape = (*like.shape[:-2], length)
    steps = lax.broadcasted_iota(np.int32, shape, like.ndim - 2)
    return lax.full_like(like, 0, shape=shape) + steps


def _firsts(piece: Array, counts: Sequence[Any], sides: Sequence[int]) -> list[Array]:
    """The first point on each axis of a box's pieces, which are numbered in row-major order."""
    firsts = []
    for count, side in zip(counts[:0:-1], sides[:0:-1], strict=True):
        whole = lax.div(piece, count)
        firsts.append((piece - whole * count) * side)  # jax2onnx's `rem` takes no symbolic size.
        piece = whole
    return [piece * sides[0], *reversed(firsts)]


def _repeat(times: ArrayLike, body: Callable[[Array, State], State], state: State) -> State:
    """`fori_loop`, which in jax2onnx would take no traced length."""

    def trip(carry: tuple[Any, State]) -> tuple[Any, State]:
        return carry[0] + 1, body(*carry)

    return lax.while_loop(lambda carry: carry[0] < times, trip, (np.int32(0), state))[1]
