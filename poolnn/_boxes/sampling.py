"""The cells that a piece of a box's bin reads along one axis, and what each weighs.

A piece holds `side` points from number `first` on. Each result has a last axis of taps.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._boxes.geometry import Cells, Samples, product

# Adaptive samples are over half a cell apart, so at most four lie within a cell of any point. The
# search starts one sample early.
NEAR_SAMPLES = 5


class Taps(NamedTuple):
    """A cell whose weight is 0 may lie outside the map."""

    cell: Array
    weight: Array


def cells(line: Cells, first: Array, side: int) -> Array:
    """Past the bin's end, its last cell is repeated."""
    return line.start[..., None] + jnp.minimum(_points(first, side), line.number[..., None] - 1)


def once(line: Cells, first: Array, side: int) -> Taps:
    """Each of a bin's cells with the weight True, and none repeated."""
    points = _points(first, side)
    return Taps(line.start[..., None] + points, points < line.number[..., None])


def by_samples(line: Samples, first: Array, side: int) -> Taps:
    """The two cells beside each sample."""
    position, weight = _sample(_with_taps(line), _points(first, side))
    below = jnp.floor(position)
    cell, above = below.astype(np.int32), (position - below) * weight
    return Taps(jnp.concatenate([cell, cell + 1], -1), jnp.concatenate([weight - above, above], -1))


def reached(line: Samples) -> Cells:
    """The cells between a bin's first and last samples. The map's size bounds their number."""
    first, last = (_sample(line, k)[0] for k in (jnp.zeros_like(line.number), line.number - 1))
    start, stop = jnp.floor(first).astype(np.int32), jnp.ceil(last).astype(np.int32) + 1
    return Cells(start, (stop - start) * line.number.clip(max=1), line.size)


def by_cells(line: Samples, first: Array, side: int) -> Taps:
    """The `reached` cells of adaptive samples, each once: about a quarter of `by_samples`' taps."""
    cell, line = _points(reached(line).start + first, side), _with_taps(line)
    centre = cell.astype(line.start.dtype)
    early = (centre - 1 - line.start) / line.step.clip(min=0.5) - 0.5
    early = jnp.floor(early).astype(np.int32).clip(min=0)
    near = (_sample(line, early + k) for k in range(NEAR_SAMPLES))
    shares = ((1 - jnp.abs(at - centre)).clip(min=0) * weight for at, weight in near)
    return Taps(cell, functools.reduce(lax.add, shares))


def _sample(line: Samples, k: Array) -> tuple[Array, Array]:
    """Where sample `k` is read, and its weight in the mean: 0 if it is missing or outside."""
    dtype = line.start.dtype
    position = line.start + product(k.astype(dtype) + 0.5, line.step)
    end = line.size.astype(dtype)
    counts = (k < line.number) & (position >= -1) & (position <= end)
    return position.clip(0, end - 1), counts.astype(dtype) / line.number.clip(min=1).astype(dtype)


def _points(first: Array, side: int) -> Array:
    return first[..., None] + lax.broadcasted_iota(np.int32, (*first.shape, side), first.ndim)


def _with_taps(line: Samples) -> Samples:
    return jax.tree.map(lambda array: array[..., None], line)


def in_pairs(op: Callable[[Array, Array], Array], down: Array, along: Array) -> Array:
    """Join the two axes' taps into those of a square, in row-major order."""
    return lax.collapse(op(down[..., :, None], along[..., None, :]), down.ndim - 1)


def in_plane(down: Array, along: Array, width: Array) -> Array:
    return in_pairs(jnp.add, down * width[..., None], along)
