"""Maxima and sums in the few, branch-free vector instructions that suit a CPU."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.tables import Links
from poolnn._lowering.dtypes import widen
from poolnn._lowering.windows.reductions import (
    Argmax,
    Best,
    Max,
    Place,
    Reduction,
    Sum,
    Tap,
    pairwise,
)


def variant(reduction: Reduction[Any], state: object) -> Reduction[Any]:
    """A reduction with the same results."""
    if reduction == Argmax():
        return _Argmax()
    if isinstance(state, Array) and jnp.issubdtype(state.dtype, jnp.floating):
        return {Max(): _Max(), Sum(): _Sum()}.get(reduction, reduction)
    return reduction


class _Max(Max):
    """A maximum that minds NaN takes five instructions, and one that does not takes one.

    A sum of squares takes one more, and is NaN only if one of its terms is.
    """

    def merge_taps(self, read: Callable[[Place], Array], taps: Iterable[Place]) -> Array:
        values = list(map(jax.jit(read), taps))
        squares = functools.reduce(lax.add, map(lax.mul, values, values))
        greatest = pairwise(lambda a, b: lax.select(lax.gt(b, a), b, a), values)
        return lax.select(lax.ne(squares, squares), squares, greatest)


class _Argmax(Argmax):
    """Widened beforehand, a 16-bit input that many slices read would be copied as float32."""

    def through_tap(self, state: Best, first: Array | int, span: int) -> Best:
        return super().through_tap(state._replace(value=widen(state.value)), first, span)


class _Sum(Sum):
    """A select by one flag for all channels becomes a branch. A mask of bits does not."""

    def links(self, links: Links, state: Array) -> Links:
        return links._replace(exists=-links.exists.astype(np.dtype(f"i{state.itemsize}")))

    def alone(self, tap: Tap[Array], span: int) -> Array:
        return (tap.state.view(tap.exists.dtype) & tap.exists).view(tap.state.dtype)

    def merge_tap(self, total: Array, tap: Tap[Array], span: int) -> Array:
        return total + self.alone(tap, span)
