"""Sums that stay precise however many terms they have.

Each addition in float32 may lose 6e-8 of the total so far, and a total of ones stops growing at
2**24. So no more than `LONGEST_CHAIN` terms are added one after another, except in float64.

A scatter adds all terms of a row in one chain, and which rows are busy is known only at run time.
So the terms are counted first. A busy row gets a spare row for each `SHARE` of its terms, these are
dealt out over its spare rows, and the spare rows are then added up as a tree. That runs anywhere,
and takes no branch. `sum_of_terms` says where a device has a cheaper way.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import min_dim
from jax.typing import DTypeLike

from poolnn._geometry.sizes import is_fixed
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import fence
from poolnn._xla.indexing import add_rows, gather_rows, scatter_rows, take_rows
from poolnn._xla.targets import Target

Result = TypeVar("Result")

LONGEST_CHAIN = 150  # It loses less than 9e-6 of its terms' magnitudes.
SHARE = 64  # By chance a spare row may get twice as many, and the tree adds a few steps to those.
LEAST_ROW = 8  # If an index moves fewer values, counting costs about as much as the sum.
# In a large table of short rows, so many share a counter. Counting too many only picks float64
# sooner, while a counter for each row would take as long to clear as the table.
ROWS_OF_COUNTER = 16

_DOUBLED = {np.dtype("f4"): np.dtype("f8"), np.dtype("c8"): np.dtype("c16")}
_HALVED = {double: single for single, double in _DOUBLED.items()}


def may_drift(terms: int, dtype: np.dtype, target: Target) -> bool:
    """Whether a chain of so many `terms` is too long, and something can be done about it."""
    is_long = not is_fixed(terms) or terms > LONGEST_CHAIN
    return is_long and dtype in _DOUBLED and not target.orders_own_sums


def in_double(function: Callable[..., Result], *arrays: object) -> Result:
    """Call `function` with the `arrays` in double precision, and round its results again.

    JAX can neither transpose what this traces, nor lower a symbolic size that it uses as a value.
    """
    with jax.enable_x64(True):
        return _converted(function(*_converted(arrays, _DOUBLED)), _HALVED)


def _converted(tree: Result, dtypes: dict[np.dtype, np.dtype]) -> Result:
    return jax.tree.map(lambda array: array.astype(dtypes.get(array.dtype, array.dtype)), tree)


class Table(NamedTuple):
    """The `sums` so far, and how many terms they have `seen`."""

    sums: Array
    seen: Array

    @property
    def only_counts(self) -> bool:
        """Whether the terms' values are ignored, and so never computed."""
        return self.sums.dtype == np.int32


# Adds terms, given their indices and values. They may lie along several axes in place of `dim`, and
# the indices may lack their last axes of size 1.
Add: TypeAlias = Callable[[Table, Array, Array], Table]


@dataclass(frozen=True)
class Terms:
    """Values and their indices along `dim`, which a loop may compute a few at a time.

    Attributes:
        feed: Passes all terms to the function that it is given, and returns the last table.
        values: An array like them, but for its size along `dim`.
        indices: Likewise.
        most: No row gets more terms than this.
        number: How many there are in all. Unless it `is_bound`, more may come, and take longer.
        longest: The most that a row gets at run time, if that is known without counting.
    """

    feed: Callable[[Add, Table], Table]
    values: Array
    indices: Array
    dim: int
    most: int
    number: int
    is_bound: bool = True
    longest: Array | None = None

    @property
    def width(self) -> int:
        """How many values each index moves."""
        shared = (d for d, size in enumerate(self.indices.shape) if size == 1 and d != self.dim)
        return math.prod(self.values.shape[d] for d in shared)


def sum_by_index(
    values: Array, indices: Array, rows: int, dim: int, target: Target, most: int | None = None
) -> Array:
    """Add `values` into so many `rows` along `dim`. No row gets more than `most`, if given."""

    def feed(add: Add, table: Table) -> Table:
        return add(table, indices, values)

    number = indices.shape[dim]
    terms = Terms(feed, values, indices, dim, most or number, number)
    # A GPU converts to float64 as it scatters. Spare rows would cost it more in launches alone.
    return sum_of_terms(terms, rows, target, prefers_double=target.is_gpu)


