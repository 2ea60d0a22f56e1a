"""RoIAlign and its gradients, which move whole rows of a table `(*batch, cells, channels)`."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import max_dim

from poolnn._geometry.sizes import ceil_div, surely_at_most
from poolnn._ops.boxes import geometry, pieces, sampling, taps
from poolnn._ops.boxes.geometry import Boxes, Grid
from poolnn._ops.boxes.on_boxes import Factor, OnBoxes, Task
from poolnn._ops.boxes.pieces import Chunk, Reach, State, Visit
from poolnn._ops.boxes.taps import Taps
from poolnn._xla.dtypes import filled, widen
from poolnn._xla.fences import fence
from poolnn._xla.jax_compat import Arrays
from poolnn._xla.precise_sums import LEAST_ROW, SHARE, Add, Table, Terms, may_drift, sum_of_terms
from poolnn._xla.primitive import bind

CELLS = 3  # A piece that is made of cells holds so many on each axis.
MOST_TAPS = 36  # A bin with no more is one piece. More would take long to compile.
SAMPLES = {1: (8,), 2: (2, 2), 3: (1, 2, 2)}  # The sides of any other piece, by the map's rank.
TURNED_ON_CELL = 64  # No cell is read by so many adaptive samples of one turned bin.
USUAL_PIECES = 2  # of a box with the adaptive ratio. A precise sum sets memory aside for so many.


def bin_means(table: Array, boxes: Boxes, grid: Grid, ratio: int | None, aligned: bool) -> Array:
    """The mean of each bin's samples. A `ratio` of None takes about one sample for each cell."""
    work = OnBoxes(_align, grid, table.shape[-2], loops=not ratio, options=(ratio, aligned))
    return bind(work, table, *boxes)[0]


def _align(task: Task, ratio: int | None, aligned: bool) -> Arrays:
    task = task._replace(factors=fence(task.factors, task.target))
    bodies = {Factor.POOLED: _pooled, Factor.TABLE: _to_cells, Factor.DIRECTION: _to_boxes}
    return [bodies[task.wanted](Sampler(task, ratio, aligned))]


class Sampler:
    """Cuts the boxes into pieces, and finds their taps, for the result or a gradient.

    Attributes:
        by_cells: Whether a piece's points are cells, each with the weight of the samples near it.
        sides: The points of a piece on each axis.
        taps: How many cells a piece reads for each bin. A sample reads two on each axis.
        most_on_cell: A bound on the taps that one bin has on one cell.
        most_pieces: A bound on the pieces of one box. Adaptive ones lie where it meets the map.
    """

    def __init__(self, task: Task, ratio: int | None, aligned: bool) -> None:
        self.task, self.ratio, self.aligned, rank = task, ratio, aligned, len(task.grid.bins)
        self.has_slopes = bool(task.directions) or task.wanted is Factor.DIRECTION
        self.by_cells = not ratio and task.boxes.angle is None
        if ratio:
            self.sides = (ratio,) * rank if (2 * ratio) ** rank <= MOST_TAPS else SAMPLES[rank]
            self.most_on_cell = ratio**rank
            self.most_pieces = math.prod(ceil_div(ratio, side) for side in self.sides)
        else:
            self.sides = (CELLS,) * rank if self.by_cells else SAMPLES[rank]
            self.most_on_cell = 1 if self.by_cells else TURNED_ON_CELL
            self.most_pieces = task.cells * self.most_on_cell
        self.taps = math.prod(side * (1 if self.by_cells else 2) for side in self.sides)
        self.reach = None if ratio else self._reach()
        bins = self.reach.bins if self.reach else ()
        self._lines = geometry.sampled(task.boxes, task.grid, ratio, aligned, bins)

    def _reach(self) -> Reach:
        """With the adaptive ratio, the points that each bin's pieces must cover."""
        task, boxes = self.task, self.task.boxes
        lines = geometry.sampled(boxes, task.grid, None, self.aligned)
        if not self.by_cells:
            return Reach.of(task, sampling.samples_near_map(boxes, lines), self.sides)
        reached = functools.partial(sampling.cells_reached, with_slopes=self.has_slopes)
        return Reach.of(task, [reached(a, boxes.size(d)) for d, a in enumerate(lines)], self.sides)

    def fold(self, visit: Visit[State], state: State, written: int, copies: int) -> State:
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
        if self.has_slopes:  # Derivatives reach the pose only if the lines are made from it here.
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

    def weights(self, chunk: Chunk, boxes: Boxes, pose: Array) -> Array:
        """The joined weights in this `pose`, or their derivative along the task's directions."""

        def at(pose: Array, directions: Sequence[Array]) -> Array:
            if not directions:
                weights = self.on_axes(chunk, boxes._replace(pose=pose)).weights
                return taps.joined(operator.mul, weights, self.task.grid.strip)
            others = functools.partial(at, directions=directions[1:])
            return jax.jvp(others, (pose,), (directions[0],))[1]

        return at(pose, chunk.look_up(self.task.directions))

    def joined(self, chunk: Chunk) -> tuple[Array, Array]:
        """The rows and the weights of all taps. One that weighs nothing has the row -1."""
        boxes = chunk.boxes(self.task.boxes)
        rows = taps.joined(operator.add, self.on_axes(chunk, boxes).rows, self.task.grid.strip)
        weights = self.weights(chunk, boxes, boxes.pose)
        return filled(rows, weights == 0, -1), weights


