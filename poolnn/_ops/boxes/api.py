"""Pooling by boxes, for detection: each box's region of a map becomes a grid of one size."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.linen import Layer
from poolnn._ops.boxes.layer_methods import PoolsBoxes
from poolnn._ops.boxes.options import BoxRegions
from poolnn._ops.boxes.table import BoxPooling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Int, Size
from poolnn._options.spellings import DataFormat


@checked_by(BoxRegions.parse, BoxPooling.parse)
def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: Size,
    *,
    batch_indices: ArrayLike | None = None,
    angles: ArrayLike | None = None,
    spatial_scale: float = 1.0,
    sampling_ratio: Int | None = None,
    aligned: bool = True,
    box_gradient: bool = False,
    data_format: DataFormat | None = None,
) -> Array:
    """Resample each box of a feature map to a fixed size (RoIAlign).

    The box is divided into `output_size` bins, and each bin is the mean of bilinear samples.

    >>> x = (10 * jnp.arange(4.0)[:, None] + jnp.arange(4.0)).reshape(1, 4, 4, 1)
    >>> poolnn.roi_align(x, jnp.array([[[1, 1, 3, 3]]]), 2).ravel().tolist()
    [11.0, 12.0, 21.0, 22.0]

    Args:
        x: The feature map, of shape `(*batch, height, width, channels)` unless `data_format` says
            otherwise.
        boxes: The corners `(x1, y1, x2, y2)` of each box. A sequence takes `(x1, x2)`, and a volume
            `(x1, y1, z1, x2, y2, z2)`. The shape is `(*batch, boxes, n)`, or `(boxes, n)` with
            `batch_indices`. A box that is not finite gives 0, so pad a list of boxes with NaN.
        output_size: The size that each box is pooled to, such as `(height, width)`, or one int for
            all axes.
        batch_indices: The image that each box lies in, as integers. An index out of range, such as
            -1, gives 0.
        angles: The angle of each 2-D box in radians, of shape `boxes.shape[:-1]`. It turns the box
            about its centre, from `x` towards `y`, which is clockwise in a picture.
        spatial_scale: The factor from the boxes' coordinates to the feature map's, such as `1 / 16`
            for a map at stride 16.
        sampling_ratio: The number of samples along each side of a bin. None, 0 or -1 takes the
            length of that side, rounded up.
        aligned: With True, element `i` spans the coordinates `i` to `i + 1`, as in Detectron2.
            False is torchvision's default: it reads half an element further, and makes each side of
            a box at least 1.
        box_gradient: Whether `boxes` and `angles` get a gradient, as a crop that learns where to
            look needs. Detectors are trained without one.
        data_format: The layout of the input: None or "channels_last", "channels_first", or a
            spelling in letters, such as "NCHW". Each of them also accepts a single example.
            A single volume needs letters, such as "DHWC".

    Returns:
        An array of shape `(*batch, boxes, height, width, channels)`. With `batch_indices` it has no
        batch axis, and with channels first the channels come before the height.
    """
    return run(roi_align, locals())


class RoIAlign(PoolsBoxes, Layer, of=roi_align):
    """Each box, resampled to a fixed size: `roi_align` as a layer.

    >>> boxes = jnp.array([[[8.0, 16.0, 120.0, 90.0]]])
    >>> poolnn.RoIAlign(7, spatial_scale=1 / 8)(jnp.ones((1, 16, 16, 32)), boxes).shape
    (1, 1, 7, 7, 32)
    """


@checked_by(BoxRegions.parse, BoxRegions.on_pyramid, BoxPooling.parse)
def multiscale_roi_align(
    features: Sequence[ArrayLike],
    boxes: ArrayLike,
    output_size: Size,
    spatial_scales: Sequence[float],
    *,
    batch_indices: ArrayLike | None = None,
    angles: ArrayLike | None = None,
    sampling_ratio: Int | None = None,
    aligned: bool = True,
    canonical_size: float = 224,
    canonical_level: Int = 4,
    box_gradient: bool = False,
    data_format: DataFormat | None = None,
) -> Array:
    """Resample each box as `roi_align` does, from the pyramid level that suits the box's size.

    >>> features = [jnp.full((1, 64, 64, 1), 3.0), jnp.full((1, 32, 32, 1), 4.0)]
    >>> boxes = jnp.array([[[0, 0, 100, 100], [0, 0, 224, 224]]])
    >>> pooled = poolnn.multiscale_roi_align(features, boxes, 1, (1 / 8, 1 / 16), sampling_ratio=1)
    >>> pooled.ravel().tolist()
    [3.0, 4.0]

    Args:
        features: A list of feature maps, the finest first. Each has the shape
            `(*batch, height, width, channels)` unless `data_format` says otherwise.
        boxes: The corners `(x1, y1, x2, y2)` of each box. A sequence takes `(x1, x2)`, and a volume
            `(x1, y1, z1, x2, y2, z2)`. The shape is `(*batch, boxes, n)`, or `(boxes, n)` with
            `batch_indices`. A box that is not finite gives 0, so pad a list of boxes with NaN.
        output_size: The size that each box is pooled to, such as `(height, width)`, or one int for
            all axes.
        spatial_scales: The scale of each feature map, such as `(1 / 4, 1 / 8, 1 / 16)`. The scales
            are powers of two, each half of the one before.
        batch_indices: The image that each box lies in, as integers. An index out of range, such as
            -1, gives 0.
        angles: The angle of each 2-D box in radians, of shape `boxes.shape[:-1]`. It turns the box
            about its centre, from `x` towards `y`, which is clockwise in a picture.
        sampling_ratio: The number of samples along each side of a bin. None, 0 or -1 takes the
            length of that side, rounded up.
        aligned: With True, element `i` spans the coordinates `i` to `i + 1`, as in Detectron2.
            False is torchvision's default: it reads half an element further, and makes each side of
            a box at least 1.
        canonical_size: A square box with this side is read from the level `canonical_level`.
        canonical_level: The level for a box of `canonical_size`. A map's level is `-log2(scale)`.
        box_gradient: Whether `boxes` and `angles` get a gradient, as a crop that learns where to
            look needs. Detectors are trained without one.
        data_format: The layout of the input: None or "channels_last", "channels_first", or a
            spelling in letters, such as "NCHW". Each of them also accepts a single example.
            A single volume needs letters, such as "DHWC".

    Returns:
        An array of shape `(*batch, boxes, height, width, channels)`. With `batch_indices` it has no
        batch axis, and with channels first the channels come before the height.
    """
    return run(multiscale_roi_align, locals())


class MultiScaleRoIAlign(PoolsBoxes, Layer, of=multiscale_roi_align):
    """Each box, resampled from its level of a pyramid: `multiscale_roi_align` as a layer.

    >>> features = [jnp.ones((1, 16, 16, 32)), jnp.ones((1, 8, 8, 32))]
    >>> boxes = jnp.array([[[8.0, 16.0, 120.0, 90.0]]])
    >>> poolnn.MultiScaleRoIAlign(7, (1 / 8, 1 / 16))(features, boxes).shape
    (1, 1, 7, 7, 32)
    """


@checked_by(BoxRegions.parse, BoxPooling, named_rank=2, is_max=True)
def roi_max_pool(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: Size,
    *,
    batch_indices: ArrayLike | None = None,
    spatial_scale: float = 1.0,
    data_format: DataFormat | None = None,
) -> Array:
    """Divide each box of a feature map into bins, and take the maximum of each bin (RoIPool).

    The corners are rounded, and both belong to the box. NaN is larger than any number. On a tie,
    the first element gets the whole gradient.

    >>> x = jnp.arange(16).reshape(1, 4, 4, 1)
    >>> poolnn.roi_max_pool(x, jnp.array([[[0, 0, 3, 1]]]), (1, 2)).ravel().tolist()
    [5, 7]

    Args:
        x: The feature map, of shape `(*batch, height, width, channels)` unless `data_format` says
            otherwise.
        boxes: The corners `(x1, y1, x2, y2)` of each box. The shape is `(*batch, boxes, 4)`, or
            `(boxes, 4)` with `batch_indices`. Boxes get no gradient. A box that is not finite gives
            0, so pad a list of boxes with NaN.
        output_size: The `(height, width)` that each box is pooled to, or one int for both.
        batch_indices: The image that each box lies in, as integers. An index out of range, such as
            -1, gives 0.
        spatial_scale: The factor from the boxes' coordinates to the feature map's, such as `1 / 16`
            for a map at stride 16.
        data_format: The layout of the input: None or "channels_last", "channels_first", or a
            spelling in letters, such as "NCHW". Each of them also accepts a single example.

    Returns:
        An array of shape `(*batch, boxes, height, width, channels)`. With `batch_indices` it has no
        batch axis, and with channels first the channels come before the height.
    """
    return run(roi_max_pool, locals())


class RoIMaxPool(PoolsBoxes, Layer, of=roi_max_pool):
    """The maxima of each box's bins: `roi_max_pool` as a layer.

    >>> boxes, images = jnp.array([[8.0, 16.0, 120.0, 90.0]]), jnp.array([1])
    >>> poolnn.RoIMaxPool(7, spatial_scale=1 / 8)(jnp.ones((2, 16, 16, 32)), boxes, images).shape
    (1, 7, 7, 32)
    """
