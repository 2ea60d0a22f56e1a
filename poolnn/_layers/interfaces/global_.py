"""The interfaces of the layers that pool over whole axes."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.interfaces.base import PoolingInterface, TakesMask
from poolnn._options.check import Int, Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.spellings import DataFormat, QuantileMethod, TopKOrder


@dataclass(init=False, eq=False, repr=False)
class GlobalOptions(PoolingInterface):
    """The options of every global pooling."""

    _: KW_ONLY
    keepdims: bool = False

    @explains_keywords
    def __init__(
        self,
        *,
        keepdims: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            keepdims: Whether to keep the pooled axes in the result, with size 1.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())


class GlobalInterface(GlobalOptions, TakesMask):
    """A global pooling that has no options of its own."""


class GlobalAvgInterface(GlobalOptions):
    """A global average, which also takes weights or logits."""

    @explains_keywords
    def __call__(
        self,
        x: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        logits: ArrayLike | None = None,
    ) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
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
        return self._build()(x, mask, weights=weights, logits=logits)


@dataclass(init=False, eq=False, repr=False)
class GlobalStdInterface(GlobalAvgInterface):
    """A global standard deviation, which is called as an average is."""

    _: KW_ONLY
    correction: float = 0

    @explains_keywords
    def __init__(
        self,
        *,
        correction: float = 0,
        keepdims: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            correction: What to subtract from the count before dividing. 1 gives the sample standard
                deviation, which is PyTorch's default.
            keepdims: Whether to keep the pooled axes in the result, with size 1.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class GlobalLpInterface(GlobalInterface):
    """A global norm."""

    _: KW_ONLY
    p: float = 2.0

    @explains_keywords
    def __init__(
        self,
        *,
        p: float = 2.0,
        keepdims: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            p: The exponent of the norm: a static number above 0, or `math.inf`.
            keepdims: Whether to keep the pooled axes in the result, with size 1.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class GeMInterface(GlobalInterface):
    """A generalized mean."""

    p: Any = 3.0
    learn_p: bool = False
    _: KW_ONLY
    eps: float = 1e-6

    @explains_keywords
    def __init__(
        self,
        p: Any = 3.0,
        learn_p: bool = False,
        *,
        eps: float = 1e-6,
        keepdims: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            p: The exponent, above 0: a number, one for each channel, or any array that broadcasts
                to the result without `keepdims`.
            learn_p: Whether to learn the exponent. If so, `p` is the initial value of a float32
                parameter named "p".
            eps: Elements below this value are raised to it, and get no gradient.
            keepdims: Whether to keep the pooled axes in the result, with size 1.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class GlobalLogSumExpInterface(GlobalInterface):
    """A global log-sum-exp."""

    _: KW_ONLY
    temperature: Any = 1.0
    learn_temperature: bool = False
    average: bool = False

    @explains_keywords
    def __init__(
        self,
        *,
        temperature: Any = 1.0,
        learn_temperature: bool = False,
        average: bool = False,
        keepdims: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            temperature: A number above 0, one for each channel, or any array that broadcasts to the
                shape of `x` without its pooled axes. As it falls, the result nears the maximum.
            learn_temperature: Whether to learn the temperature. If so, `temperature` is the initial
                value of a float32 parameter of that name.
            average: Whether to take the mean of the exponentials in place of their sum. The result
                then lies between the average and the maximum.
            keepdims: Whether to keep the pooled axes in the result, with size 1.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class GlobalQuantileInterface(GlobalInterface):
    """A global quantile."""

    q: float = 0.5
    _: KW_ONLY
    method: QuantileMethod = "linear"

    @explains_keywords
    def __init__(
        self,
        q: float = 0.5,
        *,
        method: QuantileMethod = "linear",
        keepdims: bool = False,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            q: The quantile, as a static number from 0 to 1. 0.5 is the median.
            method: What a quantile between two elements is, as in `numpy.quantile`: "linear"
                interpolates, "midpoint" takes their average, and "lower" and "higher" take one of
                them.
            keepdims: Whether to keep the pooled axes in the result, with size 1.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class TopKInterface(TakesMask):
    """The largest elements of whole axes."""

    k: Int
    _: KW_ONLY
    order: TopKOrder = "position"

    @explains_keywords
    def __init__(
        self,
        k: Int,
        *,
        order: TopKOrder = "position",
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            k: How many elements to keep, as a static int. If fewer count, zeros fill the end.
            order: "position" keeps the elements in their row-major order, as k-max pooling does.
                "value" puts the largest first.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
        """
        self._set_options(locals())
