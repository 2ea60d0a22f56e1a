"""What is computed over a window, apart from how the window is read."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._geometry.tables import Links
from poolnn._windows.schedule import Traits
from poolnn._xla.dtypes import filled, lowest, no_cell
from poolnn._xla.fences import barrier
from poolnn._xla.indexing import flattened, lengthened
from poolnn._xla.miscompiles import max_with_nan, sum_in_short_chains
from poolnn._xla.portable import jit
from poolnn._xla.precise_sums import may_drift
from poolnn._xla.slow_paths import above, not_below
from poolnn._xla.targets import Target

BLOCK = 16  # The cells that one level of a long `reduce` merges. Eight levels lose less than 1e-5.

# An array, or a named tuple of arrays of one shape. Before a fold, a second one may be a scalar.
State = TypeVar("State")
Place = TypeVar("Place")  # Whatever tells a pass where to read a tap.


def shape_of(state: object) -> tuple[int, ...]:
    shape: tuple[int, ...] = jax.tree.leaves(state)[0].shape
    return shape


def move(function: Callable[..., Array], state: State, *others: State) -> State:
    """Rearrange a state's arrays. A scalar stands for all cells and padding, and so stays.

    The function also gets the matching array of each of the `others`.
    """
    return jax.tree.map(lambda a, *more: function(a, *more) if a.ndim else a, state, *others)


def scalars(*values: np.ndarray) -> tuple[Array, ...]:
    """NumPy's scalars, typed as arrays. JAX recognizes a plain sum or max only by these."""
    return cast(tuple[Array, ...], values)


def select(condition: Array, a: State, b: State) -> State:
    return jax.tree.map(functools.partial(lax.select, condition), a, b)


class Tap(NamedTuple, Generic[State]):
    """One neighbour of every result: its state, its number in the window, and whether it exists."""

    state: State
    number: Array
    exists: Array


def pairwise(merge: Callable[[State, State], State], states: Sequence[State]) -> State:
    """Merge as a tree, whose branches a processor can work on at once."""
    half = (len(states) + 1) // 2
    if half == len(states):
        return states[0]
    return merge(pairwise(merge, states[:half]), pairwise(merge, states[half:]))


@dataclass(frozen=True)
class Reduction(ABC, Generic[State]):
    """An associative, commutative way to merge states, so any lowering may group them freely.

    `narrow` and `raw` are the two of its `Traits` that depend on the call.
    """

    traits: ClassVar[Traits] = Traits()
    _: KW_ONLY
    narrow: bool = False
    raw: bool = False

    @abstractmethod
    def identity(self, state: State) -> State:
        """A state of scalars that stands for padding, in the dtypes of `state`."""

    @abstractmethod
    def merge(self, a: State, b: State) -> State: ...

    def merge_in_order(self, earlier: State, later: State) -> State:
        """`merge`, for a caller who knows whose cells come first."""
        return self.merge(earlier, later)

    def unordered(self) -> "Reduction[State]":
        """This reduction, for taps whose cells may interleave."""
        return self

    def through_tap(self, state: State, first: Array | int, span: int) -> State:
        """`state` as seen by a tap that stands for `span` cells of the window, from `first` on."""
        return state

    def weighted(self, state: State, weight: Array) -> State:
        """`state` as if it were read `weight` times, which matters only to sums."""
        return state

    def reduce(self, state: State, dims: Sequence[int]) -> State:
        return lax.reduce(state, self.identity(state), self.merge, dims)

    def reduce_precisely(self, state: State, dims: Sequence[int], target: Target) -> State:
        """`reduce`, for any number of cells."""
        first = jax.tree.leaves(state)[0]
        is_long = may_drift(math.prod(first.shape[dim] for dim in dims), first.dtype, target)
        # A GPU reduces in trees. For 16 bits any order will do, and another would cost a copy.
        if self.traits.idempotent or target.is_gpu or self.narrow or not is_long:
            return self.reduce(state, dims)
        return self._reduce_long(state, dims, target)

    def _reduce_long(self, state: State, dims: Sequence[int], target: Target) -> State:
        """`reduce` in levels of short blocks, so that the compiler can make no long chain of it."""
        state, dim = move(lambda array: flattened(array, dims), state), dims[0]

        def in_blocks(array: Array, fill: Array) -> Array:
            blocks = ceil_div(array.shape[dim], BLOCK)
            shape = (*array.shape[:dim], blocks, BLOCK, *array.shape[dim + 1 :])
            return lengthened(array, dim, blocks * BLOCK, fill).reshape(shape)

        size = shape_of(state)[dim]
        for _ in range(math.ceil(math.log(size if is_fixed(size) else 2**31, BLOCK)) - 1):
            blocks = jax.tree.map(in_blocks, state, self.identity(state))
            state = barrier(self.reduce(blocks, [dim + 1]))  # or XLA would join the levels again
        return self.reduce(state, [dim])

    def reduce_window(self, state: State, **window: Any) -> Any:
        return lax.reduce_window(state, self.identity(state), self.merge, **window)

    def merge_taps(self, read: Callable[[Place], State], taps: Iterable[Place]) -> State:
        """Merge `read(tap)` for taps in the order of their cells."""
        # Jitted, each is traced and lowered once, and not for each tap.
        merge = jit(self.merge_in_order)
        return pairwise(merge, list(map(jit(read), taps)))

    def alone(self, tap: Tap[State], span: int) -> State:
        """What a tap gives by itself."""
        return self.where(tap.exists, self.through_tap(tap.state, tap.number, span))

    def merge_tap(self, total: State, tap: Tap[State], span: int) -> State:
        """Merge one more tap, where it exists, into the `total` of those before it."""
        merged = self.merge_in_order(total, self.through_tap(tap.state, tap.number, span))
        return select(tap.exists, merged, total)  # A GPU fuses the merge and this select.

    def links(self, links: Links, state: State) -> Links:
        """An axis's table, in the form in which this reduction reads it fastest."""
        return links

    def where(self, exists: Array, state: State) -> State:
        """`state` where a cell exists, and the identity elsewhere."""
        return jax.tree.map(functools.partial(jnp.where, exists), state, self.identity(state))


