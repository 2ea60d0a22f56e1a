"""A converter knows no `jit`, primitive, custom derivative or barrier, so all is traced at once."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.sizes import is_fixed
from poolnn._xla import (
    derivatives,
    empty_axes,
    indexing,
    jax2onnx_plugin,
    portability,
    primitive,
    quotients,
    slow_paths as xla_workarounds,
    vmap_guard,
)
from poolnn._xla.dtypes import filled
from poolnn._xla.targets import PORTABLE

T = TypeVar("T")


def _unchanged(first: T, *_: object, **__: object) -> T:
    return first


primitive.bind.when_portable(lambda work, *arrays: work.compute(PORTABLE, *arrays))
derivatives.differentiate.when_portable(_unchanged)
derivatives.with_jvp.when_portable(_unchanged)
empty_axes.with_other_axes_not_empty.when_portable(_unchanged)  # TFLite pads by no symbol.
xla_workarounds.barrier.when_portable(_unchanged)
xla_workarounds.as_gather_index.when_portable(_unchanged)
xla_workarounds.max_with_nan.when_portable(lax.reduce_max)
quotients.divide.when_portable(operator.truediv)
quotients.rounded_quotient.when_portable(operator.truediv)


@portability.call_jitted.when_portable
def _call(_: object, function: Callable[..., T], /, *arguments: object, **options: object) -> T:
    shapes = (getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(arguments))
    if jax2onnx_plugin.is_converting() and not is_fixed(*itertools.chain(*shapes)):
        jax2onnx_plugin.correct_sizes()
    return function(*arguments, **options)


@vmap_guard.refuse_if_mapped.when_portable
def _refuse_if_mapped(x: Array, message: str) -> Array:
    if vmap_guard.is_mapped_now(x):
        raise ValueError(message)
    return x


@vmap_guard.refuse_unless_mapped.when_portable
def _refuse_unless_mapped(x: Array, message: str) -> Array:
    if not vmap_guard.is_mapped_now(x):
        raise ValueError(message)
    return x


@indexing.take_rows.when_portable
def _take_rows(array: Array, indices: Array, dim: int) -> Array:
    """Converters drop the gather's own clip."""
    return indexing.take_rows.general(array, indices.clip(0, array.shape[dim] - 1), dim)


@indexing.gather_rows.when_portable
def _gather_rows(array: Array, indices: Array, dim: int, fill: int = 0) -> Array:
    """Converters drop the gather's own test, so an index out of range would wrap or fail."""
    is_outside = (indices < 0) | (indices >= array.shape[dim])
    return filled(indexing.take_rows(array, indices, dim), is_outside, fill)


@indexing.pad_or_crop.when_portable
def _pad_or_crop(array: Array, fill: ArrayLike, amounts: Sequence[tuple[int, int]]) -> Array:
    if not is_fixed(*itertools.chain(*amounts)):
        for_onnx = jax2onnx_plugin.is_converting()
        return (jax2onnx_plugin.pad if for_onnx else indexing.pad_or_crop.general)(
            array, fill, amounts
        )
    # With a symbolic batch, jax2onnx fails on `lax.pad`, and TFLite on a negative amount.
    added, cut = np.maximum(amounts, 0), np.maximum(np.negative(amounts), 0).T.tolist()
    if added.any():
        array = jnp.pad(array, added.tolist(), constant_values=fill)
    stop = list(map(operator.sub, array.shape, cut[1]))
    return lax.slice(array, cut[0], stop) if np.any(cut) else array
