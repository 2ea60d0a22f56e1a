"""Flax's pooling functions, with the same signatures and defaults.

>>> from poolnn.compat.flax import avg_pool, max_pool, min_pool
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

from jax import Array
from jax.typing import ArrayLike

from poolnn._ops.average import average
from poolnn._ops.max.api import maximum, minimum
from poolnn._options.check import Int, is_sequence
from poolnn._options.layout import Layout
from poolnn._options.window import WindowRegions
from poolnn.compat._arguments import as_python

__all__ = ["avg_pool", "max_pool", "min_pool"]

# Flax takes any `str`, so a drop-in has to. The literals are for an editor to offer.
_Padding: TypeAlias = Literal["VALID", "SAME", "SAME_LOWER"] | str | Iterable[Iterable[Int]]


def _window(name: str, window_shape: object, strides: object, padding: Any) -> WindowRegions:
    # As in Flax, the window gives the number of pooled axes, and a batch axis is optional.
    layout = Layout.parse(f"compat.flax.{name}", "channels_last")
    check = layout.check
    window_shape, strides, padding = map(as_python, (window_shape, strides, padding))
    if not is_sequence(window_shape):
        raise check.bad_type("window_shape", "be a tuple with one size per axis", window_shape)
    kernel = check.size("window_shape", window_shape)
    is_default = isinstance(strides, int | tuple | list | None) and not strides
    stride = 1 if is_default else check.size("strides", strides)
    layout = layout.with_sizes(window_shape=kernel, strides=stride)
    pad_mode = "VALID"
    if isinstance(padding, str):
        pad_mode, padding = check.choice("padding", padding, ("VALID", "SAME", "SAME_LOWER")), 0
    return WindowRegions.parse(layout, kernel, stride, pad_mode, padding)


def max_pool(
    inputs: ArrayLike,
    window_shape: Sequence[Int],
    strides: Sequence[Int] | None = None,
    padding: _Padding = "VALID",
) -> Array:
    """A drop-in for `flax.linen.max_pool`, with channels last and a default stride of 1.

    >>> poolnn.compat.flax.max_pool(jnp.array([[[1.0], [3.0], [2.0]]]), (2,)).ravel().tolist()
    [3.0, 3.0]

    Args:
        inputs: The input, of shape `(*batch, *spatial, channels)`. The batch axes are optional.
        window_shape: The size of the window, as a tuple with one int for each pooled axis.
        strides: The step between windows on each axis. None means 1.
        padding: "VALID", "SAME", "SAME_LOWER", or a `(before, after)` pair for each axis.
    """
    return maximum(_window("max_pool", window_shape, strides, padding))(inputs)


def min_pool(
    inputs: ArrayLike,
    window_shape: Sequence[Int],
    strides: Sequence[Int] | None = None,
    padding: _Padding = "VALID",
) -> Array:
    """A drop-in for `flax.linen.pooling.min_pool`, with channels last and a default stride of 1.

    >>> poolnn.compat.flax.min_pool(jnp.array([[[1.0], [3.0], [2.0]]]), (2,)).ravel().tolist()
    [1.0, 2.0]

    Args:
        inputs: The input, of shape `(*batch, *spatial, channels)`. The batch axes are optional.
        window_shape: The size of the window, as a tuple with one int for each pooled axis.
        strides: The step between windows on each axis. None means 1.
        padding: "VALID", "SAME", "SAME_LOWER", or a `(before, after)` pair for each axis.
    """
    return minimum(_window("min_pool", window_shape, strides, padding))(inputs)


def avg_pool(
    inputs: ArrayLike,
    window_shape: Sequence[Int],
    strides: Sequence[Int] | None = None,
    padding: _Padding = "VALID",
    count_include_pad: bool = True,
) -> Array:
    """A drop-in for `flax.linen.avg_pool`. By default the stride is 1, and padding counts.

    >>> x = jnp.array([[[2.0], [4.0]]])
    >>> poolnn.compat.flax.avg_pool(x, (2,), padding="SAME").ravel().tolist()
    [3.0, 2.0]

    Args:
        inputs: The input, of shape `(*batch, *spatial, channels)`. The batch axes are optional.
        window_shape: The size of the window, as a tuple with one int for each pooled axis.
        strides: The step between windows on each axis. None means 1.
        padding: "VALID", "SAME", "SAME_LOWER", or a `(before, after)` pair for each axis.
        count_include_pad: Whether padding counts in the divisor.
    """
    window = _window("avg_pool", window_shape, strides, padding)
    return average(window, bool(count_include_pad))(inputs)