class Sum(Reduction[Array]):
    """A sum's gradient is a sum too, over the windows that cover each cell."""

    def identity(self, state: Array) -> Array:
        return scalars(np.zeros((), state.dtype))[0]

    def merge(self, a: Array, b: Array) -> Array:
        return lax.add(a, b)

    def weighted(self, state: Array, weight: Array) -> Array:
        return state * weight.astype(state.dtype)

    def reduce(self, state: Array, dims: Sequence[int]) -> Array:
        return lax.reduce_sum(state, dims)  # Unlike a general `reduce`, it transposes.

    def _reduce_long(self, state: Array, dims: Sequence[int], target: Target) -> Array:
        if target.is_cpu:
            return sum_in_short_chains(state, dims)
        return super()._reduce_long(state, dims, target)

    def reduce_window(self, state: Array, **window: Any) -> Any:
        return lax.reduce_window(state, self.identity(state), lax.add, **window)  # It transposes.


class VectorSum(Sum):
    """For floats on a CPU, where a select by one flag for all channels would become a branch."""

    def links(self, links: Links, state: Array) -> Links:
        return links._replace(exists=-links.exists.astype(np.dtype(f"i{state.itemsize}")))

    def alone(self, tap: Tap[Array], span: int) -> Array:
        return (tap.state.view(tap.exists.dtype) & tap.exists).view(tap.state.dtype)

    def merge_tap(self, total: Array, tap: Tap[Array], span: int) -> Array:
        return total + self.alone(tap, span)


class Max(Reduction[Array]):
    traits = Traits(idempotent=True)

    def identity(self, state: Array) -> Array:
        return scalars(lowest(state.dtype))[0]

    def merge(self, a: Array, b: Array) -> Array:
        return lax.select(not_below(a, b), a, b)  # A `reduce` by `max` may drop NaN on a CPU.

    def merge_in_order(self, earlier: Array, later: Array) -> Array:
        return jnp.maximum(earlier, later)

    def reduce(self, state: Array, dims: Sequence[int]) -> Array:
        return max_with_nan(state, dims)

    def reduce_window(self, state: Array, **window: Any) -> Any:
        def by(merge: Callable[[Array, Array], Array]) -> Callable[[Array], Array]:
            return lambda x: lax.reduce_window(x, self.identity(x), merge, **window)

        return lax.platform_dependent(state, cpu=by(self.merge), default=by(lax.max))


class VectorMax(Max):
    """For floats on a CPU, where `lax.max` takes five instructions because it minds NaN.

    This takes two: one for a maximum that ignores NaN, and one for a sum of squares that shows it.
    """

    def merge_taps(self, read: Callable[[Place], Array], taps: Iterable[Place]) -> Array:
        values = list(map(jit(read), taps))
        squares = functools.reduce(lax.add, map(lax.mul, values, values))
        return lax.select(lax.ne(squares, squares), squares, pairwise(larger, values))


