"""Every layer as an `nnx.Module`, under the same name and with the same options.

>>> from flax import nnx
>>> model = nnx.Sequential(poolnn.nnx.MaxPool2d(2), poolnn.nnx.GlobalAvgPool2d())
>>> model(jnp.ones((8, 28, 28, 16))).shape
(8, 16)
"""

from typing import TYPE_CHECKING

import poolnn
from poolnn._layers.interfaces.global_ import (
    GlobalAvgInterface,
    GlobalInterface,
    GlobalLogSumExpInterface,
    GlobalLpInterface,
    GlobalQuantileInterface,
    GlobalStdInterface,
    TopKInterface,
)
from poolnn._layers.interfaces.segments import (
    SegmentAvgInterface,
    SegmentInterface,
    SegmentLogSumExpInterface,
    SegmentStdInterface,
)
from poolnn._layers.interfaces.sized import AdaptiveInterface, UnpoolInterface
from poolnn._layers.interfaces.windowed import (
    ArgmaxInterface,
    AvgInterface,
    BlurInterface,
    LpInterface,
    QuantileInterface,
    Sequences,
    WindowInterface,
)
from poolnn._layers.nnx import NNXLayer
from poolnn._ops.boxes.interfaces import PyramidInterface, RoIAlignInterface, RoIMaxInterface
from poolnn._ops.fractional_nnx import DrawsSamples, LearnsExponent, LearnsOption
from poolnn._options.missing_names import missing_name_hint


class MaxPool(WindowInterface, NNXLayer):
    """Max pooling: `poolnn.MaxPool` for NNX."""


class MaxPool1d(MaxPool, Sequences):
    """Max pooling for input of shape `(*batch, length, channels)`."""


class MaxPool2d(MaxPool):
    """Max pooling for input of shape `(*batch, height, width, channels)`."""


class MaxPool3d(MaxPool):
    """Max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class MinPool(WindowInterface, NNXLayer):
    """Min pooling: `poolnn.MinPool` for NNX."""


class MinPool1d(MinPool, Sequences):
    """Min pooling for input of shape `(*batch, length, channels)`."""


class MinPool2d(MinPool):
    """Min pooling for input of shape `(*batch, height, width, channels)`."""


class MinPool3d(MinPool):
    """Min pooling for input of shape `(*batch, depth, height, width, channels)`."""


class SumPool(WindowInterface, NNXLayer):
    """Sum pooling: `poolnn.SumPool` for NNX."""


class SumPool1d(SumPool, Sequences):
    """Sum pooling for input of shape `(*batch, length, channels)`."""


class SumPool2d(SumPool):
    """Sum pooling for input of shape `(*batch, height, width, channels)`."""


class SumPool3d(SumPool):
    """Sum pooling for input of shape `(*batch, depth, height, width, channels)`."""


class MedianPool(WindowInterface, NNXLayer):
    """Median pooling: `poolnn.MedianPool` for NNX."""


class MedianPool1d(MedianPool, Sequences):
    """Median pooling for input of shape `(*batch, length, channels)`."""


class MedianPool2d(MedianPool):
    """Median pooling for input of shape `(*batch, height, width, channels)`."""


class MedianPool3d(MedianPool):
    """Median pooling for input of shape `(*batch, depth, height, width, channels)`."""


class QuantilePool(QuantileInterface, NNXLayer):
    """Quantile pooling: `poolnn.QuantilePool` for NNX."""


class QuantilePool1d(QuantilePool, Sequences):
    """Quantile pooling for input of shape `(*batch, length, channels)`."""


class QuantilePool2d(QuantilePool):
    """Quantile pooling for input of shape `(*batch, height, width, channels)`."""


class QuantilePool3d(QuantilePool):
    """Quantile pooling for input of shape `(*batch, depth, height, width, channels)`."""


class ModePool(WindowInterface, NNXLayer):
    """Mode pooling: `poolnn.ModePool` for NNX."""


class ModePool1d(ModePool, Sequences):
    """Mode pooling for input of shape `(*batch, length, channels)`."""


class ModePool2d(ModePool):
    """Mode pooling for input of shape `(*batch, height, width, channels)`."""


class ModePool3d(ModePool):
    """Mode pooling for input of shape `(*batch, depth, height, width, channels)`."""


class AvgPool(AvgInterface, NNXLayer):
    """Average pooling: `poolnn.AvgPool` for NNX."""


class AvgPool1d(AvgPool, Sequences):
    """Average pooling for input of shape `(*batch, length, channels)`."""


class AvgPool2d(AvgPool):
    """Average pooling for input of shape `(*batch, height, width, channels)`."""


class AvgPool3d(AvgPool):
    """Average pooling for input of shape `(*batch, depth, height, width, channels)`."""


class LpPool(LpInterface, NNXLayer):
    """Lp pooling: `poolnn.LpPool` for NNX."""


class LpPool1d(LpPool, Sequences):
    """Lp pooling for input of shape `(*batch, length, channels)`."""


class LpPool2d(LpPool):
    """Lp pooling for input of shape `(*batch, height, width, channels)`."""


class LpPool3d(LpPool):
    """Lp pooling for input of shape `(*batch, depth, height, width, channels)`."""


class MaxPoolWithArgmax(ArgmaxInterface, NNXLayer):
    """Max pooling with indices: `poolnn.MaxPoolWithArgmax` for NNX."""


class MaxPoolWithArgmax1d(MaxPoolWithArgmax, Sequences):
    """Max pooling with indices for input of shape `(*batch, length, channels)`."""


class MaxPoolWithArgmax2d(MaxPoolWithArgmax):
    """Max pooling with indices for input of shape `(*batch, height, width, channels)`."""


class MaxPoolWithArgmax3d(MaxPoolWithArgmax):
    """Max pooling with indices for input of shape `(*batch, depth, height, width, channels)`."""


class BlurPool(BlurInterface, NNXLayer):
    """Blur pooling: `poolnn.BlurPool` for NNX."""


class BlurPool1d(BlurPool, Sequences):
    """Blur pooling for input of shape `(*batch, length, channels)`."""


class BlurPool2d(BlurPool):
    """Blur pooling for input of shape `(*batch, height, width, channels)`."""


class BlurPool3d(BlurPool):
    """Blur pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalMaxPool(GlobalInterface, NNXLayer):
    """Global max pooling: `poolnn.GlobalMaxPool` for NNX."""


