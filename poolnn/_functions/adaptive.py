"""Pooling to a given output size."""

from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._calls import MaxWithIndices
from poolnn._geometry.layout import Layout
from poolnn._geometry.regions import Adaptive, OutputSize


def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> Array:
    """The maximum of each bin. Bin `i` of `m` covers `floor(i*n/m)` up to `ceil((i+1)*n/m)`.

    >>> poolnn.adaptive_max_pool(jnp.ones((8, 13, 17, 32)), (6, None)).shape
    (8, 6, 17, 32)

    Args:
        output_size: The number of bins: an int, or one per axis. None keeps an axis as it is.

    The other options are `max_pool`'s.
    """
    layout = Layout.parse("adaptive_max_pool", data_format, spatial_dims)
    return _calls.maximum(Adaptive.parse(layout, output_size))(x)


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> Array:
    """The average of each of `adaptive_max_pool`'s bins.

    >>> x = jnp.array([1.0, 2.0, 3.0, 4.0, 10.0]).reshape(1, 5, 1)
    >>> poolnn.adaptive_avg_pool(x, 3).ravel().tolist()
    [1.5, 3.0, 7.0]
    """
    layout = Layout.parse("adaptive_avg_pool", data_format, spatial_dims)
    return _calls.average(Adaptive.parse(layout, output_size))(x)


def adaptive_max_pool_with_argmax(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    index_mode: str = "plane",
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> MaxWithIndices:
    """`adaptive_max_pool` with each maximum's index, flat over the "plane" or the "sample".

    >>> x = jnp.array([1, 7, 3, 4, 2]).reshape(1, 5, 1)
    >>> poolnn.adaptive_max_pool_with_argmax(x, 3).indices.ravel().tolist()
    [1, 1, 3]
    """
    layout = Layout.parse("adaptive_max_pool_with_argmax", data_format, spatial_dims)
    return _calls.argmax(Adaptive.parse(layout, output_size), index_mode)(x)
