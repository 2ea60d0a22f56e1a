"""The commonest key, or the least of the commonest."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._ops.order.statistic import Statistic
from poolnn._ops.sum.forms import greatest
from poolnn._windows.reductions import pairwise
from poolnn._xla.dtypes import filled, highest
from poolnn._xla.indexing import take_rows
from poolnn._xla.targets import Target

MOST_COMPARED = 512  # Among more cells, comparing all pairs takes a CPU longer than a sort.


@dataclass(frozen=True)
class Mode(Statistic):
    """Each tap gets a vote from itself, and from each later tap that holds the same key."""

    most_taps = 25

    def _among_taps(
        self, keys: Sequence[Array], valid: Sequence[Array] | None, target: Target
    ) -> Array:
        ones = [lax.full_like(keys[0], 1)] * len(keys)
        ones = ones if valid is None else [each.astype(keys[0].dtype) for each in valid]
        votes = list(ones)
        for tap, later in itertools.combinations(range(len(keys)), 2):
            votes[tap] += jnp.where(keys[tap] == keys[later], ones[later], 0)

        def better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
            a_wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
            return jnp.maximum(a[0], b[0]), jnp.where(a_wins, a[1], b[1])

        return pairwise(better, list(zip(votes, keys, strict=True)))[1]

    def _along(self, keys: Array, valid: Array, count: Array, dim: int, target: Target) -> Array:
        if target.streams and keys.shape[dim] <= MOST_COMPARED:
            return _by_comparing(keys, valid, count, dim)
        ranked = lax.sort(filled(keys, ~valid, highest(keys.dtype)), dim, is_stable=False)
        place = lax.broadcasted_iota(np.int32, keys.shape, dim)
        start = lax.cummax(filled(place, ranked == jnp.roll(ranked, 1, dim), 0), dim)
        length = filled(place - start, place >= count, -1)
        return take_rows(ranked, length.argmax(dim, keepdims=True), dim)


def _by_comparing(keys: Array, valid: Array, count: Array, dim: int) -> Array:
    """The cells that do not count vote for 0, which is cheaper to undo than to prevent."""

    def vote(votes: Array, key: Array) -> tuple[Array, None]:
        return votes + (keys == jnp.expand_dims(key, dim)).astype(np.int32), None

    keys = filled(keys, ~valid, 0)
    none = lax.full_like(keys, 0, np.int32)
    votes, _ = lax.scan(vote, none, jnp.moveaxis(keys, dim, 0), unroll=16)
    votes -= jnp.where(keys == 0, keys.shape[dim] - count, 0)
    commonest = filled(keys, votes < greatest(votes, [dim]), highest(keys.dtype))
    return ~greatest(~commonest, [dim])
