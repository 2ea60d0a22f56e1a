"""What a global pooling and a segment pooling share: each cell belongs to at most one output.

A statistic that is written with these steps means the same over whole axes and by segment.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.axes import unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering.dtypes import toward_one
from poolnn._lowering.families import segments
from poolnn._lowering.families.first_last import end_cell
from poolnn._lowering.families.sums import greatest, stretched, summed
from poolnn._lowering.masks import both, zero_unless


@dataclass(frozen=True)
class Groups(ABC):
    """The cells of each output. Only those in the `mask` count, or all if it is None.

    An array of cells or of groups has the rank of the input, and may have size 1 on any axis that
    is not pooled.
    """

    plan: Plan
    mask: Array | None

    @staticmethod
    def of(plan: Plan, mask: Array | None, ids: Array | None = None) -> "Groups":
        if ids is None:
            return _WholeAxes(plan, mask)
        ids, mask = segments.with_mask(ids, mask, plan)
        return _Segments(plan, both(mask, ids >= 0), ids)

    def among(self, mask: Array) -> Self:
        """The same groups, in which only these cells still count."""
        return replace(self, mask=both(self.mask, mask))

    def kept(self, x: Array) -> Array:
        """`x`, with 0 and no gradient in each cell that does not count."""
        return zero_unless(self.mask, x)

    def count(self, dtype: DTypeLike) -> Array:
        if self.mask is None:
            return jnp.asarray(math.prod(axis.size for axis in self.plan.axes), dtype)
        return self.sum(self.mask.astype(np.int32)).astype(dtype)

    def scale_for_squares(self, x: Array) -> Array:
        """A power of two for each group, with which no square of `x` overflows or underflows."""
        return toward_one(self.greatest(jnp.abs(x)))

    @abstractmethod
    def sum(self, x: Array) -> Array:
        """The sum of each group. `x` must be 0 in the cells that do not count."""

    @abstractmethod
    def greatest(self, x: Array) -> Array:
        """Each group's maximum, counted or not. It has no gradient, and may drop NaN."""

    @abstractmethod
    def end(self, x: Array, last: bool = False) -> Array:
        """The first or last cell of each group that counts, or 0."""

    @abstractmethod
    def to_cells(self, of_groups: Array, shape: Sequence[int]) -> Array:
        """Each cell's value of its group, in at least this shape. Its gradient is a precise sum."""


class _WholeAxes(Groups):
    def sum(self, x: Array) -> Array:
        return summed(x, self.plan.dims)

    def greatest(self, x: Array) -> Array:
        return greatest(x, self.plan.dims)

    def end(self, x: Array, last: bool = False) -> Array:
        return end_cell(x, self.mask, self.plan, last)

    def to_cells(self, of_groups: Array, shape: Sequence[int]) -> Array:
        return stretched(of_groups, lax.broadcast_shapes(of_groups.shape, tuple(shape)))


@dataclass(frozen=True)
class _Segments(Groups):
    ids: Array

    def sum(self, x: Array) -> Array:
        return segments.segment_sums(self._for_each_id(x), self.ids, plan=self.plan)

    def greatest(self, x: Array) -> Array:
        return segments.segment_greatest(self._for_each_id(x), self.ids, self.plan)

    def scale_for_squares(self, x: Array) -> Array:
        return segments.scale_for_squares(self._for_each_id(x), self.ids, self.plan)

    def end(self, x: Array, last: bool = False) -> Array:
        assert self.mask is not None
        return segments.segment_ends(x, self.ids, self._for_each_id(self.mask), self.plan, last)

    def to_cells(self, of_groups: Array, shape: Sequence[int]) -> Array:
        cells = segments.to_cells(of_groups, self.ids, plan=self.plan)
        full = lax.broadcast_shapes(unpooled_shape(of_groups.shape, self.plan.axes), tuple(shape))
        return stretched(cells, full)

    def _for_each_id(self, x: Array) -> Array:
        return stretched(x, lax.broadcast_shapes(x.shape, self.ids.shape))
