"""How many cells count in each window."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from poolnn._geometry.plan import Plan
from poolnn._geometry.tables import divisors, library
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Sum
from poolnn._xla.fences import fence
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

MAX_COUNTS = 2**14  # The largest constant table of counts. A computed one costs a GPU a kernel.


def window_counts(
    mask: Array | None, plan: Plan, ndim: int, padding: bool, dtype: DTypeLike
) -> Array:
    """How many cells count in each window. Where that is a small constant, it is NumPy's."""
    if mask is None:
        return window_sizes(plan, ndim, padding, dtype)
    kept = Deferred(_kept)(mask.astype(jnp.int32), plan=plan).astype(dtype)
    if not padding:
        return kept
    return kept + (window_sizes(plan, ndim, True, dtype) - window_sizes(plan, ndim, False, dtype))


def _kept(mask: Array, *, plan: Plan, target: Target) -> Array:
    counts = fold(Sum(), mask, plan, target)
    return fence(counts, target) if target.is_cpu else counts  # Else the gradient recounts.


@portable_form(lambda plan, ndim, padding, dtype: divisors(plan.axes, ndim, padding, dtype, np))
def window_sizes(plan: Plan, ndim: int, include_padding: bool, dtype: DTypeLike) -> Array:
    xp = library(math.prod(axis.count for axis in plan.axes), MAX_COUNTS)
    return divisors(plan.axes, ndim, include_padding, dtype, xp)
