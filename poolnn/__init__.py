"""Pooling layers and functions for JAX and Flax."""

# Editors and type checkers read `__init__.pyi`. After a change here, run `make stubs`.

import importlib as _importlib
import inspect as _inspect

from poolnn import _stored_names, compat, plot
from poolnn._ops.average import (
    AdaptiveAvgPool,
    AvgPool,
    GlobalAvgPool,
    SegmentAvgPool,
    adaptive_avg_pool,
    avg_pool,
    global_avg_pool,
    segment_avg_pool,
)
from poolnn._ops.blur import BlurPool, blur_pool
from poolnn._ops.boxes.api import (
    MultiScaleRoIAlign,
    RoIAlign,
    RoIMaxPool,
    multiscale_roi_align,
    roi_align,
    roi_max_pool,
)
from poolnn._ops.deviation import GlobalStdPool, SegmentStdPool, global_std_pool, segment_std_pool
from poolnn._ops.first_last import (
    GlobalFirstPool,
    GlobalLastPool,
    SegmentFirstPool,
    SegmentLastPool,
    global_first_pool,
    global_last_pool,
    segment_first_pool,
    segment_last_pool,
)
from poolnn._ops.fractional import (
    FractionalMaxPool,
    fractional_max_pool,
    fractional_max_pool_with_argmax,
)
from poolnn._ops.gem import GlobalGeMPool, global_gem_pool
from poolnn._ops.lengths.api import output_lengths
from poolnn._ops.logsumexp import (
    GlobalLogSumExpPool,
    SegmentLogSumExpPool,
    global_logsumexp_pool,
    segment_logsumexp_pool,
)
from poolnn._ops.lp.api import GlobalLpPool, LpPool, global_lp_pool, lp_pool
from poolnn._ops.max.api import (
    AdaptiveMaxPool,
    GlobalMaxPool,
    GlobalMinPool,
    MaxPool,
    MinPool,
    SegmentMaxPool,
    SegmentMinPool,
    adaptive_max_pool,
    global_max_pool,
    global_min_pool,
    max_pool,
    min_pool,
    segment_max_pool,
    segment_min_pool,
)
from poolnn._ops.max.with_argmax import (
    MaxPoolWithArgmax,
    MaxWithIndices,
    adaptive_max_pool_with_argmax,
    max_pool_with_argmax,
    segment_max_pool_with_argmax,
)
from poolnn._ops.order.mode import ModePool, mode_pool
from poolnn._ops.order.quantile import (
    GlobalQuantilePool,
    MedianPool,
    QuantilePool,
    global_quantile_pool,
    median_pool,
    quantile_pool,
)
from poolnn._ops.order.top_k import GlobalTopKPool, global_top_k_pool
from poolnn._ops.sum.api import (
    GlobalSumPool,
    SegmentSumPool,
    SumPool,
    global_sum_pool,
    segment_sum_pool,
    sum_pool,
)
from poolnn._ops.unpool.api import MaxUnpool, max_unpool
from poolnn._options.missing_names import missing_name_hint as _missing_name_hint
from poolnn._ranks import *
from poolnn._xla.portable import portable

__version__ = "0.3.0"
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
