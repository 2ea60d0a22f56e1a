"""Maxima, sums and averages in the forms that converters know best.

Windows go through Flax's functions, looked up at each call and given keywords, because jax2onnx
replaces those while it traces. It has no working rule for a bare `reduce_window` by `max`.
"""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Axis, Windows, all_windows, cells, is_irregular
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import surely_at_most
from poolnn._geometry.tables import always_full, cell_counts, divisors, start
from poolnn._lowering import native, slices
from poolnn._lowering.extension import Extension
from poolnn._lowering.reductions import Max, Reduction, Sum
from poolnn._lowering.schedule import sparse
from poolnn._lowering.targets import PORTABLE

# Each bin is a few nodes. More bins than this gather.
MAX_BINS = 256

_SIZE_KEPT = (
    "jax2onnx takes a pooled axis of symbolic size to keep that size, as it does with Flax's "
    "pooling. Whatever reads the size later, such as a mean of the input, may be wrong. "
    "Fix the pooled sizes, or compare the converted model's results."
)


def fold(reduction: Reduction[Any], x: Any, plan: Plan) -> Array | None:
    """Merge the cells of each window, or None if only the general form can."""
    if not isinstance(reduction, Max | Sum):
        return None
    axes = plan.trimmed
    if plan.is_global:
        return _reduce(reduction, x, plan.dims)
    if any(map(is_irregular, axes)):
        return None
    if not all_windows(axes):
        few = sum(axis.count for axis in axes) <= MAX_BINS
        return functools.reduce(functools.partial(_by_bin, reduction), axes, x) if few else None
    if isinstance(reduction, Sum):
        return None if sparse(axes) else native.fold(reduction, x, axes, PORTABLE)
    return _by_flax(nn.max_pool, reduction, x, plan) if _flax_can(x, plan) else None


def average(x: Array, plan: Plan, include_padding: bool) -> Array | None:
    """Each window's average, or None if a sum and a division are as good."""
    if plan.is_global:
        return jnp.mean(x, plan.dims, keepdims=True)
    if not sparse(plan.trimmed):
        extension = Extension.of_all(plan)
        x, plan = extension.extend(x), extension.plan(plan)
    if not _flax_can(x, plan):
        return None
    if _named_padding(plan) == "SAME" and not include_padding:
        return _by_flax(nn.avg_pool, Sum(), x, plan, count_include_pad=False)
    mean, taps = _by_flax(nn.avg_pool, Sum(), x, plan), cells(plan.trimmed)
    if taps == cells(plan.axes) and all(always_full(a, include_padding) for a in plan.axes):
        return mean
    return mean * (taps / divisors(plan.axes, x.ndim, include_padding, x.dtype, np).clip(min=1))


def _reduce(reduction: Max | Sum, x: Array, dims: Sequence[int]) -> Array:
    if isinstance(reduction, Sum):
        return jnp.sum(x, dims, keepdims=True)
    if all(surely_at_most(1, x.shape[dim]) for dim in dims):  # `jnp.max` insists on it.
        return jnp.max(x, dims, keepdims=True)
    return lax.expand_dims(lax.reduce_max(x, dims), dims)


def _by_bin(reduction: Max | Sum, x: Array, axis: Axis) -> Array:
    if axis.count == axis.size:
        return x
    index: Any = np.arange(axis.count)
    starts = start(axis, index)
    ends = zip(starts.tolist(), (starts + cell_counts(axis, index)).tolist(), strict=True)
    bins = (lax.slice_in_dim(x, *pair, axis=axis.dim) for pair in ends)
    return lax.concatenate([_reduce(reduction, each, [axis.dim]) for each in bins], axis.dim)


def _flax_can(x: Array, plan: Plan) -> bool:
    axes = plan.trimmed
    if not (jnp.issubdtype(x.dtype, jnp.floating) and all_windows(axes)):
        return False
    return not sparse(axes) and all(axis.dilation == 1 for axis in axes)


def _stride(axis: Windows) -> int:
    return max(axis.stride, axis.exact_stride)


def _named_padding(plan: Plan) -> str | None:
    """The name under which Flax gives these windows, if there is one."""

    def fits(axis: Any, name: str) -> bool:
        window = [axis.size], [axis.kernel], [_stride(axis)]
        padding = lax.padtype_to_pads(*window, name)
        (count,) = lax.reduce_window_shape_tuple(*window, padding)
        return bool(padding[0][0] == axis.before and count == axis.count)

    return next((n for n in ("VALID", "SAME") if all(fits(a, n) for a in plan.trimmed)), None)


def _by_flax(
    pool: Callable[..., Array], reduction: Reduction[Array], x: Array, plan: Plan, **options: Any
) -> Array:
    axes: Any = plan.trimmed
    padding = _named_padding(plan)
    if padding is None:  # jax2onnx would drop amounts without a word.
        x = slices.pad(reduction, x, {axis.dim: axis.padding for axis in axes}, PORTABLE)
    # Flax wants one batch axis and then channels last. TFLite wants two pooled axes.
    channel = [] if plan.channel is None else [plan.channel]
    batch = [dim for dim in range(x.ndim) if dim not in (*plan.dims, *channel)]
    order, row = [*batch, *plan.dims, *channel], (1,) * (len(axes) == 1)
    lead, spatial, depth = ([x.shape[dim] for dim in dims] for dims in (batch, plan.dims, channel))
    x = lax.reshape(lax.transpose(x, order), (math.prod(lead), *row, *spatial, math.prod(depth)))
    kernel, strides = (*row, *(axis.kernel for axis in axes)), (*row, *map(_stride, axes))
    with jax.numpy_dtype_promotion("standard"):  # Flax divides by a NumPy integer.
        y = pool(x, window_shape=kernel, strides=strides, padding=padding or "VALID", **options)
    counts = y.shape[-1 - len(axes) : -1]
    if any(n == size != axis.count for n, size, axis in zip(counts, spatial, axes, strict=True)):
        warnings.warn(_SIZE_KEPT, stacklevel=1)
    y = lax.reshape(y, (*lead, *counts, *depth))
    return lax.transpose(y, np.argsort(order).tolist())
