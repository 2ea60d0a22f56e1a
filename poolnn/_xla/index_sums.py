"""Sums by indices that are known only at run time, so that any of them may be long.

A scatter adds its terms one after another. In float64 it takes several times as long, so the terms
are dealt out over a few copies of the result, and counted. Only a long chain is left to float64.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import barrier, fence
from poolnn._xla.indexing import scatter_rows
from poolnn._xla.long_sums import LONGEST_CHAIN, in_double, may_drift
from poolnn._xla.targets import Target

# The terms for an average row of a copy. One that gets six times its share is still short.
SHARE = 24
# For this many rows, copies that are short whatever the indices are a quarter of the terms' size.
FEW_ROWS = LONGEST_CHAIN // 4
# With fewer values for each index, counting costs as much as float64.
LEAST_ROW = 8
# JAX 0.10's CPU compiler is slow to `reduce` so few copies.
MOST_UNROLLED = 16


@dataclass(frozen=True)
class Copies:
    """So many `copies` of a result that has `rows` along `dim`, one after another on that axis.

    The terms go to each copy in turn, a `run` of them at a time.
    """

    rows: int
    dim: int
    copies: int = 1
    run: int = 1

    @classmethod
    def for_terms(cls, terms: int, rows: int, dim: int) -> "Copies":
        has_room = is_fixed(terms, rows) and rows
        return cls(rows, dim, max(terms // (SHARE * rows), 1) if has_room else 1)

    def zeros(self, like: Array, dtype: DTypeLike | None = None) -> Array:
        shape = (*like.shape[: self.dim], self.copies * self.rows, *like.shape[self.dim + 1 :])
        return lax.full_like(like, 0, dtype, shape)

    def dealt(self, indices: Array) -> Array:
        """`indices` into the result, as indices into its copies."""
        if self.copies == 1:
            return indices
        position = lax.broadcasted_iota(indices.dtype, indices.shape, self.dim)
        turn = lax.div(position, lax.full_like(position, self.run))
        dealt = indices + lax.rem(turn, lax.full_like(turn, self.copies)) * self.rows
        return filled(dealt, (indices < 0) | (indices >= self.rows), -1)

    def counted(self, indices: Array) -> Array:
        """How many of `indices` point at each row of each copy."""
        ones = lax.full_like(indices, 1, np.int32)
        return scatter_rows(lax.scatter_add, self.zeros(ones), self.dealt(indices), ones, self.dim)

    def count(self, counts: Array, groups: Array, target: Target) -> Array:
        """Add to `counts` indices that are dealt out in groups, which lie along the last axes."""
        indices = lax.collapse(fence(self.dealt(groups), target), self.dim)
        return scatter_rows(lax.scatter_add, counts, indices, jnp.ones_like(indices), self.dim)

    def joined(self, table: Array) -> Array:
        if self.copies == 1:
            return table
        if self.copies <= MOST_UNROLLED:
            return functools.reduce(lax.add, jnp.split(table, self.copies, self.dim))
        shape = (*table.shape[: self.dim], self.copies, self.rows, *table.shape[self.dim + 1 :])
        return lax.reduce_sum(table.reshape(shape), [self.dim])


Add: TypeAlias = Callable[[Array, Copies], Array]  # Adds all terms to zeros in these copies.


def in_single(add: Add, like: Array, copies: Copies) -> Array:
    """The sums, as an array `like` this one but for its rows."""
    return copies.joined(add(copies.zeros(like), copies))


def unless_long(add: Add, chains: Array | None, like: Array, copies: Copies) -> Array:
    """`in_single` if all `chains` of terms are short. If they are not, or unknown, in float64."""

    def double() -> Array:
        one = replace(copies, copies=1)
        return in_double(lambda zeros: add(zeros, one), one.zeros(like))

    if chains is None:
        return double()
    result: Array = lax.cond(is_long(chains), double, lambda: in_single(add, like, copies))
    return result


def is_long(chains: Array) -> Array:
    return chains.max(initial=0) > LONGEST_CHAIN


def pays_to_count(row: int, lists: int, target: Target) -> bool:
    """Whether to count `lists` of indices, each index of which moves a `row` of values.

    Several lists may lie on several devices, which would have to agree on the answer.
    """
    return (target.has_fast_gather or lists == 1) and (not is_fixed(row) or row >= LEAST_ROW)


def sum_by_index(
    values: Array, indices: Array, rows: int, dim: int, target: Target, most: int | None = None
) -> Array:
    """Add `values` into so many `rows` along `dim`. No row gets more than `most`, if given."""

    def add(zeros: Array, copies: Copies) -> Array:
        terms = values.astype(zeros.dtype)
        return scatter_rows(lax.scatter_add, zeros, copies.dealt(indices), terms, dim)

    terms, one = indices.shape[dim], Copies(rows, dim)
    if not may_drift(most or terms, values.dtype, target):
        return in_single(add, values, one)
    if is_fixed(terms, rows) and rows <= FEW_ROWS:
        return in_single(
            add, values, Copies(rows, dim, ceil_div(terms, LONGEST_CHAIN), LONGEST_CHAIN)
        )
    lists = math.prod(size for d, size in enumerate(indices.shape) if d != dim)
    row = math.prod(
        values.shape[d] for d, size in enumerate(indices.shape) if size == 1 and d != dim
    )
    # A GPU converts as it scatters, and would have to wait for its host to choose a branch.
    if not (target.is_cpu and pays_to_count(row, lists, target)):
        return unless_long(add, None, values, one)

    def with_copies() -> Array:
        copies = Copies.for_terms(terms, rows, dim)
        return unless_long(add, copies.counted(indices) if copies != one else None, values, copies)

    if is_fixed(terms, rows) and terms > rows * LONGEST_CHAIN * 3 // 4:  # Hardly all are short.
        return with_copies()
    values = barrier(values)  # or they would be computed again for the `cond`
    # Outside the `cond`, a second core can add while the first counts.
    has_long, hopeful = is_long(one.counted(indices)), in_single(add, values, one)
    result: Array = lax.cond(has_long, with_copies, lambda: hopeful)
    return result
