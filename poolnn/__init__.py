"""Pooling layers and functions for JAX and Flax."""

import importlib as _importlib
import inspect as _inspect
import typing as _typing

from poolnn import _stored_names as _stored_names, compat as compat, plot as plot
from poolnn._layers.adaptive import (
    AdaptiveAvgPool as AdaptiveAvgPool,
    AdaptiveAvgPool1d as AdaptiveAvgPool1d,
    AdaptiveAvgPool2d as AdaptiveAvgPool2d,
    AdaptiveAvgPool3d as AdaptiveAvgPool3d,
    AdaptiveMaxPool as AdaptiveMaxPool,
    AdaptiveMaxPool1d as AdaptiveMaxPool1d,
    AdaptiveMaxPool2d as AdaptiveMaxPool2d,
    AdaptiveMaxPool3d as AdaptiveMaxPool3d,
)
from poolnn._layers.blur import (
    BlurPool as BlurPool,
    BlurPool1d as BlurPool1d,
    BlurPool2d as BlurPool2d,
    BlurPool3d as BlurPool3d,
)
from poolnn._layers.fractional import (
    FractionalMaxPool as FractionalMaxPool,
    FractionalMaxPool1d as FractionalMaxPool1d,
    FractionalMaxPool2d as FractionalMaxPool2d,
    FractionalMaxPool3d as FractionalMaxPool3d,
)
from poolnn._layers.gem import (
    GlobalGeMPool as GlobalGeMPool,
    GlobalGeMPool1d as GlobalGeMPool1d,
    GlobalGeMPool2d as GlobalGeMPool2d,
    GlobalGeMPool3d as GlobalGeMPool3d,
)
from poolnn._layers.global_ import (
    GlobalAvgPool as GlobalAvgPool,
    GlobalAvgPool1d as GlobalAvgPool1d,
    GlobalAvgPool2d as GlobalAvgPool2d,
    GlobalAvgPool3d as GlobalAvgPool3d,
    GlobalFirstPool as GlobalFirstPool,
    GlobalLastPool as GlobalLastPool,
    GlobalLpPool as GlobalLpPool,
    GlobalLpPool1d as GlobalLpPool1d,
    GlobalLpPool2d as GlobalLpPool2d,
    GlobalLpPool3d as GlobalLpPool3d,
    GlobalMaxPool as GlobalMaxPool,
    GlobalMaxPool1d as GlobalMaxPool1d,
    GlobalMaxPool2d as GlobalMaxPool2d,
    GlobalMaxPool3d as GlobalMaxPool3d,
    GlobalMinPool as GlobalMinPool,
    GlobalMinPool1d as GlobalMinPool1d,
    GlobalMinPool2d as GlobalMinPool2d,
    GlobalMinPool3d as GlobalMinPool3d,
    GlobalStdPool as GlobalStdPool,
    GlobalStdPool1d as GlobalStdPool1d,
    GlobalStdPool2d as GlobalStdPool2d,
    GlobalStdPool3d as GlobalStdPool3d,
    GlobalSumPool as GlobalSumPool,
    GlobalSumPool1d as GlobalSumPool1d,
    GlobalSumPool2d as GlobalSumPool2d,
    GlobalSumPool3d as GlobalSumPool3d,
)
from poolnn._layers.logsumexp import (
    GlobalLogSumExpPool as GlobalLogSumExpPool,
    GlobalLogSumExpPool1d as GlobalLogSumExpPool1d,
    GlobalLogSumExpPool2d as GlobalLogSumExpPool2d,
    GlobalLogSumExpPool3d as GlobalLogSumExpPool3d,
    SegmentLogSumExpPool as SegmentLogSumExpPool,
)
from poolnn._layers.order import (
    GlobalQuantilePool as GlobalQuantilePool,
    GlobalQuantilePool1d as GlobalQuantilePool1d,
    GlobalQuantilePool2d as GlobalQuantilePool2d,
    GlobalQuantilePool3d as GlobalQuantilePool3d,
    GlobalTopKPool as GlobalTopKPool,
    GlobalTopKPool1d as GlobalTopKPool1d,
    GlobalTopKPool2d as GlobalTopKPool2d,
    GlobalTopKPool3d as GlobalTopKPool3d,
    MedianPool as MedianPool,
    MedianPool1d as MedianPool1d,
    MedianPool2d as MedianPool2d,
    MedianPool3d as MedianPool3d,
    ModePool as ModePool,
    ModePool1d as ModePool1d,
    ModePool2d as ModePool2d,
    ModePool3d as ModePool3d,
    QuantilePool as QuantilePool,
    QuantilePool1d as QuantilePool1d,
    QuantilePool2d as QuantilePool2d,
    QuantilePool3d as QuantilePool3d,
)
from poolnn._layers.segments import (
    SegmentAvgPool as SegmentAvgPool,
    SegmentFirstPool as SegmentFirstPool,
    SegmentLastPool as SegmentLastPool,
    SegmentMaxPool as SegmentMaxPool,
    SegmentMinPool as SegmentMinPool,
    SegmentStdPool as SegmentStdPool,
    SegmentSumPool as SegmentSumPool,
)
from poolnn._layers.unpool import (
    MaxUnpool as MaxUnpool,
    MaxUnpool1d as MaxUnpool1d,
    MaxUnpool2d as MaxUnpool2d,
    MaxUnpool3d as MaxUnpool3d,
)
from poolnn._layers.windowed import (
    AvgPool as AvgPool,
    AvgPool1d as AvgPool1d,
    AvgPool2d as AvgPool2d,
    AvgPool3d as AvgPool3d,
    LpPool as LpPool,
    LpPool1d as LpPool1d,
    LpPool2d as LpPool2d,
    LpPool3d as LpPool3d,
    MaxPool as MaxPool,
    MaxPool1d as MaxPool1d,
    MaxPool2d as MaxPool2d,
    MaxPool3d as MaxPool3d,
    MaxPoolWithArgmax as MaxPoolWithArgmax,
    MaxPoolWithArgmax1d as MaxPoolWithArgmax1d,
    MaxPoolWithArgmax2d as MaxPoolWithArgmax2d,
    MaxPoolWithArgmax3d as MaxPoolWithArgmax3d,
    MinPool as MinPool,
    MinPool1d as MinPool1d,
    MinPool2d as MinPool2d,
    MinPool3d as MinPool3d,
    SumPool as SumPool,
    SumPool1d as SumPool1d,
    SumPool2d as SumPool2d,
    SumPool3d as SumPool3d,
)
from poolnn._ops.average import (
    adaptive_avg_pool as adaptive_avg_pool,
    avg_pool as avg_pool,
    global_avg_pool as global_avg_pool,
    segment_avg_pool as segment_avg_pool,
)
from poolnn._ops.blur import blur_pool as blur_pool
from poolnn._ops.boxes.api import (
    multiscale_roi_align as multiscale_roi_align,
    roi_align as roi_align,
    roi_max_pool as roi_max_pool,
)
from poolnn._ops.boxes.layers import (
    MultiScaleRoIAlign as MultiScaleRoIAlign,
    RoIAlign as RoIAlign,
    RoIMaxPool as RoIMaxPool,
)
from poolnn._ops.deviation import (
    global_std_pool as global_std_pool,
    segment_std_pool as segment_std_pool,
)
from poolnn._ops.first_last import (
    global_first_pool as global_first_pool,
    global_last_pool as global_last_pool,
    segment_first_pool as segment_first_pool,
    segment_last_pool as segment_last_pool,
)
from poolnn._ops.fractional import (
    fractional_max_pool as fractional_max_pool,
    fractional_max_pool_with_argmax as fractional_max_pool_with_argmax,
)
from poolnn._ops.gem import global_gem_pool as global_gem_pool
from poolnn._ops.lengths.api import output_lengths as output_lengths
from poolnn._ops.logsumexp import (
    global_logsumexp_pool as global_logsumexp_pool,
    segment_logsumexp_pool as segment_logsumexp_pool,
)
from poolnn._ops.lp.api import global_lp_pool as global_lp_pool, lp_pool as lp_pool
from poolnn._ops.max.api import (
    adaptive_max_pool as adaptive_max_pool,
    global_max_pool as global_max_pool,
    global_min_pool as global_min_pool,
    max_pool as max_pool,
    min_pool as min_pool,
    segment_max_pool as segment_max_pool,
    segment_min_pool as segment_min_pool,
)
from poolnn._ops.max.with_argmax import (
    MaxWithIndices as MaxWithIndices,
    adaptive_max_pool_with_argmax as adaptive_max_pool_with_argmax,
    max_pool_with_argmax as max_pool_with_argmax,
    segment_max_pool_with_argmax as segment_max_pool_with_argmax,
)
from poolnn._ops.order.mode import mode_pool as mode_pool
from poolnn._ops.order.quantile import (
    global_quantile_pool as global_quantile_pool,
    median_pool as median_pool,
    quantile_pool as quantile_pool,
)
from poolnn._ops.order.top_k import global_top_k_pool as global_top_k_pool
from poolnn._ops.sum.api import (
    global_sum_pool as global_sum_pool,
    segment_sum_pool as segment_sum_pool,
    sum_pool as sum_pool,
)
from poolnn._ops.unpool.api import max_unpool as max_unpool
from poolnn._options.missing_names import missing_name_hint as _missing_name_hint
from poolnn._xla.portable import portable as portable

__version__ = "0.3.0"

if _typing.TYPE_CHECKING:  # A type checker finds the public names by the `as` of each import.
    from poolnn import nnx as nnx
else:
    __all__ = [name for name in dir() if not name.startswith("_")]

    # Pickles should name the public path, which stays when private modules move. A class keeps its
    # own module, where `inspect.getsource` looks for it, and pickles as a `PublicClass` instead.
    for _public in filter(_inspect.isfunction, map(globals().get, __all__)):
        _public.__module__ = __name__

    def __getattr__(name: str) -> object:
        """Import `poolnn.nnx` on first use, so that other programs do not wait for `flax.nnx`."""
        if name == "nnx":
            return _importlib.import_module("poolnn.nnx")
        hint = _missing_name_hint(name, __all__)
        raise AttributeError(f"module 'poolnn' has no attribute {name!r}{hint}")