def sum_of_terms(terms: Terms, rows: int, target: Target, prefers_double: bool = False) -> Array:
    """`sum_by_index`, for terms that need not lie in memory all at once.

    Where the device has float64, that takes the place of spare rows if the terms are narrow, or if
    the caller `prefers_double`. One CPU takes the plain scatter if it finds no row busy.
    """
    zeros = _zeros(terms.values, terms.dim, rows)
    if not may_drift(terms.most, zeros.dtype, target) or 0 in zeros.shape:
        return _scattered(terms, rows, target)
    is_narrow = is_fixed(terms.width) and terms.width < LEAST_ROW
    is_double = target.has_float64 and (prefers_double or is_narrow)
    is_coarse = is_double and is_narrow
    # Narrow terms are worth counting only if a table in float64 would cost more than they do.
    tries_plain = target.is_one_cpu and (not is_coarse or rows * terms.width > 2 * terms.number)
    if is_double and not tries_plain:
        return _scattered_in_double(terms, rows, target)
    counters = rows // ROWS_OF_COUNTER | 1 if is_coarse else rows
    if is_double and terms.longest is not None:  # Only spare rows need the count of each row.
        counts = terms.longest
    else:
        counts = _counted(terms, rows, counters, target)
    if not tries_plain:
        return _dealt(terms, counts, target)

    def precise() -> Array:
        if is_double:
            return _scattered_in_double(terms, rows, target)
        return _dealt(terms, counts, target)

    # XLA would copy a result that has an axis of size 1, to change its layout.
    branches = lambda: precise().squeeze(), lambda: _scattered(terms, rows, target).squeeze()
    sums: Array = lax.cond(_largest(counts) > LONGEST_CHAIN, *branches)
    return sums.reshape(zeros.shape)


def _largest(counts: Array) -> Array:
    """Exact up to 2**24. A CPU has a library for floats, but compiles several loops for ints."""
    return counts.astype(np.float32).max().astype(np.int32)


def _zeros(like: Array, dim: int, rows: int, dtype: DTypeLike | None = None) -> Array:
    return lax.full_like(like, 0, dtype, (*like.shape[:dim], rows, *like.shape[dim + 1 :]))


def _listed(terms: Terms, indices: Array, values: Array) -> tuple[Array, Array]:
    """What an `Add` is given, with the terms along one axis, and both of one rank."""
    end = terms.dim + 1 + values.ndim - terms.values.ndim
    indices = jnp.expand_dims(indices, range(indices.ndim, values.ndim))
    return lax.collapse(indices, terms.dim, end), lax.collapse(values, terms.dim, end)


def _scattered(
    terms: Terms,
    rows: int,
    target: Target,
    dtype: DTypeLike | None = None,
    slot: Callable[[Array, Array], Array] | None = None,
) -> Array:
    """Add each term to its row, or to `slot(its row, its position among all terms)`."""
    dim, zeros = terms.dim, _zeros(terms.values, terms.dim, rows, dtype)

    def add(table: Table, indices: Array, values: Array) -> Table:
        sums, seen = table
        given = indices, values.astype(sums.dtype)
        # Fused with the reshape that lists them, each element would cost a CPU a division.
        indices, values = _listed(terms, *(fence(given, target) if target.is_one_cpu else given))
        if slot is not None:
            indices = slot(indices, seen + lax.broadcasted_iota(np.uint32, indices.shape, dim))
            seen += jnp.asarray(indices.shape[dim], np.uint32)
        return Table(add_rows(sums, indices, values, dim, target), seen)

    return terms.feed(add, Table(zeros, jnp.uint32(0))).sums


def _scattered_in_double(terms: Terms, rows: int, target: Target) -> Array:
    return in_double(lambda: _scattered(terms, rows, target, _DOUBLED[terms.values.dtype]))


