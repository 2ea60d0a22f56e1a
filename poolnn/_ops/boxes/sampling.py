"""The taps of RoIAlign: the cells that a piece's samples lie between, and what each weighs.

A piece holds so many points on each axis, from number `first` on. Weights are differentiable in the
box's pose. They select rather than multiply, so that no NaN passes through a dropped sample.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._ops.boxes.geometry import Boxes, Cells, Samples, product
from poolnn._ops.boxes.taps import for_taps, numbered
from poolnn._xla.dtypes import filled

# Adaptive samples are over half a cell apart, so at most four lie within a cell of any point. One
# more is tried, before those, lest rounding make the search miss the first.
NEAR_SAMPLES = 5


class Along(NamedTuple):
    """One axis's part of `Taps`, with cells in place of rows."""

    cell: Array
    weight: Array
    is_read: Array


class _Axis(NamedTuple):
    """An axis of the map, for positions that are measured from its cell `origin`."""

    origin: Array
    size: Array

    def at(self, cell: Array | int, dtype: np.dtype) -> Array:
        """The position of a cell."""
        return (cell - self.origin).astype(dtype)

    def cell(self, whole: Array) -> Array:
        """The cell at a `whole` position."""
        return whole.astype(np.int32) + self.origin

    def reaches(self, first: Array, last: Array) -> Array:
        """Whether a sample between these positions may count."""
        return (last >= self.at(-1, last.dtype)) & (first <= self.at(self.size, first.dtype))

    def holds(self, position: Array) -> Array:
        return self.reaches(position, position)

    def has_begun(self, position: Array) -> Array:
        return position >= self.at(0, position.dtype)

    def clamped(self, position: Array) -> Array:
        """Unlike a `clip`, this has the slope from the right at both ends."""
        ends = (self.at(cell, position.dtype) for cell in (0, self.size - 1))
        first, last = (jnp.broadcast_to(end, position.shape) for end in ends)
        return lax.select(position >= last, last, lax.select(position < first, first, position))


def by_samples(line: Samples, size: Array, first: Array, side: int) -> Along:
    """The two cells beside each sample."""
    line, axis = jax.tree.map(for_taps, (line, _Axis(line.origin, size)))
    k = numbered(first, side)
    position = _position(line, k)
    counts = (k < line.number) & axis.holds(position)
    return _beside(position, axis, _share(line.number, counts, position.dtype), counts)


def by_cells(line: Samples, size: Array, first: Array, side: int) -> Along:
    """The cells of adaptive samples, each once: about a quarter of `by_samples`' taps."""
    line, axis = jax.tree.map(for_taps, (line, _Axis(line.origin, size)))
    cell = numbered(first, side)
    centre = axis.at(cell, line.start.dtype)
    early = (centre - 1 - line.start) / line.step.clip(min=0.5) - 0.5
    early = jnp.floor(early).astype(np.int32).clip(min=0)

    def near(k: Array) -> tuple[Array, Array]:
        position = _position(line, k)
        at = axis.clamped(position)
        is_near = (k < line.number) & axis.holds(position)
        is_near &= (at >= centre - 1) & (at < centre + 1)
        distance = lax.select(at < centre, centre - at, at - centre)
        # A sample that is clamped to cell 0 has no slope towards cell 1.
        return filled(1 - distance, ~is_near, 0), is_near & (axis.has_begun(position) | (cell == 0))

    shares, are_near = zip(*(near(early + k) for k in range(NEAR_SAMPLES)), strict=True)
    is_read = functools.reduce(lax.bitwise_or, are_near) & (cell < axis.size)
    weight = functools.reduce(lax.add, shares) / line.number.clip(min=1).astype(centre.dtype)
    return Along(cell, weight, is_read)


