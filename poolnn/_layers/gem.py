"""Layers that take a generalized mean. They are the only ones that may have a parameter."""

from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.global_ import GlobalLayer
from poolnn._layers.interfaces.global_ import GeMInterface
from poolnn._ops.gem import gem
from poolnn._ops.pooling import Pooling
from poolnn._options.arrays import check_in_float_range
from poolnn._options.check import Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.spellings import DataFormat


class GlobalGeMPool(GeMInterface, GlobalLayer, init=False):
    """Generalized mean (GeM) pooling: `global_gem_pool` as a layer.

    With `learn_p=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.GlobalGeMPool`.

    >>> poolnn.GlobalGeMPool2d(p=4)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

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

    def __post_init__(self) -> None:
        if isinstance(self.p, jax.core.Tracer):
            hint = "Pass learn_p=True to learn it, or give a traced p to global_gem_pool."
            raise self._layout().check.bad_type("p", "be known when it is built", self.p, hint)
        if isinstance(self.p, np.ndarray | Array):  # A layer hashes by its options.
            object.__setattr__(self, "p", self.p.tolist())
        super().__post_init__()

    def _build(self) -> Pooling[Array]:
        check, pooling = self._layout().check, gem(self._regions(), self.p, self.eps)
        if check.flag("learn_p", self.learn_p):
            for p in (np.min(self.p, initial=1), np.max(self.p, initial=1)):
                check_in_float_range(check, "a learned p", float(p), np.float32())
        return pooling

    @nn.nowrap
    def _first_p(self) -> Array:
        return jnp.array(self.p, jnp.float32)

    @nn.nowrap
    def _with_p(self, p: Array, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        """Pool with a learned `p`. Training may take it to 0 or below, which gives NaN."""
        return gem(self._regions(), p, self.eps, learned=True)(x, mask)

    @nn.compact
    def _learned_p(self) -> Array:
        return self.param("p", lambda key: self._first_p())

    @explains_keywords
    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
            mask: Booleans or integers that are True, or above 0, for the elements that count. It
                has the shape of `x`, with or without the channel axis, and any size may be 1. An
                output for which no element counts is 0.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        if not self.learn_p:
            return self._build()(x, mask)
        if self.scope is None:
            hint = "Call it in a linen module or through apply, or use poolnn.nnx.GlobalGeMPool."
            raise self._layout().check.bad_value("learn_p", "be False in a bare call", True, hint)
        return self._with_p(self._learned_p(), x, mask=mask)


class GlobalGeMPool1d(GlobalGeMPool, init=False):
    """GeM pooling for input of shape `(*batch, length, channels)`."""


class GlobalGeMPool2d(GlobalGeMPool, init=False):
    """GeM pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalGeMPool3d(GlobalGeMPool, init=False):
    """GeM pooling for input of shape `(*batch, depth, height, width, channels)`."""
