"""The interfaces of the layers that pool by segment ids."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.interfaces.base import PoolingInterface
from poolnn._options.check import Int, Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.spellings import DataFormat


@dataclass(init=False, eq=False, repr=False)
class SegmentOptions(PoolingInterface):
    """The options of every pooling by segment ids."""

    num_segments: Int

    @explains_keywords
    def __init__(
        self,
        num_segments: Int,
        *,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            num_segments: The number of segments, as a static int. An empty segment gives 0.
            data_format: The layout of the input: None or "channels_last", "channels_first", or a
                spelling in letters, such as "NCL" or "NHWC". Each of them also accepts a single
                example.
            spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If
                nothing else gives it, it is 1, and ids that may be such a map are refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no
                channel axis.
        """
        self._set_options(locals())


class SegmentInterface(SegmentOptions):
    """A pooling by segment ids that takes no further array but a mask."""

    @explains_keywords
    def __call__(
        self,
        x: ArrayLike,
        segment_ids: ArrayLike,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format`
                or `axis` says otherwise. It needs no batch axis.
            segment_ids: The segment of each element, as integers in any order. It has the shape of
                `x`, with or without the channel axis. An id out of range, such as -1, belongs to no
                segment.
            mask: Booleans or integers that are True, or above 0, for the elements that count. It
                has the shape of `x`, with or without the channel axis, and any size may be 1. An
                output for which no element counts is 0.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        return self._for_call()(x, mask, segment_ids=segment_ids)


class SegmentAvgInterface(SegmentOptions):
    """An average by segment, which also takes weights or logits."""

    @explains_keywords
    def __call__(
        self,
        x: ArrayLike,
        segment_ids: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        logits: ArrayLike | None = None,
    ) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, length, channels)` unless `spatial_dims`, `data_format`
                or `axis` says otherwise. It needs no batch axis.
            segment_ids: The segment of each element, as integers in any order. It has the shape of
                `x`, with or without the channel axis. An id out of range, such as -1, belongs to no
                segment.
            mask: Booleans or integers that are True, or above 0, for the elements that count. It
                has the shape of `x`, with or without the channel axis, and any size may be 1. An
                output for which no element counts is 0.
            weights: The weight of each element, in any shape that a mask may have. In an average
                weights may be negative, but a negative weight makes a standard deviation NaN.
            logits: Attention scores in place of `weights`, in any shape that a mask may have. The
                weights are then their softmax over the elements that count. An element whose score
                is `-inf` does not count.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        return self._build()(x, mask, segment_ids=segment_ids, weights=weights, logits=logits)


@dataclass(init=False, eq=False, repr=False)
class SegmentStdInterface(SegmentAvgInterface):
    """A standard deviation by segment, which is called as an average is."""

    _: KW_ONLY
    correction: float = 0

    @explains_keywords
    def __init__(
        self,
        num_segments: Int,
        *,
        correction: float = 0,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            num_segments: The number of segments, as a static int. An empty segment gives 0.
            correction: What to subtract from the count before dividing. 1 gives the sample standard
                deviation, which is PyTorch's default.
            data_format: The layout of the input: None or "channels_last", "channels_first", or a
                spelling in letters, such as "NCL" or "NHWC". Each of them also accepts a single
                example.
            spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If
                nothing else gives it, it is 1, and ids that may be such a map are refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no
                channel axis.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class SegmentLogSumExpInterface(SegmentInterface):
    """A log-sum-exp by segment."""

    _: KW_ONLY
    temperature: Any = 1.0
    learn_temperature: bool = False
    average: bool = False

    @explains_keywords
    def __init__(
        self,
        num_segments: Int,
        *,
        temperature: Any = 1.0,
        learn_temperature: bool = False,
        average: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            num_segments: The number of segments, as a static int. An empty segment gives 0.
            temperature: A number above 0, one for each channel, or any array that broadcasts to the
                shape of `x` without its pooled axes. As it falls, the result nears the maximum.
            learn_temperature: Whether to learn the temperature. If so, `temperature` is the initial
                value of a float32 parameter of that name.
            average: Whether to take the mean of the exponentials in place of their sum. The result
                then lies between the average and the maximum.
            data_format: The layout of the input: None or "channels_last", "channels_first", or a
                spelling in letters, such as "NCL" or "NHWC". Each of them also accepts a single
                example.
            spatial_dims: The number of pooled axes, such as 2 for an image's map of labels. If
                nothing else gives it, it is 1, and ids that may be such a map are refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no
                channel axis.
        """
        self._set_options(locals())
