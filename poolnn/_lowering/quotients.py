"""Quotients that are exact where it shows.

XLA multiplies by a constant's rounded reciprocal, and a GPU's own division is off by up to 2 ulp.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._lowering.long_sums import in_double
from poolnn._lowering.portability import is_portable


def divide(sums: Array, count: Any) -> Array:
    """`sums / count`, which is whole where the true quotient is. Its derivative multiplies.

    A cotangent's division would be redone for every window that covers a cell.
    """
    if is_portable():
        return sums / count
    # XLA would replace a constant table by its rounded reciprocals.
    is_table = isinstance(count, np.ndarray) and count.size > 1
    divisor = lax.optimization_barrier(count) if is_table else count
    quotient = _divide_plainly if _is_power_of_two(count) else _divide
    result: Array = quotient(sums, divisor, 1 / count)
    return result


def divide_last(total: Callable[[Array], Array], x: Array, count: Any) -> Array:
    """`divide(total(x), count)` for one count, whose gradient multiplies last.

    Even a multiplication is redone for every window that covers a cell.
    """
    quotient = jnp.divide if _is_power_of_two(count) else _keeping_whole
    mean = jax.custom_jvp(lambda x, count: quotient(total(x), count))
    mean.defjvps(lambda dx, _, x, count: jax.jvp(total, (x,), (dx * (1 / count),))[1], None)
    return mean(x, count)


def _is_power_of_two(count: Any) -> bool:
    is_known = not isinstance(count, Array) and np.size(count) == 1 and np.isrealobj(count)
    return is_known and math.frexp(np.ravel(count)[0])[0] == 0.5


def _keeping_whole(sums: Array, count: Any) -> Array:
    if jnp.iscomplexobj(sums):
        return lax.complex(*(_keeping_whole(part, count.real) for part in (sums.real, sums.imag)))
    quotient = sums / count
    whole = lax.round(quotient, lax.RoundingMethod.TO_NEAREST_EVEN)
    return lax.select(whole * count == sums, whole, quotient)


def _with_reciprocal(quotient: Callable[[Array, Any], Array]) -> Callable[..., Array]:
    function = jax.custom_jvp(lambda sums, count, reciprocal: quotient(sums, count))
    function.defjvps(lambda tangent, _, sums, count, reciprocal: tangent * reciprocal, None, None)
    return function


_divide, _divide_plainly = map(_with_reciprocal, (_keeping_whole, jnp.divide))


def rounded_quotient(a: Array, b: Array) -> Array:
    """`a / b`, correctly rounded on a GPU too. For few values, which a comparison will meet."""
    if is_portable() or a.dtype == np.float64:
        return a / b
    result: Array = lax.platform_dependent(
        a, b, default=jnp.divide, cuda=_in_double, rocm=_in_double
    )
    return result


def _in_double(a: Array, b: Array) -> Array:
    return in_double(jnp.divide, a, b)
