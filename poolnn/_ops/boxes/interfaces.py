"""The constructors and calls that the linen and NNX layers for boxes share."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.interfaces.base import Interface
from poolnn._options.check import Int, Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.regions import Shape
from poolnn._options.spellings import DataFormat


@dataclass(init=False, eq=False, repr=False)
class BoxInterface(Interface):
    """A layer that pools each box to a fixed size."""

    output_size: Size
    _: KW_ONLY
    data_format: DataFormat | None = None

    def output_shape(self, input_shape: Sequence[Any], boxes_shape: Sequence[int | None]) -> Shape:
        """Find the shape of the output without computing it.

        >>> poolnn.RoIAlign(7).output_shape((None, 50, 76, 256), (None, 100, 4))
        (None, 100, 7, 7, 256)

        Args:
            input_shape: The shape of the feature map, or a list of shapes for a pyramid.
            boxes_shape: The shape of the boxes. In both, None stands for a size that is not known.
        """
        regions = self._build().regions
        maps = regions.listed(input_shape)
        batch, _ = regions.for_boxes(maps, boxes_shape).batch_and_channels(maps)
        if error := regions.may_be_detections(maps, boxes_shape):
            raise error
        indices = boxes_shape[:1] if batch and len(boxes_shape) == 2 else None
        return regions.output_shape(maps, boxes_shape, indices)


@dataclass(init=False, eq=False, repr=False)
class OneMapInterface(BoxInterface):
    """A layer that reads its boxes from one feature map."""

    _: KW_ONLY
    spatial_scale: float = 1.0


@dataclass(init=False, eq=False, repr=False)
class RoIAlignInterface(OneMapInterface):
    """RoIAlign."""

    _: KW_ONLY
    sampling_ratio: Int | None = None
    aligned: bool = True
    box_gradient: bool = False

    @explains_keywords
    def __init__(
        self,
        output_size: Size,
        *,
        spatial_scale: float = 1.0,
        sampling_ratio: Int | None = None,
        aligned: bool = True,
        box_gradient: bool = False,
        data_format: DataFormat | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            output_size: The size that each box is pooled to, such as `(height, width)`, or one int
                for all axes.
            spatial_scale: The factor from the boxes' coordinates to the feature map's, such as
                `1 / 16` for a map at stride 16.
            sampling_ratio: The number of samples along each side of a bin. None, 0 or -1 takes the
                length of that side, rounded up.
            aligned: With True, element `i` spans the coordinates `i` to `i + 1`, as in Detectron2.
                False is torchvision's default: it reads half an element further, and makes each
                side of a box at least 1.
            box_gradient: Whether `boxes` and `angles` get a gradient, as a crop that learns where
                to look needs. Detectors are trained without one.
            data_format: The layout of the input: None or "channels_last", "channels_first", or a
                spelling in letters, such as "NCHW". Each of them also accepts a single example.
                A single volume needs letters, such as "DHWC".
        """
        self._set_options(locals())

    @explains_keywords
    def __call__(
        self,
        x: ArrayLike,
        boxes: ArrayLike,
        batch_indices: ArrayLike | None = None,
        *,
        angles: ArrayLike | None = None,
    ) -> Array:
        """Pool each box.

        Args:
            x: The feature map, of shape `(*batch, height, width, channels)` unless `data_format`
                says otherwise.
            boxes: The corners `(x1, y1, x2, y2)` of each box. A sequence takes `(x1, x2)`, and a
                volume `(x1, y1, z1, x2, y2, z2)`. The shape is `(*batch, boxes, n)`, or
                `(boxes, n)` with `batch_indices`. A box that is not finite gives 0, so pad a list
                of boxes with NaN.
            batch_indices: The image that each box lies in, as integers. An index out of range, such
                as -1, gives 0.
            angles: The angle of each 2-D box in radians, of shape `boxes.shape[:-1]`. It turns the
                box about its centre, from `x` towards `y`, which is clockwise in a picture.

        Returns:
            An array of shape `(*batch, boxes, height, width, channels)`. With `batch_indices` it
            has no batch axis, and with channels first the channels come before the height.
        """
        return self._build()(x, boxes, batch_indices, angles)


