"""One row for each public op. `tests/every_op/` derives from it the tests that each one owes.

A row gives the function, its layers, the reduction of its NumPy reference, the dtype of its result
for int8, and what it takes. `calls.Op` explains the rest.
"""

import math
from functools import partial

from tests.support import op_references as references
from tests.support.calls import Op, Takes
from tests.support.families import (
    LOGITS,
    SHARED_MASK,
    USUAL,
    WEIGHTS,
    WITH_COMPLEX,
    adaptive,
    angles,
    box,
    crowded,
    for_each_image,
    fractional,
    in_own_blocks,
    segment,
    whole,
    window,
)

_LONG = 2, 210, 2
_ALIGN = {"angles": angles, "sampling_ratio": 2, "aligned": False, "box_gradient": True}
_SPANS = {"shape": (2, 19, 8), "boxes": for_each_image([(1.3, 17.9), (math.nan, 4)])}
_SPANS |= {"output_size": (3,), "sampling_ratio": 2}
_CUBES = {"shape": (2, 3, 4, 5, 8), "boxes": for_each_image([(0.7, 1.2, -0.4, 4.6, 3.3, 2.1)])}
_CUBES |= {"output_size": (2, 1, 2), "sampling_ratio": 1}
_SMOOTH = {"temperature": 0.7, "average": True}
_RANK = {"q": 0.6, "method": "midpoint"}
_BY_SAMPLE = {"index_mode": "sample"}

