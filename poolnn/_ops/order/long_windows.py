"""Quantiles of long 1-D windows that overlap much, at a cost that follows the log of their length.

The windows are dealt into blocks, each a few windows long. A cell's code is the number of lesser
cells in its block. A wavelet matrix then finds each window's cell one bit of the code at a time:
it moves the cells whose bit is 0 in front of the others, in order. A window's cells then form two
ranges, and it follows the one that holds its rank. In the end its range holds only equal cells, in
their first order.
"""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Windows, pooled_shape
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._ops.order import large_windows
from poolnn._ops.order.bit_vectors import WORD, ones_before_each
from poolnn._ops.order.keys import as_keys, has_nan_key
from poolnn._ops.order.large_windows import in_turns
from poolnn._ops.order.statistic import Quantile
from poolnn._windows.counts import window_counts
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Max
from poolnn._xla.by_index import take_cells
from poolnn._xla.dtypes import filled, highest
from poolnn._xla.fences import fence
from poolnn._xla.indexing import scatter_rows, take_rows
from poolnn._xla.masks import or_all, zero_unless
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

LEAST_OVERLAP = 32  # If fewer windows cover a cell, it is quicker to search each one.
BLOCK = 8  # The least length of a block, in windows.


@portable_form(lambda plan: False)
def suits(plan: Plan) -> bool:
    axes = only_windows(_pooling(plan).axes)
    if len(axes) != 1 or not is_fixed(axes[0].size):
        return False
    (axis,) = axes
    windows = axis.count / _phases(axis)
    return axis.kernel * windows >= LEAST_OVERLAP * (axis.kernel + windows * axis.period)


def pool(x: Array, mask: Array | None, plan: Plan, quantiles: list[Quantile]) -> list[Array]:
    """One result for each of one or two quantiles, which share most of the work."""
    plan = _pooling(plan)
    count = jnp.asarray(window_counts(mask, plan, x.ndim, plan.zeros, np.int32))
    count = jnp.broadcast_to(count, pooled_shape(x.shape, plan.axes))
    search = Deferred(_search, finds=np.int32)
    winners = search(count, lax.stop_gradient(x), mask, plan=plan, quantiles=tuple(quantiles))
    most = large_windows.most_windows_on_cell(plan)
    return [take_cells(x, winner, plan=plan, most=most) for winner in winners[: len(quantiles)]]


def _pooling(plan: Plan) -> Plan:
    """The plan without those axes on which each window is just its own cell."""
    axes = (a for a in plan.axes if (a.kernel, a.count) != (1, a.size) or a.padded)
    return replace(plan, axes=tuple(axes))


def _phases(axis: Windows) -> int:
    """With dilation, only windows that are a multiple of this apart read the same cells."""
    return axis.dilation // math.gcd(axis.stride, axis.dilation)


def _search(
    count: Array,
    x: Array,
    mask: Array | None = None,
    *,
    plan: Plan,
    target: Target,
    quantiles: tuple[Quantile, ...],
) -> tuple[Array, Array]:
    """The winners of the first quantile and of the last, in windows that hold `count` cells."""
    (axis,) = only_windows(plan.axes)

    def search(x: Array, mask: Array | None, count: Array) -> tuple[Array, Array]:
        keys = as_keys(x)
        ranks = jnp.stack([quantile.rank(count, axis.kernel, target) for quantile in quantiles])
        if has_nan_key(x.dtype):  # NaN wins its window, and has the last rank there.
            has_nan = fold(Max(), zero_unless(mask, keys), plan, target) == highest(keys.dtype)
            ranks = jnp.where(has_nan[None], count[None] - 1, ranks)
        keys, mask = (jnp.moveaxis(array, axis.dim, -1) for array in (keys, or_all(mask, x, plan)))
        ranks = jnp.moveaxis(ranks, (0, axis.dim + 1), (-2, -1))
        winners = _in_blocks(keys, mask, ranks, axis, plan.zeros, target)
        winners = jnp.moveaxis(winners, (-2, -1), (0, axis.dim + 1))
        return filled(winners[0], count == 0, -1), filled(winners[-1], count == 0, -1)

    return in_turns(search, axis.kernel * _phases(axis), plan, x, mask, count)


