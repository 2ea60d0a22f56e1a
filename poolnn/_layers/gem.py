"""Layers that take a generalized mean. They alone may have a parameter."""

from dataclasses import field
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.global_ import GlobalLayer
from poolnn._ops.gem import gem
from poolnn._ops.pooling import Pooling
from poolnn._options.arrays import check_in_float_range


class GlobalGeMPool(GlobalLayer):
    """The generalized mean over the spatial axes: `global_gem_pool` as a layer.

    With `learn_p=True` it has a parameter, and so needs `init` and `apply`. In NNX, use
    `poolnn.nnx.GlobalGeMPool`.

    >>> poolnn.GlobalGeMPool2d(p=4)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    p: Any = field(default=3.0, kw_only=False)
    learn_p: bool = field(default=False, kw_only=False)
    eps: float = field(default=1e-6, kw_only=True)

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
        """Pool with a learned `p`, which as in a compiled step gives NaN unless it is above 0."""
        return gem(self._regions(), p, self.eps, learned=True)(x, mask)

    @nn.compact
    def _learned_p(self) -> Array:
        return self.param("p", lambda key: self._first_p())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        if not self.learn_p:
            return self._build()(x, mask)
        if self.scope is None:
            hint = "Call it in a linen module or through apply, or use poolnn.nnx.GlobalGeMPool."
            raise self._layout().check.bad_value("learn_p", "be False in a bare call", True, hint)
        return self._with_p(self._learned_p(), x, mask=mask)


class GlobalGeMPool1d(GlobalGeMPool):
    """`GlobalGeMPool` over one axis."""


class GlobalGeMPool2d(GlobalGeMPool):
    """`GlobalGeMPool` over two axes."""


class GlobalGeMPool3d(GlobalGeMPool):
    """`GlobalGeMPool` over three axes."""
