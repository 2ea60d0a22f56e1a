"""Unpooling."""

from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._geometry.arguments import Size
from poolnn._geometry.layout import Layout


def max_unpool(
    values: ArrayLike,
    indices: ArrayLike,
    output_size: Size,
    *,
    index_mode: str = "plane",
    duplicates: str = "overwrite",
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> Array:
    """Put each value at its index in an array of zeros.

    >>> x = jnp.array([1, 3, 4, 2]).reshape(1, 4, 1)
    >>> values, indices = poolnn.max_pool_with_argmax(x, 2)
    >>> poolnn.max_unpool(values, indices, 4).ravel().tolist()
    [0, 3, 4, 0]

    Args:
        values: The pooled array.
        indices: Flat indices in the shape of `values`. One out of range, or -1, writes nothing.
        output_size: The spatial shape to restore.
        index_mode: "plane" or "sample", as the indices were made.
        duplicates: Where indices repeat, "overwrite" keeps the last value and "add" sums them.

    The other options are `max_pool`'s.
    """
    layout = Layout.parse("max_unpool", data_format, spatial_dims)
    return _calls.unpooling(layout, index_mode, duplicates)(values, indices, output_size)
