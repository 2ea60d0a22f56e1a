"""What a maximum compares. A CPU would widen each 16-bit float, so it compares integer keys."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._windows.reductions import Argmax, Best, Place, pairwise, select
from poolnn._xla.dtypes import as_32_bits, lowest, no_cell, widen
from poolnn._xla.portable import portable_form
from poolnn._xla.targets import Target

DTYPES = (jnp.bfloat16, jnp.float16)


def _nan_count(dtype: DTypeLike) -> np.int16:
    """How many NaNs have each sign."""
    return np.int16(2 ** int(jnp.finfo(dtype).nmant) - 1)


def _negatives_reversed(bits: Array) -> Array:
    return bits ^ ((bits >> 15) & 0x7FFF)


def encode(x: Array) -> Array:
    """Keys that sort like `x`. That of `-inf` is the least, so negative NaNs wrap to the top."""
    return _negatives_reversed(x.view(np.int16)) - _nan_count(x.dtype)


def decode(keys: Array, dtype: DTypeLike) -> Array:
    return _negatives_reversed(keys + _nan_count(dtype)).view(dtype)


@dataclass(frozen=True)
class KeyArgmax(Argmax):
    """Different keys may tie: those of all NaNs, and those of all that a CPU takes for 0."""

    dtype: np.dtype

    def ties(self, keys: Array, greatest: Array) -> Array:
        """Whether `keys` reach the least key that ties with the `greatest`."""
        nans = _nan_count(self.dtype)
        # A CPU takes bfloat16's subnormals for 0. Each sign has as many of them as it has NaNs.
        flushed = nans if self.dtype == jnp.bfloat16 else np.int16(0)
        least_zero, least_nan = -1 - nans - flushed, np.int16(0x7FFF) - 2 * nans + 1
        is_zero = (greatest - least_zero).view(np.uint16) <= np.uint16(2 * flushed + 1)
        return keys >= jnp.where(is_zero, least_zero, lax.min(greatest, least_nan))

    def merge_taps(self, read: Callable[[Place], Best], taps: Iterable[Place]) -> Best:
        """Find the maximum, and then the first tap that ties with it."""
        bests = list(map(jax.jit(read), taps))
        greatest = pairwise(lax.max, [best.value for best in bests])

        @jax.jit
        def earlier(winner: Array, tap: Best) -> Array:
            found = tap.winner if self.ordered else lax.min(tap.winner, winner)
            return lax.select(self.ties(tap.value, greatest), found, winner)

        if self.ordered:
            return Best(greatest, functools.reduce(earlier, bests[-2::-1], bests[-1].winner))
        nobody = lax.full_like(bests[0].winner, no_cell(bests[0].winner.dtype))
        return Best(greatest, functools.reduce(earlier, bests, nobody))

    def merge(self, a: Best, b: Best) -> Best:
        a_holds, b_holds = self.ties(a.value, b.value), self.ties(b.value, a.value)
        return select(a_holds & ((a.winner < b.winner) | ~b_holds), a, b)

    def merge_in_order(self, earlier: Best, later: Best) -> Best:
        if not self.ordered:
            return self.merge(earlier, later)
        return select(self.ties(earlier.value, later.value), earlier, later)


@portable_form(lambda x, target: as_32_bits(x))
def comparable(x: Array, target: Target) -> Array:
    if target.is_cpu and x.dtype in DTYPES:
        return encode(x)
    return x if target.has_16_bit_arithmetic and x.itemsize == 2 else widen(x)


def contenders(x: Array, mask: Array | None, target: Target) -> Array:
    """`x` in the dtype in which it is compared, with the lowest value in each masked cell."""
    x = comparable(x, target)
    return x if mask is None else jnp.where(mask, x, lowest(x.dtype))


def as_given(maxima: Array, dtype: DTypeLike) -> Array:
    """Undo `contenders`' change of dtype. No integer can hold the `-inf` of an empty window."""
    if maxima.dtype == np.int16 and dtype in DTYPES:
        return decode(maxima, dtype)
    if jnp.issubdtype(maxima.dtype, jnp.floating) and not jnp.issubdtype(dtype, jnp.floating):
        maxima = jnp.maximum(maxima, float(lowest(dtype)))
    return maxima.astype(dtype)
