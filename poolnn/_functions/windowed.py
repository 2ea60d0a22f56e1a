"""Pooling over sliding windows."""

from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._calls import MaxWithIndices
from poolnn._geometry.arguments import Size
from poolnn._geometry.layout import Layout
from poolnn._geometry.window import Padding, Window


def max_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum of each window.

    >>> x = jnp.array([1, 5, 3, 2, 4]).reshape(1, 5, 1)  # batch, length, channels
    >>> poolnn.max_pool(x, 2, stride=1, dilation=2).ravel().tolist()
    [3, 5, 4]

    Padding never wins, NaN always does, and on a tie the first cell gets the whole gradient.

    Args:
        x: `(*batch, *spatial, channels)`, or as `data_format` says.
        kernel_size: Cells in the window: an int, or one per axis.
        stride: Cells between windows. The default is `kernel_size`.
        pad_mode: "valid", "same" (or "same_upper") or "same_lower".
        padding: An int, an int per axis, or a `(before, after)` pair per axis; with "valid" only.
        dilation: Cells between the window's taps.
        ceil_mode: True keeps a last, partial window if it starts before the input's end, as in
            PyTorch and ONNX. "cover_all" always keeps it, as in Chainer.
        mask: True where a cell counts. It has the shape of `x` without channels, or has the rank
            of `x` and broadcasts to it. A window with no cell left gives 0.
        data_format: "channels_last", "channels_first", or letters such as "NHWC" and "NCL".
        spatial_dims: How many axes to pool, if no other option says so. Else `x.ndim - 2`.
        implementation: "reduce_window" forces `jax.lax.reduce_window`; None may pick a faster form.
    """
    layout = Layout.parse("max_pool", data_format, spatial_dims)
    window = Window.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, implementation
    )
    return _calls.maximum(window)(x, mask)


def min_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
    implementation: str | None = None,
) -> Array:
    """The minimum of each window. The options, and the rules for ties and NaN, are `max_pool`'s.

    >>> poolnn.min_pool(jnp.array([1, 5, 3, 2]).reshape(1, 4, 1), 2).ravel().tolist()
    [1, 2]
    """
    layout = Layout.parse("min_pool", data_format, spatial_dims)
    window = Window.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, implementation
    )
    return _calls.minimum(window)(x, mask)


def sum_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
    implementation: str | None = None,
) -> Array:
    """The sum of each window. Integers widen as in `jnp.sum`. The options are `max_pool`'s.

    >>> poolnn.sum_pool(jnp.array([1, 5, 3, 2]).reshape(1, 4, 1), 2).ravel().tolist()
    [6, 5]
    """
    layout = Layout.parse("sum_pool", data_format, spatial_dims)
    window = Window.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, implementation
    )
    return _calls.total(window)(x, mask)


def avg_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
    count_include_pad: bool = False,
    divisor: float | None = None,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each window, summed in at least float32.

    >>> x = jnp.array([3.0, 6.0, 9.0, 12.0]).reshape(1, 4, 1)
    >>> poolnn.avg_pool(x, 3, 2, padding=1, ceil_mode=True).ravel().tolist()
    [4.5, 9.0, 12.0]

    Args:
        count_include_pad: Whether padding counts in the divisor. What `ceil_mode` adds never does.
        divisor: A number to divide by in place of the count.

    The other options are `max_pool`'s.
    """
    layout = Layout.parse("avg_pool", data_format, spatial_dims)
    window = Window.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, implementation
    )
    return _calls.average(window, count_include_pad, divisor)(x, mask)


def lp_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
    p: float = 2.0,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
    implementation: str | None = None,
) -> Array:
    """The norm `(sum |x|^p)^(1/p)` of each window. It overflows only if the result does.

    >>> poolnn.lp_pool(jnp.array([0.0, 0.0, -3.0, 4.0]).reshape(1, 4, 1), 2).ravel().tolist()
    [0.0, 5.0]

    Args:
        p: A static number above 0, or `math.inf`.

    The other options are `max_pool`'s.
    """
    layout = Layout.parse("lp_pool", data_format, spatial_dims)
    window = Window.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, implementation
    )
    return _calls.norm(window, p)(x, mask)


def max_pool_with_argmax(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
    index_mode: str = "plane",
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
    implementation: str | None = None,
) -> MaxWithIndices:
    """The maximum of each window, and its flat index in the unpadded input (-1 if there is none).

    >>> x = jnp.array([1, 3, 4, 2]).reshape(1, 4, 1)
    >>> values, indices = poolnn.max_pool_with_argmax(x, 2)
    >>> values.ravel().tolist(), indices.ravel().tolist()
    ([3, 4], [1, 2])

    Args:
        index_mode: What the indices are flat over: "plane" for the spatial axes, "sample" for the
            spatial and channel axes, or "window" for the kernel's cells.

    The other options are `max_pool`'s.
    """
    layout = Layout.parse("max_pool_with_argmax", data_format, spatial_dims)
    window = Window.parse(
        layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, implementation
    )
    return _calls.argmax(window, index_mode)(x, mask)


def output_lengths(
    lengths: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: str = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | str = False,
) -> Array:
    """Each sequence's length after 1-D pooling with these options of `max_pool`, at least 0.

    >>> poolnn.output_lengths(jnp.array([7, 4, 1]), 3, stride=2).tolist()
    [3, 1, 0]
    """
    layout = Layout.parse("output_lengths", "channels_last", None, named_rank=1)
    window = Window.parse(layout, kernel_size, stride, pad_mode, padding, dilation, ceil_mode, None)
    return _calls.output_lengths(window, lengths)