def _counted(terms: Terms, rows: int, counters: int, target: Target) -> Array:
    """How many terms each row gets. If there are fewer `counters`, several rows share each."""

    def add(table: Table, indices: Array, values: Array) -> Table:
        if counters != rows:
            indices = lax.rem(indices, lax.full_like(indices, counters))
        # The fence also keeps XLA from counting constant indices while it compiles, very slowly.
        indices, _ = _listed(terms, fence(indices, target), values)
        ones = lax.full_like(indices, 1, np.int32)
        return table._replace(sums=add_rows(table.sums, indices, ones, terms.dim, target))

    zeros = _zeros(terms.indices, terms.dim, counters, np.int32)
    return terms.feed(add, Table(zeros, jnp.uint32(0))).sums


def _dealt(terms: Terms, counts: Array, target: Target) -> Array:
    """The sums, with the terms of each busy row dealt out over spare rows after the last row."""
    dim, rows, room = terms.dim, counts.shape[terms.dim], terms.number // SHARE + 1
    spares = filled(counts // SHARE, counts <= LONGEST_CHAIN, 0)  # how many each row gets
    ends, zeros = lax.cumsum(spares, dim), _zeros(terms.values, dim, rows)
    # The most that one row has. A GPU gets a bound, or it would wait for its host at each trip.
    longest = _largest(spares) if target.is_one_cpu else min_dim(room, terms.most // SHARE + 1)

    def serve(offset: Array | int, so_far: Array) -> Array:
        """Add the terms of the spare rows from number `offset` on, as far as there is room."""
        start, end = ends - spares - offset, ends - offset

        def slot(row: Array, position: Array) -> Array:
            choices = gather_rows(spares, row, dim, -1)
            spare = take_rows(start, row, dim) + _drawn(position, choices)
            dealt = filled(spare + jnp.asarray(rows, np.int32), (choices < 0) | (spare < 0), -1)
            return lax.select(choices == 0, row.astype(np.int32), dealt)

        own, spare = lax.split(_scattered(terms, rows + room, target, slot=slot), [rows, room], dim)
        first = filled(start.clip(min=0), end <= 0, -1)
        joined = gather_rows(_sums_to_end(spare, end, longest, dim), first, dim)
        return jnp.where(spares == 0, own, so_far + joined)

    if terms.is_bound:
        return serve(0, zeros)
    step = jnp.asarray(room, np.int32)
    rounds = lax.slice_in_dim(ends, -1, None, axis=dim).max() // step + 1
    if target.is_one_cpu:  # Each round computes all terms again, so float64 beats even two.
        double = functools.partial(_scattered_in_double, terms, rows, target)
        return cast(Array, lax.cond(rounds > 1, double, lambda: serve(0, zeros)))
    return cast(Array, lax.fori_loop(0, rounds, lambda n, sums: serve(n * step, sums), zeros))


def _drawn(position: Array, choices: Array) -> Array:
    """One of so many `choices` for each position, as if at random, by MurmurHash3's last steps.

    Taken in turns, all terms of a row could get the same one, if they come at regular distances.
    """
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35)]:
        position = (position ^ (position >> shift)) * np.uint32(factor)
    fraction = (position >> 9).astype(np.int32).astype(np.float32) * 2.0**-23
    return (fraction * choices.astype(np.float32)).astype(np.int32)


def _sums_to_end(rows: Array, ends: Array, longest: Array | int, dim: int) -> Array:
    """The sum of each row and the later ones of its run. A run stops before each of the `ends`.

    Each row links to the next of its run. A trip adds that row and takes over its link, which
    doubles the number of rows that each one holds.
    """

    def trip(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, links = state
        return sums + gather_rows(sums, links, dim), gather_rows(links, links, dim, -1)

    links = _zeros(ends, dim, rows.shape[dim])
    links += lax.broadcasted_iota(np.int32, links.shape, dim) + 1
    links = scatter_rows(lax.scatter_min, links, ends - 1, lax.full_like(ends, -1), dim)
    if isinstance(longest, Array):
        trips: Array | int = 32 - lax.clz(longest - 1)
    else:
        trips = (longest if is_fixed(longest) else 2**31 // SHARE).bit_length()
    return cast(Array, lax.fori_loop(0, trips, trip, (rows, links))[0])