def _sum_of_pieces(
    sampler: Sampler, of_pieces: Callable[[Chunk], Array], zeros: Array, written: int, copies: int
) -> Array:
    """Add up the results `of_pieces` for each box. The last two are for `pieces.chunk_length`."""
    task, dim, most = sampler.task, sampler.task.boxes.pose.ndim - 2, sampler.most_pieces
    in_order = pieces.numbered(task.boxes.first_row, task.boxes.number)
    by_bin = task.wanted is Factor.POOLED and bool(sampler.reach and sampler.reach.bins)

    def owners(chunk: Chunk) -> Chunk:
        return chunk if by_bin else chunk._replace(bins=())

    def merge(total: Array, chunk: Chunk) -> Array:
        return owners(chunk).merge(lax.add, total, of_pieces(chunk))

    def feed(add: Add, table: Table) -> Table:
        def visit(table: Table, chunk: Chunk) -> Table:
            places = in_order if chunk.box is None else owners(chunk).places(task.boxes.number)
            return add(table, places, of_pieces(chunk))

        return sampler.fold(visit, table, written, copies)

    if not may_drift(most, zeros.dtype, task.target):
        return sampler.fold(merge, zeros, written, copies)
    like = lax.collapse(zeros, dim, -1) if by_bin else zeros
    # For so many pieces, a precise sum sets aside as much memory as the result takes, or the map.
    number = SHARE * max_dim(like.shape[dim], task.cells // (1 if by_bin else task.grid.strip_bins))
    indices = jnp.expand_dims(in_order, range(dim + 1, like.ndim))
    longest = sampler.reach.most_in_a_bin if sampler.reach else jnp.asarray(most)
    terms = Terms(feed, like, indices, dim, most, number, is_bound=False, longest=longest)
    # A box of so many pieces is rare, and spare rows would take longer to compile than float64.
    sums = sum_of_terms(terms, like.shape[dim], task.target, prefers_double=True)
    return sums.reshape(zeros.shape)


def _pooled(sampler: Sampler) -> Array:
    task, table = sampler.task, sampler.task.factors[Factor.TABLE]
    target, strip, channels = task.target, task.grid.strip, table.shape[-1]
    # An upright box's bins share their taps along each axis. Other taps are stored for each bin.
    stored = sampler.taps if task.directions or task.boxes.angle is not None else 0
    # A loop over chunks would copy the result, so all boxes go at once, unless their taps' rows and
    # weights would take more memory than that copy.
    at_once = sampler.ratio and surely_at_most(2 * stored, channels)
    written = 0 if at_once else stored + channels

    def term(values: Array, weight: Array) -> Array:
        """A plain product would spread the NaN of a cell that weighs nothing."""
        return filled(values * weight.astype(values.dtype), weight == 0, 0)

    def of_pieces(chunk: Chunk) -> Array:
        if written or sampler.most_pieces > 1:
            chunk = chunk.on_all_cores(target)
        if task.directions:  # The weights' derivative cannot be kept apart by axis.
            joined = fence(sampler.joined(chunk), target)
            rows, weights = (taps.as_one_axis(array, table.ndim - 1, strip) for array in joined)
        else:
            rows, weights, _ = sampler.on_axes(chunk, chunk.boxes(task.boxes))
        return taps.merged(jnp.add, term, table, rows, weights, strip, target)

    zeros = lax.full_like(widen(table), 0, shape=(*task.boxes.pose.shape[:-1], *strip, channels))
    total = _sum_of_pieces(sampler, of_pieces, zeros, written, 1)
    return fence(total.astype(table.dtype), target)


def _to_cells(sampler: Sampler) -> Array:
    """The table's gradient: each tap adds its share of its bin's value to its cell."""
    task, target, pooled = sampler.task, sampler.task.target, sampler.task.factors[Factor.POOLED]
    dim, bins = task.boxes.pose.ndim - 2, task.boxes.number * task.grid.strip_bins
    channels = width = pooled.shape[-1]
    if target.is_one_cpu and channels < LEAST_ROW:
        # A CPU adds a short row as one vector only if its length is a power of two.
        width = 2 ** (channels - 1).bit_length()
        pooled = jnp.pad(pooled, [*[(0, 0)] * (pooled.ndim - 1), (0, width - channels)])

    def feed(add: Add, table: Table) -> Table:
        def visit(table: Table, chunk: Chunk) -> Table:
            rows, weights = sampler.joined(chunk)
            sent = widen(taps.for_joined(chunk.of_bins(pooled), rows, dim + 1))
            return add(table, rows, sent * weights[..., None].astype(sent.dtype))

        if table.only_counts:  # Without their values, many more taps fit in a chunk.
            return sampler.fold(visit, table, sampler.taps, 1)
        return sampler.fold(visit, table, sampler.taps * (width + 1), sampler.taps)

    has_ratio = sampler.ratio is not None
    number = bins * sampler.taps * (sampler.most_pieces if has_ratio else USUAL_PIECES)
    values, most = widen(lax.collapse(pooled, dim, -1)), bins * sampler.most_on_cell
    terms = Terms(feed, values, task.boxes.first_row, dim, most, number, is_bound=has_ratio)
    # Spare rows for an unknown number of taps take two more loops, at whose trips a GPU must wait.
    prefers_double = not (has_ratio or target.is_one_cpu)
    total = sum_of_terms(terms, task.cells, target, prefers_double)
    return total[..., :channels].astype(pooled.dtype)


def _to_boxes(sampler: Sampler) -> Array:
    """The gradient of the boxes' pose: that of each tap's weight, taken back through `weights`."""
    task, target, strip = sampler.task, sampler.task.target, sampler.task.grid.strip
    table, pooled = task.factors[Factor.TABLE], task.factors[Factor.POOLED]
    channels = table.shape[-1]
    is_short = target.is_one_cpu and channels < LEAST_ROW

    def over_channels(rows: Array, sent: Array) -> Array:
        """The gradient of each tap's weight: its cell times what its bin was `sent`."""
        if not is_short:
            terms = (taps.read(table, rows) * sent).real
            # Fused with the product, which broadcasts `sent`, a CPU's `reduce` is much slower.
            return (fence(terms, target) if target.is_cpu else terms).sum(-1)
        # For a `reduce` over so few channels, a CPU would first write out every row that it reads.
        values = (taps.read(table.reshape(-1, 1), rows * channels + c) for c in range(channels))
        products = (x[..., 0] * sent[..., c] for c, x in enumerate(values))
        return functools.reduce(lax.add, products).real

    def of_pieces(chunk: Chunk) -> Array:
        boxes = chunk.boxes(task.boxes)
        on_axes = sampler.on_axes(chunk, boxes)
        rows = taps.joined(operator.add, on_axes.rows, strip)
        sent = widen(taps.for_joined(chunk.of_bins(pooled), rows, table.ndim - 1))
        slopes = over_channels(rows, sent)
        slopes = filled(slopes, ~taps.joined(operator.and_, on_axes.are_read, strip), 0)
        _, pull = jax.vjp(functools.partial(sampler.weights, chunk, boxes), boxes.pose)
        return pull(fence(slopes.astype(boxes.pose.dtype), target))[0]

    written = sampler.taps * (2 if is_short else channels)
    zeros = jnp.zeros_like(task.boxes.pose)
    return _sum_of_pieces(sampler, of_pieces, zeros, written, sampler.taps)
