"""Maxima, sums and averages in the forms that converters know best.

Windows go through Flax's functions, looked up at each call and given keywords, because jax2onnx
replaces those while it traces. It has no working rule for a bare `reduce_window` by `max`. Its
replacements misjudge symbolic sizes, so those go through `jax2onnx_plugin`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Axis, Windows, all_windows, cells, is_irregular
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import is_fixed, surely_at_most
from poolnn._geometry.tables import always_full, cell_counts, clamps_into_window, divisors, start
from poolnn._windows import reduce_window, slices
from poolnn._windows.borders import Extension
from poolnn._windows.reductions import Max, Reduction, State, Sum
from poolnn._windows.schedule import sparse
from poolnn._xla import jax2onnx_plugin
from poolnn._xla.portable import portable_form
from poolnn._xla.targets import CONVERTER

# Each bin takes a few nodes of the graph, so more bins than this are gathered instead.
MAX_BINS = 256


def _plain_fold(reduction: Reduction[Any], x: Any, plan: Plan) -> Array | None:
    axes = plan.trimmed
    if not isinstance(reduction, Max | Sum):
        return None
    if plan.is_global:
        return _reduce(reduction, x, plan.dims)
    if any(map(is_irregular, axes)):
        return None
    if not (all_windows(axes) and is_fixed(cells(axes))):
        few = sum(filter(is_fixed, (axis.count for axis in axes))) <= MAX_BINS
        return functools.reduce(functools.partial(_by_bin, reduction), axes, x) if few else None
    if isinstance(reduction, Sum):
        if not _sum_slides(x, axes):
            return None
        return reduce_window.fold(reduction, _hiding_transpose(x), axes, CONVERTER)
    if jax2onnx_plugin.is_converting() and not all(map(clamps_into_window, axes)):
        return None  # For a window with no cell, MaxPool gives the lowest finite float.
    return _as_one_node(reduction, x, plan) if _flax_can(x, plan) else None


@portable_form(_plain_fold)
def plain_fold(reduction: Reduction[State], state: State, plan: Plan) -> State | None:
    """Merge the cells of each window for a converter, or None if a schedule has to."""
    return None


def plain_average(x: Array, plan: Plan, include_padding: bool) -> Array | None:
    """Each window's average, or None if a sum and a division are as good."""
    if plan.is_global:
        mean = jnp.mean(x, plan.dims, keepdims=True)
        if jax2onnx_plugin.is_converting() and isinstance(mean, jax.core.Tracer):
            jax2onnx_plugin.correct_means()
        return mean
    if not sparse(plan.trimmed):
        extension = Extension.of_all(plan)
        x, plan = extension.extend(x), extension.plan(plan)
    if not _flax_can(x, plan):
        return None
    if _named_padding(plan) == "SAME" and not include_padding:
        return _as_one_node(Sum(), x, plan, count_include_pad=False)
    mean, taps = _as_one_node(Sum(), x, plan, count_include_pad=True), cells(plan.trimmed)
    if taps == cells(plan.axes) and all(always_full(a, include_padding) for a in plan.axes):
        return mean
    return mean * (taps / divisors(plan.axes, x.ndim, include_padding, x.dtype, np).clip(min=1))


def _hiding_transpose(x: Array) -> Array:
    """`x`, by way of a product that TFLite's converter drops only after it has moved transposes.

    It would move one that makes `x` past the windows' sum, and then return the average transposed.
    """
    return x if jax2onnx_plugin.is_converting() else x * np.ones((), x.dtype)


def _reduce(reduction: Max | Sum, x: Array, dims: Sequence[int]) -> Array:
    if isinstance(reduction, Sum):
        return jnp.sum(x, dims, keepdims=True)
    if all(surely_at_most(1, x.shape[dim]) for dim in dims):  # `jnp.max` insists on it.
        return jnp.max(x, dims, keepdims=True)
    return lax.expand_dims(lax.reduce_max(x, dims), dims)


def _by_bin(reduction: Max | Sum, x: Array, axis: Axis) -> Array:
    if axis.count == axis.size:
        return x
    if axis.count == 1:
        return _reduce(reduction, x, [axis.dim])
    index: Any = np.arange(axis.count)
    starts = start(axis, index)
    ends = zip(starts.tolist(), (starts + cell_counts(axis, index)).tolist(), strict=True)
    bins = (lax.slice_in_dim(x, *pair, axis=axis.dim) for pair in ends)
    return lax.concatenate([_reduce(reduction, each, [axis.dim]) for each in bins], axis.dim)


