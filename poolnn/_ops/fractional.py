"""Fractional max pooling: the maxima at stride 1, of which each plane picks its own.

With `a = (n - 1) / (m - 1)`, pick `i` of `m` is `floor((i + u) a) - floor(u a)`. Each plane has its
own `u`, but that only ever moves a pick one cell past `floor(i a)`. So both directions gather two
whole rows, and each plane selects from them.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from poolnn._geometry.axes import Axis, Windows
from poolnn._geometry.plan import IndexMode, Plan, only_windows
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.max.forms import window_argmax, window_max
from poolnn._ops.max.winners import flat_indices
from poolnn._ops.max.with_argmax import MaxWithIndices
from poolnn._ops.pooling import Pooling
from poolnn._options.arrays import as_key, as_real, broadcasts, extremes, index_dtype, is_traced
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.layout import Layout
from poolnn._options.regions import FractionalRegions
from poolnn._options.spellings import DataFormat, FlatIndexMode
from poolnn._windows import gathers
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import inexact, widen
from poolnn._xla.fences import fence
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target


def fractional(regions: FractionalRegions, mode: IndexMode | None = None) -> Pooling[Any]:
    """With a `mode`, it finds indices too."""
    layout = regions.layout

    def op(
        x: Array,
        mask: None,
        plan: Plan,
        key: ArrayLike | None = None,
        samples: ArrayLike | None = None,
    ) -> Array | MaxWithIndices:
        flat = [x.shape[dim] for dim in plan.flat_dims(mode, x.ndim)] if mode else []
        dtype = index_dtype(layout.check, f"a {mode} of x", flat)
        by_axis = _samples(layout, x.shape, key, samples)
        return _fractional(x, by_axis, plan=plan, mode=mode, dtype=dtype)

    return Pooling("max_pool_with_argmax" if mode else "max_pool", regions, op)


def fractional_with_argmax(regions: FractionalRegions, index_mode: object) -> Pooling[Any]:
    return fractional(regions, regions.layout.index_mode(index_mode))


@checked_by(FractionalRegions.parse, fractional)
def fractional_max_pool(
    x: ArrayLike,
    kernel_size: Size,
    output_size: Size,
    *,
    key: ArrayLike | None = None,
    samples: ArrayLike | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Take the maxima of randomly spaced windows, which shrinks an axis by any ratio.

    Each pooled axis needs at least `output_size + kernel_size - 1` elements.

    >>> poolnn.fractional_max_pool(jnp.arange(9), 2, 4, samples=0.0, axis=0).tolist()
    [1, 3, 5, 8]

    Args:
        x: The input, by default of shape `(*batch, *spatial, channels)`.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        output_size: The size of the output: an int, or one for each pooled axis.
        key: A PRNG key from which `samples` are drawn. Pass either `key` or `samples`.
        samples: Numbers from 0 to 1 that place the windows. They broadcast to
            `(*other axes, number of pooled axes)`. Pass 0.5 for fixed windows, as in evaluation.
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The maxima, with `output_size` on the pooled axes.
    """
    return run(fractional_max_pool, locals())


class FractionalMaxPool(Pools, Layer, of=fractional_max_pool, ranks="Fractional max pooling"):
    """Fractional max pooling: `fractional_max_pool` as a layer.

    Each output is the maximum of a randomly placed window.

    >>> poolnn.FractionalMaxPool2d(2, 9)(jnp.ones((8, 12, 12, 16)), samples=0.5).shape
    (8, 9, 9, 16)
    """

    _nnx_base = "poolnn._ops.fractional_nnx:DrawsSamples"
    _nnx_explanation = """
    Called without `key` or `samples`, it draws from the stream "pooling" of its `rngs`, as
    `nnx.Dropout` draws from its own. After `model.eval()` it uses `samples=0.5`.

    >>> from flax import nnx
    >>> pool = poolnn.nnx.FractionalMaxPool2d(2, 9, rngs=nnx.Rngs(pooling=0))
    >>> pool(jnp.ones((8, 12, 12, 16))).shape
    (8, 9, 9, 16)
    """


