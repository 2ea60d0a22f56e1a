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
from poolnn._layers.global_ import (
    GlobalAvgPool,
    GlobalAvgPool1d,
    GlobalAvgPool2d,
    GlobalAvgPool3d,
    GlobalMaxPool,
    GlobalMaxPool1d,
    GlobalMaxPool2d,
    GlobalMaxPool3d,
)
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
)
from poolnn._lowering.portability import portable
from poolnn._ops.averages import adaptive_avg_pool, avg_pool, global_avg_pool, sum_pool
from poolnn._ops.extrema import (
    MaxWithIndices,
    adaptive_max_pool,
    adaptive_max_pool_with_argmax,
    global_max_pool,
    max_pool,
    max_pool_with_argmax,
    min_pool,
)
from poolnn._ops.lengths import output_lengths
from poolnn._ops.norms import global_lp_pool, lp_pool
from poolnn._ops.unpool import max_unpool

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
    "GlobalAvgPool",
    "GlobalAvgPool1d",
    "GlobalAvgPool2d",
    "GlobalAvgPool3d",
    "GlobalMaxPool",
    "GlobalMaxPool1d",
    "GlobalMaxPool2d",
    "GlobalMaxPool3d",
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
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "adaptive_max_pool_with_argmax",
    "avg_pool",
    "compat",
    "global_avg_pool",
    "global_lp_pool",
    "global_max_pool",
    "lp_pool",
    "max_pool",
    "max_pool_with_argmax",
    "max_unpool",
    "min_pool",
    "output_lengths",
    "plot",
    "portable",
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
