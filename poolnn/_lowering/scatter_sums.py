"""Sums by indices that are known only at run time, so that any of them may be long.

A scatter adds its terms one after another. In float64 it takes several times as long, so the terms
are dealt out over a few copies of the result, and counted. Only a long chain is left to float64.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._lowering.dtypes import filled
from poolnn._lowering.long_sums import LONGEST_CHAIN, in_double, may_drift
from poolnn._lowering.portability import is_portable
from poolnn._lowering.rows import scatter_rows
from poolnn._lowering.targets import Target

# The terms for an average row of a copy. One that gets six times its share is still short.
SHARE = 24
# For this many rows, copies that are short whatever the indices are a quarter of the terms' size.
FEW_ROWS = LONGEST_CHAIN // 4
# With fewer values for each index, counting costs as much as float64.
LEAST_ROW = 8


@dataclass(frozen=True)
class Copies:
    """So many `copies` of a result that has `rows` along `dim`, one after another on that axis."""

    rows: Any
    dim: int
    copies: int = 1

    @classmethod
    def for_terms(cls, terms: Any, rows: Any, dim: int) -> "Copies":
        has_room = is_fixed(terms, rows) and rows and not is_portable()
        return cls(rows, dim, max(terms // (SHARE * rows), 1) if has_room else 1)

    def zeros(self, like: Array, dtype: Any = None) -> Array:
        shape = (*like.shape[: self.dim], self.copies * self.rows, *like.shape[self.dim + 1 :])
        return lax.full_like(like, 0, dtype, shape)

    def dealt(self, indices: Array) -> Array:
        """The indices along `dim` point into each copy in turn."""
        if self.copies == 1:
            return indices
        position = lax.broadcasted_iota(indices.dtype, indices.shape, self.dim)
        dealt = indices + lax.rem(position, lax.full_like(position, self.copies)) * self.rows
        return filled(dealt, (indices < 0) | (indices >= self.rows), -1)

    def counted(self, indices: Array) -> Array:
        """How many of `indices` point at each row of each copy."""
        ones = lax.full_like(indices, 1, np.int32)
        return scatter_rows(lax.scatter_add, self.zeros(ones), self.dealt(indices), ones, self.dim)

    def joined(self, table: Array) -> Array:
        if self.copies == 1:
            return table
        shape = (*table.shape[: self.dim], self.copies, self.rows, *table.shape[self.dim + 1 :])
        return lax.reduce_sum(table.reshape(shape), [self.dim])


def unless_long(
    add: Callable[[Array, Copies], Array],
    chains: Callable[[Copies], Array] | None,
    like: Array,
    copies: Copies,
) -> Array:
    """`add(zeros, copies)` in single precision if all `chains(copies)` are short, else in double.

    The zeros are `like` this array, but for their rows. Without `chains`, any may be long.
    """

    def single() -> Array:
        return copies.joined(add(copies.zeros(like), copies))

    def double() -> Array:
        one = replace(copies, copies=1)
        return in_double(functools.partial(add, copies=one), one.zeros(like))

    if chains is None:
        return double()
    result: Array = lax.cond(chains(copies).max(initial=0) > LONGEST_CHAIN, double, single)
    return result


def pays_to_count(row: Any, lists: Any, target: Target) -> bool:
    """Whether to count `lists` of indices, each index of which moves a `row` of values.

    Several lists may lie on several devices, which would have to agree on the answer.
    """
    return (target.gathers_rows or lists == 1) and (not is_fixed(row) or row >= LEAST_ROW)


def _copies_for(indices: Array, rows: Any, dim: int) -> Copies:
    terms = indices.shape[dim]
    if is_fixed(terms, rows) and rows <= FEW_ROWS and not is_portable():
        return Copies(rows, dim, max(ceil_div(terms, LONGEST_CHAIN), 1))
    return Copies.for_terms(terms, rows, dim)


def sum_by_index(
    values: Array, indices: Array, rows: Any, dim: int, target: Target, most: Any = None
) -> Array:
    """Add `values` into so many `rows` along `dim`. No row gets more than `most`, if given."""

    def add(zeros: Array, copies: Copies) -> Array:
        terms = values.astype(zeros.dtype)
        return scatter_rows(lax.scatter_add, zeros, copies.dealt(indices), terms, dim)

    terms = indices.shape[dim]
    may_be_long = may_drift(most or terms, values.dtype, target)
    copies = _copies_for(indices, rows, dim) if may_be_long else Copies(rows, dim)
    if not may_be_long or (is_fixed(terms) and terms <= copies.copies * LONGEST_CHAIN):
        return copies.joined(add(copies.zeros(values), copies))
    others = [
        (a, b) for d, (a, b) in enumerate(zip(values.shape, indices.shape, strict=True)) if d != dim
    ]
    row, lists = math.prod(a for a, b in others if b == 1), math.prod(b for _, b in others)
    chains = (lambda copies: copies.counted(indices)) if pays_to_count(row, lists, target) else None
    return unless_long(add, chains, values, copies)


def count_by_index(indices: Array, rows: Any, dim: int) -> Array:
    """How many of `indices` point at each row. XLA shares this count with `sum_by_index`'s."""
    copies = _copies_for(indices, rows, dim)
    return copies.joined(copies.counted(indices))
