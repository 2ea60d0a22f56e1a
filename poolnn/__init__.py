"""Pooling layers and functions for JAX and Flax."""

import sys as _sys

from poolnn import compat, plot
from poolnn._layers.adaptive import (
    AdaptiveAvgPool,
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
)
from poolnn._layers.blur import BlurPool, BlurPool1d, BlurPool2d, BlurPool3d
from poolnn._layers.boxes import MultiScaleRoIAlign, RoIAlign, RoIMaxPool
from poolnn._layers.fractional import (
    FractionalMaxPool,
    FractionalMaxPool1d,
    FractionalMaxPool2d,
    FractionalMaxPool3d,
)
from poolnn._layers.gem import GlobalGeMPool, GlobalGeMPool1d, GlobalGeMPool2d, GlobalGeMPool3d
from poolnn._layers.global_ import (
    GlobalAvgPool,
    GlobalAvgPool1d,
    GlobalAvgPool2d,
    GlobalAvgPool3d,
    GlobalFirstPool,
    GlobalLastPool,
    GlobalLpPool,
    GlobalLpPool1d,
    GlobalLpPool2d,
    GlobalLpPool3d,
    GlobalMaxPool,
    GlobalMaxPool1d,
    GlobalMaxPool2d,
    GlobalMaxPool3d,
    GlobalMinPool,
    GlobalMinPool1d,
    GlobalMinPool2d,
    GlobalMinPool3d,
    GlobalStdPool,
    GlobalStdPool1d,
    GlobalStdPool2d,
    GlobalStdPool3d,
    GlobalSumPool,
    GlobalSumPool1d,
    GlobalSumPool2d,
    GlobalSumPool3d,
)
from poolnn._layers.segments import SegmentAvgPool, SegmentMaxPool, SegmentSumPool
from poolnn._layers.unpool import MaxUnpool, MaxUnpool1d, MaxUnpool2d, MaxUnpool3d
from poolnn._layers.windowed import (
    AvgPool,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    LpPool,
    LpPool1d,
    LpPool2d,
    LpPool3d,
    MaxPool,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
    MaxPoolWithArgmax,
    MaxPoolWithArgmax1d,
    MaxPoolWithArgmax2d,
    MaxPoolWithArgmax3d,
    MedianPool,
    MedianPool1d,
    MedianPool2d,
    MedianPool3d,
    MinPool,
    MinPool1d,
    MinPool2d,
    MinPool3d,
    SumPool,
    SumPool1d,
    SumPool2d,
    SumPool3d,
)
from poolnn._lowering.portability import portable
from poolnn._ops.averages import (
    adaptive_avg_pool,
    avg_pool,
    global_avg_pool,
    global_sum_pool,
    sum_pool,
)
from poolnn._ops.blur import blur_pool
from poolnn._ops.boxes import multiscale_roi_align, roi_align, roi_max_pool
from poolnn._ops.deviation import global_std_pool
from poolnn._ops.extrema import (
    MaxWithIndices,
    adaptive_max_pool,
    adaptive_max_pool_with_argmax,
    global_max_pool,
    global_min_pool,
    max_pool,
    max_pool_with_argmax,
    min_pool,
)
from poolnn._ops.fractional import fractional_max_pool, fractional_max_pool_with_argmax
from poolnn._ops.gem import global_gem_pool
from poolnn._ops.lengths import output_lengths
from poolnn._ops.median import median_pool
from poolnn._ops.norms import global_lp_pool, lp_pool
from poolnn._ops.segments import segment_avg_pool, segment_max_pool, segment_sum_pool
from poolnn._ops.sequences import global_first_pool, global_last_pool
from poolnn._ops.unpool import max_unpool

__version__ = "0.2.0"

__all__ = [
    "AdaptiveAvgPool",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BlurPool",
    "BlurPool1d",
    "BlurPool2d",
    "BlurPool3d",
    "FractionalMaxPool",
    "FractionalMaxPool1d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "GlobalAvgPool",
    "GlobalAvgPool1d",
    "GlobalAvgPool2d",
    "GlobalAvgPool3d",
    "GlobalFirstPool",
    "GlobalGeMPool",
    "GlobalGeMPool1d",
    "GlobalGeMPool2d",
    "GlobalGeMPool3d",
    "GlobalLastPool",
    "GlobalLpPool",
    "GlobalLpPool1d",
    "GlobalLpPool2d",
    "GlobalLpPool3d",
    "GlobalMaxPool",
    "GlobalMaxPool1d",
    "GlobalMaxPool2d",
    "GlobalMaxPool3d",
    "GlobalMinPool",
    "GlobalMinPool1d",
    "GlobalMinPool2d",
    "GlobalMinPool3d",
    "GlobalStdPool",
    "GlobalStdPool1d",
    "GlobalStdPool2d",
    "GlobalStdPool3d",
    "GlobalSumPool",
    "GlobalSumPool1d",
    "GlobalSumPool2d",
    "GlobalSumPool3d",
    "LpPool",
    "LpPool1d",
    "LpPool2d",
    "LpPool3d",
    "MaxPool",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxPoolWithArgmax",
    "MaxPoolWithArgmax1d",
    "MaxPoolWithArgmax2d",
    "MaxPoolWithArgmax3d",
    "MaxUnpool",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "MaxWithIndices",
    "MedianPool",
    "MedianPool1d",
    "MedianPool2d",
    "MedianPool3d",
    "MinPool",
    "MinPool1d",
    "MinPool2d",
    "MinPool3d",
    "MultiScaleRoIAlign",
    "RoIAlign",
    "RoIMaxPool",
    "SegmentAvgPool",
    "SegmentMaxPool",
    "SegmentSumPool",
    "SumPool",
    "SumPool1d",
    "SumPool2d",
    "SumPool3d",
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "adaptive_max_pool_with_argmax",
    "avg_pool",
    "blur_pool",
    "compat",
    "fractional_max_pool",
    "fractional_max_pool_with_argmax",
    "global_avg_pool",
    "global_first_pool",
    "global_gem_pool",
    "global_last_pool",
    "global_lp_pool",
    "global_max_pool",
    "global_min_pool",
    "global_std_pool",
    "global_sum_pool",
    "lp_pool",
    "max_pool",
    "max_pool_with_argmax",
    "max_unpool",
    "median_pool",
    "min_pool",
    "multiscale_roi_align",
    "output_lengths",
    "plot",
    "portable",
    "roi_align",
    "roi_max_pool",
    "segment_avg_pool",
    "segment_max_pool",
    "segment_sum_pool",
    "sum_pool",
]

# Pickles and `help()` should name the public path, which stays when private modules move.
for _public in map(globals().get, __all__):
    if callable(_public):
        _public.__module__ = __name__

# A function that the first release pickled, such as a model's `partial(max_pool, ...)`, names the
# private module that it was in.
for _former in ("", ".adaptive", ".global_", ".unpool", ".windowed"):
    _sys.modules[f"{__name__}._functions{_former}"] = _sys.modules[__name__]