class GlobalMaxPool1d(GlobalMaxPool):
    """Global max pooling for input of shape `(*batch, length, channels)`."""


class GlobalMaxPool2d(GlobalMaxPool):
    """Global max pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalMaxPool3d(GlobalMaxPool):
    """Global max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalMinPool(GlobalInterface, NNXLayer):
    """Global min pooling: `poolnn.GlobalMinPool` for NNX."""


class GlobalMinPool1d(GlobalMinPool):
    """Global min pooling for input of shape `(*batch, length, channels)`."""


class GlobalMinPool2d(GlobalMinPool):
    """Global min pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalMinPool3d(GlobalMinPool):
    """Global min pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalSumPool(GlobalInterface, NNXLayer):
    """Global sum pooling: `poolnn.GlobalSumPool` for NNX."""


class GlobalSumPool1d(GlobalSumPool):
    """Global sum pooling for input of shape `(*batch, length, channels)`."""


class GlobalSumPool2d(GlobalSumPool):
    """Global sum pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalSumPool3d(GlobalSumPool):
    """Global sum pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalAvgPool(GlobalAvgInterface, NNXLayer):
    """Global average pooling: `poolnn.GlobalAvgPool` for NNX."""


class GlobalAvgPool1d(GlobalAvgPool):
    """Global average pooling for input of shape `(*batch, length, channels)`."""


class GlobalAvgPool2d(GlobalAvgPool):
    """Global average pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalAvgPool3d(GlobalAvgPool):
    """Global average pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalLpPool(GlobalLpInterface, NNXLayer):
    """Global Lp pooling: `poolnn.GlobalLpPool` for NNX."""


class GlobalLpPool1d(GlobalLpPool):
    """Global Lp pooling for input of shape `(*batch, length, channels)`."""


class GlobalLpPool2d(GlobalLpPool):
    """Global Lp pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalLpPool3d(GlobalLpPool):
    """Global Lp pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalStdPool(GlobalStdInterface, NNXLayer):
    """Standard deviation pooling: `poolnn.GlobalStdPool` for NNX."""


