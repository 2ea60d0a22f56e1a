"""What is computed over a window, apart from how the window is read."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

State: TypeAlias = tuple[Array, ...]


def widen(x: Array) -> Array:
    """Narrow floats as float32: sums need its digits, CPUs its speed, and float8 its infinity."""
    is_narrow = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4
    return x.astype(jnp.float32) if is_narrow else x


def lowest(dtype: Any) -> np.ndarray[Any, Any]:
    if jnp.issubdtype(dtype, jnp.integer):
        return np.array(jnp.iinfo(dtype).min, dtype)
    return np.array(False if dtype == jnp.bool else -np.inf, dtype)


def no_cell(dtype: Any) -> np.ndarray[Any, Any]:
    """The winner of a window that holds no cell. No cell has this number."""
    return np.array(jnp.iinfo(dtype).max, dtype)


@dataclass(frozen=True)
class Reduction(ABC):
    """An associative, commutative way to merge states, so any lowering may group them freely.

    A state is a tuple of arrays of one shape. The first holds the values.
    """

    @abstractmethod
    def identity(self, state: State) -> tuple[Any, ...]:
        """The scalars that stand for padding, in the dtypes of `state`."""

    def through_tap(self, state: State, first: Any, span: int) -> State:
        """`state` as seen by a tap that stands for `span` cells of the window, from `first` on."""
        return state

    @abstractmethod
    def merge(self, a: State, b: State) -> State: ...

    def merge_in_order(self, earlier: State, later: State) -> State:
        """`merge`, for a caller who knows whose cells come first."""
        return self.merge(earlier, later)

    def unordered(self) -> "Reduction":
        """This reduction, for taps whose cells may interleave."""
        return self

    def merge_taps(self, read: Callable[[Any], State], taps: Iterable[Any]) -> State:
        """Merge `read(tap)` for taps in the order of their cells."""

        @jax.jit  # So that tracing and transposing handle one step, not one for each tap.
        def step(earlier: State | None, tap: Any) -> State:
            return read(tap) if earlier is None else self.merge_in_order(earlier, read(tap))

        first, *others = taps
        return functools.reduce(step, others, step(None, first))

    def where(self, exists: Array, state: State) -> State:
        """`state` where a cell exists, and the identity elsewhere."""
        fills = self.identity(state)
        return tuple(jnp.where(exists, a, fill) for a, fill in zip(state, fills, strict=True))

    def reduce(self, state: State, dims: Sequence[int]) -> State:
        return tuple(lax.reduce(state, self.identity(state), self.merge, dims))


class Sum(Reduction):
    """`(total,)`. A sum's gradient is a sum too, over the windows that cover each cell."""

    def identity(self, state: State) -> tuple[Any, ...]:
        return (np.zeros((), state[0].dtype),)

    def merge(self, a: State, b: State) -> State:
        return (a[0] + b[0],)

    def reduce(self, state: State, dims: Sequence[int]) -> State:
        return (lax.reduce_sum(state[0], dims),)  # Unlike a general `reduce`, it transposes.


class Max(Reduction):
    """`(maximum,)`."""

    def identity(self, state: State) -> tuple[Any, ...]:
        return (lowest(state[0].dtype),)

    def merge(self, a: State, b: State) -> State:
        # On the CPU, XLA hands a large `reduce` by plain `max` to a library that drops NaN.
        return _select(_not_below(a[0], b[0]), a, b)

    def merge_in_order(self, earlier: State, later: State) -> State:
        return (jnp.maximum(earlier[0], later[0]),)

    def reduce(self, state: State, dims: Sequence[int]) -> State:
        # That library is so much faster that it pays to look for NaN separately.
        (x,) = state
        if not jnp.issubdtype(x.dtype, jnp.floating):
            return (x.max(dims),)
        clean = (~jnp.isnan(x).any(dims)).astype(x.dtype)
        return (x.max(dims) * (clean / clean),)  # A literal NaN would trip `jax_debug_nans`.


def _select(condition: Array, a: State, b: State) -> State:
    return tuple(lax.select(condition, x, y) for x, y in zip(a, b, strict=True))


def _not_below(x: Array, y: Array) -> Array:
    """`x >= y`, where NaN is above every number."""
    # Not `x != x`: XLA would test the whole padded input, in a GPU kernel of its own.
    return (x >= y) | ~(x >= lowest(x.dtype))


