"""Layers that take a generalized mean."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.global_ import GlobalLayer
from poolnn._layers.interfaces.global_ import GeMInterface
from poolnn._layers.learning import LearningLayer
from poolnn._ops.gem import gem
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.spellings import DataFormat


class GlobalGeMPool(GeMInterface, LearningLayer, GlobalLayer, init=False):
    """Generalized mean (GeM) pooling: `global_gem_pool` as a layer.

    With `learn_p=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.GlobalGeMPool`.

    >>> poolnn.GlobalGeMPool2d(p=4)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    _parameter = "p"

    if TYPE_CHECKING:

        def __init__(
            self,
            p: Any = 3.0,
            learn_p: bool = False,
            *,
            eps: float = 1e-6,
            keepdims: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _pooling(self, value: Any, learned: bool) -> Pooling[Array]:
        return gem(self._regions(), value, self.eps, learned)


class GlobalGeMPool1d(GlobalGeMPool, init=False):
    """GeM pooling for input of shape `(*batch, length, channels)`."""


class GlobalGeMPool2d(GlobalGeMPool, init=False):
    """GeM pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalGeMPool3d(GlobalGeMPool, init=False):
    """GeM pooling for input of shape `(*batch, depth, height, width, channels)`."""