class GlobalStdPool1d(GlobalStdPool):
    """Standard deviation pooling for input of shape `(*batch, length, channels)`."""


class GlobalStdPool2d(GlobalStdPool):
    """Standard deviation pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalStdPool3d(GlobalStdPool):
    """Standard deviation pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalFirstPool(GlobalInterface, NNXLayer):
    """The first element that the mask keeps: `poolnn.GlobalFirstPool` for NNX."""


class GlobalLastPool(GlobalInterface, NNXLayer):
    """The last element that the mask keeps: `poolnn.GlobalLastPool` for NNX."""


class GlobalGeMPool(LearnsExponent):
    """Generalized mean (GeM) pooling: `poolnn.GlobalGeMPool` for NNX.

    With `learn_p=True`, its attribute `p` is an `nnx.Param`, which may be set to another one.

    >>> pool = poolnn.nnx.GlobalGeMPool2d(learn_p=True)
    >>> pool(jnp.ones((8, 7, 7, 32))).shape, pool.p[...].shape
    ((8, 32), ())
    """


class GlobalGeMPool1d(GlobalGeMPool):
    """GeM pooling for input of shape `(*batch, length, channels)`."""


class GlobalGeMPool2d(GlobalGeMPool):
    """GeM pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalGeMPool3d(GlobalGeMPool):
    """GeM pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalLogSumExpPool(GlobalLogSumExpInterface, LearnsOption):
    """Log-sum-exp pooling: `poolnn.GlobalLogSumExpPool` for NNX.

    With `learn_temperature=True`, its attribute `temperature` is an `nnx.Param`.

    >>> pool = poolnn.nnx.GlobalLogSumExpPool2d(learn_temperature=True)
    >>> pool(jnp.ones((8, 7, 7, 32))).shape, pool.temperature[...].shape
    ((8, 32), ())
    """


class GlobalLogSumExpPool1d(GlobalLogSumExpPool):
    """Log-sum-exp pooling for input of shape `(*batch, length, channels)`."""


class GlobalLogSumExpPool2d(GlobalLogSumExpPool):
    """Log-sum-exp pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalLogSumExpPool3d(GlobalLogSumExpPool):
    """Log-sum-exp pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalQuantilePool(GlobalQuantileInterface, NNXLayer):
    """Global quantile pooling: `poolnn.GlobalQuantilePool` for NNX."""


class GlobalQuantilePool1d(GlobalQuantilePool):
    """Global quantile pooling for input of shape `(*batch, length, channels)`."""


class GlobalQuantilePool2d(GlobalQuantilePool):
    """Global quantile pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalQuantilePool3d(GlobalQuantilePool):
    """Global quantile pooling for input of shape `(*batch, depth, height, width, channels)`."""


class GlobalTopKPool(TopKInterface, NNXLayer):
    """Top-k pooling: `poolnn.GlobalTopKPool` for NNX."""


class GlobalTopKPool1d(GlobalTopKPool):
    """Top-k pooling for input of shape `(*batch, length, channels)`."""


class GlobalTopKPool2d(GlobalTopKPool):
    """Top-k pooling for input of shape `(*batch, height, width, channels)`."""


class GlobalTopKPool3d(GlobalTopKPool):
    """Top-k pooling for input of shape `(*batch, depth, height, width, channels)`."""


class AdaptiveMaxPool(AdaptiveInterface, NNXLayer):
    """Adaptive max pooling: `poolnn.AdaptiveMaxPool` for NNX."""


class AdaptiveMaxPool1d(AdaptiveMaxPool):
    """Adaptive max pooling for input of shape `(*batch, length, channels)`."""


class AdaptiveMaxPool2d(AdaptiveMaxPool):
    """Adaptive max pooling for input of shape `(*batch, height, width, channels)`."""


class AdaptiveMaxPool3d(AdaptiveMaxPool):
    """Adaptive max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class AdaptiveAvgPool(AdaptiveInterface, NNXLayer):
    """Adaptive average pooling: `poolnn.AdaptiveAvgPool` for NNX."""


class AdaptiveAvgPool1d(AdaptiveAvgPool):
    """Adaptive average pooling for input of shape `(*batch, length, channels)`."""


class AdaptiveAvgPool2d(AdaptiveAvgPool):
    """Adaptive average pooling for input of shape `(*batch, height, width, channels)`."""


