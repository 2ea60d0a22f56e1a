"""Pooling over whole spatial axes."""

from jax import Array
from jax.typing import ArrayLike

from poolnn import _calls
from poolnn._geometry.layout import Layout
from poolnn._geometry.regions import Global


def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> Array:
    """The maximum over the spatial axes. On a tie the first cell gets the whole gradient.

    >>> poolnn.global_max_pool(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)

    Args:
        keepdims: Whether to keep the pooled axes, with size 1.

    The other options are `max_pool`'s.
    """
    layout = Layout.parse("global_max_pool", data_format, spatial_dims)
    return _calls.maximum(Global.parse(layout, keepdims))(x, mask)


def global_avg_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> Array:
    """The average over the spatial axes. The options are `global_max_pool`'s.

    >>> x = jnp.array([1.0, 3.0, 100.0]).reshape(1, 3, 1)
    >>> poolnn.global_avg_pool(x, mask=jnp.array([[True, True, False]])).tolist()
    [[2.0]]
    """
    layout = Layout.parse("global_avg_pool", data_format, spatial_dims)
    return _calls.average(Global.parse(layout, keepdims))(x, mask)


def global_lp_pool(
    x: ArrayLike,
    *,
    p: float = 2.0,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    data_format: str = "channels_last",
    spatial_dims: int | None = None,
) -> Array:
    """The `p`-norm over the spatial axes, as in `lp_pool`. Other options are `global_max_pool`'s.

    >>> poolnn.global_lp_pool(jnp.array([3.0, -4.0]).reshape(1, 2, 1)).tolist()
    [[5.0]]
    """
    layout = Layout.parse("global_lp_pool", data_format, spatial_dims)
    return _calls.norm(Global.parse(layout, keepdims), p)(x, mask)
