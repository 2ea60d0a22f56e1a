"""Quotients that are exact where it shows, and exponentials that stay precise near 1.

XLA multiplies by a constant's rounded reciprocal, and a GPU's own division is off by up to 2 ulp.
JAX 0.10 to 0.12.
"""

import functools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.portable import portable_form
from poolnn._xla.precise_sums import in_double
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


@portable_form(operator.truediv)
def divide(sums: Array, count: Array | np.ndarray) -> Array:
    """`sums / count`, which is whole where the true quotient is."""
    is_known = not isinstance(count, Array)
    if is_known and np.size(count) == 1 and _is_power_of_two(count.item()):
        return sums / count
    reciprocals = 1 / count if is_known and np.size(count) > 1 else None
    return _deferred(sums, lax.broadcast_to_rank(count, sums.ndim), reciprocals, plan=Plan(axes=()))


def _is_power_of_two(number: complex) -> bool:
    return math.frexp(number.real)[0] == 0.5


def _times_reciprocal(
    cotangent: Array, count: Array, table: Array | None = None, **_: object
) -> Array:
    """The gradient multiplies, since XLA repeats this step for every window that covers a cell."""
    return cotangent * (1 / count if table is None else table)


def _divide(
    sums: Array, count: Array, table: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    """A barrier keeps XLA from multiplying by `1 / count`. That `table` is for the gradient."""
    # A CPU divides exactly, but before JAX 0.12 a broadcast count becomes a product even so.
    is_kept = jax.__version_info__ >= (0, 12) or count.shape == sums.shape
    if target.is_cpu and is_kept and not jnp.iscomplexobj(sums):
        return sums / lax.optimization_barrier(count)
    return _keeping_whole(sums, count if table is None else lax.optimization_barrier(count))


_deferred = Deferred(_divide, _times_reciprocal)


def _keeping_whole(sums: Array, count: Array) -> Array:
    """An approximate quotient, or the nearest whole number if that is the exact one."""
    if jnp.iscomplexobj(sums):
        return lax.complex(*(_keeping_whole(part, count.real) for part in (sums.real, sums.imag)))
    quotient = sums / count
    whole = lax.round(quotient, lax.RoundingMethod.TO_NEAREST_EVEN)
    return lax.select(whole * count == sums, whole, quotient)


@portable_form(operator.truediv)
def rounded_quotient(a: Array, b: Array) -> Array:
    """`a / b`, correctly rounded on a GPU too, where it takes float64. So use it on few values.

    `b` is a count, and gets no derivative.
    """
    if a.dtype == np.float64:
        return a / b
    wide = functools.partial(in_double, jnp.divide)
    quotient = functools.partial(lax.platform_dependent, default=jnp.divide, cuda=wide, rocm=wide)
    return with_jvp(quotient, lambda a, b, tangent: (rounded_quotient(a, b), tangent / b))(a, b)


def exp_less(x: Array, offset: Array) -> Array:
    """`exp(x) - offset`, for an offset of 0 or 1. In float32 a series costs less than `expm1`."""
    if x.dtype == np.float64:
        return jnp.where(offset == 1, jnp.expm1(x), jnp.exp(x))
    exp, x = jnp.exp(x), lax.stop_gradient(x)
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
    series += exp - lax.stop_gradient(exp)  # The derivative needs no series.
    return lax.select((offset == 1) & (jnp.abs(x) < 0.15), series, exp - offset)
