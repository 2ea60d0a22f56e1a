"""The interfaces of the layers that pool over sliding windows."""

from dataclasses import KW_ONLY, dataclass

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.interfaces.base import Interface, PoolingInterface, TakesMask
from poolnn._ops.lengths.api import pooled_lengths
from poolnn._ops.max.with_argmax import MaxWithIndices
from poolnn._options.check import Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.spellings import (
    BorderName,
    CeilMode,
    DataFormat,
    Implementation,
    PadModeName,
    QuantileMethod,
    WindowIndexMode,
)
from poolnn._options.window import Padding


@dataclass(init=False, eq=False, repr=False)
class WindowOptions(PoolingInterface):
    """The options that say where sliding windows lie."""

    kernel_size: Size
    stride: Size | None = None
    pad_mode: PadModeName = "valid"
    _: KW_ONLY
    padding: Padding = 0
    dilation: Size = 1
    ceil_mode: CeilMode = False
    border: BorderName | None = None
    implementation: Implementation | None = None


class WindowInterface(WindowOptions, TakesMask):
    """A layer over sliding windows that has no options of its own."""

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        pad_mode: PadModeName = "valid",
        *,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: CeilMode = False,
        border: BorderName | None = None,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
        implementation: Implementation | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            stride: The step between windows: an int, or one for each axis. None means
                `kernel_size`.
            pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
                outputs: "same" (or "same_upper") puts an odd element of padding at the end,
                "same_lower" puts it at the start, and "causal" pads only at the start.
            padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
                pair for each axis. It needs `pad_mode="valid"`.
            dilation: The step between a window's elements: an int, or one for each axis.
            ceil_mode: True keeps a last, partial window if it starts before the end of the input,
                as PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
            border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
                "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
            implementation: None picks the form that suits the device, and "reduce_window" picks a
                TPU's form on any device. That form uses XLA's own window operations, except for a
                median, quantile or mode, which none of them can compute.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class AvgInterface(WindowOptions, TakesMask):
    """An average over sliding windows."""

    _: KW_ONLY
    count_include_pad: bool = False
    divisor: float | None = None

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        pad_mode: PadModeName = "valid",
        *,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: CeilMode = False,
        border: BorderName | None = None,
        count_include_pad: bool = False,
        divisor: float | None = None,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
        implementation: Implementation | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            stride: The step between windows: an int, or one for each axis. None means
                `kernel_size`.
            pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
                outputs: "same" (or "same_upper") puts an odd element of padding at the end,
                "same_lower" puts it at the start, and "causal" pads only at the start.
            padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
                pair for each axis. It needs `pad_mode="valid"`.
            dilation: The step between a window's elements: an int, or one for each axis.
            ceil_mode: True keeps a last, partial window if it starts before the end of the input,
                as PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
            border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
                "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
            count_include_pad: Whether padding counts in the divisor, as it does by default in
                PyTorch and Flax. What `ceil_mode` adds beyond the padding never counts.
            divisor: A number to divide by in place of the count of elements.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
            implementation: None picks the form that suits the device, and "reduce_window" picks a
                TPU's form on any device. That form uses XLA's own window operations, except for a
                median, quantile or mode, which none of them can compute.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class LpInterface(WindowOptions, TakesMask):
    """A norm over sliding windows."""

    _: KW_ONLY
    p: float = 2.0

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        pad_mode: PadModeName = "valid",
        *,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: CeilMode = False,
        border: BorderName | None = None,
        p: float = 2.0,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
        implementation: Implementation | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            stride: The step between windows: an int, or one for each axis. None means
                `kernel_size`.
            pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
                outputs: "same" (or "same_upper") puts an odd element of padding at the end,
                "same_lower" puts it at the start, and "causal" pads only at the start.
            padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
                pair for each axis. It needs `pad_mode="valid"`.
            dilation: The step between a window's elements: an int, or one for each axis.
            ceil_mode: True keeps a last, partial window if it starts before the end of the input,
                as PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
            border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
                "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
            p: The exponent of the norm: a static number above 0, or `math.inf`.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
            implementation: None picks the form that suits the device, and "reduce_window" picks a
                TPU's form on any device. That form uses XLA's own window operations, except for a
                median, quantile or mode, which none of them can compute.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class QuantileInterface(WindowOptions, TakesMask):
    """A quantile over sliding windows."""

    _: KW_ONLY
    q: float = 0.5
    method: QuantileMethod = "linear"

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        pad_mode: PadModeName = "valid",
        *,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: CeilMode = False,
        border: BorderName | None = None,
        q: float = 0.5,
        method: QuantileMethod = "linear",
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
        implementation: Implementation | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            stride: The step between windows: an int, or one for each axis. None means
                `kernel_size`.
            pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
                outputs: "same" (or "same_upper") puts an odd element of padding at the end,
                "same_lower" puts it at the start, and "causal" pads only at the start.
            padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
                pair for each axis. It needs `pad_mode="valid"`.
            dilation: The step between a window's elements: an int, or one for each axis.
            ceil_mode: True keeps a last, partial window if it starts before the end of the input,
                as PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
            border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
                "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
            q: The quantile, as a static number from 0 to 1. 0.5 is the median.
            method: What a quantile between two elements is, as in `numpy.quantile`: "linear"
                interpolates, "midpoint" takes their average, and "lower" and "higher" take one of
                them.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
            implementation: None picks the form that suits the device, and "reduce_window" picks a
                TPU's form on any device. That form uses XLA's own window operations, except for a
                median, quantile or mode, which none of them can compute.
        """
        self._set_options(locals())


@dataclass(init=False, eq=False, repr=False)
class ArgmaxInterface(WindowOptions):
    """A maximum over sliding windows, with its index."""

    _: KW_ONLY
    index_mode: WindowIndexMode = "plane"

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        pad_mode: PadModeName = "valid",
        *,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: CeilMode = False,
        border: BorderName | None = None,
        index_mode: WindowIndexMode = "plane",
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
        implementation: Implementation | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            stride: The step between windows: an int, or one for each axis. None means
                `kernel_size`.
            pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
                outputs: "same" (or "same_upper") puts an odd element of padding at the end,
                "same_lower" puts it at the start, and "causal" pads only at the start.
            padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
                pair for each axis. It needs `pad_mode="valid"`.
            dilation: The step between a window's elements: an int, or one for each axis.
            ceil_mode: True keeps a last, partial window if it starts before the end of the input,
                as PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
            border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
                "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
            index_mode: What the flat indices run over: "plane" is the pooled axes, as in PyTorch,
                "sample" is the pooled and channel axes, as in TensorFlow, and "window" is the
                window's own elements.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
            implementation: None picks the form that suits the device, and "reduce_window" picks a
                TPU's form on any device. That form uses XLA's own window operations, except for a
                median, quantile or mode, which none of them can compute.
        """
        self._set_options(locals())

    @explains_keywords
    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> MaxWithIndices:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
            mask: Booleans or integers that are True, or above 0, for the elements that count. It
                has the shape of `x`, with or without the channel axis, and any size may be 1. An
                output for which no element counts is 0.

        Returns:
            The named tuple `(values, indices)`. `output_shape` gives the shape of both.
        """
        return self._build()(x, mask)


@dataclass(init=False, eq=False, repr=False)
class BlurInterface(PoolingInterface):
    """A blur, which takes no mask."""

    kernel_size: Size = 3
    stride: Size | None = 2
    _: KW_ONLY
    padding: Padding | None = None
    border: BorderName = "reflect"

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size = 3,
        stride: Size | None = 2,
        *,
        padding: Padding | None = None,
        border: BorderName = "reflect",
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            stride: The step between windows: an int, or one for each axis. None means
                `kernel_size`.
            padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
                pair for each axis. None gives `ceil(size / stride)` outputs.
            border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
                "reflect", "symmetric" or "wrap" (or "circular").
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

    @explains_keywords
    def __call__(self, x: ArrayLike) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        return self._build()(x)


class Sequences(Interface):
    """What the layers over 1-D sliding windows add."""

    def output_lengths(self, lengths: ArrayLike) -> Array:
        """Find the length that each sequence has after this layer.

        >>> poolnn.MaxPool1d(3, 2).output_lengths(jnp.array([7, 4, 1])).tolist()
        [3, 1, 0]

        Args:
            lengths: The length of each sequence, as integers.
        """
        return pooled_lengths(self._build().regions, lengths)
