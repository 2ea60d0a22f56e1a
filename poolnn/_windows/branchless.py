"""Maxima in the few, branch-free vector instructions that suit a CPU."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._windows.reductions import Argmax, Best, Max, Place, Reduction, pairwise
from poolnn._xla.dtypes import no_cell


def variant(reduction: Reduction[Any], state: object, long_rows: bool) -> Reduction[Any]:
    """A reduction with the same results."""
    if type(reduction) is Argmax:
        return reduction if long_rows else ByMaximum()
    is_float = isinstance(state, Array) and jnp.issubdtype(state.dtype, jnp.floating)
    return _Max() if type(reduction) is Max and is_float else reduction


def larger(a: Array, b: Array) -> Array:
    """A maximum that may drop NaN."""
    return lax.select(lax.gt(b, a), b, a)


def _maximum_of(values: Sequence[Array]) -> Array:
    """The maximum, or NaN if a value is, in two instructions for each where `lax.max` takes five.

    One takes the maximum and ignores NaN. The other adds up squares, which is NaN only if one is.
    """
    if not jnp.issubdtype(values[0].dtype, jnp.floating):
        return pairwise(lax.max, values)
    squares = functools.reduce(lax.add, map(lax.mul, values, values))
    greatest = pairwise(larger, values)
    return lax.select(lax.ne(squares, squares), squares, greatest)


class _Max(Max):
    def merge_taps(self, read: Callable[[Place], Array], taps: Iterable[Place]) -> Array:
        return _maximum_of(list(map(jax.jit(read), taps)))


@dataclass(frozen=True, kw_only=True)
class ByMaximum(Argmax):
    """Find the maximum, and then the first tap that ties with it.

    Where a loop is not vectorized, a select of floats by each comparison would be a branch.
    """

    ordered: bool = True

    def ties(self, values: Array, greatest: Array) -> Array:
        return lax.bitwise_or(lax.eq(values, greatest), lax.ne(values, values))

    def merge_taps(self, read: Callable[[Place], Best], taps: Iterable[Place]) -> Best:
        bests = list(map(jax.jit(read), taps))
        greatest = _maximum_of([best.value for best in bests])

        @jax.jit
        def earlier(winner: Array, tap: Best) -> Array:
            found = tap.winner if self.ordered else lax.min(tap.winner, winner)
            return lax.select(self.ties(tap.value, greatest), found, winner)

        if self.ordered:
            return Best(greatest, functools.reduce(earlier, bests[-2::-1], bests[-1].winner))
        nobody = lax.full_like(bests[0].winner, no_cell(bests[0].winner.dtype))
        return Best(greatest, functools.reduce(earlier, bests, nobody))

    def merge_in_order(self, earlier: Best, later: Best) -> Best:
        return (super().merge_in_order if self.ordered else self.merge)(earlier, later)

    def unordered(self) -> Reduction[Best]:
        return replace(self, ordered=False)
