"""The operations that combine elements by a computation of the program's own."""

import math
import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from benchmarks.compilers.hlo.movement import pad, places
from benchmarks.compilers.hlo.text import Array, Op, integers

Merge: TypeAlias = Callable[..., Sequence[Array]]


def _scatter(op: Op, merge: Merge, *operands: Array) -> list[Array]:
    """A window that is partly outside is dropped whole. Repeated cells take turns, in order."""
    count, shape = len(operands) // 2, operands[0].shape
    indices, *updates = operands[count:]
    names = "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"
    batching = "input_batching_dims", "scatter_indices_batching_dims"
    start, offset, size = places(op, len(shape), indices, updates[0].shape, *names, *batching)
    inside = ((start >= 0) & (start + size <= shape)).all(-1)
    cells = np.ravel_multi_index(tuple((start + offset)[inside].T), shape)
    results, updates = [x.flatten() for x in operands[:count]], [x[inside] for x in updates]
    order = np.argsort(cells, kind="stable")
    turns = np.arange(cells.size) - np.searchsorted(cells[order], cells[order])
    for chosen in np.split(order[np.argsort(turns)], np.bincount(turns).cumsum()[:-1]):
        at = cells[chosen]
        merged = merge(*(x[at] for x in results), *(x[chosen] for x in updates))
        for result, values in zip(results, merged, strict=True):
            result[at] = values
    return [result.reshape(shape) for result in results]


def _reduce(op: Op, merge: Merge, *operands: Array) -> list[Array]:
    """Neighbours merge in pairs, since a GPU's threads reduce as a tree and not as one chain."""
    count, dims = len(operands) // 2, sorted(op.ints("dimensions"))
    length = math.prod(operands[0].shape[dim] for dim in dims)
    moved = (np.moveaxis(x, dims, range(len(dims))) for x in operands[:count])
    rows = [
        np.concatenate([np.broadcast_to(initial, (1, *op.shape)), x.reshape(length, *op.shape)])
        for initial, x in zip(operands[count:], moved, strict=True)
    ]
    while len(rows[0]) > 1:
        paired = len(rows[0]) // 2 * 2
        merged = merge(*(x[:paired:2] for x in rows), *(x[1:paired:2] for x in rows))
        rows = [np.concatenate([new, x[paired:]]) for new, x in zip(merged, rows, strict=True)]
    return [x[0] for x in rows]


def _reduce_window(op: Op, merge: Merge, *operands: Array) -> list[Array]:
    """Padding and holes are skipped, and not merged as the initial value."""
    count, rank = len(operands) // 2, len(op.shape)
    window = dict(re.findall(r"(\w+)=([\dx_-]+)", op.attributes.get("window", "")))
    keys = "size", "stride", "lhs_dilate", "rhs_dilate"
    size, stride, spread, dilation = (integers(window.get(key, "1x" * rank)) for key in keys)
    ends = integers(window.get("pad", "0_0x" * rank))
    padding = list(zip(ends[::2], ends[1::2], np.subtract(spread, 1), strict=True))
    padded = [pad(x, 0, padding) for x in (np.ones_like(operands[0], bool), *operands[:count])]
    origins = [np.arange(n) * step for n, step in zip(op.shape, stride, strict=True)]
    state = [np.broadcast_to(initial, op.shape) for initial in operands[count:]]
    for tap in np.ndindex(*size):
        at = np.ix_(*map(np.add, origins, np.multiply(tap, dilation)))
        exists, *values = (x[at] for x in padded)
        merged = merge(*state, *values)
        state = [np.where(exists, new, old) for new, old in zip(merged, state, strict=True)]
    return state


def _sort(op: Op, less: Merge, *operands: Array) -> list[Array]:
    """A stable sort, by comparing all pairs."""
    (dim,) = op.ints("dimensions")
    rows = [np.moveaxis(x, dim, -1) for x in operands]
    (before,) = less(*(side for x in rows for side in (x[..., None, :], x[..., :, None])))
    earlier = np.tri(op.shape[dim], k=-1, dtype=bool)
    order = (before | (earlier & ~before.swapaxes(-1, -2))).sum(-1).argsort(-1, kind="stable")
    return [np.moveaxis(np.take_along_axis(x, order, -1), -1, dim) for x in rows]


FUNCTIONS: dict[str, Callable[..., list[Array]]] = {
    "reduce": _reduce, "reduce-window": _reduce_window, "scatter": _scatter, "sort": _sort,
}  # fmt: skip
