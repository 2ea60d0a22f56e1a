"""RoIAlign and its gradients, which move whole rows of a table `(*batch, cells, channels)`."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import max_dim

from poolnn._geometry.sizes import surely_at_most
from poolnn._ops.boxes import pieces, taps
from poolnn._ops.boxes.on_boxes import Factor, Task
from poolnn._ops.boxes.pieces import Chunk
from poolnn._ops.boxes.sampler import Sampler
from poolnn._xla.dtypes import filled, widen
from poolnn._xla.fences import fence
from poolnn._xla.jax_compat import Arrays
from poolnn._xla.precise_sums import LEAST_ROW, SHARE, Add, Table, Terms, may_drift, sum_of_terms

USUAL_PIECES = 2  # of a box with the adaptive ratio. A precise sum sets memory aside for so many.


@dataclass(frozen=True)
class RoIAlign:
    """The mean of each bin's samples. A `ratio` of None is the adaptive one."""

    ratio: int | None
    aligned: bool

    @property
    def loops(self) -> bool:
        return not self.ratio

    def __call__(self, task: Task) -> Arrays:
        task = task._replace(factors=fence(task.factors, task.target))
        bodies = {Factor.POOLED: _pooled, Factor.TABLE: _to_cells, Factor.DIRECTION: _to_boxes}
        return [bodies[task.wanted](Sampler(task, self.ratio, self.aligned))]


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
        slopes = over_channels(
            rows, widen(taps.for_joined(chunk.of_bins(pooled), rows, table.ndim - 1))
        )
        slopes = filled(slopes, ~taps.joined(operator.and_, on_axes.are_read, strip), 0)
        _, pull = jax.vjp(
            lambda pose: sampler.weights(chunk, boxes._replace(pose=pose)), boxes.pose
        )
        gradient: Array = pull(fence(slopes.astype(boxes.pose.dtype), target))[0]
        return gradient

    written = sampler.taps * (2 if is_short else channels)
    zeros = jnp.zeros_like(task.boxes.pose)
    return _sum_of_pieces(sampler, of_pieces, zeros, written, sampler.taps)