def turned(
    boxes: Boxes,
    lines: Sequence[Samples],
    first: Sequence[Array],
    sides: Sequence[int],
    fence: Callable[[Array], Array],
) -> list[Along]:
    """`by_samples` on both axes of a box with an angle."""
    assert boxes.angle is not None

    def own(axis: int) -> list[Array]:
        """Positions and shares along a side, `(*batch, pieces, samples, bins)`."""
        line, k = jax.tree.map(for_taps, lines[axis]), numbered(first[axis], sides[axis])
        arrays = _position(line, k), _share(line.number, k < line.number, line.start.dtype)
        return [fence(array[..., 0, :, :]) for array in arrays]

    # Both give the last four axes: samples down, samples across, bins down, bins across.
    down, across = (functools.partial(jnp.expand_dims, axis=a) for a in ((-3, -1), (-4, -2)))

    def flat(array: Array) -> Array:
        *lead, high, wide, rows, columns = array.shape
        return array.reshape(*lead, high * wide, 1, rows * columns)

    (v, share_down), (u, share_across) = own(0), own(1)
    cos, sin = (fence(f(boxes.angle))[..., None] for f in (jnp.cos, jnp.sin))
    y = across(lines[0].centre[..., None] + product(u, sin)) + down(product(v, cos))
    x = across(lines[1].centre[..., None] + product(u, cos)) - down(product(v, sin))
    share = down(share_down) * across(share_across)
    y, x, share = (flat(fence(array)) for array in (y, x, share))
    height, width = (_Axis(for_taps(lines[d].origin), for_taps(boxes.size(d))) for d in (0, 1))
    counts = (share > 0) & height.holds(y) & width.holds(x)
    return [_beside(y, height, filled(share, ~counts, 0), counts), _beside(x, width, 1, counts)]


def cells_reached(line: Samples, size: Array, with_slopes: bool) -> Cells:
    """The cells between each bin's first and last samples. The map's size bounds their number."""
    axis, ends = _Axis(line.origin, size), (jnp.zeros_like(line.number), line.number - 1)
    first, last = (_position(line, k) for k in ends)
    is_off = (line.number == 0) | ~axis.reaches(first, last)
    first, last = axis.clamped(first), axis.clamped(last)
    start, stop = axis.cell(jnp.floor(first)), axis.cell(jnp.ceil(last)) + 1
    if with_slopes:  # A sample that lies on a cell has a slope towards the next.
        stop = jnp.minimum(axis.cell(jnp.floor(last)) + 2, size)
    return Cells(start, filled(stop - start, is_off, 0))


def samples_near_map(boxes: Boxes, lines: Sequence[Samples]) -> list[Cells]:
    """A turned box's adaptive samples that may lie on the map, which bounds their number."""
    assert boxes.angle is not None
    cos, sin = jnp.cos(boxes.angle), jnp.sin(boxes.angle)
    height, width = (boxes.size(axis).astype(cos.dtype) for axis in (0, 1))
    y, x = (
        size / 2 - line.origin.astype(cos.dtype) - line.centre
        for size, line in zip((height, width), lines, strict=True)
    )
    # A sample counts up to a cell beyond the map, and far positions are rounded coarsely.
    spare = 4 + 1e-6 * (jnp.abs(y) + jnp.abs(x) + height + width)

    def along(line: Samples, down: Array, across: Array) -> Cells:
        middle = y * down + x * across - line.start
        half = (height * jnp.abs(down) + width * jnp.abs(across)) / 2 + spare
        ends = ((middle + sign * half) / line.step.clip(min=0.5) for sign in (-1, 1))
        start, stop = (jnp.floor(end).astype(np.int32).clip(0, line.number) for end in ends)
        return Cells(start, stop - start)

    return [along(lines[0], cos, -sin), along(lines[1], sin, cos)]


def _position(line: Samples, k: Array) -> Array:
    return line.start + product(k.astype(line.start.dtype) + 0.5, line.step)


def _share(number: Array, counts: Array, dtype: np.dtype) -> Array:
    return counts.astype(dtype) / number.clip(min=1).astype(dtype)


def _beside(position: Array, axis: _Axis, share: Array | int, counts: Array) -> Along:
    """The cell below each sample, and then the cell above each."""
    has_slope = counts & axis.has_begun(position)
    position, dim = axis.clamped(position), position.ndim - 2
    below = jnp.floor(position)
    cell, above = axis.cell(below), (position - below) * share
    pairs = (cell, cell + 1), (share - above, above), (counts, has_slope & (cell + 1 < axis.size))
    return Along(*(jnp.concatenate(pair, dim) for pair in pairs))
