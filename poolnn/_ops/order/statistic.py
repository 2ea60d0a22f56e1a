"""Rules that pick one key of a window. NaN always wins, and so does the first of equal cells."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import scaled_divmod
from poolnn._groups.whole_axes import greatest, summed
from poolnn._ops.order.keys import key_of_rank
from poolnn._windows.reductions import Best, pairwise
from poolnn._xla.dtypes import filled, highest, lowest, no_cell
from poolnn._xla.portable import portable_form
from poolnn._xla.targets import Target

MAX_TABLE = 2**14  # For more cells, positions are computed where there is float64.


class Statistic(ABC):
    """A rule that picks one of a window's keys. It is hashable.

    Attributes:
        most_taps: The most taps that `_among_taps` takes.
    """

    most_taps: ClassVar[int]

    def of_taps(
        self, keys: Sequence[Array], valid: Sequence[Array] | None, has_nan: bool, target: Target
    ) -> Best:
        """The key and its tap, or 0 and `no_cell`. A key must be 0 wherever it is not `valid`."""
        found, high = self._among_taps(keys, valid, target), highest(keys[0].dtype)
        if has_nan:
            found = jnp.where(pairwise(lax.max, keys) == high, high, found)
        winner = lax.full_like(found, no_cell(np.uint8), np.uint8)
        for tap, key in reversed(list(enumerate(keys))):
            holds = key == found if valid is None else (key == found) & valid[tap]
            winner = jnp.where(holds, np.uint8(tap), winner)
        if valid is not None:
            found = jnp.where(functools.reduce(jnp.logical_or, valid), found, 0)
        return Best(found, winner)

    def of_axis(self, keys: Array, valid: Array, dim: int, has_nan: bool, target: Target) -> Array:
        """The key among those along `dim`, which is kept with size 1, or 0."""
        count = summed(valid.astype(np.int32), [dim])
        found, high = self._along(keys, valid, count, dim, target), highest(keys.dtype)
        if has_nan:
            found = filled(found, greatest(filled(keys, ~valid, 0), [dim]) == high, high)
        return filled(found, count == 0, 0)

    @abstractmethod
    def _among_taps(
        self, keys: Sequence[Array], valid: Sequence[Array] | None, target: Target
    ) -> Array:
        """The key, from a few arrays that XLA reads in one loop."""

    @abstractmethod
    def _along(self, keys: Array, valid: Array, count: Array, dim: int, target: Target) -> Array:
        """The key, from an axis of any length on which `count` cells count."""


def of_position(
    part: Callable[[Any], Any], q: float, count: Any, most: int, dtype: DTypeLike, target: Target
) -> Array:
    """`part(q * (count - 1))` for counts of up to `most`, as float64 computes it.

    In float32, a position such as 0.6 * 25 would not be whole.
    """
    if is_fixed(most) and (most <= MAX_TABLE or not target.has_float64):
        table = part(q * np.arange(-1, most).clip(min=0)).astype(dtype)
        return jnp.take(table, count, mode="clip")
    gaps = (count - 1).clip(min=0)
    if target.platform == "other":
        whole, rest = _without_float64(q, gaps)
        return part(rest).astype(dtype) + (whole if jnp.issubdtype(dtype, jnp.integer) else 0)
    with jax.enable_x64(True):
        return part(q * gaps.astype(np.float64)).astype(dtype)


def _without_float64(q: float, gaps: Array) -> tuple[Array, Array]:
    """`q * gaps` as a whole number and a rest, which is 0 where float64 would round it away."""
    near = Fraction(q).limit_denominator(2**22)
    whole, over = scaled_divmod(gaps, near.numerator, near.denominator, largest_product=2**53)
    error = float(Fraction(q) - near)
    rest = over.astype(np.float32) / near.denominator + gaps.astype(np.float32) * error
    bits = 32 - lax.clz(whole - (rest < 0).astype(whole.dtype))
    is_lost = (whole > 0) & (jnp.abs(rest) <= jnp.ldexp(np.float32(1), bits - 54))
    return whole, filled(rest, is_lost, 0)


@dataclass(frozen=True)
class Quantile(Statistic):
    """The cell just below the quantile `q`, or with `upper` just above, unless one lies on it."""

    # For a larger sorting network, JAX 0.12's CPU compiler writes each step out, or never finishes.
    most_taps = 49

    q: float
    upper: bool

    def rank(self, count: Array, most: int, target: Target) -> Array:
        """How many of `count` cells come before this one in ascending order."""
        return of_position(self._rounded, self.q, count, most, np.int32, target)

    def _rounded(self, position: Any) -> Any:
        xp = position.__array_namespace__()
        return xp.ceil(position) if self.upper else xp.floor(position)

    def _among_taps(
        self, keys: Sequence[Array], valid: Sequence[Array] | None, target: Target
    ) -> Array:
        ranks = self._rounded(self.q * np.arange(len(keys))).astype(int)
        if valid is None:
            return sorted_at(keys, ranks[-1])
        # The network finds one fixed rank. So each missing tap takes the lowest key if its absence
        # lowers the wanted rank, and the highest if not.
        goes_low = for_each_missing(np.diff(ranks)[::-1].tolist(), valid)
        low, high = lowest(keys[0].dtype), highest(keys[0].dtype)
        ends = (jnp.where(each, low, high) for each in goes_low)
        return sorted_at(list(map(jnp.where, valid, keys, ends)), ranks[-1])

    def _along(self, keys: Array, valid: Array, count: Array, dim: int, target: Target) -> Array:
        rank = self.rank(count, keys.shape[dim], target)
        return key_of_rank(filled(keys, ~valid, highest(keys.dtype)), rank, dim, target)


def _by_lookup(flags: list[int], valid: Sequence[Array]) -> Iterator[Array]:
    """A table in place of the shifts, since TFLite cannot compare unsigned integers."""
    missing = lax.full_like(valid[0], 0, np.int32)
    for is_valid in valid:
        yield jnp.take(np.array([*flags, 0], np.int32), missing, mode="clip") == 1
        missing += (~is_valid).astype(np.int32)


@portable_form(_by_lookup)
def for_each_missing(flags: list[int], valid: Sequence[Array]) -> Iterator[Array]:
    """For each tap, `flags[n]` if `n` earlier taps are missing. Shifts cost less than a lookup."""
    # The spare bits are ones, because JAX 0.10's CPU compiler fails on many shifts of a constant 0.
    bits = sum(flag << n for n, flag in enumerate(flags)) + 2**64 - 2 ** len(flags)
    far, near = (
        lax.full_like(valid[0], np.uint32(word), np.uint32) for word in divmod(bits, 2**32)
    )
    for tap, is_valid in enumerate(valid):
        yield (near & 1) == 1
        if tap + 32 < len(valid):
            near = jnp.where(is_valid, near, (near >> 1) | (far << 31))
            far = jnp.where(is_valid, far, far >> 1)
        else:
            near = jnp.where(is_valid, near, near >> 1)


def _comparators(taps: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: the pairs of taps to put in order, one after the other."""
    for level in range((taps - 1).bit_length()):
        run = 2**level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for low in range(gap % run, taps - gap):
                is_lower_half = (low - gap % run) // gap % 2 == 0
                if is_lower_half and low // (2 * run) == (low + gap) // (2 * run):
                    yield low, low + gap


def sorted_at(keys: Sequence[Array], rank: int) -> Array:
    """`sorted(keys)[rank]`, by only those steps of a sorting network that lead to it."""
    needed, steps = {rank}, []
    for low, high in reversed(list(_comparators(len(keys)))):
        if wanted := needed & {low, high}:
            steps.append((low, high, wanted))
            needed |= {low, high}
    wires = dict(enumerate(keys))
    for low, high, wanted in reversed(steps):
        pair = wires[low], wires[high]
        wires |= {wire: (lax.min if wire == low else lax.max)(*pair) for wire in wanted}
    return wires[rank]