def _in_blocks(
    keys: Array, mask: Array, ranks: Array, axis: Windows, zeros: bool, target: Target
) -> Array:
    """`keys` are `(..., cells)`. `ranks` and the winners are `(..., quantiles, windows)`."""
    # A window of 3 with dilation 2 has 2 phases. With 4 windows to a block, windows 0, 2, 4 and 6
    # form one, which holds the cells 0, 2, ..., 10. The odd ones form the other block of that run.
    phases, step, rows = _phases(axis), axis.period, keys.shape[:-1]
    of_phase = ceil_div(axis.count, phases)
    longest = 1 << (BLOCK * axis.kernel - 1).bit_length()  # A power of two wastes no bit.
    runs = ceil_div(of_phase, (longest - 1 - axis.kernel) // step + 1)
    held = ceil_div(of_phase, runs)  # windows in a block
    length = ((held - 1) * step + axis.kernel) // WORD * WORD + WORD  # cells in a block

    run, phase = divmod(jnp.arange(runs * phases, dtype=np.int32)[:, None], phases)
    first_window = run * (held * phases) + phase
    position = axis.position(first_window, jnp.arange(length, dtype=np.int32)[None])
    cell, inside, is_zero = (
        lax.broadcast_to_rank(fence(array, target), keys.ndim + 1)
        for array in large_windows.Sources.at([position], [axis], zeros)
    )
    cell = filled(cell, ~inside, -1)
    keys, mask = (jnp.take(a, cell.reshape(position.shape), -1, mode="clip") for a in (keys, mask))
    # Each block ends in a spare cell that no window reads. It gets the highest code and so stays
    # last, or a window's range could end beyond the array.
    is_spare = lax.broadcasted_iota(np.int32, cell.shape, cell.ndim - 1) == length - 1
    bits = (length - 1).bit_length()
    codes = _codes(filled(keys, ~inside, 0), jnp.where(inside, mask, is_zero) & ~is_spare, bits)

    # Window `(run * held + n) * phases + phase` is the `n`th of its block.
    ranks = jnp.pad(ranks, [(0, 0)] * (ranks.ndim - 1) + [(0, runs * held * phases - axis.count)])
    ranks = ranks.reshape(*ranks.shape[:-1], runs, held, phases)
    start = (run * phases + phase) * length + jnp.arange(held, dtype=np.int32)[None] * step
    start = jnp.broadcast_to(start.reshape(runs, phases, held).swapaxes(1, 2), ranks.shape)
    codes, start, flat = (a.reshape(*rows, -1) for a in (codes, start, ranks))
    found = _by_wavelets(codes, bits, start, axis.kernel, flat, target)
    winners = jnp.take(cell.ravel(), found, mode="clip")
    return lax.collapse(winners.reshape(ranks.shape), -3)[..., : axis.count]


def _codes(keys: Array, valid: Array, bits: int) -> Array:
    """How many keys on the last axis are less. A cell that does not count comes after all."""
    dim = keys.ndim - 1
    ranked = jnp.sort(filled(keys, ~valid, highest(keys.dtype)))

    def with_bit(code: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where(take_rows(ranked, code + (bit - 1), dim) < keys, code + bit, code), None

    steps = jnp.array([1 << n for n in reversed(range(bits))], np.int32)
    codes, _ = lax.scan(with_bit, lax.full_like(keys, 0, np.int32), steps)
    return filled(codes, ~valid, 2**bits - 1)


def _by_wavelets(
    codes: Array, bits: int, start: Array, extent: int, rank: Array, target: Target
) -> Array:
    """In each range of the last axis, the first place of the code that has this rank there."""
    dim, size = codes.ndim - 1, codes.shape[-1]
    place = lax.broadcasted_iota(np.int32, codes.shape, dim)

    def with_bit(state: tuple[Array, ...], bit: Array) -> tuple[tuple[Array, ...], None]:
        origin, start, stop, rank = state
        is_one = take_rows(codes, origin, dim) >> bit & 1 == 1
        ones, total = ones_before_each(is_one, target)
        zeros = size - total
        moved = jnp.where(is_one, zeros + ones, place - ones)
        ones_before, ones_to_stop = take_rows(ones, start, dim), take_rows(ones, stop, dim)
        lower = stop - start - (ones_to_stop - ones_before)
        is_lower = rank < lower
        return (
            scatter_rows(lax.scatter, jnp.zeros_like(origin), moved, origin, dim),
            jnp.where(is_lower, start - ones_before, zeros + ones_before),
            jnp.where(is_lower, stop - ones_to_stop, zeros + ones_to_stop),
            jnp.where(is_lower, rank, rank - lower),
        ), None

    first = (  # In `shard_map`, the zeros make each of these vary as the data does.
        place + jnp.zeros_like(codes),
        *(a + jnp.zeros_like(rank) for a in (start, start + extent, rank)),
    )
    (origin, start, *_), _ = lax.scan(with_bit, first, jnp.arange(bits - 1, -1, -1, np.int32))
    return take_rows(origin, start, dim)
