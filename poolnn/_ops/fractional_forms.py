"""Pick, along one axis, the positions at which fractional windows start.

With `a = (n - 1) / (m - 1)`, pick `i` of `m` is `floor((i + u) a) - floor(u a)`. Each plane has its
own `u`, but that only ever moves a pick one cell past `floor(i a)`. So both directions gather two
whole rows, and each plane selects from them.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._geometry.axes import Axis
from poolnn._geometry.plan import Plan
from poolnn._windows import gathers
from poolnn._xla.dtypes import moved_as_bits
from poolnn._xla.primitive import Deferred
from poolnn._xla.slow_paths import fence
from poolnn._xla.targets import Target


def pick(x: Array, samples: Array, axis: Axis) -> Array:
    """`samples` holds each plane's `u`, and has the rank of `x`."""
    phase = jnp.floor(samples * (axis.size - 1) % _gaps(axis))
    phase = jnp.where(phase > 0, phase, 0).astype(np.int32).clip(max=_gaps(axis) - 1)
    return _deferred(x, phase, plan=Plan((axis,)))


def _gaps(axis: Axis) -> int:
    return max(axis.count - 1, 1)


def _picks(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """Each pick's earlier position, and the least phase that moves it on. In exact integers."""
    steps = np.arange(axis.count, dtype=np.int64) + (axis.count == 1)
    early, remainder = np.divmod(steps * (axis.size - 1), _gaps(axis))
    return early, _gaps(axis) - remainder


def _at_least(phase: Array, least: np.ndarray, dim: int) -> Array:
    others = [d for d in range(phase.ndim) if d != dim]
    return phase >= np.expand_dims(least.astype(np.int32), others)


def _pick(x: Array, phase: Array, *, plan: Plan, target: Target) -> Array:
    (axis,) = plan.axes
    early, least = _picks(axis)
    late = np.minimum(early + 1, axis.size - 1)
    moved, unmoved = (gathers.at(x, plan.axes, [position], target) for position in (late, early))
    return jnp.where(_at_least(phase, least, axis.dim), moved, unmoved)


def _put_back(picked: Array, phase: Array, *, plan: Plan, target: Target) -> Array:
    (axis,), position = plan.axes, np.arange(plan.axes[0].size)
    early, least = _picks(axis)
    result = jnp.zeros((), picked.dtype)
    for moved in (False, True):
        nearest = np.searchsorted(early, position - moved).clip(max=axis.count - 1)
        exists = early[nearest] == position - moved
        # Where there is no such pick, every phase fails the test.
        needed = np.where(exists, least[nearest], _gaps(axis) * moved)
        lands = _at_least(phase, needed, axis.dim) == moved
        result = jnp.where(lands, gathers.at(picked, plan.axes, [nearest], target), result)
    return result


def _as_bits(move: Callable[..., Array]) -> Callable[..., Array]:
    """`move` on the bits of 16-bit floats, finished before the next step gathers from it."""

    def run(x: Array, phase: Array, *, plan: Plan, target: Target) -> Array:
        moved = moved_as_bits(lambda x: move(x, phase, plan=plan, target=target), x, target)
        return fence(moved, target, gathered=True)

    return functools.wraps(move)(run)


_deferred = Deferred(_as_bits(_pick), _as_bits(_put_back))
