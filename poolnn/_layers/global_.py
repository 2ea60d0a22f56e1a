"""Layers that pool over whole spatial axes."""

from dataclasses import field

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.base import PoolingLayer
from poolnn._ops.averages import average, total
from poolnn._ops.deviation import deviation
from poolnn._ops.extrema import maximum, minimum
from poolnn._ops.norms import NormOptions, norm
from poolnn._ops.pooling import Pooling
from poolnn._ops.sequences import end
from poolnn._options.regions import GlobalRegions


class GlobalLayer(PoolingLayer):
    """A layer that pools whole axes."""

    _output_doc = "`(*batch, channels)`, unless `keepdims` keeps the pooled axes."

    keepdims: bool = field(default=False, kw_only=True)

    def _regions(self) -> GlobalRegions:
        return GlobalRegions.parse(self._layout(), self.keepdims)


class GlobalMaxPool(GlobalLayer):
    """The maximum over the spatial axes: `global_max_pool` as a layer.

    >>> poolnn.GlobalMaxPool2d(keepdims=True)(jnp.ones((8, 7, 7, 32))).shape
    (8, 1, 1, 32)
    """

    def _build(self) -> Pooling[Array]:
        return maximum(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalMaxPool1d(GlobalMaxPool):
    """`GlobalMaxPool` over one axis."""


class GlobalMaxPool2d(GlobalMaxPool):
    """`GlobalMaxPool` over two axes."""


class GlobalMaxPool3d(GlobalMaxPool):
    """`GlobalMaxPool` over three axes."""


class GlobalAvgPool(GlobalLayer):
    """The average over the spatial axes: `global_avg_pool` as a layer.

    >>> poolnn.GlobalAvgPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return average(self._regions())

    def __call__(
        self, x: ArrayLike, *, mask: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Array:
        return self._build()(x, mask, weights=weights)


class GlobalAvgPool1d(GlobalAvgPool):
    """`GlobalAvgPool` over one axis."""


class GlobalAvgPool2d(GlobalAvgPool):
    """`GlobalAvgPool` over two axes."""


class GlobalAvgPool3d(GlobalAvgPool):
    """`GlobalAvgPool` over three axes."""


class GlobalMinPool(GlobalLayer):
    """The minimum over the spatial axes: `global_min_pool` as a layer.

    >>> poolnn.GlobalMinPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return minimum(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalMinPool1d(GlobalMinPool):
    """`GlobalMinPool` over one axis."""


class GlobalMinPool2d(GlobalMinPool):
    """`GlobalMinPool` over two axes."""


class GlobalMinPool3d(GlobalMinPool):
    """`GlobalMinPool` over three axes."""


class GlobalSumPool(GlobalLayer):
    """The sum over the spatial axes: `global_sum_pool` as a layer.

    >>> poolnn.GlobalSumPool2d()(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return total(self._regions())

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalSumPool1d(GlobalSumPool):
    """`GlobalSumPool` over one axis."""


class GlobalSumPool2d(GlobalSumPool):
    """`GlobalSumPool` over two axes."""


class GlobalSumPool3d(GlobalSumPool):
    """`GlobalSumPool` over three axes."""


class GlobalLpPool(NormOptions, GlobalLayer):
    """The `p`-norm over the spatial axes: `global_lp_pool` as a layer.

    >>> poolnn.GlobalLpPool2d(p=3)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    def _build(self) -> Pooling[Array]:
        return norm(self._regions(), self.p)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalLpPool1d(GlobalLpPool):
    """`GlobalLpPool` over one axis."""


class GlobalLpPool2d(GlobalLpPool):
    """`GlobalLpPool` over two axes."""


class GlobalLpPool3d(GlobalLpPool):
    """`GlobalLpPool` over three axes."""


class GlobalStdPool(GlobalLayer):
    """The standard deviation over the spatial axes: `global_std_pool` as a layer.

    >>> poolnn.GlobalStdPool2d(correction=1)(jnp.ones((8, 7, 7, 32))).shape
    (8, 32)
    """

    correction: float = field(default=0, kw_only=True)

    def _build(self) -> Pooling[Array]:
        return deviation(self._regions(), self.correction)

    def __call__(
        self, x: ArrayLike, *, mask: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Array:
        return self._build()(x, mask, weights=weights)


class GlobalStdPool1d(GlobalStdPool):
    """`GlobalStdPool` over one axis."""


class GlobalStdPool2d(GlobalStdPool):
    """`GlobalStdPool` over two axes."""


class GlobalStdPool3d(GlobalStdPool):
    """`GlobalStdPool` over three axes."""


class GlobalFirstPool(GlobalLayer):
    """The first cell that counts: `global_first_pool` as a layer.

    >>> poolnn.GlobalFirstPool()(jnp.ones((2, 3, 32)), mask=[[1, 1, 0], [0, 1, 1]]).shape
    (2, 32)
    """

    def _build(self) -> Pooling[Array]:
        return end(self._regions(), last=False)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)


class GlobalLastPool(GlobalLayer):
    """The last cell that counts: `global_last_pool` as a layer.

    >>> poolnn.GlobalLastPool()(jnp.ones((2, 3, 32)), mask=[[1, 1, 0], [0, 1, 1]]).shape
    (2, 32)
    """

    def _build(self) -> Pooling[Array]:
        return end(self._regions(), last=True)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        return self._build()(x, mask)
