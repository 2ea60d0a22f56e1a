"""Where the bins of boxes lie. Boxes are traced, so all of this is arrays.

The maps are read as one table, with a row of channels for each cell.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

FARTHEST = 2**24  # Beyond this, float32 skips whole cells.


class Edges(NamedTuple):
    """Boxes along an axis of `size` cells. Each array has a last axis of 1, for the bins."""

    low: Array
    high: Array
    size: Array
    good: Array


class Cells(NamedTuple):
    """A bin's `number` of cells along an axis, from `start` on."""

    start: Array
    number: Array
    size: Array


class Samples(NamedTuple):
    """A bin's samples along an axis. Sample `k` lies at `start + (k + 0.5) * step`."""

    start: Array
    step: Array
    number: Array
    size: Array


Line = TypeVar("Line", Cells, Samples)
Tree = TypeVar("Tree")


def levels(boxes: Array, least_sides: Sequence[float]) -> Array:
    """How many of `least_sides` the square root of each box's area reaches."""
    sides = (boxes[..., 2:] - boxes[..., :2]).clip(min=0)
    area = sides[..., 0] * sides[..., 1]
    reached = ((area >= side * side).astype(np.int32) for side in least_sides)
    return sum(reached, lax.full_like(area, 0, np.int32))


def parts(length: Array, size: int) -> Array:
    """`ceil(length / size)`, where no length is negative.

    jax2onnx has no `//` for a symbolic batch, and takes half of a sum for a mean of floats.
    """
    return lax.div(length - (1 - size), np.int32(size))


def product(a: Array, b: Array) -> Array:
    """`a * b`, always rounded before anything is added to it.

    A compiler fuses the two in some loops and not in others, which would then disagree on the cell
    that holds a sample. It cannot fuse them across the clip.
    """
    return (a * b).clip(-4.0 * FARTHEST, 4.0 * FARTHEST)


def edges(
    boxes: Array, scale: Array, height: Array, width: Array, has_map: Array
) -> tuple[Edges, Edges]:
    """`(x1, y1, x2, y2)` in cells, along y and along x. A bad box is marked, and made harmless."""
    corners = product(boxes, scale[..., None])
    good = (jnp.abs(corners) <= FARTHEST).all(-1, keepdims=True) & has_map[..., None]
    corners = lax.select(jnp.broadcast_to(good, corners.shape), corners, jnp.zeros_like(corners))
    x1, y1, x2, y2 = (corners[..., index : index + 1] for index in range(4))
    return Edges(y1, y2, height[..., None], good), Edges(x1, x2, width[..., None], good)


def sampled(
    boxes: Edges,
    bins: int,
    ratio: int | None,
    aligned: bool,
    divide: Callable[[Array, Array], Array],
) -> Samples:
    """The bins of RoIAlign. A `ratio` of None follows each bin's side.

    `divide` must round correctly, since a sample on the map's rim counts and one past it does not.
    """
    low, high, size, good = boxes
    low, high = (low - 0.5, high - 0.5) if aligned else (low, high)
    side = high - low if aligned else (high - low).clip(min=1)
    wanted = ratio or parts(jnp.ceil(side).astype(np.int32).clip(min=0), bins)
    number = good.astype(np.int32) * wanted
    # A constant divisor would become a rounded reciprocal, which can move a sample off the map.
    each = divide(side, (good.astype(side.dtype) * bins).clip(min=1))
    start = low + product(_numbered(bins, low).astype(side.dtype), each)
    return Samples(start, divide(each, number.clip(min=1).astype(side.dtype)), number, size)


def covered(boxes: Edges, bins: int) -> Cells:
    """The bins of RoIPool: adaptive bins between rounded corners, cut to the map."""
    first, last, index = _rounded(boxes.low), _rounded(boxes.high), _numbered(bins, boxes.low)
    side = (last - first + 1).clip(min=1)
    whole = lax.div(side, np.int32(bins))
    rest = side - whole * bins  # `index * side` could overflow.
    start = first + index * whole + lax.div(index * rest, np.int32(bins))
    stop = first + (index + 1) * whole + parts((index + 1) * rest, bins)
    start, stop = start.clip(0, boxes.size), stop.clip(0, boxes.size)
    return Cells(start, boxes.good.astype(np.int32) * (stop - start), boxes.size)


def _rounded(corner: Array) -> Array:
    """Halves go away from 0. A converter may turn `lax.round` into rounding to even."""
    doubled = jnp.floor(2 * jnp.abs(corner)).astype(np.int32)
    return jnp.sign(corner).astype(np.int32) * parts(doubled, 2)


def _numbered(bins: int, like: Array) -> Array:
    return lax.broadcasted_iota(np.int32, (*like.shape[:-1], bins), like.ndim - 1)


def for_each_bin(first_row: Array, y: Line, x: Line) -> tuple[Array, Line, Line]:
    """Give the first row of each box's map, and its bins on each axis, the shape `(*batch, n)`."""
    *batch, boxes = first_row.shape
    grid: tuple[int, ...] = boxes, y.start.shape[-1], x.start.shape[-1]

    def flat(arrays: Tree, *lacking: int) -> Tree:
        def one(array: Array) -> Array:
            full = jnp.broadcast_to(jnp.expand_dims(array, lacking), (*batch, *grid))
            return full.reshape(*batch, math.prod(grid))

        return jax.tree.map(one, arrays)

    return flat(first_row, -2, -1), flat(y, -1), flat(x, -2)