def for_target(
    reduction: Reduction[Any], state: object, target: Target
) -> tuple[Reduction[Any], Traits]:
    """The form of `reduction` that suits this state and target, and its traits for this call."""
    traits = reduction.traits._replace(narrow=reduction.narrow, raw=reduction.raw)
    if target.is_cpu and isinstance(state, Array) and jnp.issubdtype(state.dtype, jnp.floating):
        for_vectors = {Max: VectorMax(), Sum: VectorSum(narrow=reduction.narrow)}
        reduction = for_vectors.get(type(reduction), reduction)
    return reduction, traits


def larger(a: Array, b: Array) -> Array:
    """A maximum that may drop NaN."""
    return lax.select(lax.gt(b, a), b, a)


class Best(NamedTuple):
    """A maximum, and the number in the window of the first cell that holds it."""

    value: Array
    winner: Array


class Masked(Best):
    """The input of a masked search. Until a tap reads it, `winner` holds the mask, as 0 or 1."""


@dataclass(frozen=True, kw_only=True)
class Argmax(Reduction[Best]):
    """Padding counts as cells of the lowest value, so it wins a window with nothing higher."""

    traits = Traits(paired=True, numbered=True, idempotent=True)
    ordered: bool = True  # Whether an earlier tap's cells all come before a later one's.

    def identity(self, state: Best) -> Best:
        return type(state)(*scalars(lowest(state.value.dtype), np.zeros((), state.winner.dtype)))

    def through_tap(self, state: Best, first: Array | int, span: int) -> Best:
        if isinstance(state, Masked):
            value = filled(state.value, state.winner == 0, lowest(state.value.dtype))
            state = Best(value, jnp.zeros((), state.winner.dtype))
        winner = state.winner + jnp.asarray(first, state.winner.dtype)
        return Best(state.value, jnp.broadcast_to(winner, state.value.shape))

    def links(self, links: Links, state: Best) -> Links:
        return links._replace(number=links.number.astype(state.winner.dtype))

    def merge(self, a: Best, b: Best) -> Best:
        wins_ties = a.winner < b.winner
        return select(
            not_below(a.value, b.value) & (wins_ties | ~not_below(b.value, a.value)), a, b
        )

    def merge_in_order(self, earlier: Best, later: Best) -> Best:
        if not self.ordered:
            return self.merge(earlier, later)
        return select(above(later.value, earlier.value), later, earlier)

    def unordered(self) -> Reduction[Best]:
        return replace(self, ordered=False)


class Routed(NamedTuple):
    """A cotangent, and the number of the cell that it is bound for."""

    cotangent: Array
    winner: Array


class ArgmaxGradient(Reduction[Routed]):
    """A tap keeps the cotangent if it holds the winner.

    The winner of a window also wins each part of it, so all windows that send a cotangent to one
    part agree on the winner's number within it.
    """

    traits = Traits(paired=True, numbered=True)

    def identity(self, state: Routed) -> Routed:
        return Routed(*scalars(np.zeros((), state.cotangent.dtype), no_cell(state.winner.dtype)))

    def through_tap(self, state: Routed, first: Array | int, span: int) -> Routed:
        holds, seen = self._seen(state, first, span)
        return self.where(holds, seen)

    def merge_tap(self, total: Routed, tap: Tap[Routed], span: int) -> Routed:
        holds, seen = self._seen(tap.state, tap.number, span)
        sent = seen._replace(cotangent=total.cotangent + seen.cotangent)
        return select(tap.exists & holds, sent, total)

    @staticmethod
    def _seen(state: Routed, first: Array | int, span: int) -> tuple[Array, Routed]:
        """Whether the tap holds the winner, and the state as it would then be."""
        within = state.winner.astype(np.uint32) - jnp.asarray(first, np.uint32)
        return within < span, state._replace(winner=within.astype(state.winner.dtype))

    def links(self, links: Links, state: Routed) -> Links:
        """A missing window gets a number that no winner has, which spares a test."""
        if state.winner.itemsize == 4:
            return links
        number = links.number.astype(np.uint32) + ((~links.exists).astype(np.uint32) << 16)
        return links._replace(number=number, exists=links.exists | True)

    def merge(self, a: Routed, b: Routed) -> Routed:
        return Routed(lax.add(a.cotangent, b.cotangent), lax.min(a.winner, b.winner))
