"""What the linen layers that may learn one of their options share."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._layers.linen import PoolingLayer
from poolnn._ops.pooling import Pooling
from poolnn._options.arrays import check_in_float_range, is_traced


class LearningLayer(PoolingLayer, init=False):
    """The option named `_parameter` becomes a float32 parameter if `learn_<its name>` is set."""

    _parameter: ClassVar[str]

    def __post_init__(self) -> None:
        name, check = self._parameter, self._layout().check
        value = getattr(self, name)
        learns = check.flag(f"learn_{name}", getattr(self, f"learn_{name}"))
        if is_traced(value) and not learns:  # A layer hashes by its options.
            hint = (
                f"Under jit, make it with NumPy or as a list. Pass learn_{name}=True to learn it, "
                f"or give a traced {name} to the function."
            )
            raise check.bad_type(name, "be known when it is built", value, hint)
        self._pooling(value, learned=False)
        if learns and not is_traced(value):
            first = np.asarray(value, float)
            for extreme in (first.min(initial=1), first.max(initial=1)):
                check_in_float_range(check, f"a learned {name}", float(extreme), np.float32())
        super().__post_init__()

    def _pooling(self, value: Any, learned: bool) -> Pooling[Array]:
        """The op with this value. Training may take a `learned` one to 0, which gives NaN."""
        raise NotImplementedError

    def _build(self) -> Pooling[Array]:
        return self._pooling(getattr(self, self._parameter), learned=False)

    @nn.nowrap
    def _learns(self) -> bool:
        return bool(getattr(self, f"learn_{self._parameter}"))

    @nn.nowrap
    def _first_value(self) -> Array:
        return jnp.array(getattr(self, self._parameter), jnp.float32)

    @nn.nowrap
    def _for_call(self) -> Pooling[Array]:
        if not self._learns():
            return self._build()
        if self.scope is None:
            twin = f"poolnn.nnx.{type(self).__name__.rstrip('123d')}"
            hint = f"Call it in a linen module or through apply, or use {twin}."
            name = f"learn_{self._parameter}"
            raise self._layout().check.bad_value(name, "be False in a bare call", True, hint)
        return self._pooling(self._learned_value(), learned=True)

    @nn.compact
    def _learned_value(self) -> Array:
        return self.param(self._parameter, lambda key: self._first_value())