@checked_by(FractionalRegions.parse, fractional_with_argmax)
def fractional_max_pool_with_argmax(
    x: ArrayLike,
    kernel_size: Size,
    output_size: Size,
    *,
    key: ArrayLike | None = None,
    samples: ArrayLike | None = None,
    index_mode: FlatIndexMode = "plane",
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> MaxWithIndices:
    """Take the maxima as `fractional_max_pool` does, and find their indices.

    >>> x = jnp.array([4, 1, 0, 7, 3])
    >>> poolnn.fractional_max_pool_with_argmax(x, 2, 3, samples=0.5, axis=0).indices.tolist()
    [0, 3, 3]

    Args:
        x: The input, by default of shape `(*batch, *spatial, channels)`.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        output_size: The size of the output: an int, or one for each pooled axis.
        key: A PRNG key from which `samples` are drawn. Pass either `key` or `samples`.
        samples: Numbers from 0 to 1 that place the windows. They broadcast to
            `(*other axes, number of pooled axes)`. Pass 0.5 for fixed windows, as in evaluation.
        index_mode: What the flat indices run over: "plane" is the pooled axes, as in PyTorch, and
            "sample" is the pooled and channel axes, as in TensorFlow.
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        The named tuple `(values, indices)`, with `output_size` on the pooled axes.
    """
    return run(fractional_max_pool_with_argmax, locals())


def _samples(
    layout: Layout, shape: Sequence[int], key: ArrayLike | None, samples: ArrayLike | None
) -> dict[int, Array]:
    """Each pooled axis's samples, with the rank of the input."""
    check, (dims, _) = layout.check, layout.locate(shape)
    full = (*(size for dim, size in enumerate(shape) if dim not in dims), len(dims))
    if (key is None) == (samples is None):
        got = "neither" if key is None else "both"
        hint = "For fixed windows, as in evaluation, pass samples=0.5."
        raise check.bad_value("exactly one of key and samples", "be given", got, hint)
    if key is not None:
        samples = jax.random.uniform(as_key(check, key), full)
    array = as_real(check, "samples", samples)
    for extreme in () if key is not None or is_traced(samples) else extremes(samples):
        if not 0 <= extreme <= 1:
            raise check.bad_value("samples", "lie between 0 and 1", extreme)
    samples = lax.stop_gradient(widen(inexact(array)))
    if not broadcasts(samples.shape, full):
        raise check.bad_value("the shape of samples", f"broadcast to {full}", samples.shape)
    samples = lax.broadcast_to_rank(samples, len(full))
    last = samples.shape[-1] - 1
    return {dim: jnp.expand_dims(samples[..., min(n, last)], dims) for n, dim in enumerate(dims)}


@compiled
def _fractional(
    x: Array, samples: dict[int, Array], *, plan: Plan, mode: IndexMode | None, dtype: DTypeLike
) -> Array | MaxWithIndices:
    axes = only_windows(plan.axes)
    every_window = tuple(replace(axis, count=axis.size - axis.kernel + 1) for axis in axes)
    picks = [Windows.tiling(a.dim, a.size - a.kernel + 1, a.count) for a in axes]
    plan = replace(plan, axes=every_window, sliding=True)

    def picked(array: Array) -> Array:
        return functools.reduce(lambda array, a: pick(array, samples[a.dim], a), picks, array)

    if mode is None:
        return picked(window_max(x, None, plan)[0])
    values, winner = window_argmax(x, None, plan)
    return MaxWithIndices(picked(values), picked(flat_indices(winner, plan, mode, dtype)))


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
    picked = jnp.where(_at_least(phase, least, axis.dim), moved, unmoved)
    return fence(picked, target, gathered=True)  # The next axis would compute it for each gather.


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
    return fence(result, target, gathered=True)


_deferred = Deferred(_pick, _put_back)
