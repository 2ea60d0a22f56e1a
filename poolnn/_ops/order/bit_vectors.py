"""Booleans along an axis, packed into words, so that counting them takes no long `cumsum`."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import ceil_div
from poolnn._xla.fences import fence
from poolnn._xla.indexing import lengthened, take_rows
from poolnn._xla.targets import Target

WORD = 32


class BitVector(NamedTuple):
    """Words along `dim`, the number of ones in the words before each, and their total."""

    dim: int
    words: Array
    before: Array
    ones: Array

    @classmethod
    def filled_up(cls, sure: Array, spare: Array, k: int, dim: int, target: Target) -> "BitVector":
        """The `sure` flags, and the first few of the other, `spare` ones, to make `k` in all."""
        both = jnp.stack(fence([_packed(flags, dim) for flags in (sure, spare)], target))
        before, ones = _counts(both, dim + 1)  # One `cumsum` for both, as each is slow to compile.
        missing = k - ones[0]
        wanted = missing - before[1]
        kept = both[1] & ((1 << _place_in_word(both[1], wanted)) - 1)
        words = both[0] | jnp.where(wanted < lax.population_count(both[1]), kept, both[1])
        counts = (each[0] + each[1].clip(max=missing) for each in (before, ones))
        return cls(dim, *fence((words, *counts), target))

    def places(self, count: int) -> tuple[Array, Array]:
        """Where each of the first `count` ones lies, and whether it is missing."""
        dim, length = self.dim, self.words.shape[self.dim]
        shape = [count if d == dim else size for d, size in enumerate(self.words.shape)]
        nth = lax.broadcasted_iota(np.int32, shape, dim)

        def with_bit(word: Array, bit: Array) -> tuple[Array, None]:
            later = jnp.minimum(word + bit, length - 1)
            return jnp.where(take_rows(self.before, later, dim) <= nth, later, word), None

        bits = jnp.array([1 << n for n in reversed(range((length - 1).bit_length()))], np.int32)
        word, _ = lax.scan(with_bit, jnp.zeros_like(self.words, shape=shape), bits)
        bits, before = take_rows(self.words, word, dim), take_rows(self.before, word, dim)
        return word * WORD + _place_in_word(bits, nth - before), nth >= self.ones


def ones_before_each(flags: Array, target: Target) -> tuple[Array, Array]:
    """The number of ones before each place on a last axis of whole words, and in all."""
    words = _packed(flags, flags.ndim - 1)
    words, before, total = fence((words, *_counts(words, flags.ndim - 1)), target)
    place = lax.broadcast_to_rank(jnp.arange(WORD, dtype=np.int32), words.ndim + 1)
    ones = before[..., None] + lax.population_count(words[..., None] & ((1 << place) - 1))
    return fence(ones.reshape(flags.shape), target), total


def _packed(flags: Array, dim: int) -> Array:
    count, shape = ceil_div(flags.shape[dim], WORD), flags.shape
    bits = lengthened(flags.astype(np.uint8), dim, count * WORD, np.uint8(0))
    bits = bits.reshape(*shape[:dim], count, WORD, *shape[dim + 1 :])
    if dim == flags.ndim - 1:
        places = lax.broadcasted_iota(np.int32, bits.shape, dim + 1)
        return lax.reduce_sum(bits.astype(np.int32) << places, [dim + 1])
    parts = enumerate(jnp.unstack(bits, axis=dim + 1))  # XLA writes these out, and bytes are small.
    return functools.reduce(lax.add, (part.astype(np.int32) << place for place, part in parts))


def _counts(words: Array, dim: int) -> tuple[Array, Array]:
    """The ones before each word, and in all."""
    in_word = lax.population_count(words)
    through = lax.cumsum(in_word, dim)
    return through - in_word, lax.slice_in_dim(through, -1, None, axis=dim)


def _place_in_word(words: Array, nth: Array) -> Array:
    """Where the one lies that has `nth` ones before it, or 0 for a negative `nth`."""
    place = jnp.zeros_like(words)
    for step in (16, 8, 4, 2, 1):
        earlier = lax.population_count(words & ((1 << (place + step)) - 1))
        place = jnp.where(earlier <= nth, place + step, place)
    return place
