"""What padding holds, if anything: the modes of `numpy.pad`."""

from enum import StrEnum

from jax.core import max_dim

from poolnn._geometry.sizes import IntArray


class Border(StrEnum):
    ZEROS = "zeros"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"
    WRAP = "wrap"

    def period(self, size: int) -> int:
        """After how many cells a mirrored or wrapped axis repeats."""
        if self is Border.REFLECT:
            return max_dim(2 * size - 2, 1)
        return 2 * size if self is Border.SYMMETRIC else size

    def source(self, position: IntArray, size: int, near: bool = False) -> IntArray:
        """The cell that is copied to each of these positions.

        Positions are `near` if the border is shorter than the axis. They then need no division.
        """
        xp = position.__array_namespace__()
        if self is Border.EDGE:
            return xp.clip(position, 0, size - 1)
        repeats_edge = int(self is Border.SYMMETRIC)
        if near and self is Border.WRAP:
            return position + xp.where(position < 0, size, xp.where(position < size, 0, -size))
        period = xp.asarray(self.period(size), position.dtype)
        phase = xp.maximum(position, -repeats_edge - position) if near else position % period
        return phase if self is Border.WRAP else xp.minimum(phase, period - repeats_edge - phase)