class RoIMaxInterface(OneMapInterface):
    """RoIPool."""

    @explains_keywords
    def __init__(
        self,
        output_size: Size,
        *,
        spatial_scale: float = 1.0,
        data_format: DataFormat | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            output_size: The `(height, width)` that each box is pooled to, or one int for both.
            spatial_scale: The factor from the boxes' coordinates to the feature map's, such as
                `1 / 16` for a map at stride 16.
            data_format: The layout of the input: None or "channels_last", "channels_first", or a
                spelling in letters, such as "NCHW". Each of them also accepts a single example.
        """
        self._set_options(locals())

    @explains_keywords
    def __call__(
        self, x: ArrayLike, boxes: ArrayLike, batch_indices: ArrayLike | None = None
    ) -> Array:
        """Pool each box.

        Args:
            x: The feature map, of shape `(*batch, height, width, channels)` unless `data_format`
                says otherwise.
            boxes: The corners `(x1, y1, x2, y2)` of each box. The shape is `(*batch, boxes, 4)`, or
                `(boxes, 4)` with `batch_indices`. Boxes get no gradient. A box that is not finite
                gives 0, so pad a list of boxes with NaN.
            batch_indices: The image that each box lies in, as integers. An index out of range, such
                as -1, gives 0.

        Returns:
            An array of shape `(*batch, boxes, height, width, channels)`. With `batch_indices` it
            has no batch axis, and with channels first the channels come before the height.
        """
        return self._build()(x, boxes, batch_indices)


@dataclass(init=False, eq=False, repr=False)
class PyramidInterface(BoxInterface):
    """RoIAlign on a pyramid of feature maps."""

    spatial_scales: Sequence[float]
    _: KW_ONLY
    sampling_ratio: Int | None = None
    aligned: bool = True
    canonical_size: float = 224
    canonical_level: Int = 4
    box_gradient: bool = False

    @explains_keywords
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
    ) -> None:
        """Make the layer, and check its options.

        Args:
            output_size: The size that each box is pooled to, such as `(height, width)`, or one int
                for all axes.
            spatial_scales: The scale of each feature map, such as `(1 / 4, 1 / 8, 1 / 16)`. The
                scales are powers of two, each half of the one before.
            sampling_ratio: The number of samples along each side of a bin. None, 0 or -1 takes the
                length of that side, rounded up.
            aligned: With True, element `i` spans the coordinates `i` to `i + 1`, as in Detectron2.
                False is torchvision's default: it reads half an element further, and makes each
                side of a box at least 1.
            canonical_size: A square box with this side is read from the level `canonical_level`.
            canonical_level: The level for a box of `canonical_size`. A map's level is
                `-log2(scale)`.
            box_gradient: Whether `boxes` and `angles` get a gradient, as a crop that learns where
                to look needs. Detectors are trained without one.
            data_format: The layout of the input: None or "channels_last", "channels_first", or a
                spelling in letters, such as "NCHW". Each of them also accepts a single example.
                A single volume needs letters, such as "DHWC".
        """
        self._set_options(locals())

    @explains_keywords
    def __call__(
        self,
        features: Sequence[ArrayLike],
        boxes: ArrayLike,
        batch_indices: ArrayLike | None = None,
        *,
        angles: ArrayLike | None = None,
    ) -> Array:
        """Pool each box.

        Args:
            features: A list of feature maps, the finest first. Each has the shape
                `(*batch, height, width, channels)` unless `data_format` says otherwise.
            boxes: The corners `(x1, y1, x2, y2)` of each box. A sequence takes `(x1, x2)`, and a
                volume `(x1, y1, z1, x2, y2, z2)`. The shape is `(*batch, boxes, n)`, or
                `(boxes, n)` with `batch_indices`. A box that is not finite gives 0, so pad a list
                of boxes with NaN.
            batch_indices: The image that each box lies in, as integers. An index out of range, such
                as -1, gives 0.
            angles: The angle of each 2-D box in radians, of shape `boxes.shape[:-1]`. It turns the
                box about its centre, from `x` towards `y`, which is clockwise in a picture.

        Returns:
            An array of shape `(*batch, boxes, height, width, channels)`. With `batch_indices` it
            has no batch axis, and with channels first the channels come before the height.
        """
        return self._build()(features, boxes, batch_indices, angles)
