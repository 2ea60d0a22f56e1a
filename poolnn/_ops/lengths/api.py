"""How long sequences are after pooling."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Axis
from poolnn._geometry.tables import along
from poolnn._layers.base import AnyLayer
from poolnn._options.arrays import as_integers, is_wide_numpy
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.spellings import BorderName, CeilMode, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._xla.empty_axes import not_empty


def _counter(windows: WindowRegions) -> Callable[[ArrayLike], Array]:
    return partial(pooled_lengths, windows)


@checked_by(WindowRegions.parse, _counter, named_rank=1)
def output_lengths(
    lengths: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
) -> Array:
    """Find the length that each sequence has after 1-D pooling with these options.

    Use it to build the mask for the next layer when a batch is padded.

    >>> poolnn.output_lengths(jnp.array([7, 4, 1]), 3, stride=2).tolist()
    [3, 1, 0]

    Args:
        lengths: The length of each sequence, as integers.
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

    Returns:
        The lengths, as integers. A sequence that is too short for one window has the length 0.
    """
    return run(output_lengths, locals())


class Sequences(AnyLayer):
    """What the layers over 1-D sliding windows add."""

    def output_lengths(self, lengths: ArrayLike) -> Array:
        """Find the length that each sequence has after this layer.

        >>> poolnn.MaxPool1d(3, 2).output_lengths(jnp.array([7, 4, 1])).tolist()
        [3, 1, 0]

        Args:
            lengths: The length of each sequence, as integers.
        """
        return pooled_lengths(self._regions(), lengths)


@jax.named_scope("output_lengths")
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
    # `output < pooled_lengths(end)` would need a remainder, which jax2onnx converts only for
    # fixed shapes. This is the same test without one.
    is_within: Array = output * rule.stride + rule.least_size <= end
    if rule.stride > 1:  # Padding at the start then moves the windows themselves.
        return is_within
    return is_within & (output >= mask.argmax(dim, keepdims=True))
