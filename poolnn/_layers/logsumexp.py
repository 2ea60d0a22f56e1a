"""Layers that take a log-sum-exp."""

from typing import TYPE_CHECKING, Any

from jax import Array

from poolnn._layers.global_ import GlobalLayer
from poolnn._layers.interfaces.global_ import GlobalLogSumExpInterface
from poolnn._layers.interfaces.segments import SegmentLogSumExpInterface
from poolnn._layers.learning import LearningLayer
from poolnn._layers.segments import SegmentLayer
from poolnn._ops.logsumexp import logsumexp
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Int, Size
from poolnn._options.spellings import DataFormat


class GlobalLogSumExpPool(GlobalLogSumExpInterface, LearningLayer, GlobalLayer, init=False):
    """Log-sum-exp pooling: `global_logsumexp_pool` as a layer.

    With `learn_temperature=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.GlobalLogSumExpPool`.

    >>> poolnn.GlobalLogSumExpPool2d(temperature=0.2)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    _parameter = "temperature"

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            temperature: Any = 1.0,
            learn_temperature: bool = False,
            average: bool = False,
            keepdims: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _pooling(self, value: Any, learned: bool) -> Pooling[Array]:
        return logsumexp(self._regions(), value, self.average, learned)


class GlobalLogSumExpPool1d(GlobalLogSumExpPool, init=False):
    """Log-sum-exp pooling for input of shape `(*batch, length, channels)`."""


class GlobalLogSumExpPool2d(GlobalLogSumExpPool, init=False):
    """Log-sum-exp pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalLogSumExpPool3d(GlobalLogSumExpPool, init=False):
    """Log-sum-exp pooling for input of shape `(*batch, depth, height, width, channels)`."""


class SegmentLogSumExpPool(SegmentLogSumExpInterface, LearningLayer, SegmentLayer, init=False):
    """The log-sum-exp of each segment: `segment_logsumexp_pool` as a layer.

    With `learn_temperature=True` it has a parameter, so it needs `init` and `apply`. In NNX, use
    `poolnn.nnx.SegmentLogSumExpPool`.

    >>> poolnn.SegmentLogSumExpPool(2)(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape
    (2, 16)
    """

    _parameter = "temperature"

    if TYPE_CHECKING:

        def __init__(
            self,
            num_segments: Int,
            *,
            temperature: Any = 1.0,
            learn_temperature: bool = False,
            average: bool = False,
            data_format: DataFormat | None = None,
            spatial_dims: int | None = None,
            axis: Size | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _pooling(self, value: Any, learned: bool) -> Pooling[Array]:
        return logsumexp(self._regions(), value, self.average, learned)
