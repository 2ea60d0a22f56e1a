"""Quotients that are exact where it shows.

XLA multiplies by a constant's rounded reciprocal, and a GPU's own division is off by up to 2 ulp.
"""

import math
import operator
from collections.abc import Callable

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


def divide_last(total: Callable[[Array], Array], x: Array, count: Array) -> Array:
    """`divide(total(x), count)` for a linear `total` and one count, whose gradient multiplies last.

    Even a multiplication is redone for every window that covers a cell.
    """

    def jvp(x: Array, count: Array, tangent: Array) -> tuple[Array, Array]:
        return mean(x, count), total(tangent * (1 / count))

    mean = with_jvp(lambda x, count: divide(total(x), count), jvp)
    return mean(x, count)


def _is_power_of_two(number: complex) -> bool:
    return math.frexp(number.real)[0] == 0.5


def _times_reciprocal(
    cotangent: Array, count: Array, table: Array | None = None, **_: object
) -> Array:
    """A division would be redone for every window that covers a cell."""
    return cotangent * (1 / count if table is None else table)


def _divide(
    sums: Array, count: Array, table: Array | None = None, *, plan: Plan, target: Target
) -> Array:
    """Constant counts come with a `table` of reciprocals, which XLA must not use here."""
    # A CPU's own division is exact, and faster. JAX 0.10 keeps none by a divisor that broadcasts.
    is_kept = jax.__version_info__ >= (0, 12) or count.shape == sums.shape
    if target.is_cpu and is_kept and not jnp.iscomplexobj(sums):
        return sums / lax.optimization_barrier(count)
    return _keeping_whole(sums, count if table is None else lax.optimization_barrier(count))


_deferred = Deferred(_divide, _times_reciprocal)


def _keeping_whole(sums: Array, count: Array) -> Array:
    if jnp.iscomplexobj(sums):
        return lax.complex(*(_keeping_whole(part, count.real) for part in (sums.real, sums.imag)))
    quotient = sums / count
    whole = lax.round(quotient, lax.RoundingMethod.TO_NEAREST_EVEN)
    return lax.select(whole * count == sums, whole, quotient)


@portable_form(operator.truediv)
def rounded_quotient(a: Array, b: Array) -> Array:
    """`a / b`, correctly rounded on a GPU too. For few values, which a comparison will meet.

    `b` is a count, and gets no derivative.
    """
    if a.dtype == np.float64:
        return a / b

    def quotient(a: Array, b: Array) -> Array:
        result: Array = lax.platform_dependent(
            a, b, default=jnp.divide, cuda=_in_double, rocm=_in_double
        )
        return result

    return with_jvp(quotient, lambda a, b, tangent: (rounded_quotient(a, b), tangent / b))(a, b)


def _in_double(a: Array, b: Array) -> Array:
    return in_double(jnp.divide, a, b)
