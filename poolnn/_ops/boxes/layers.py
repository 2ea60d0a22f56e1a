"""Layers that pool by boxes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from poolnn._layers.linen import Layer
from poolnn._ops.boxes.api import align, box_maximum
from poolnn._ops.boxes.interfaces import (
    BoxInterface,
    PyramidInterface,
    RoIAlignInterface,
    RoIMaxInterface,
)
from poolnn._ops.boxes.options import BoxRegions
from poolnn._ops.boxes.table import BoxPooling
from poolnn._options.check import Int, Size
from poolnn._options.spellings import DataFormat


class BoxLayer(BoxInterface, Layer, init=False):
    """A layer that pools each box to a fixed size."""

    def _build(self) -> BoxPooling:
        raise NotImplementedError

    def _regions(self, scale: object = 1.0, is_max: bool = False) -> BoxRegions:
        name = type(self).__name__
        return BoxRegions.parse(name, self.data_format, self.output_size, scale, is_max)


class RoIAlign(RoIAlignInterface, BoxLayer, init=False):
    """Each box, resampled to a fixed size: `roi_align` as a layer.

    >>> boxes = jnp.array([[[8.0, 16.0, 120.0, 90.0]]])
    >>> poolnn.RoIAlign(7, spatial_scale=1 / 8)(jnp.ones((1, 16, 16, 32)), boxes).shape
    (1, 1, 7, 7, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            output_size: Size,
            *,
            spatial_scale: float = 1.0,
            sampling_ratio: Int | None = None,
            aligned: bool = True,
            box_gradient: bool = False,
            data_format: DataFormat | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> BoxPooling:
        return align(
            self._regions(self.spatial_scale), self.sampling_ratio, self.aligned, self.box_gradient
        )


class MultiScaleRoIAlign(PyramidInterface, BoxLayer, init=False):
    """Each box, resampled from its level of a pyramid: `multiscale_roi_align` as a layer.

    >>> features = [jnp.ones((1, 16, 16, 32)), jnp.ones((1, 8, 8, 32))]
    >>> boxes = jnp.array([[[8.0, 16.0, 120.0, 90.0]]])
    >>> poolnn.MultiScaleRoIAlign(7, (1 / 8, 1 / 16))(features, boxes).shape
    (1, 1, 7, 7, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            output_size: Size,
            spatial_scales: Sequence[float],
            *,
            sampling_ratio: Int | None = None,
            aligned: bool = True,
            canonical_size: float = 224,
            canonical_level: Int = 4,
            box_gradient: bool = False,
            data_format: DataFormat | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> BoxPooling:
        pyramid = self.spatial_scales, self.canonical_size, self.canonical_level
        return align(
            self._regions().on_pyramid(*pyramid),
            self.sampling_ratio,
            self.aligned,
            self.box_gradient,
        )


class RoIMaxPool(RoIMaxInterface, BoxLayer, init=False):
    """The maxima of each box's bins: `roi_max_pool` as a layer.

    >>> boxes, images = jnp.array([[8.0, 16.0, 120.0, 90.0]]), jnp.array([1])
    >>> poolnn.RoIMaxPool(7, spatial_scale=1 / 8)(jnp.ones((2, 16, 16, 32)), boxes, images).shape
    (1, 7, 7, 32)
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            output_size: Size,
            *,
            spatial_scale: float = 1.0,
            data_format: DataFormat | None = None,
            name: str | None = None,
            parent: Any = ...,
        ) -> None: ...

    def _build(self) -> BoxPooling:
        return box_maximum(self._regions(self.spatial_scale, is_max=True))
