"""Cuts the boxes of RoIAlign into pieces, and finds their taps, for the result or a gradient."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeVar

import jax
from jax import Array

from poolnn._geometry.sizes import ceil_div
from poolnn._ops.boxes import geometry, pieces, sampling, taps
from poolnn._ops.boxes.geometry import Boxes
from poolnn._ops.boxes.on_boxes import Factor, Task
from poolnn._ops.boxes.pieces import Chunk, Reach
from poolnn._ops.boxes.taps import Taps
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import fence

State = TypeVar("State")

CELLS = 3  # A piece that is made of cells holds so many on each axis.
MOST_TAPS = 36  # A bin with no more is one piece. More would take long to compile.
SAMPLES = {1: (8,), 2: (2, 2), 3: (1, 2, 2)}  # The sides of any other piece, by the map's rank.
TURNED_ON_CELL = 64  # No cell is read by so many adaptive samples of one turned bin.


class Sampler:
    """A `ratio` of None is the adaptive one, which takes about one sample for each cell."""

    def __init__(self, task: Task, ratio: int | None, aligned: bool) -> None:
        self.task, self.ratio, self.aligned = task, ratio, aligned
        self.reach = None if ratio else self._reach()
        bins = self.reach.bins if self.reach else ()
        self._lines = geometry.sampled(task.boxes, task.grid, ratio, aligned, bins)

    @property
    def by_cells(self) -> bool:
        """Whether a piece's points are cells, each with the total weight of the samples near it."""
        return not self.ratio and self.task.boxes.angle is None

    @property
    def sides(self) -> Sequence[int]:
        """The points of a piece on each axis."""
        rank = self.task.grid.rank
        if self.by_cells:
            return [CELLS] * rank
        is_whole = self.ratio and (2 * self.ratio) ** rank <= MOST_TAPS
        return [self.ratio] * rank if self.ratio and is_whole else SAMPLES[rank]

    @property
    def taps(self) -> int:
        """How many cells a piece reads for each bin. A sample reads two on each axis."""
        return math.prod(side * (1 if self.by_cells else 2) for side in self.sides)

    @property
    def most_on_cell(self) -> int:
        """A bound on the taps that one bin has on one cell."""
        if self.ratio:
            return int(self.ratio**self.task.grid.rank)
        return 1 if self.by_cells else TURNED_ON_CELL

    @property
    def most_pieces(self) -> int:
        """A bound on the pieces of one box. Adaptive ones are made only where they meet the map."""
        if self.ratio:
            return math.prod(ceil_div(self.ratio, side) for side in self.sides)
        return self.task.cells * self.most_on_cell

    @property
    def _has_slopes(self) -> bool:
        return bool(self.task.directions) or self.task.wanted is Factor.DIRECTION

    def _reach(self) -> Reach:
        """With the adaptive ratio, the points that each bin's pieces must cover."""
        task, boxes = self.task, self.task.boxes
        lines = geometry.sampled(boxes, task.grid, None, self.aligned)
        if not self.by_cells:
            return Reach.of(task, sampling.samples_near_map(boxes, lines), self.sides)
        reached = functools.partial(sampling.cells_reached, with_slopes=self._has_slopes)
        return Reach.of(task, [reached(a, boxes.size(d)) for d, a in enumerate(lines)], self.sides)

    def fold(self, visit: pieces.Visit[State], state: State, written: int, copies: int) -> State:
        """Visit all pieces. For `written` and `copies`, see `pieces.chunk_length`."""
        task = self.task
        count = task.boxes.number if self.ratio else pieces.worth_a_trip(task, self.taps)
        # A GPU fuses a piece's terms into its scatter, and waits for each trip of unknown number.
        is_fused = task.target.is_gpu and not self.ratio and task.wanted is Factor.TABLE
        length = pieces.chunk_length(task, count, written, 1 if is_fused else copies)
        if self.reach:
            return pieces.of_any_boxes(self.reach, self.sides, length, visit, state)
        assert self.ratio
        return pieces.of_equal_boxes(task.boxes, self.ratio, self.sides, length, visit, state)

    def on_axes(self, chunk: Chunk, boxes: Boxes) -> Taps:
        """The taps of a chunk whose pieces have these `boxes`."""
        starts = [line.start for line in self.reach.slots] if self.reach else []
        lines, starts = chunk.look_up((self._lines, starts))
        if self._has_slopes:  # Derivatives reach the pose only if the lines are made from it here.
            lines = geometry.sampled(boxes, self.task.grid, self.ratio, self.aligned, chunk.bins)
        lines = [line._replace(number=filled(line.number, ~boxes.good, 0)) for line in lines]
        first = list(map(operator.add, chunk.first, starts)) if starts else chunk.first
        if boxes.angle is None:
            along = sampling.by_cells if self.by_cells else sampling.by_samples
            axes = list(map(along, lines, map(boxes.size, range(len(lines))), first, self.sides))
        else:
            axes = sampling.turned(boxes, lines, first, self.sides, self._fence)
        cells, weights, are_read = zip(*axes, strict=True)
        arrays = taps.rows(boxes, cells), weights, are_read
        return Taps(*(list(map(self._fence, each)) for each in arrays))

    def _fence(self, array: Array) -> Array:
        """Without `gathered`, a fence may work on bits, and `weights` would lose its derivative."""
        return fence(array, self.task.target, gathered=True)

    def weights(self, chunk: Chunk, boxes: Boxes) -> Array:
        """The joined weights, or their derivative along each of the task's directions."""

        def at(pose: Array, directions: Sequence[Array]) -> Array:
            if not directions:
                weights = self.on_axes(chunk, boxes._replace(pose=pose)).weights
                return taps.joined(operator.mul, weights, self.task.grid.strip)
            others = functools.partial(at, directions=directions[1:])
            slope: Array = jax.jvp(others, (pose,), (directions[0],))[1]
            return slope

        return at(boxes.pose, chunk.look_up(self.task.directions))

    def joined(self, chunk: Chunk) -> tuple[Array, Array]:
        """The rows and the weights of all taps. One that weighs nothing has the row -1."""
        boxes = chunk.boxes(self.task.boxes)
        rows = taps.joined(operator.add, self.on_axes(chunk, boxes).rows, self.task.grid.strip)
        weights = self.weights(chunk, boxes)
        return filled(rows, weights == 0, -1), weights
