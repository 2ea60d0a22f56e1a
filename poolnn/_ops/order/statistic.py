"""What all statistics that pick one key share: NaN wins, and the first cell that holds it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._groups.whole_axes import greatest, summed
from poolnn._windows.reductions import Best, pairwise
from poolnn._xla.dtypes import filled, highest, no_cell
from poolnn._xla.targets import Target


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