class Argmax(Reduction):
    """`(maximum, winner)`, where the winner is a row-major cell number in the window.

    Padding counts as cells of the lowest value here, so it wins a window that holds nothing higher.
    """

    def identity(self, state: State) -> tuple[Any, ...]:
        return lowest(state[0].dtype), np.zeros((), state[1].dtype)

    def through_tap(self, state: State, first: Any, span: int) -> State:
        value, winner = state
        return value, winner + jnp.asarray(first, winner.dtype)

    def merge(self, a: State, b: State) -> State:
        wins_ties = a[1] < b[1]
        return _select(_not_below(a[0], b[0]) & (wins_ties | ~_not_below(b[0], a[0])), a, b)

    def merge_in_order(self, earlier: State, later: State) -> State:
        return _select(_not_below(earlier[0], later[0]), earlier, later)

    def unordered(self) -> Reduction:
        return _UnorderedArgmax()

    def merge_twins(self, state: State, dim: int) -> State:
        """Drop `dim`, along which `state` holds two copies of itself.

        XLA's CPU compiler gives the maxima and the winners a loop each, so the input is read and
        searched twice, unless they leave through one `reduce`. The second copy is never computed.
        """

        def either(a: State, b: State) -> State:
            return lax.max(a[0], b[0]), lax.min(a[1], b[1])

        neutral = lowest(state[0].dtype), no_cell(state[1].dtype)
        return tuple(lax.reduce(state, neutral, either, [dim]))


class _UnorderedArgmax(Argmax):
    def merge_in_order(self, earlier: State, later: State) -> State:
        return self.merge(earlier, later)


class ArgmaxGradient(Reduction):
    """`(cotangent, winner)`: a tap keeps the cotangent if it holds the winner.

    The winner of a window also wins each part of it, so all windows that send a cotangent to one
    part agree on the winner's number within it. The other windows' numbers wrap around to above it.
    """

    def identity(self, state: State) -> tuple[Any, ...]:
        return np.zeros((), state[0].dtype), no_cell(state[1].dtype)

    def through_tap(self, state: State, first: Any, span: int) -> State:
        cotangent, winner = state
        within = winner - jnp.asarray(first, winner.dtype)
        return jnp.where(within < span, cotangent, 0), within

    def merge(self, a: State, b: State) -> State:
        return a[0] + b[0], jnp.minimum(a[1], b[1])


def power_of_ratio(small: Array, large: Array, exponent: float) -> Array:
    """`(small / large) ** exponent`, with no NaN, even in a derivative, from 0 or infinity."""
    degenerate = (small == 0) | (large == jnp.inf)
    top, bottom = jnp.where(degenerate, 1, small), jnp.where(degenerate, 1, large)
    if exponent < 1:  # The ratio could underflow, but these powers cannot.
        power = top**exponent / bottom**exponent
    else:
        power = (top / bottom) ** (int(exponent) if exponent in (1, 2, 3, 4) else exponent)
    return jnp.where(degenerate, (small == large).astype(power.dtype), power)


def _by_scale(a: State, b: State) -> tuple[State, State]:
    swap = b[1] < a[1]
    return _select(swap, b, a), _select(swap, a, b)


@dataclass(frozen=True)
class PowerSum(Reduction):
    """`(total, scale)`, which stands for `total * scale ** p` and so cannot overflow."""

    p: float

    def identity(self, state: State) -> tuple[Any, ...]:
        return (np.zeros((), state[0].dtype),) * 2

    def merge(self, a: State, b: State) -> State:
        small, large = _by_scale(a, b)
        total = large[0] + small[0] * power_of_ratio(small[1], large[1], self.p)
        return total, jnp.maximum(a[1], b[1])


@dataclass(frozen=True)
class NormGradient(Reduction):
    """`(cotangent, norm)`, which stands for `cotangent / norm ** (p - 1)`."""

    p: float

    def identity(self, state: State) -> tuple[Any, ...]:
        return np.zeros((), state[0].dtype), np.array(np.inf, state[1].dtype)

    def merge(self, a: State, b: State) -> State:
        small, large = _by_scale(a, b)
        return small[0] + large[0] * power_of_ratio(small[1], large[1], self.p - 1), small[1]
