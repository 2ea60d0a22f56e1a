"""Flax's pooling functions, with its signatures and defaults. docs/porting.md lists differences.

>>> from poolnn.compat.flax import avg_pool, max_pool, min_pool
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from jax import Array
from jax.typing import ArrayLike

from poolnn._ops.averages import average
from poolnn._ops.extrema import maximum, minimum
from poolnn._options.check import Int, is_sequence
from poolnn._options.layout import Layout
from poolnn._options.window import WindowRegions, WindowShape
from poolnn.compat._arguments import as_python

__all__ = ["avg_pool", "max_pool", "min_pool"]

_Padding: TypeAlias = str | Iterable[Iterable[Int]]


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
    return WindowRegions.parse(layout, WindowShape(kernel, stride, pad_mode, padding=padding))


def max_pool(
    inputs: ArrayLike,
    window_shape: Sequence[Int],
    strides: Sequence[Int] | None = None,
    padding: _Padding = "VALID",
) -> Array:
    """`flax.linen.max_pool`: channels last, and a default stride of 1.

    >>> poolnn.compat.flax.max_pool(jnp.array([[[1.0], [3.0], [2.0]]]), (2,)).ravel().tolist()
    [3.0, 3.0]
    """
    return maximum(_window("max_pool", window_shape, strides, padding))(inputs)


def min_pool(
    inputs: ArrayLike,
    window_shape: Sequence[Int],
    strides: Sequence[Int] | None = None,
    padding: _Padding = "VALID",
) -> Array:
    """`flax.linen.pooling.min_pool`: channels last, and a default stride of 1.

    >>> poolnn.compat.flax.min_pool(jnp.array([[[1.0], [3.0], [2.0]]]), (2,)).ravel().tolist()
    [1.0, 2.0]
    """
    return minimum(_window("min_pool", window_shape, strides, padding))(inputs)


def avg_pool(
    inputs: ArrayLike,
    window_shape: Sequence[Int],
    strides: Sequence[Int] | None = None,
    padding: _Padding = "VALID",
    count_include_pad: bool = True,
) -> Array:
    """`flax.linen.avg_pool`: channels last, a default stride of 1, and padding that counts.

    >>> x = jnp.array([[[2.0], [4.0]]])
    >>> poolnn.compat.flax.avg_pool(x, (2,), padding="SAME").ravel().tolist()
    [3.0, 2.0]
    """
    window = _window("avg_pool", window_shape, strides, padding)
    return average(window, bool(count_include_pad))(inputs)
