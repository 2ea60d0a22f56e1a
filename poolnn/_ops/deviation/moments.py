"""Each window's standard deviation from the moments of its parts, in any float on any device.

Sums of `x` and of its square would cancel where the mean is large. So each part is measured from a
pivot, which is one of its own cells. The difference of two cells is exact if they are close.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Place, Reduction, Sum, larger, pairwise, scalars
from poolnn._windows.schedule import Traits
from poolnn._xla.dtypes import filled
from poolnn._xla.portable import jit, unchanged
from poolnn._xla.targets import Target


class Moments(NamedTuple):
    """Of so many `cells`, whose mean is `pivot + offset`. The pivot has the greatest magnitude.

    `squares` sums the squared distances from the mean, in units of `_unit(pivot)`.
    """

    pivot: Array
    offset: Array
    squares: Array
    cells: Array


Over: TypeAlias = Callable[[Callable[[Moments], Array]], Array]  # Merges a value of each part.


def deviations(
    x: Array,
    count: Array,
    mask: Array,
    rest: Array | None = None,
    *,
    plan: Plan,
    target: Target,
    lost: float,
) -> Array:
    """`x` is 0 outside the `mask`. For integers, `rest` is what they have lost as floats."""
    zero, merger = jnp.zeros((), x.dtype), _Merger()
    ones = jnp.broadcast_to(mask.astype(x.dtype), x.shape)
    found = fold(merger, Moments(x, zero if rest is None else rest, zero, ones), plan, target)
    count = jnp.broadcast_to(count.astype(x.dtype), found.cells.shape)
    if plan.zeros:
        zeros = jnp.zeros_like(count)
        found = merger.merge(found, Moments(zeros, zeros, zeros, count - found.cells))
    is_flat = (count <= lost) | (found.squares == 0)  # The root's slope is infinite there.
    variance = filled(found.squares, is_flat, 1) / filled(count - lost, is_flat, 1)
    return filled(jnp.sqrt(variance) * _unit(found.pivot), is_flat, 0)


def _unit(pivot: Array) -> Array:
    """No distance is above twice this. Any other but 0 is so large that its square is not lost."""
    magnitude = jnp.abs(lax.stop_gradient(pivot)).clip(max=1 / jnp.finfo(pivot.dtype).tiny)
    return filled(magnitude, ~(magnitude > 0), 1)


def _merged(total: Over, greatest: Over) -> Moments:
    high, low = greatest(lambda part: part.pivot), -greatest(lambda part: -part.pivot)
    pivot, count = lax.select(high >= -low, high, low), total(lambda part: part.cells)
    offset = total(lambda part: part.cells * (part.pivot - pivot + part.offset)) / count.clip(min=1)
    scale = 1 / _unit(pivot)

    def squares(part: Moments) -> Array:
        distance = (part.pivot - pivot + part.offset - offset) * scale
        ratio = (_unit(part.pivot) * scale).clip(max=2**30)  # Only a part of zeros is above 1.
        return part.squares * ratio * ratio + part.cells * distance * distance

    return Moments(pivot, offset, total(squares), count)


class _Merger(Reduction[Moments]):
    traits = Traits(paired=True, at_once=True)

    def identity(self, state: Moments) -> Moments:
        return Moments(*scalars(*np.zeros(4, state.pivot.dtype)))

    def through_tap(self, state: Moments, first: Array | int, span: int) -> Moments:
        return Moments(*jnp.broadcast_arrays(*state))

    def weighted(self, state: Moments, weight: Array) -> Moments:
        squares, cells = (Sum().weighted(array, weight) for array in (state.squares, state.cells))
        return state._replace(squares=squares, cells=cells)

    def merge(self, a: Moments, b: Moments) -> Moments:
        return self.merge_taps(unchanged, [a, b])

    def merge_taps(self, read: Callable[[Place], Moments], taps: Iterable[Place]) -> Moments:
        parts = list(map(jit(read), taps))

        def over(merge: Callable[[Array, Array], Array]) -> Over:
            return lambda value: pairwise(merge, list(map(jit(value), parts)))

        return _merged(over(lax.add), over(larger))

    def reduce_precisely(self, state: Moments, dims: Sequence[int], target: Target) -> Moments:
        """By plain reductions, since JAX often fails to differentiate a general one."""
        merged = _merged(
            lambda value: lax.expand_dims(Sum().reduce_precisely(value(state), dims, target), dims),
            lambda value: lax.expand_dims(lax.reduce_max(value(state), dims), dims),
        )
        return jax.tree.map(lambda array: array.squeeze(tuple(dims)), merged)
