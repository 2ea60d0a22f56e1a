"""The lower median of a window's taps, and the first tap that holds it.

Taps hold *keys*: integers in the order of the numbers that they stand for. A processor compares
those in one instruction, where a float's minimum, which minds NaN, takes five.
"""

import functools
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._lowering.dtypes import highest, lowest, no_cell, widen
from poolnn._lowering.portability import replaceable
from poolnn._lowering.windows.reductions import Best, pairwise

# The most taps in a network. Where JAX 0.12's CPU compiler would need about 100 operands to fuse
# one, it writes the wires out, or never finishes.
MAX_NETWORK = 49
MAX_UNROLLED = 512  # taps of a count. A CPU does not vectorize it as a `reduce`.


@replaceable
def as_keys(x: Array) -> tuple[Array, bool]:
    """The keys, and whether the highest stands for NaN. Both zeros get one key."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x.astype(np.uint8) if x.dtype == jnp.bool else x, False
    x = widen(x) if x.itemsize < 2 else x
    bits = x.view(f"i{x.itemsize}")
    magnitude = bits & highest(bits.dtype)
    is_nan = magnitude > np.array(np.inf, x.dtype).view(bits.dtype)
    return jnp.where(is_nan, highest(bits.dtype), jnp.where(bits < 0, -magnitude, magnitude)), True


@replaceable
def from_keys(keys: Array, dtype: np.dtype) -> Array:
    if not jnp.issubdtype(dtype, jnp.floating):
        return keys.astype(dtype)
    bits = jnp.where(keys < 0, -keys | lowest(keys.dtype), keys)
    return bits.view(dtype if dtype.itemsize > 1 else np.float32).astype(dtype)


def _comparators(taps: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: the pairs of taps to put in order, one after the other."""
    for level in range((taps - 1).bit_length()):
        run = 2**level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for low in range(gap % run, taps - gap):
                is_lower_half = (low - gap % run) // gap % 2 == 0
                if is_lower_half and low // (2 * run) == (low + gap) // (2 * run):
                    yield low, low + gap


def _middle(keys: Sequence[Array]) -> Array:
    """Sort only as far as the lower median needs."""
    middle = (len(keys) - 1) // 2
    needed, steps = {middle}, []
    for low, high in reversed(list(_comparators(len(keys)))):
        if wanted := needed & {low, high}:
            steps.append((low, high, wanted))
            needed |= {low, high}
    wires = dict(enumerate(keys))
    for low, high, wanted in reversed(steps):
        pair = wires[low], wires[high]
        wires |= {wire: (lax.min if wire == low else lax.max)(*pair) for wire in wanted}
    return wires[middle]


def by_network(keys: Sequence[Array], counts: Sequence[Array] | None, has_nan: bool) -> Best:
    """For a few taps. `counts` says where each one does. Where none does, the key is 0."""
    low, high = lowest(keys[0].dtype), highest(keys[0].dtype)
    ranked, top = list(keys), high - 1 if has_nan else high  # No float has the key below NaN's.
    if counts is not None:
        # Missing taps go to either end in turn, which keeps the median of the others in the middle.
        goes_low: Array | np.bool = np.bool(len(keys) % 2)
        for tap, (key, counted) in enumerate(zip(keys, counts, strict=True)):
            ranked[tap] = jnp.where(counted, key, jnp.where(goes_low, low, top))
            goes_low ^= ~counted
    median = _middle(ranked)
    if has_nan:
        median = jnp.where(pairwise(lax.max, ranked) == high, high, median)
    winner = lax.full_like(median, no_cell(np.uint8), np.uint8)
    for tap, key in reversed(list(enumerate(keys))):
        holds = key == median if counts is None else (key == median) & counts[tap]
        winner = jnp.where(holds, np.uint8(tap), winner)
    if counts is not None:
        median = jnp.where(functools.reduce(jnp.logical_or, counts), median, 0)
    return Best(median, winner)


@replaceable
def by_bits(keys: Array, counts: Array, has_nan: bool) -> Best:
    """The same for a stack of many taps: the greatest key that at most half of them are below."""
    low, high = lowest(keys.dtype), highest(keys.dtype)
    ranked, rank = jnp.where(counts, keys, high), (counts.sum(0, np.int32) - 1) // 2

    def with_bit(median: Array, bit: Array) -> tuple[Array, None]:
        def count(below: Array, key: Array) -> tuple[Array, None]:
            return below + (key < median + bit).astype(np.int32), None

        none = lax.full_like(median, 0, np.int32)
        below, _ = lax.scan(count, none, ranked, unroll=len(ranked) <= MAX_UNROLLED)
        return jnp.where(below <= rank, median + bit, median), None

    bits = np.array([1 << n for n in reversed(range(8 * keys.itemsize))], np.uint64)
    least = lax.full_like(ranked[0], low)
    median, _ = lax.scan(with_bit, least, jnp.asarray(bits.astype(keys.dtype)))
    if has_nan:
        median = jnp.where((counts & (keys == high)).any(0), high, median)
    winner = jnp.argmax(counts & (keys == median[None]), 0).astype(np.int32)
    return Best(jnp.where(rank < 0, 0, median), jnp.where(rank < 0, no_cell(np.int32), winner))
