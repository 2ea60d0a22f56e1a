"""RoIAlign and its gradients, which move whole rows of a table `(*batch, cells, channels)`."""

import functools
import math
import operator
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import min_dim

from poolnn._ops.boxes import pieces, taps
from poolnn._ops.boxes.on_boxes import Factor, Task
from poolnn._ops.boxes.pieces import Chunk
from poolnn._ops.boxes.sampler import CELLS, Sampler
from poolnn._xla.dtypes import filled, widen
from poolnn._xla.fences import fence
from poolnn._xla.index_sums import LEAST_ROW, Copies, in_single, pays_to_count, unless_long
from poolnn._xla.indexing import add_runs, merge_into
from poolnn._xla.jax_compat import Arrays
from poolnn._xla.long_sums import in_double, may_drift

CELLS_OF_COUNT = 16  # that share one count, where few taps fall on a large table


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


def _pooled(sampler: Sampler) -> Array:
    task, table = sampler.task, sampler.task.factors[Factor.TABLE]
    target, strip, channels = task.target, task.grid.strip, table.shape[-1]

    def term(values: Array, weight: Array) -> Array:
        return filled(values * weight.astype(values.dtype), weight == 0, 0)

    def visit(total: Array, chunk: Chunk) -> Array:
        if task.directions:  # A derivative is no product of one weight for each axis.
            joined = fence(sampler.joined(chunk), target)
            rows, weights = (taps.as_one_axis(array, table.ndim - 1, strip) for array in joined)
        else:
            rows, weights, _ = sampler.on_axes(chunk, chunk.boxes(task.boxes))
        sums = taps.merged(jnp.add, term, table, rows, weights, strip, target)
        return chunk.merge(lax.add, total, sums.astype(total.dtype))

    def add(zeros: Array, _: Copies) -> Array:
        has_taps = bool(task.directions) or task.boxes.angle is not None  # for each bin
        own = sampler.taps * has_taps
        # One pass saves a copy of the result, and is taken if its taps are no larger than that.
        at_once = sampler.ratio and min_dim(2 * own, channels) == 2 * own  # `<=` fails on symbols.
        written = 0 if at_once else own + channels
        loops = written or sampler.most_pieces > 1
        return sampler.fold(pieces.shared(visit, target) if loops else visit, zeros, written, 1)

    *batch, count, _ = task.boxes.pose.shape
    like = lax.full_like(widen(table), 0, shape=(*batch, count, *strip, channels))
    if may_drift(sampler.most_pieces, like.dtype, target):
        total = unless_long(add, sampler.pieces_of_boxes(), like, Copies(count, len(batch)))
    else:
        total = in_single(add, like, Copies(count, len(batch)))
    return fence(total.astype(table.dtype), target)


