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

from poolnn._boxes.geometry import Boxes, Cells, Samples, product
from poolnn._boxes.taps import for_taps, numbered
from poolnn._lowering.dtypes import filled

# Adaptive samples are over half a cell apart, so at most four lie within a cell of any point. The
# search starts one sample early.
NEAR_SAMPLES = 5


class Along(NamedTuple):
    """One axis's part of `Taps`, with cells in place of rows."""

    cell: Array
    weight: Array
    is_read: Array


def by_samples(line: Samples, size: Array, first: Array, side: int) -> Along:
    """The two cells beside each sample."""
    line, size = jax.tree.map(for_taps, (line, size))
    k = numbered(first, side)
    position = _position(line, k)
    counts = (k < line.number) & _is_inside(position, size)
    return _beside(position, size, _share(line.number, counts, position.dtype), counts)


def by_cells(line: Samples, size: Array, first: Array, side: int) -> Along:
    """The cells of adaptive samples, each once: about a quarter of `by_samples`' taps."""
    line, size = jax.tree.map(for_taps, (line, size))
    cell = numbered(first, side)
    centre = cell.astype(line.start.dtype)
    early = (centre - 1 - line.start) / line.step.clip(min=0.5) - 0.5
    early = jnp.floor(early).astype(np.int32).clip(min=0)

    def near(k: Array) -> tuple[Array, Array]:
        position = _position(line, k)
        at = _clamped(position, size)
        is_near = (k < line.number) & _is_inside(position, size)
        is_near &= (at >= centre - 1) & (at < centre + 1)
        distance = lax.select(at < centre, centre - at, at - centre)
        # A sample that is clamped to cell 0 has no slope towards cell 1.
        return filled(1 - distance, ~is_near, 0), is_near & ((position >= 0) | (cell == 0))

    shares, are_near = zip(*(near(early + k) for k in range(NEAR_SAMPLES)), strict=True)
    is_read = functools.reduce(lax.bitwise_or, are_near) & (cell < size)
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

    # In these two forms the last four axes are samples and bins, each 2-D.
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
    height, width = for_taps(boxes.size(0)), for_taps(boxes.size(1))
    counts = (share > 0) & _is_inside(y, height) & _is_inside(x, width)
    return [_beside(y, height, filled(share, ~counts, 0), counts), _beside(x, width, 1, counts)]


def cells_reached(line: Samples, size: Array, with_slopes: bool) -> Cells:
    """The cells between each bin's first and last samples. The map's size bounds their number."""
    ends = jnp.zeros_like(line.number), line.number - 1
    first, last = (_clamped(_position(line, k), size) for k in ends)
    last = jnp.minimum(jnp.floor(last) + 1, size.astype(last.dtype) - 1) if with_slopes else last
    start, stop = jnp.floor(first).astype(np.int32), jnp.ceil(last).astype(np.int32) + 1
    return Cells(start, (stop - start) * line.number.clip(max=1))


def samples_near_map(boxes: Boxes, lines: Sequence[Samples]) -> list[Cells]:
    """A turned box's adaptive samples that may lie on the map, which bounds their number."""
    assert boxes.angle is not None
    cos, sin = jnp.cos(boxes.angle), jnp.sin(boxes.angle)
    height, width = (boxes.size(axis).astype(cos.dtype) for axis in (0, 1))
    y, x = height / 2 - lines[0].centre, width / 2 - lines[1].centre
    spare = 4 + 1e-6 * (jnp.abs(y) + jnp.abs(x))  # for the rim, and for rounding

    def along(line: Samples, down: Array, across: Array) -> Cells:
        middle = y * down + x * across - line.start
        half = (height * jnp.abs(down) + width * jnp.abs(across)) / 2 + spare
        ends = ((middle + sign * half) / line.step.clip(min=0.5) for sign in (-1, 1))
        start, stop = (jnp.floor(end).astype(np.int32).clip(0, line.number) for end in ends)
        return Cells(start, stop - start)

    return [along(lines[0], cos, -sin), along(lines[1], sin, cos)]


def _position(line: Samples, k: Array) -> Array:
    return line.start + product(k.astype(line.start.dtype) + 0.5, line.step)


def _is_inside(position: Array, size: Array) -> Array:
    return (position >= -1) & (position <= size.astype(position.dtype))


def _clamped(position: Array, size: Array) -> Array:
    """Unlike a `clip`, this has the slope from the right at both ends."""
    last = jnp.broadcast_to(size.astype(position.dtype) - 1, position.shape)
    return lax.select(position >= last, last, filled(position, position < 0, 0))


def _share(number: Array, counts: Array, dtype: np.dtype) -> Array:
    return counts.astype(dtype) / number.clip(min=1).astype(dtype)


def _beside(position: Array, size: Array, share: Array | int, counts: Array) -> Along:
    """The cell below each sample, and then the cell above each."""
    has_slope = counts & (position >= 0)
    position, dim = _clamped(position, size), position.ndim - 2
    below = jnp.floor(position)
    cell, above = below.astype(np.int32), (position - below) * share
    pairs = (cell, cell + 1), (share - above, above), (counts, has_slope & (cell + 1 < size))
    return Along(*(jnp.concatenate(pair, dim) for pair in pairs))
