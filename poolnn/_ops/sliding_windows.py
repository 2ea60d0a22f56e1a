"""The windows themselves, so that users can pool them with a function of their own.

Small windows are slices side by side, which XLA fuses into a reduction and shards by halos. Others
are gathered, one axis at a time. Both gradients collect each cell's terms, and so need no scatter.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import Bins, Windows, cells, pooled_shape, unpooled_shape
from poolnn._geometry.plan import Plan, only_windows
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._geometry.tables import along, scaled_divmod
from poolnn._groups.whole_axes import summed
from poolnn._ops.order.forms import within_limits
from poolnn._ops.order.large_windows import Sources
from poolnn._options.arrays import as_array, as_fill, index_dtype
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._windows.borders import Extension
from poolnn._windows.reductions import Sum
from poolnn._windows.schedule import sparse
from poolnn._windows.slices import pad, seen_by
from poolnn._xla.compiled import compiled
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.dtypes import filled, widen
from poolnn._xla.empty_axes import not_empty
from poolnn._xla.fences import barrier, fence
from poolnn._xla.indexing import pad_or_crop, take_rows
from poolnn._xla.masks import zero_unless
from poolnn._xla.precise_sums import sum_by_index
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

MAX_SLICES = 128  # The gradient adds them in one chain, which must stay short.
GPU_SLICES = 16  # For each value that it reads, a GPU asks of every slice whether it lies there.


def unfolding(regions: WindowRegions, fill_value: object) -> Callable[[ArrayLike], Array]:
    check = regions.layout.check
    fill = check.fill(0 if fill_value is None else fill_value)

    def unfold(x: Array, mask: None, plan: Plan) -> Array:
        for axis in plan.axes:
            index_dtype(check, f"the windows on axis {axis.dim}", (axis.count, axis.kernel))
        return _unfold(x, plan=plan, fill=fill)

    pooling = replace(within_limits("sliding_windows", regions, unfold), takes_complex=True)

    def op(x: ArrayLike) -> Array:
        x = as_array(check, "x", x)
        as_fill(check, fill, x.dtype)  # `unfold` would see an int4 as a byte.
        return pooling(x)

    return op


@checked_by(WindowRegions.parse, unfolding)
def sliding_windows(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    fill_value: complex = 0,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """List the elements of each sliding window on a new last axis, to pool them in your own way.

    It takes any dtype, so the windows of a mask that is broadcast to `x` are their mask.

    >>> poolnn.sliding_windows(jnp.array([1, 5, 3, 2]), 3, 2, "same", axis=0).tolist()
    [[1, 5, 3], [3, 2, 0]]

    Args:
        x: The input, by default of shape `(*batch, *spatial, channels)`.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        stride: The step between windows: an int, or one for each axis. None means `kernel_size`.
        pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
            outputs: "same" (or "same_upper") puts an odd element of padding at the end,
            "same_lower" puts it at the start, and "causal" pads only at the start.
        padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
            pair for each axis. It needs `pad_mode="valid"`.
        dilation: The step between a window's elements: an int, or one for each axis.
        ceil_mode: True keeps a last, partial window if it starts before the end of the input, as
            PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
        border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
            "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
        fill_value: What a window holds in empty padding, and beyond the padding.
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.
        implementation: None picks the form that suits the device. "reduce_window" picks a TPU's
            form on any device, which uses XLA's own window operations wherever they can serve.

    Returns:
        An array in the shape of `max_pool`'s result, with one more last axis. That holds each
        window's elements, in row-major order.
    """
    return run(sliding_windows, locals())


@compiled
def _unfold(x: Array, *, plan: Plan, fill: complex) -> Array:
    # The new axis counts as one more pooled axis, which grows.
    plan = replace(plan, axes=(*plan.axes, Bins(x.ndim, 1, cells(plan.axes))))
    windows = functools.partial(Deferred(_windows, _sum_of_copies), plan=plan)
    if fill == 0:
        return windows(x[..., None], fill=0)
    filled_in: Callable[[Array, None], Array] = with_jvp(  # A tangent gets no fill.
        lambda x, _: windows(x, fill=fill),
        lambda x, _, tangent: (filled_in(x, None), windows(tangent, fill=0)),
    )
    return filled_in(x[..., None], None)


def _takes_slices(axes: tuple[Windows, ...], target: Target) -> bool:
    most = GPU_SLICES if target.is_gpu and target.whole else MAX_SLICES  # Only slices shard.
    is_small = sum(axis.kernel for axis in axes) <= most
    return is_small and is_fixed(*(axis.size for axis in axes)) and not sparse(axes)


def _windows(x: Array, *, plan: Plan, target: Target, fill: complex) -> Array:
    axes, filler = only_windows(plan.axes[:-1]), np.array(fill).astype(x.dtype)
    if _takes_slices(axes, target):
        padded = _padded(Extension.of_all(plan).extend(x), axes, plan.zeros, filler)
        # Without the fence, each tap would compute `x` again, and might round it in its own way.
        return _sliced(fence(padded, target), axes, target)
    if 0 in x.shape:
        return jnp.full_like(x, filler, shape=pooled_shape(x.shape, plan.axes))
    x, last = fence(not_empty(x, plan.dims), target), x.ndim - 1
    for axis in axes:  # Each puts its taps on a new last axis.
        cell = axis.source(_positions(axis, 0, 1, 2)).clip(0, axis.size - 1)
        taps = jnp.take(x, cell, axis=axis.dim, mode="clip")
        x = jnp.moveaxis(taps, axis.dim + 1, -1)
    positions = [_positions(a, a.dim, last + n, x.ndim) for n, a in enumerate(axes, 1)]
    sources = Sources.at(positions, axes, plan.zeros)
    return lax.collapse(filled(filled(x, ~sources.inside, filler), sources.is_zero, 0), last)


def _positions(axis: Windows, of_windows: int, of_taps: int, ndim: int) -> Array:
    """Where each tap of each window lies, along these two of `ndim` axes."""
    window, tap = along(jnp, of_windows, axis.count, ndim), along(jnp, of_taps, axis.kernel, ndim)
    return axis.position(window, tap)


def _padded(x: Array, axes: tuple[Windows, ...], zeros: bool, filler: np.ndarray) -> Array:
    """`x`, whose border is joined to it unless that holds `zeros`, padded to fit its windows."""
    edges = {axis.dim: axis.extended().padding for axis in axes}
    if zeros:
        x = pad(Sum(), x, {axis.dim: (axis.before, axis.after) for axis in axes})
        edges = {axis.dim: (0, axis.past_end - axis.after) for axis in axes}
    return pad_or_crop(x, filler, [edges.get(dim, (0, 0)) for dim in range(x.ndim)])


def _sliced(padded: Array, axes: tuple[Windows, ...], target: Target) -> Array:
    """The taps are joined in front and then moved, since a CPU joins a last axis value by value."""
    taps = jnp.moveaxis(padded, -1, 0)
    axes = tuple(replace(axis, dim=axis.dim + 1) for axis in axes)
    at_once = cells(axes) <= (GPU_SLICES if target.is_gpu else MAX_SLICES)
    for group in [axes] if at_once else [(axis,) for axis in reversed(axes)]:
        numbers = np.ndindex(*(axis.kernel for axis in group))
        taps = taps if len(taps) == 1 else barrier(taps)  # or XLA would join all at once after all
        taps = lax.concatenate([seen_by(taps, group, each) for each in numbers], 0)
    return jnp.moveaxis(taps, 0, -1)


def _sum_of_copies(cotangent: Array, *, plan: Plan, target: Target, fill: complex) -> Array:
    axes, sent = only_windows(plan.axes[:-1]), widen(cotangent)
    if _takes_slices(axes, target):
        extension, zero = Extension.of_all(plan), np.zeros((), sent.dtype)
        like = jnp.zeros_like(sent, shape=unpooled_shape(sent.shape, extension.plan(plan).axes))
        _, back = jax.vjp(lambda x: _sliced(_padded(x, axes, False, zero), axes, target), like)
        return extension.retract(back(sent)[0], target).astype(cotangent.dtype)
    if 0 in (shape := unpooled_shape(sent.shape, plan.axes)):
        return jnp.zeros_like(cotangent, shape=shape)
    sent = sent.reshape(*sent.shape[:-1], 1, *(axis.kernel for axis in axes))
    for axis in reversed(axes):
        dim = axis.dim
        listed = lax.collapse(jnp.moveaxis(sent, -1, dim + 1), dim, dim + 2)
        if axis.border and sparse((axis,)):  # The border would dwarf the data.
            position = lax.collapse(_positions(axis, dim, dim + 1, sent.ndim), dim, dim + 2)
            cell = filled(axis.source(position), position >= axis.size + axis.after, -1)
            sent = sum_by_index(listed, cell.astype(np.int32), axis.size, dim, target)
            continue
        sent = _collected(fence(listed, target), axis.extended())
        sent = Extension((axis,)).retract(sent, target) if axis.border else sent
    return sent.astype(cotangent.dtype)


def _collected(listed: Array, axis: Windows) -> Array:
    """Each cell's sum of the terms that are `listed` for it, window by window."""
    dim, unit = axis.dim, math.gcd(axis.stride, axis.dilation)
    stride, dilation = axis.stride // unit, axis.dilation // unit
    # Solve `window * stride + tap * dilation == offset`, whose windows lie `dilation` apart.
    offset = along(jnp, 1, axis.size // unit + 2 * (unit > 1), 2) + axis.before // unit
    least = ceil_div(offset - (axis.kernel - 1) * dilation, stride).clip(min=0)
    inverse = pow(stride, -1, dilation)
    _, residue = scaled_divmod(offset % dilation, inverse, dilation, dilation * inverse)
    most = ceil_div(axis.kernel, stride)
    most = min(most, ceil_div(axis.count, dilation)) if is_fixed(axis.count) else most
    window = least + (residue - least) % dilation + along(jnp, 0, most, 2) * dilation
    exists = (window < axis.count) & (window <= offset // stride)
    index = window * axis.kernel + (offset - window * stride) // dilation
    terms = jnp.take(not_empty(listed, [dim]), index, dim, mode="clip")
    others = [d for d in range(terms.ndim) if d not in (dim, dim + 1)]
    sums = summed(zero_unless(jnp.expand_dims(exists, others), terms), [dim]).squeeze(dim)
    if unit == 1:
        return sums
    offset, skipped = divmod(along(jnp, dim, axis.size, sums.ndim) + axis.before % unit, unit)
    return zero_unless(skipped == 0, take_rows(sums, offset, dim))
