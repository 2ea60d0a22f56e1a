"""How long sequences are after pooling."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Axis
from poolnn._geometry.tables import along
from poolnn._lowering.empty_axes import not_empty
from poolnn._options.arrays import as_integers, is_wide_numpy
from poolnn._options.layout import Layout
from poolnn._options.signatures import takes
from poolnn._options.window import WindowRegions, WindowShape


@dataclass(eq=False, repr=False)
class _Lengths:
    lengths: ArrayLike


@dataclass(eq=False, repr=False)
class _LengthsCall(WindowShape, _Lengths):
    pass


@takes(_LengthsCall)
def output_lengths(call: _LengthsCall) -> Array:
    """Each sequence's length after 1-D pooling: at least 0, and at most what the dtype holds.

    >>> poolnn.output_lengths(jnp.array([7, 4, 1]), 3, stride=2).tolist()
    [3, 1, 0]
    """
    layout = Layout.parse("output_lengths", named_rank=1)
    return pooled_lengths(WindowRegions.parse(layout, call), call.lengths)


def pooled_lengths(windows: WindowRegions, lengths: ArrayLike) -> Array:
    (rule,) = windows.rules(1)
    given: Any = as_integers(windows.layout.check, "lengths", lengths)
    dtype = np.int64 if given.itemsize == 8 else np.int32
    if is_wide_numpy(lengths):  # A length that JAX cannot hold may pool to one that it can.
        given = np.asarray(lengths)
    elif given.itemsize < 4:
        given = given.astype(dtype)
    xp = given.__array_namespace__()
    # Each whole stride adds one window, so the rule need only see what is left, which is small.
    strides, spare = xp.divmod(given, rule.stride)
    extra = rule.count(spare.astype(dtype))
    gain, loss = (xp.maximum(change, 0).astype(given.dtype) for change in (extra, -extra))
    strides -= xp.minimum(loss, xp.maximum(strides, 0))
    count = xp.minimum(strides, np.iinfo(dtype).max - gain) + gain
    return jnp.asarray(xp.maximum(count, 0).astype(dtype))


def within_sequence(windows: WindowRegions, mask: Array, axis: Axis) -> Array:
    """Which outputs a sequence would have without the padding that `mask` marks around it."""
    (rule,), dim = windows.rules(1), axis.dim
    mask = not_empty(mask, [dim])
    cell, output = (along(jnp, dim, size, mask.ndim) for size in (mask.shape[dim], axis.count))
    end = jnp.where(mask, cell + 1, 0).max(dim, keepdims=True)
    # This is `output < pooled_lengths(end)`, whose remainder jax2onnx takes only of fixed shapes.
    is_within: Array = output * rule.stride + rule.least_size <= end
    if rule.stride > 1:  # Padding at the start then moves the windows themselves.
        return is_within
    return is_within & (output >= mask.argmax(dim, keepdims=True))
