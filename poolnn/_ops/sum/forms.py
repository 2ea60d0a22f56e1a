"""The sum of each window, and the count of its cells."""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from poolnn._geometry.axes import Windows, all_windows
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import divisors, library
from poolnn._windows.execute import fold, spread
from poolnn._windows.reductions import Sum
from poolnn._xla.dtypes import widen
from poolnn._xla.fences import fence
from poolnn._xla.masks import zero_unless
from poolnn._xla.portable import portable_form
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

MAX_COUNTS = 2**14  # The largest constant table of counts. A computed one costs a GPU a kernel.


def _sum(x: Array, *, plan: Plan, target: Target) -> Array:
    return fold(Sum(narrow=plan.narrow, raw=plan.raw), x, plan, target)


def _sum_gradient(cotangent: Array, *, plan: Plan, target: Target) -> Array:
    axes = plan.trimmed
    # At stride 1 the gradient is a sum over mirrored windows. A CPU runs that faster than a spread,
    # unless the spread gathers a few float32 taps.
    keeps_up = (
        target.has_fast_gather and not plan.narrow and all(a.kernel in (1, 2, 3) for a in axes)
    )
    if target.is_cpu and all_windows(axes) and all(map(_is_dense, axes)) and not keeps_up:
        mirrored = replace(plan, axes=tuple(axis.transposed() for axis in axes))
        return fold(Sum(), cotangent, mirrored, target)
    return spread(Sum(), cotangent, plan, target)


def _is_dense(axis: Windows) -> bool:
    return is_fixed(axis.size) and axis.stride == 1 and 0 <= axis.before < axis.extent <= axis.size


window_sum = Deferred(_sum, _sum_gradient)


def terms(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Plan]:
    """What to add up, and a plan that says whether XLA can read that straight from `x`."""
    is_raw = mask is None and x.dtype != jnp.float16
    return zero_unless(mask, widen(x)), replace(plan, raw=is_raw)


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
    return fence(counts, target) if target.is_cpu else counts  # or the gradient would count again


@portable_form(lambda plan, ndim, padding, dtype: divisors(plan.axes, ndim, padding, dtype, np))
def window_sizes(plan: Plan, ndim: int, include_padding: bool, dtype: DTypeLike) -> Array:
    xp = library(math.prod(axis.count for axis in plan.axes), MAX_COUNTS)
    return divisors(plan.axes, ndim, include_padding, dtype, xp)
