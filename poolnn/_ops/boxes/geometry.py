"""Where the bins of boxes lie. Boxes are traced, so all of this is arrays.

The maps are read as one table, with a row of channels for each cell. Axes are in the map's order,
which is the reverse of a user's `(x, y, z)`.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._xla.arithmetic import rounded_quotient
from poolnn._xla.dtypes import filled

FARTHEST = 2**24  # Beyond this, float32 skips whole cells.
MOST_BINS = 2**12  # A strip has no more, unless one row of bins does.
MOST_VALUES = 2**16  # Likewise for bins times channels. More would not stay in a CPU's cache.


class Grid(NamedTuple):
    """A box's bins on each axis, and those of one strip of it along the first axis."""

    bins: tuple[int, ...]
    strip: tuple[int, ...]

    @classmethod
    def in_strips(cls, bins: tuple[int, ...], channels: int) -> "Grid":
        """Strips bound the memory for a box's taps. As few bins as can be lie past its end."""
        (first, *others), row = bins, math.prod(bins[1:])
        most = min(max(MOST_BINS // row, 1), first)
        rows = min(range(most, most // 2, -1), key=lambda n: -first % n)
        if is_fixed(channels):  # Split again for the cache, but only evenly, which adds no bins.
            fitting = range(1, min(rows, MOST_VALUES // max(row * channels, 1)) + 1)
            rows = max((n for n in fitting if rows % n == 0), default=1)
        return cls(bins, (rows, *others))

    @property
    def strip_bins(self) -> int:
        return math.prod(self.strip)

    @property
    def strips(self) -> int:
        return ceil_div(self.bins[0], self.strip[0])


class Boxes(NamedTuple):
    """Boxes on their maps, with an entry for each strip. Each array is `(*batch, boxes, n)`.

    Attributes:
        pose: The low corner in cells, the high corner, and the angle if there is one. It is 0 for a
            box that is not `good`.
        sizes: Those of the box's map.
        first_row: Where that map begins in the table.
        first_bin: Where the strip begins on the first axis.
    """

    pose: Array
    sizes: Array
    first_row: Array
    good: Array
    first_bin: Array

    @property
    def number(self) -> int:
        return self.pose.shape[-2]

    @property
    def angle(self) -> Array | None:
        return self.pose[..., -1:] if self.pose.shape[-1] % 2 else None

    def size(self, axis: int) -> Array:
        return self.sizes[..., axis : axis + 1]

    def ends(self, axis: int) -> tuple[Array, Array]:
        high = axis + self.sizes.shape[-1]
        return self.pose[..., axis : axis + 1], self.pose[..., high : high + 1]


class Cells(NamedTuple):
    """Each bin's `number` of cells, or of samples, along an axis, from number `start` on."""

    start: Array
    number: Array


class Samples(NamedTuple):
    """Each bin's samples along an axis. Sample `k` lies at `start + (k + 0.5) * step`.

    Positions are measured from the cell `origin`, which lies near the box: far along an axis, a
    float has no digits left for a fraction of a cell. In a turned box, samples are measured from
    the box's `centre`, and along its own side.
    """

    start: Array
    step: Array
    number: Array
    centre: Array
    origin: Array


def levels(boxes: Array, least_sides: Sequence[float]) -> Array:
    """How many of `least_sides` each box reaches with the side of a cube of its volume."""
    rank = boxes.shape[-1] // 2
    sides = (boxes[..., rank:] - boxes[..., :rank]).clip(min=0)
    volume = functools.reduce(lax.mul, (sides[..., axis : axis + 1] for axis in range(rank)))
    reached = ((volume >= side**rank).astype(np.int32) for side in least_sides)
    return sum(reached, lax.full_like(volume, 0, np.int32))


def parts(length: Array, size: int) -> Array:
    """`ceil(length / size)`, where no length is negative.

    jax2onnx has no `//` for a symbolic batch. It would also mistake `(length + 1) / 2` for a mean,
    and compute that in floats, so this subtracts.
    """
    return lax.div(length - (1 - size), np.int32(size))


def product(a: Array, b: Array) -> Array:
    """`a * b`, always rounded before anything is added to it.

    A compiler fuses the two in some loops and not in others, which would then disagree on the cell
    that holds a sample. It cannot fuse them across the clip.
    """
    return (a * b).clip(-4.0 * FARTHEST, 4.0 * FARTHEST)


def posed(boxes: Array, angles: Array | None, scale: Array, has_map: Array) -> tuple[Array, Array]:
    """The `pose` of a user's boxes, and whether each is `good`."""
    corners, rank = product(boxes, scale), boxes.shape[-1] // 2
    good = (jnp.abs(corners) <= FARTHEST).all(-1, keepdims=True) & has_map
    order = [end + axis for end in (0, rank) for axis in reversed(range(rank))]
    columns = [corners[..., index : index + 1] for index in order]
    if angles is not None:
        good &= jnp.abs(angles) < np.inf
        columns.append(angles)
    return filled(jnp.concatenate(columns, boxes.ndim - 1), ~good, 0), good


def sampled(
    boxes: Boxes, grid: Grid, ratio: int | None, aligned: bool, chosen: Sequence[Array] = ()
) -> list[Samples]:
    """RoIAlign's bins on each axis, or the `chosen` ones. A `ratio` of None follows their side.

    Quotients are correctly rounded, since a sample on the map's rim counts, but none past it.
    """

    def along(axis: int, bins: int) -> Samples:
        origin = jnp.floor(lax.stop_gradient(boxes.ends(axis)[0])).clip(min=0)
        low, high = (end - origin for end in boxes.ends(axis))
        low, high = (low - 0.5, high - 0.5) if aligned else (low, high)
        side = high - low if aligned else filled(high - low, high - low < 1, 1)
        wanted = ratio or parts(jnp.ceil(side).astype(np.int32).clip(min=0), bins)
        good = boxes.good.astype(np.int32)
        # A constant divisor would become a rounded reciprocal, which can move a sample off the map.
        each = rounded_quotient(side, (good * bins).clip(min=1).astype(side.dtype))
        step = rounded_quotient(each, (good * wanted).clip(min=1).astype(side.dtype))
        index, is_real = _numbered(boxes, grid, axis, chosen)
        start = (low if boxes.angle is None else -side / 2) + product(index.astype(low.dtype), each)
        return Samples(start, step, is_real * wanted, low + side / 2, origin.astype(np.int32))

    return [along(axis, bins) for axis, bins in enumerate(grid.bins)]


def covered(boxes: Boxes, grid: Grid) -> list[Cells]:
    """The bins of RoIPool on each axis: adaptive bins between rounded corners, cut to the map."""

    def along(axis: int, bins: int) -> Cells:
        first, last = map(_rounded, boxes.ends(axis))
        index, is_real = _numbered(boxes, grid, axis)
        side = (last - first + 1).clip(min=1)
        whole = lax.div(side, np.int32(bins))
        rest = side - whole * bins  # `index * side` could overflow.
        start = first + index * whole + lax.div(index * rest, np.int32(bins))
        stop = first + (index + 1) * whole + parts((index + 1) * rest, bins)
        start, stop = start.clip(0, boxes.size(axis)), stop.clip(0, boxes.size(axis))
        return Cells(start, is_real * (stop - start))

    return [along(axis, bins) for axis, bins in enumerate(grid.bins)]


def _rounded(corner: Array) -> Array:
    """Halves go away from 0. A converter may turn `lax.round` into rounding to even."""
    doubled = jnp.floor(2 * jnp.abs(corner)).astype(np.int32)
    return jnp.sign(corner).astype(np.int32) * parts(doubled, 2)


def _numbered(
    boxes: Boxes, grid: Grid, axis: int, chosen: Sequence[Array] = ()
) -> tuple[Array, Array]:
    """The numbers in the box of a strip's bins, and 1 for each that is part of a good box."""
    shape = (*boxes.good.shape[:-1], grid.strip[axis])
    own = chosen[axis] if chosen else lax.broadcasted_iota(np.int32, shape, len(shape) - 1)
    index = own + boxes.first_bin if axis == 0 else own
    return index, (boxes.good & (own >= 0) & (index < grid.bins[axis])).astype(np.int32)
