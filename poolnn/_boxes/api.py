"""Pooling by boxes, for detection: each box's region of a map becomes a grid of one size."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._boxes import geometry
from poolnn._boxes.geometry import Cells, Edges, Samples
from poolnn._boxes.options import BoxRegions, parse_ratio
from poolnn._boxes.roi_align import aligned_bins
from poolnn._boxes.roi_max import bin_maxima
from poolnn._boxes.table import BoxPooling
from poolnn._lowering.dtypes import inexact
from poolnn._lowering.quotients import rounded_quotient
from poolnn._options.arrays import as_array, as_real
from poolnn._options.check import Check, Int, Size
from poolnn._options.signatures import documented


@documented
def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: Size,
    *,
    batch_indices: ArrayLike | None = None,
    spatial_scale: float = 1.0,
    sampling_ratio: Int | None = None,
    aligned: bool = True,
    data_format: str | None = None,
) -> Array:
    """Resample each box to a grid of bins, each the mean of bilinear samples: RoIAlign.

    The result is `(*batch, boxes, height, width, channels)`, or as `data_format` says. With
    `batch_indices` it has no batch axis.

    >>> x = (10 * jnp.arange(4.0)[:, None] + jnp.arange(4.0)).reshape(1, 4, 4, 1)
    >>> poolnn.roi_align(x, jnp.array([[[1, 1, 3, 3]]]), 2).ravel().tolist()
    [11.0, 12.0, 21.0, 22.0]
    """
    regions = BoxRegions.parse("roi_align", data_format, output_size, spatial_scale)
    return align(regions, sampling_ratio, aligned)(x, boxes, batch_indices)


@documented
def multiscale_roi_align(
    features: Sequence[ArrayLike],
    boxes: ArrayLike,
    output_size: Size,
    spatial_scales: Sequence[float],
    *,
    batch_indices: ArrayLike | None = None,
    sampling_ratio: Int | None = None,
    aligned: bool = True,
    canonical_size: float = 224,
    canonical_level: Int = 4,
    data_format: str | None = None,
) -> Array:
    """`roi_align`, with each box read from the level of a pyramid that suits its size.

    >>> features = [jnp.full((1, 64, 64, 1), 3.0), jnp.full((1, 32, 32, 1), 4.0)]
    >>> boxes = jnp.array([[[0, 0, 100, 100], [0, 0, 224, 224]]])
    >>> pooled = poolnn.multiscale_roi_align(features, boxes, 1, (1 / 8, 1 / 16), sampling_ratio=1)
    >>> pooled.ravel().tolist()
    [3.0, 4.0]
    """
    regions = BoxRegions.parse("multiscale_roi_align", data_format, output_size)
    regions = regions.on_pyramid(spatial_scales, canonical_size, canonical_level)
    return align(regions, sampling_ratio, aligned)(features, boxes, batch_indices)


@documented
def roi_max_pool(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: Size,
    *,
    batch_indices: ArrayLike | None = None,
    spatial_scale: float = 1.0,
    data_format: str | None = None,
) -> Array:
    """The maxima of each box's adaptive bins: RoIPool. Both rounded corners belong to the box.

    The result has the shape of `roi_align`'s. On a tie the first cell gets the whole gradient.

    >>> x = jnp.arange(16).reshape(1, 4, 4, 1)
    >>> poolnn.roi_max_pool(x, jnp.array([[[0, 0, 3, 1]]]), (1, 2)).ravel().tolist()
    [5, 7]
    """
    regions = BoxRegions.parse("roi_max_pool", data_format, output_size, spatial_scale)
    return box_maximum(regions)(x, boxes, batch_indices)


def align(regions: BoxRegions, sampling_ratio: object, aligned: object) -> BoxPooling:
    check = regions.layout.check
    method = _Align(parse_ratio(check, sampling_ratio), check.flag("aligned", aligned))
    return BoxPooling(regions, method)


def box_maximum(regions: BoxRegions) -> BoxPooling:
    return BoxPooling(regions, _Maximum())


@dataclass(frozen=True)
class _Align:
    ratio: int | None
    aligned: bool

    def as_map(self, check: Check, name: str, x: object) -> Array:
        return inexact(as_array(check, name, x))

    def bins(self, boxes: Edges, count: int) -> Samples:
        return geometry.sampled(boxes, count, self.ratio, self.aligned, rounded_quotient)

    def pool(self, table: Array, bins: tuple[Array, Samples, Samples]) -> Array:
        return aligned_bins(table, bins, self.ratio)


@dataclass(frozen=True)
class _Maximum:
    def as_map(self, check: Check, name: str, x: object) -> Array:
        return as_real(check, name, x)

    def bins(self, boxes: Edges, count: int) -> Cells:
        return geometry.covered(boxes, count)

    def pool(self, table: Array, bins: tuple[Array, Cells, Cells]) -> Array:
        cells = table.astype(np.uint8) if table.dtype == jnp.bool else table
        return bin_maxima(cells, bins).astype(table.dtype)
