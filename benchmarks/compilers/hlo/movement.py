"""The operations that move elements without changing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.compilers.hlo.text import Array, Op


def bitcast(op: Op, source: Op, x: Array) -> Array:
    if not (op.shape or source.shape):  # A reducer's scalars are arrays here.
        return x.view(op.dtype)
    memory = x.transpose(source.major_to_minor).ravel().view(op.dtype)
    physical = memory.reshape([op.shape[dim] for dim in op.major_to_minor])
    return physical.transpose(np.argsort(op.major_to_minor))


def broadcast(x: Array, dims: Sequence[int], shape: Sequence[int]) -> Array:
    others = [dim for dim in range(len(shape)) if dim not in dims]
    return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(dims)), others), shape)


def pad(x: Array, value: Any, padding: Sequence[Sequence[int]]) -> Array:
    """`padding` has `(before, after)` or `(before, after, between)` for each axis."""
    for dim, (before, after, *between) in enumerate(padding):
        size, gap = x.shape[dim], sum(between)
        length = before + size + max(size - 1, 0) * gap + after
        at = before + np.arange(size) * (gap + 1)
        kept = (at >= 0) & (at < length)
        padded = np.full((*x.shape[:dim], length, *x.shape[dim + 1 :]), value, x.dtype)
        np.moveaxis(padded, dim, 0)[at[kept]] = np.moveaxis(x, dim, 0)[kept]
        x = padded
    return x


def clamped(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    lows = np.clip(np.array(starts, np.int64), 0, np.subtract(x.shape, sizes))
    return tuple(slice(low, low + size) for low, size in zip(lows, sizes, strict=True))


def places(
    op: Op, rank: int, indices: Array, shape: Sequence[int], *attributes: str
) -> tuple[Array, Array, Array]:
    """For each value that a gather reads or a scatter writes, its window's start and its offset.

    Both have a last axis of the operand's `rank`. The third result is the window's size.
    """
    window, collapsed, index_map, operand_batch, index_batch = map(op.ints, attributes)
    (vector,) = op.ints("index_vector_dim")
    indices = np.moveaxis(indices, vector, -1) if vector < indices.ndim else indices[..., None]
    batch = [dim for dim in range(len(shape)) if dim not in window]
    (start, offset), size = np.zeros((2, *shape, rank), np.int64), np.ones(rank, np.int64)
    grid = np.indices(shape, sparse=True)
    for component, dim in enumerate(index_map):
        start[..., dim] = broadcast(indices[..., component], batch, shape)
    for dim, paired in zip(operand_batch, index_batch, strict=True):
        start[..., dim] = grid[batch[paired - (paired > vector)]]
    spanned = [dim for dim in range(rank) if dim not in collapsed + operand_batch]
    for dim, along in zip(spanned, window, strict=True):
        offset[..., dim], size[dim] = grid[along], shape[along]
    return start, offset, size


def gather(op: Op, x: Array, indices: Array) -> Any:
    names = "offset_dims", "collapsed_slice_dims", "start_index_map"
    batching = "operand_batching_dims", "start_indices_batching_dims"
    start, offset, size = places(op, x.ndim, indices, op.shape, *names, *batching)
    return x[tuple(np.moveaxis(start.clip(0, x.shape - size) + offset, -1, 0))]
