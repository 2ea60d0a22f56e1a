"""The interfaces of the layers that are given the size of their output."""

from dataclasses import KW_ONLY, dataclass

from jax import Array
from jax.typing import ArrayLike

from poolnn._layers.interfaces.base import AxesInterface, PoolingInterface
from poolnn._options.check import Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.regions import OutputSize
from poolnn._options.spellings import DataFormat, Duplicates, FlatIndexMode


@dataclass(init=False, eq=False, repr=False)
class AdaptiveInterface(PoolingInterface):
    """A pooling over adaptive bins."""

    output_size: OutputSize

    @explains_keywords
    def __init__(
        self,
        output_size: OutputSize,
        *,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            output_size: The size of the output: an int, or one for each pooled axis. None keeps an
                axis as it is.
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
    def __call__(
        self,
        x: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
    ) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
            mask: Booleans or integers that are True, or above 0, for the elements that count. It
                has the shape of `x`, with or without the channel axis, and any size may be 1. An
                output for which no element counts is 0.
            lengths: The length of each sequence in a padded batch, as integers in the shape of the
                batch axes. Each sequence then gets its own bins. It needs exactly one pooled axis.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        return self._build()(x, mask, lengths=lengths)


@dataclass(init=False, eq=False, repr=False)
class FractionalInterface(PoolingInterface):
    """A maximum over randomly spaced windows."""

    kernel_size: Size
    output_size: Size

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        output_size: Size,
        *,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            output_size: The size of the output: an int, or one for each pooled axis.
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
    def __call__(
        self, x: ArrayLike, *, key: ArrayLike | None = None, samples: ArrayLike | None = None
    ) -> Array:
        """Pool `x`.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
            key: A PRNG key from which `samples` are drawn. Pass either `key` or `samples`.
            samples: Numbers from 0 to 1 that place the windows. They broadcast to
                `(*other axes, number of pooled axes)`. Pass 0.5 for fixed windows, as in
                evaluation.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        return self._build()(x, key=key, samples=samples)


@dataclass(init=False, eq=False, repr=False)
class UnpoolInterface(AxesInterface):
    """An unpooling, which gets its size at the call."""

    _: KW_ONLY
    index_mode: FlatIndexMode = "plane"
    duplicates: Duplicates = "overwrite"

    @explains_keywords
    def __init__(
        self,
        *,
        index_mode: FlatIndexMode = "plane",
        duplicates: Duplicates = "overwrite",
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            index_mode: What the flat indices run over: "plane" is the pooled axes, as in PyTorch,
                and "sample" is the pooled and channel axes, as in TensorFlow.
            duplicates: Where an index repeats, "overwrite" keeps the last value and "add" sums
                them.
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
    def __call__(self, values: ArrayLike, indices: ArrayLike, output_size: Size) -> Array:
        """Put each value at its index in an array of zeros.

        Args:
            values: The pooled values, of shape `(*batch, *spatial, channels)` unless `data_format`
                or `axis` says otherwise.
            indices: The flat index of each value. An index out of range, such as -1, writes
                nothing.
            output_size: The whole shape of the input that was pooled, or the sizes of its pooled
                axes.

        Returns:
            An array with the shape of the input that was pooled.
        """
        return self._build()(values, indices, output_size)
