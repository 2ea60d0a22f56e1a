"""What a global pooling and a segment pooling share: each cell belongs to at most one output.

A statistic that is written with these steps means the same over whole axes and by segment.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.axes import unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._groups import segments
from poolnn._groups.whole_axes import end_cell, greatest, stretched, summed
from poolnn._xla.dtypes import filled, lowest, toward_one
from poolnn._xla.masks import both, zero_unless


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
        return _Segments(plan, both(mask, (ids >= 0) & (ids < plan.axes[0].count)), ids, mask)

    def among(self, mask: Array) -> Self:
        """The same groups, in which only these cells still count."""
        return replace(self, mask=both(self.mask, mask))

    def kept(self, x: Array, otherwise: float = 0) -> Array:
        """`x`, with a constant in each cell that does not count."""
        return _kept(self.mask, x, otherwise)

    def count(self, dtype: DTypeLike) -> Array:
        if self.mask is None:
            return jnp.asarray(math.prod(axis.size for axis in self.plan.axes), dtype)
        return self.sum(self.mask.astype(np.int32)).astype(dtype)

    def sum_of_kept(self, x: Array) -> Array:
        """The sum of the cells that count, whatever the others hold."""
        return self.sum(self.kept(x))

    def scale_for_squares(self, x: Array) -> Array:
        """A power of two for each group, with which no square of `x` overflows or underflows."""
        return toward_one(self.greatest(jnp.abs(x)).clip(min=0))

    @abstractmethod
    def sum(self, x: Array) -> Array:
        """The sum of each group. `x` must be 0 in the cells that do not count."""

    @abstractmethod
    def greatest(self, x: Array) -> Array:
        """Each group's maximum, or the lowest value. It has no gradient, and may drop NaN."""

    @abstractmethod
    def end(self, x: Array, last: bool = False) -> Array:
        """The first or last cell of each group that counts, or 0."""

    @abstractmethod
    def to_cells(self, of_groups: Array, shape: Sequence[int] = ()) -> Array:
        """Each cell's value of its group, in at least this shape. Its gradient is a precise sum.

        A cell that does not count may get any value.
        """


class _WholeAxes(Groups):
    def sum(self, x: Array) -> Array:
        return summed(x, self.plan.dims)

    def greatest(self, x: Array) -> Array:
        return greatest(_kept(self.mask, x, lowest(x.dtype)), self.plan.dims)

    def end(self, x: Array, last: bool = False) -> Array:
        return end_cell(x, self.mask, self.plan, last)

    def to_cells(self, of_groups: Array, shape: Sequence[int] = ()) -> Array:
        return stretched(of_groups, lax.broadcast_shapes(of_groups.shape, tuple(shape)))


@dataclass(frozen=True)
class _Segments(Groups):
    """`beyond_ids` masks the cells to hide besides those with bad ids, which a scatter skips."""

    ids: Array
    beyond_ids: Array | None

    def among(self, mask: Array) -> Self:
        return replace(super().among(mask), beyond_ids=both(self.beyond_ids, mask))

    def count(self, dtype: DTypeLike) -> Array:
        mask = self.beyond_ids
        ones = jnp.ones_like(self.ids) if mask is None else mask.astype(np.int32)
        return self.sum(ones).astype(dtype)

    def sum(self, x: Array) -> Array:
        return segments.segment_sums(self._for_each_id(x), self.ids, plan=self.plan)

    def sum_of_kept(self, x: Array) -> Array:
        return self.sum(zero_unless(self.beyond_ids, x))

    def greatest(self, x: Array) -> Array:
        cells = _kept(self.beyond_ids, self._for_each_id(x), lowest(x.dtype))
        return segments.segment_greatest(cells, self.ids, self.plan)

    def scale_for_squares(self, x: Array) -> Array:
        cells = lax.stop_gradient(zero_unless(self.beyond_ids, self._for_each_id(x)))
        return segments.scale_for_squares(cells, self.ids, plan=self.plan)

    def end(self, x: Array, last: bool = False) -> Array:
        assert self.mask is not None
        return segments.segment_ends(x, self.ids, self._for_each_id(self.mask), self.plan, last)

    def to_cells(self, of_groups: Array, shape: Sequence[int] = ()) -> Array:
        cells = segments.to_members(of_groups, self.ids, plan=self.plan)
        full = lax.broadcast_shapes(unpooled_shape(of_groups.shape, self.plan.axes), tuple(shape))
        return stretched(cells, full)

    def _for_each_id(self, x: Array) -> Array:
        return stretched(x, lax.broadcast_shapes(x.shape, self.ids.shape))


def _kept(mask: Array | None, x: Array, otherwise: Any) -> Array:
    return zero_unless(mask, x) if mask is None or otherwise == 0 else filled(x, ~mask, otherwise)