def _to_cells(sampler: Sampler) -> Array:
    """The table's gradient. A cell's chain of terms may be of any length."""
    task, pooled = sampler.task, sampler.task.factors[Factor.POOLED]
    batch, channels, target = task.boxes.pose.shape[:-2], pooled.shape[-1], task.target
    bins, copies = task.boxes.number * task.grid.strip_bins, Copies(task.cells, len(batch))
    like, chains = lax.full_like(widen(pooled), 0, shape=(*batch, 1, channels)), None
    drifts = may_drift(bins * sampler.most_on_cell, like.dtype, target)
    if drifts and pays_to_count(channels, math.prod(batch), target):
        copies = Copies.for_terms(bins * CELLS**task.grid.rank, task.cells, len(batch))
        chains = _counted(sampler, copies)
    elif drifts and target.is_one_cpu and task.cells > bins * sampler.taps:
        # A table in float64 would cost more than the taps, and so would one count for each cell.
        chains = _counted(sampler, Copies(task.cells // CELLS_OF_COUNT | 1, 0))
    add = functools.partial(_added_flat if target.is_one_cpu else _added, sampler)
    if target.is_one_cpu:
        like, copies = like.ravel(), replace(copies, rows=task.cells * channels)
    total = unless_long(add, chains, like, copies) if drifts else in_single(add, like, copies)
    return total.reshape(*batch, task.cells, channels).astype(pooled.dtype)


def _counted(sampler: Sampler, copies: Copies) -> Array:
    """The taps on each row of `copies`. If it has fewer rows than the table, they wrap around."""

    def visit(counts: Array, chunk: Chunk) -> Array:
        rows = sampler.joined(chunk)[0]
        rows = rows if copies.rows == sampler.task.cells else lax.rem(rows, np.int32(copies.rows))
        return copies.count(counts, rows, sampler.task.target)

    zeros = copies.zeros(sampler.task.boxes.first_row[..., 0])
    return sampler.fold(visit, zeros, sampler.taps, 1)


def _shares(sampler: Sampler, chunk: Chunk, pooled: Array, total: Array) -> tuple[Array, Array]:
    """Each tap's row, and its share of its bin's value."""
    rows, weights = sampler.joined(chunk)
    sent = taps.for_joined(chunk.look_up(pooled), rows, sampler.task.boxes.pose.ndim - 1)
    return rows, sent.astype(total.dtype) * weights[..., None].astype(total.dtype)


def _added(sampler: Sampler, zeros: Array, copies: Copies) -> Array:
    def visit(total: Array, chunk: Chunk) -> Array:
        rows, shares = _shares(sampler, chunk, sampler.task.factors[Factor.POOLED], total)
        flat = (lax.collapse(a, copies.dim, rows.ndim) for a in (copies.dealt(rows), shares))
        return merge_into(total, lax.scatter_add, *flat)

    return sampler.fold(visit, zeros, sampler.taps * zeros.shape[-1], sampler.taps)


def _added_flat(sampler: Sampler, zeros: Array, copies: Copies) -> Array:
    """`_added` on one CPU, which would copy a table that is not flat, and the shares too."""
    task, pooled = sampler.task, sampler.task.factors[Factor.POOLED]
    channels, copies = pooled.shape[-1], replace(copies, rows=task.cells)
    # A short row is added as one vector only if its length is a power of two. A table in float64
    # is copied at the end anyway, and can then drop the channels that make it so.
    is_copied = zeros.dtype != widen(pooled).dtype
    width = 2 ** (channels - 1).bit_length() if is_copied and channels < LEAST_ROW else channels
    pooled = jnp.pad(pooled, [*[(0, 0)] * (pooled.ndim - 1), (0, width - channels)])

    def visit(total: Array, chunk: Chunk) -> Array:
        rows, shares = _shares(sampler, chunk, pooled, total)
        starts, shares = fence((copies.dealt(rows) * width, shares), task.target)
        return add_runs(total, starts.ravel(), shares.reshape(-1, width))

    wider = lax.full_like(zeros, 0, shape=(len(zeros) // channels * width,))
    total = sampler.fold(visit, wider, sampler.taps * (width + 1), sampler.taps)
    return total if width == channels else total.reshape(-1, width)[:, :channels].ravel()


def _to_boxes(sampler: Sampler) -> Array:
    """The gradient of the boxes' pose: that of each tap's weight, taken back through `weights`."""
    task, target, strip = sampler.task, sampler.task.target, sampler.task.grid.strip
    table, pooled = task.factors[Factor.TABLE], task.factors[Factor.POOLED]
    channels = table.shape[-1]
    is_short = target.is_one_cpu and channels < LEAST_ROW

    def over_channels(rows: Array, sent: Array) -> Array:
        if not is_short:
            terms = (taps.read(table, rows) * sent).real
            # A CPU's `reduce` is several times slower if it has to broadcast a factor.
            return (fence(terms, target) if target.is_cpu else terms).sum(-1)
        # One loop, where a `reduce` would have the rows written out.
        values = (taps.read(table.reshape(-1, 1), rows * channels + c) for c in range(channels))
        products = (x[..., 0] * sent[..., c] for c, x in enumerate(values))
        return functools.reduce(lax.add, products).real

    def visit(total: Array, chunk: Chunk) -> Array:
        boxes = chunk.boxes(task.boxes)
        on_axes = sampler.on_axes(chunk, boxes)
        rows = taps.joined(operator.add, on_axes.rows, strip)
        slopes = over_channels(
            rows, widen(taps.for_joined(chunk.look_up(pooled), rows, table.ndim - 1))
        )
        slopes = filled(slopes, ~taps.joined(operator.and_, on_axes.are_read, strip), 0)
        _, pull = jax.vjp(
            lambda pose: sampler.weights(chunk, boxes._replace(pose=pose)), boxes.pose
        )
        (gradient,) = pull(fence(slopes.astype(boxes.pose.dtype), target))
        return chunk.merge(lax.add, total, gradient.astype(total.dtype))

    def add(zeros: Array) -> Array:
        written = sampler.taps * (2 if is_short else channels)
        return sampler.fold(visit, zeros, written, sampler.taps)

    zeros = jnp.zeros_like(task.boxes.pose)
    return (
        in_double(add, zeros) if may_drift(sampler.most_pieces, zeros.dtype, target) else add(zeros)
    )