OPS = [
    window(
        "max_pool",
        "MaxPool*",
        "max",
        "int8",
        forms={
            "zeros": {
                "shape": (2, 24, 8),
                "kernel_size": 19,
                "stride": 1,
                "pad_mode": "causal",
                "border": "zeros",
            }
        },
    ),
    window(
        "min_pool",
        "MinPool*",
        "min",
        "int8",
        forms={"as on a TPU": {"implementation": "reduce_window"}},
    ),
    window(
        "max_pool_with_argmax",
        "MaxPoolWithArgmax*",
        "argmax",
        "int8",
        unusual={"index_mode": "window"},
    ),
    window("sum_pool", "SumPool*", "sum", "int32", WITH_COMPLEX),
    window(
        "avg_pool",
        "AvgPool*",
        "avg",
        "float32",
        WITH_COMPLEX,
        unusual={"divisor": 5},
        forms={"counted padding": {"count_include_pad": True, **SHARED_MASK}},
    ),
    window("lp_pool", "LpPool*", "lp", "float32", unusual={"p": 3}),
    window(
        "std_pool",
        "StdPool*",
        "std",
        "float32",
        unusual={"correction": 1},
        forms={"as on a TPU": {"implementation": "reduce_window", "border": "zeros"}},
    ),
    window(
        "sliding_windows",
        None,
        "windows",
        "int8",
        Takes.AXES | Takes.COMPLEX,
        unusual={"fill_value": -3},
        forms={"gathered": {"kernel_size": (2, 3), "dilation": (1, 30), "fill_value": 2}},
    ),
    window(
        "median_pool",
        "MedianPool*",
        "median",
        "int8",
        forms={"gathered": {"kernel_size": (1, 3), "dilation": 30, "border": "wrap"}},
    ),
    window(
        "quantile_pool",
        "QuantilePool*",
        "quantile",
        "float32",
        usual={"q": 0.3},
        unusual=_RANK,
        forms={"long": {"shape": _LONG, "kernel_size": 70, "stride": 1}},
    ),
    window(
        "mode_pool",
        "ModePool*",
        "mode",
        "int8",
        forms={"gathered": {"kernel_size": (5, 6), "stride": 3}},
    ),
    Op(
        "blur_pool",
        "BlurPool*",
        partial(references.blurred, "blur"),
        "float32",
        Takes.AXES | Takes.COMPLEX,
        usual={},
        unusual={"kernel_size": (4, 2), "stride": 3, "padding": 1, "border": "edge"},
    ),
    Op(
        "max_unpool",
        "MaxUnpool*",
        partial(references.unpooled, "unpool"),
        "int8",
        Takes.AXES | Takes.COMPLEX,
        usual={"indices": in_own_blocks, "output_size": (10, 8)},
        unusual={"indices": crowded, "output_size": (3, 4), "duplicates": "add"},
        forms={"by sample": {"indices": crowded, "output_size": (3, 4), **_BY_SAMPLE}},
    ),
    adaptive("adaptive_avg_pool", "AdaptiveAvgPool*", "avg", "float32", WITH_COMPLEX),
    adaptive("adaptive_max_pool", "AdaptiveMaxPool*", "max", "int8", with_lengths=SHARED_MASK),
    adaptive("adaptive_max_pool_with_argmax", None, "argmax", "int8", with_lengths=_BY_SAMPLE),
    fractional("fractional_max_pool", "FractionalMaxPool*", "max"),
    fractional("fractional_max_pool_with_argmax", None, "argmax", forms={"by sample": _BY_SAMPLE}),
    whole("global_max_pool", "GlobalMaxPool*", "max", "int8"),
    whole("global_min_pool", "GlobalMinPool*", "min", "int8"),
    whole("global_sum_pool", "GlobalSumPool*", "sum", "int32", WITH_COMPLEX),
    whole(
        "global_avg_pool",
        "GlobalAvgPool*",
        "avg",
        "float32",
        WITH_COMPLEX,
        WEIGHTS,
        forms={"attention": LOGITS | SHARED_MASK},
    ),
    whole(
        "global_std_pool",
        "GlobalStdPool*",
        "std",
        "float32",
        unusual={"correction": 1},
        forms={"weighted": WEIGHTS, "attention": LOGITS},
    ),
    whole("global_lp_pool", "GlobalLpPool*", "lp", "float32", unusual={"p": 3}),
    whole("global_gem_pool", "GlobalGeMPool*", "gem", "float32", unusual={"p": 2.5, "eps": 0.25}),
    whole("global_logsumexp_pool", "GlobalLogSumExpPool*", "logsumexp", "float32", unusual=_SMOOTH),
    whole("global_first_pool", "GlobalFirstPool", "first", "int8", WITH_COMPLEX),
    whole("global_last_pool", "GlobalLastPool", "last", "int8", WITH_COMPLEX),
    whole(
        "global_quantile_pool",
        "GlobalQuantilePool*",
        "quantile",
        "float32",
        unusual=_RANK,
        forms={"long": {"shape": _LONG, "q": 0.3, **SHARED_MASK}},
    ),
    Op(
        "global_top_k_pool",
        "GlobalTopKPool*",
        partial(references.top_k, "top"),
        "int8",
        USUAL,
        usual={"k": 3},
        unusual={"order": "value"},
        forms={"long": {"shape": _LONG, **SHARED_MASK}},
    ),
    Op(
        "global_top_k_pool_with_indices",
        None,
        partial(references.top_k, "indices"),
        "int8",
        USUAL,
        usual={"k": 3},
        unusual={"order": "value"},
    ),
    segment("segment_quantile_pool", "SegmentQuantilePool", "quantile", "float32", unusual=_RANK),
    segment("segment_max_pool", "SegmentMaxPool", "max", "int8"),
    segment("segment_min_pool", "SegmentMinPool", "min", "int8"),
    segment("segment_max_pool_with_argmax", None, "argmax", "int8"),
    segment("segment_sum_pool", "SegmentSumPool", "sum", "int32", WITH_COMPLEX),
    segment(
        "segment_avg_pool",
        "SegmentAvgPool",
        "avg",
        "float32",
        WITH_COMPLEX,
        WEIGHTS,
        forms={"attention": {"shape": (2, 19, 8), **LOGITS}},
    ),
    segment(
        "segment_std_pool",
        "SegmentStdPool",
        "std",
        "float32",
        unusual={"correction": 1},
        forms={"weighted": WEIGHTS, "attention": LOGITS | SHARED_MASK},
    ),
    segment(
        "segment_logsumexp_pool", "SegmentLogSumExpPool", "logsumexp", "float32", unusual=_SMOOTH
    ),
    segment("segment_first_pool", "SegmentFirstPool", "first", "int8", WITH_COMPLEX),
    segment("segment_last_pool", "SegmentLastPool", "last", "int8", WITH_COMPLEX),
    box(
        "roi_align",
        "RoIAlign",
        "align",
        "float32",
        unusual={"spatial_scale": 0.5, **_ALIGN},
        forms={"sequence": _SPANS, "volume": _CUBES},
    ),
    box("roi_max_pool", "RoIMaxPool", "max", "int8", unusual={"spatial_scale": 0.5}),
    box(
        "multiscale_roi_align",
        "MultiScaleRoIAlign",
        "align",
        "float32",
        usual={"spatial_scales": (1, 0.5), "canonical_size": 7, "canonical_level": 1},
        unusual=_ALIGN,
        first_argument=lambda x: [x, x[..., ::2, ::2, :]],
    ),
]

CALLS = {call.name: call for op in OPS for call in (op.usual_call, op.unusual_call, *op.form_calls)}
