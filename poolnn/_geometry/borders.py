"""What padding holds, if anything: the modes of `numpy.pad`."""

from enum import StrEnum
from typing import Any

from jax.core import max_dim


class Border(StrEnum):
    ZEROS = "zeros"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"
    WRAP = "wrap"

    def period(self, size: Any) -> Any:
        """After how many cells a mirrored or wrapped axis repeats."""
        if self is Border.REFLECT:
            return max_dim(2 * size - 2, 1)
        return 2 * size if self is Border.SYMMETRIC else size

    def source(self, position: Any, size: Any) -> Any:
        """The cell that is copied to each of these positions."""
        xp = position.__array_namespace__()
        if self is Border.EDGE:
            return xp.clip(position, 0, size - 1)
        period = xp.asarray(self.period(size), position.dtype)
        phase = position % period
        if self is Border.WRAP:
            return phase
        return xp.minimum(phase, period - int(self is Border.SYMMETRIC) - phase)