def _sum_slides(x: Array, axes: tuple[Windows, ...]) -> bool:
    """Whether a `reduce_window` suits. jax2onnx makes a convolution of it."""
    if sparse(axes) or jnp.issubdtype(x.dtype, jnp.unsignedinteger):  # LiteRT would not load it.
        return False
    # A convolution adds integers as float32, takes no padding below 0, and finds a window in a
    # symbolic axis that is too short for one.
    convolves = all(is_fixed(axis.size) and axis.before >= 0 for axis in axes)
    return not jax2onnx_plugin.is_converting() or (
        convolves and jnp.issubdtype(x.dtype, jnp.floating)
    )


def _flax_can(x: Array, plan: Plan) -> bool:
    axes = plan.trimmed
    if not (jnp.issubdtype(x.dtype, jnp.floating) and all_windows(axes) and is_fixed(cells(axes))):
        return False
    return not sparse(axes) and all(axis.dilation == 1 for axis in axes)


def _stride(axis: Windows) -> int:
    return max(axis.stride, axis.exact_stride)


def _may_stop_short(axis: Windows) -> bool:
    """Whether the last window may end before the input does.

    JAX then pads "SAME" windows by 0. ONNX Runtime pads them by less than 0, which moves them.
    """
    return axis.past_end < 0 if is_fixed(axis.size) else axis.kernel < axis.stride


def _named_padding(plan: Plan) -> str | None:
    """The name under which Flax gives these windows, if there is one."""

    def fits(axis: Windows, name: str) -> bool:
        if name == "SAME" and _may_stop_short(axis):
            return False
        window = [axis.size], [axis.kernel], [_stride(axis)]
        padding = lax.padtype_to_pads(*window, name)
        (count,) = lax.reduce_window_shape_tuple(*window, padding)
        return bool(padding[0][0] == axis.before and count == axis.count)

    axes = only_windows(plan.trimmed)
    return next((n for n in ("VALID", "SAME") if all(fits(a, n) for a in axes)), None)


def _as_one_node(reduction: Max | Sum, x: Array, plan: Plan, **options: bool) -> Array:
    """Each window's maximum or, for a `Sum`, its average."""
    axes = only_windows(plan.trimmed)
    padding = _named_padding(plan)
    if padding is None:  # Pad here, since jax2onnx silently ignores explicit padding.
        x = slices.pad(reduction, x, {axis.dim: axis.padding for axis in axes})
    # Flax wants one batch axis and then channels last. TFLite wants two pooled axes.
    channel = [] if plan.channel is None else [plan.channel]
    batch = [dim for dim in range(x.ndim) if dim not in (*plan.dims, *channel)]
    by_plugin = jax2onnx_plugin.is_converting() and not is_fixed(*(axis.size for axis in axes))
    order, row = [*batch, *plan.dims, *channel], (1,) * (len(axes) == 1 and not by_plugin)
    lead, spatial, depth = ([x.shape[dim] for dim in dims] for dims in (batch, plan.dims, channel))
    x = lax.reshape(lax.transpose(x, order), (math.prod(lead), *row, *spatial, math.prod(depth)))
    kernel, strides = (*row, *(axis.kernel for axis in axes)), (*row, *map(_stride, axes))
    counts, is_max = [axis.count for axis in axes], isinstance(reduction, Max)
    if by_plugin:
        y = jax2onnx_plugin.pool(
            "MaxPool" if is_max else "AveragePool",
            x,
            counts,
            kernel_shape=kernel,
            strides=strides,
            auto_pad="SAME_UPPER" if padding == "SAME" else "VALID",
            **{name: int(flag) for name, flag in options.items()},
        )
    else:
        pool: Callable[..., Array] = nn.max_pool if is_max else nn.avg_pool
        x = x if is_max else _hiding_transpose(x)
        with jax.numpy_dtype_promotion("standard"):  # Flax divides by a NumPy integer.
            y = pool(x, window_shape=kernel, strides=strides, padding=padding or "VALID", **options)
    y = lax.reshape(y, (*lead, *counts, *depth))
    return lax.transpose(y, np.argsort(order).tolist())


def _doubled_where_empty(maxima: Array, plan: Plan) -> Array:
    """TFLite turns an empty window's `-inf` into a finite number. Doubled, it overflows again."""
    axes, is_float = plan.trimmed, jnp.issubdtype(maxima.dtype, jnp.floating)
    if jax2onnx_plugin.is_converting() or not is_float or all(map(clamps_into_window, axes)):
        return maxima
    is_empty = divisors(axes, maxima.ndim, False, np.float32, np) == 0
    if not isinstance(is_empty, Array) and not is_empty.any():
        return maxima
    return maxima * (1 + is_empty.astype(maxima.dtype))


@portable_form(_doubled_where_empty)
def infinite_where_empty(maxima: Array, plan: Plan) -> Array:
    return maxima