class AdaptiveAvgPool3d(AdaptiveAvgPool):
    """Adaptive average pooling for input of shape `(*batch, depth, height, width, channels)`."""


class FractionalMaxPool(DrawsSamples):
    """Fractional max pooling: `poolnn.FractionalMaxPool` for NNX.

    Called without `key` or `samples`, it draws from the stream "pooling" of its `rngs`, as
    `nnx.Dropout` draws from its own. After `model.eval()` it uses `samples=0.5`.

    >>> from flax import nnx
    >>> pool = poolnn.nnx.FractionalMaxPool2d(2, 9, rngs=nnx.Rngs(pooling=0))
    >>> pool(jnp.ones((8, 12, 12, 16))).shape
    (8, 9, 9, 16)
    """


class FractionalMaxPool1d(FractionalMaxPool):
    """Fractional max pooling for input of shape `(*batch, length, channels)`."""


class FractionalMaxPool2d(FractionalMaxPool):
    """Fractional max pooling for input of shape `(*batch, height, width, channels)`."""


class FractionalMaxPool3d(FractionalMaxPool):
    """Fractional max pooling for input of shape `(*batch, depth, height, width, channels)`."""


class SegmentAvgPool(SegmentAvgInterface, NNXLayer):
    """The average of each segment: `poolnn.SegmentAvgPool` for NNX."""


class SegmentStdPool(SegmentStdInterface, NNXLayer):
    """The standard deviation of each segment: `poolnn.SegmentStdPool` for NNX."""


class SegmentMaxPool(SegmentInterface, NNXLayer):
    """The maximum of each segment: `poolnn.SegmentMaxPool` for NNX."""


class SegmentMinPool(SegmentInterface, NNXLayer):
    """The minimum of each segment: `poolnn.SegmentMinPool` for NNX."""


class SegmentSumPool(SegmentInterface, NNXLayer):
    """The sum of each segment: `poolnn.SegmentSumPool` for NNX."""


class SegmentFirstPool(SegmentInterface, NNXLayer):
    """The first element of each segment: `poolnn.SegmentFirstPool` for NNX."""


class SegmentLastPool(SegmentInterface, NNXLayer):
    """The last element of each segment: `poolnn.SegmentLastPool` for NNX."""


class SegmentLogSumExpPool(SegmentLogSumExpInterface, LearnsOption):
    """The log-sum-exp of each segment: `poolnn.SegmentLogSumExpPool` for NNX.

    With `learn_temperature=True`, its attribute `temperature` is an `nnx.Param`.

    >>> pool = poolnn.nnx.SegmentLogSumExpPool(2, learn_temperature=True)
    >>> pool(jnp.ones((3, 16)), jnp.array([0, 1, 1])).shape, pool.temperature[...].shape
    ((2, 16), ())
    """


class MaxUnpool(UnpoolInterface, NNXLayer):
    """Max unpooling: `poolnn.MaxUnpool` for NNX."""


class MaxUnpool1d(MaxUnpool):
    """Max unpooling for input of shape `(*batch, length, channels)`."""


class MaxUnpool2d(MaxUnpool):
    """Max unpooling for input of shape `(*batch, height, width, channels)`."""


class MaxUnpool3d(MaxUnpool):
    """Max unpooling for input of shape `(*batch, depth, height, width, channels)`."""


class RoIAlign(RoIAlignInterface, NNXLayer):
    """Each box, resampled to a fixed size: `poolnn.RoIAlign` for NNX."""


class MultiScaleRoIAlign(PyramidInterface, NNXLayer):
    """Each box, resampled from its level of a pyramid: `poolnn.MultiScaleRoIAlign` for NNX."""


class RoIMaxPool(RoIMaxInterface, NNXLayer):
    """The maxima of each box's bins: `poolnn.RoIMaxPool` for NNX."""


if not TYPE_CHECKING:  # A type checker takes every class that is defined here as public.
    __all__ = [name for name in poolnn.__all__ if name in globals()]

    def __getattr__(name: str) -> object:
        hint = missing_name_hint(name, poolnn.__all__, in_nnx=True)
        raise AttributeError(f"module 'poolnn.nnx' has no attribute {name!r}{hint}")
