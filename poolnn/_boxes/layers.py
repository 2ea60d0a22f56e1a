"""Layers that pool by boxes."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from poolnn._boxes.api import align, box_maximum
from poolnn._boxes.options import BoxRegions
from poolnn._boxes.table import BoxPooling
from poolnn._layers.base import Layer
from poolnn._options.check import Int, Size, is_sequence
from poolnn._options.regions import Shape


class BoxLayer(Layer):
    """A layer that pools each box to a grid."""

    _output_doc = (
        "`(*batch, boxes, height, width, channels)`, or with the channels after\n"
        "    the boxes. With `batch_indices` it has no batch axis."
    )

    output_size: Size = field(kw_only=False)
    data_format: str | None = field(default=None, kw_only=True)

    def _build(self) -> BoxPooling:
        raise NotImplementedError

    def _regions(self, scale: object = 1.0) -> BoxRegions:
        return BoxRegions.parse(type(self).__name__, self.data_format, self.output_size, scale)

    @nn.nowrap
    def output_shape(self, input_shape: Sequence[Any], boxes_shape: Sequence[int | None]) -> Shape:
        """The output's shape, found without computing. A size of None passes through.

        >>> poolnn.RoIAlign(7).output_shape((None, 50, 76, 256), (None, 100, 4))
        (None, 100, 7, 7, 256)
        """
        regions = self._build().regions
        maps = regions.listed(input_shape)
        batch, _ = regions.batch_and_channels(maps)
        is_flat = batch and is_sequence(boxes_shape) and len(boxes_shape) == 2
        indices = boxes_shape[:1] if is_flat else None
        return regions.output_shape(maps, boxes_shape, indices)


class RoIAlign(BoxLayer):
    """Each box, resampled to a grid: `roi_align` as a layer.

    >>> boxes = jnp.array([[[8.0, 16.0, 120.0, 90.0]]])
    >>> poolnn.RoIAlign(7, spatial_scale=1 / 8)(jnp.ones((1, 16, 16, 32)), boxes).shape
    (1, 1, 7, 7, 32)
    """

    spatial_scale: float = field(default=1.0, kw_only=True)
    sampling_ratio: Int | None = field(default=None, kw_only=True)
    aligned: bool = field(default=True, kw_only=True)

    def _build(self) -> BoxPooling:
        return align(self._regions(self.spatial_scale), self.sampling_ratio, self.aligned)

    def __call__(
        self, x: ArrayLike, boxes: ArrayLike, batch_indices: ArrayLike | None = None
    ) -> Array:
        return self._build()(x, boxes, batch_indices)


class MultiScaleRoIAlign(BoxLayer):
    """Each box, resampled from its level of a pyramid: `multiscale_roi_align` as a layer.

    >>> features = [jnp.ones((1, 16, 16, 32)), jnp.ones((1, 8, 8, 32))]
    >>> boxes = jnp.array([[[8.0, 16.0, 120.0, 90.0]]])
    >>> poolnn.MultiScaleRoIAlign(7, (1 / 8, 1 / 16))(features, boxes).shape
    (1, 1, 7, 7, 32)
    """

    spatial_scales: Sequence[float] = field(kw_only=False)
    sampling_ratio: Int | None = field(default=None, kw_only=True)
    aligned: bool = field(default=True, kw_only=True)
    canonical_size: float = field(default=224, kw_only=True)
    canonical_level: Int = field(default=4, kw_only=True)

    def _build(self) -> BoxPooling:
        pyramid = self.spatial_scales, self.canonical_size, self.canonical_level
        return align(self._regions().on_pyramid(*pyramid), self.sampling_ratio, self.aligned)

    def __call__(
        self,
        features: Sequence[ArrayLike],
        boxes: ArrayLike,
        batch_indices: ArrayLike | None = None,
    ) -> Array:
        return self._build()(features, boxes, batch_indices)


class RoIMaxPool(BoxLayer):
    """The maxima of each box's bins: `roi_max_pool` as a layer.

    >>> boxes, images = jnp.array([[8.0, 16.0, 120.0, 90.0]]), jnp.array([1])
    >>> poolnn.RoIMaxPool(7, spatial_scale=1 / 8)(jnp.ones((2, 16, 16, 32)), boxes, images).shape
    (1, 7, 7, 32)
    """

    spatial_scale: float = field(default=1.0, kw_only=True)

    def _build(self) -> BoxPooling:
        return box_maximum(self._regions(self.spatial_scale))

    def __call__(
        self, x: ArrayLike, boxes: ArrayLike, batch_indices: ArrayLike | None = None
    ) -> Array:
        return self._build()(x, boxes, batch_indices)
