"""Pooling by boxes, for detection: each box's region of a map becomes a grid of one size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry import boxes as geometry
from poolnn._geometry.boxes import Cells, Edges, Samples
from poolnn._lowering import box_maxima, box_samples
from poolnn._lowering.deferred import vary_together
from poolnn._lowering.deferred_boxes import OnBins
from poolnn._lowering.dtypes import inexact
from poolnn._lowering.portability import is_portable
from poolnn._lowering.quotients import rounded_quotient
from poolnn._ops.box_pooling import BoxPooling
from poolnn._options.arrays import as_array, as_real
from poolnn._options.boxes import BoxRegions, parse_ratio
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

    def as_map(self, check: Check, name: str, x: Any) -> Array:
        return inexact(as_array(check, name, x))

    def bins(self, boxes: Edges, count: int) -> Samples:
        return geometry.sampled(boxes, count, self.ratio, self.aligned, rounded_quotient)

    def pool(self, table: Array, bins: Any) -> Array:
        options, loops = (("ratio", self.ratio),), self.ratio is None
        result: Array = OnBins(box_samples.sample, box_samples.spread, options, loops)(table, bins)
        return result


@dataclass(frozen=True)
class _Maximum:
    def as_map(self, check: Check, name: str, x: Any) -> Array:
        return as_real(check, name, x)

    def bins(self, boxes: Edges, count: int) -> Cells:
        return geometry.covered(boxes, count)

    def pool(self, table: Array, bins: Any) -> Array:
        cells = table.astype(np.uint8) if table.dtype == jnp.bool else table
        if is_portable() or not jnp.issubdtype(table.dtype, jnp.floating):
            return _maxima(cells, bins).astype(table.dtype)
        # In `shard_map`, the gradient varies wherever the boxes do.
        return _with_gradient(vary_together(table, bins[0])[0], bins)


_maxima = OnBins(box_maxima.greatest, options=(("finds", False),), loops=True)
_with_winners = OnBins(box_maxima.greatest, options=(("finds", True),), loops=True, finds=True)
_take = OnBins(box_maxima.take, box_maxima.give)


@jax.custom_jvp
def _with_gradient(table: Array, bins: Any) -> Array:
    """Only its derivative pays for finding the winners."""
    result: Array = _maxima(table, bins)
    return result


@jax.custom_jvp
def _search(table: Array, bins: Any) -> Any:
    """A higher derivative goes through this one's maxima, so it needs the rule too."""
    return _with_winners(table, bins)


@_search.defjvp
def _search_jvp(primals: Any, tangents: Any) -> Any:
    maxima, winner = _search(*primals)
    tangent = _take(tangents[0], (primals[1], winner))
    return (maxima, winner), (tangent, jax.custom_derivatives.zero_from_primal(winner))


@_with_gradient.defjvp
def _maxima_jvp(primals: Any, tangents: Any) -> Any:
    (maxima, _), (tangent, _) = _search_jvp(primals, tangents)
    return maxima, tangent
