"""Norms for a `p` of 2, 3 or 4 as plain sums, since float64 holds these powers of any float32.

On a CPU that is about 1.5 times as fast as `forms.py`'s ratios, each of which takes a division.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Sum
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import fence
from poolnn._xla.precise_sums import in_double
from poolnn._xla.targets import Target

# Powers are clipped to between this and its reciprocal, so that 0 / 0 and inf / inf give 1. The
# power of any other float32 lies well inside.
HUGE = 2.0**700
# Subtract a third of a float64's high word from this, and get its inverse cube root to within 4%.
INVERSE_ROOT_BITS = 0x553EF0FF


def applies(x: Array, p: float, target: Target) -> bool:
    return target.is_cpu and is_fixed(*x.shape) and x.dtype == np.float32 and p in (2, 3, 4)


def norms(x: Array, plan: Plan, target: Target, p: int) -> Array:
    root = {2: jnp.sqrt, 3: _cube_root, 4: lambda sums: jnp.sqrt(jnp.sqrt(sums))}[p]
    found = in_double(lambda x: fold(Sum(), x**p, plan, target, root), x)
    return fence(found, target)


def gradient(cotangent: Array, x: Array, y: Array, plan: Plan, target: Target, p: int) -> Array:
    def run(cotangent: Array, x: Array, y: Array) -> Array:
        sent = fence(cotangent / _slope(y, p), target)
        # A NaN has reached its windows through `y`, and one outside all windows must get 0.
        return spread(Sum(), sent, plan, target) * _slope(filled(x, jnp.isnan(x), 0), p)

    return in_double(run, cotangent, x, y)


def tangent(tangent: Array, x: Array, y: Array, plan: Plan, target: Target, p: int) -> Array:
    def run(tangent: Array, x: Array, y: Array) -> Array:
        return fold(Sum(), tangent * _slope(x, p), plan, target) / _slope(y, p)

    return in_double(run, tangent, x, y)


def _slope(x: Array, p: int) -> Array:
    power = x ** (p - 1)
    return jnp.where(power > HUGE, HUGE, jnp.where(power < 1 / HUGE, 1 / HUGE, power))


def _cube_root(x: Array) -> Array:
    """By Newton's method, to 9 digits. XLA's own takes one value at a time."""
    high = (x.view(np.int64) >> 32).astype(np.int32).astype(np.float32)
    guess = INVERSE_ROOT_BITS - (high * np.float32(1 / 3)).astype(np.int32)
    inverse = (guess.astype(np.int64) << 32).view(x.dtype)
    for _ in range(3):
        inverse *= 4 / 3 - (x / 3 * inverse) * (inverse * inverse)
    return lax.select((x > 0) & (x < np.inf), x * inverse * inverse, x)
