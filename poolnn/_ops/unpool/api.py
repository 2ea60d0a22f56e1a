"""Unpooling: each value goes back to its index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.axes import Windows, in_array_order, unpooled_shape
from poolnn._geometry.plan import IndexMode, Plan
from poolnn._layers.linen import Layer
from poolnn._ops.pooling import with_known_axes
from poolnn._ops.unpool.forms import unpooled
from poolnn._options.arrays import as_array, as_integers, check_not_empty, index_dtype
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size, is_sequence, is_size, per_axis
from poolnn._options.layout import Layout
from poolnn._options.spellings import DataFormat, Duplicates, FlatIndexMode
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import widen
from poolnn._xla.miscompiles import within_32_bits


@dataclass(frozen=True)
class Unpooling:
    """Checked options, ready for their data."""

    layout: Layout
    mode: IndexMode
    add: bool = False

    @classmethod
    def parse(cls, layout: Layout, index_mode: object, duplicates: object) -> "Unpooling":
        mode = layout.index_mode(index_mode)
        duplicates = layout.check.choice("duplicates", duplicates, ("overwrite", "add"))
        return cls(layout, mode, add=duplicates == "add")

    def __call__(self, values: ArrayLike, indices: ArrayLike, output_size: object) -> Array:
        check = self.layout.check
        values, indices = as_array(check, "values", values), as_integers(check, "indices", indices)
        if indices.shape != values.shape:
            rule = f"be that of values, {values.shape}"
            raise check.bad_value("the shape of indices", rule, indices.shape)
        if self.add and values.dtype == jnp.bool:
            raise check.bad_type("values", "be numbers with duplicates='add'", values.dtype)
        is_whole = is_sequence(output_size) and len(output_size) == values.ndim
        if is_whole:  # A whole shape does not say how many axes are pooled.
            values = with_known_axes(values, self.layout, "values")
            output_size = self._pooled_sizes(output_size, values.shape)
        size = check.size("output_size", output_size, allow_symbols=True, limit=2**62)
        layout = self.layout.with_sizes(output_size=size)
        values = values if is_whole else with_known_axes(values, layout, "values")
        dims, channel = layout.locate(values.shape, "values")
        sizes = zip(dims, per_axis(size, len(dims)), strict=True)
        axes = (Windows.tiling(dim, n, values.shape[dim]) for dim, n in sizes)
        plan = Plan(in_array_order(axes), channel, name="max_unpool")
        for axis in plan.axes:
            check_not_empty(check, f"the size of axis {axis.dim} of values", axis.count)
            check_not_empty(check, "output_size", axis.size)
        index_dtype(check, "output_size", _flat_sizes(values, plan, self.mode))
        return _unpool(values, indices, plan=plan, mode=self.mode, add=self.add)

    def _pooled_sizes(self, whole: Any, shape: Sequence[int]) -> list[object]:
        """Check the `whole` shape of the result against that of the values. None fits any size."""
        check, (dims, _) = self.layout.check, self.layout.locate(shape, "values")
        if not all(size is None or is_size(size) for size in whole):
            raise check.bad_type("output_size", "hold ints", whole)
        is_guess = self.layout.rank is None
        hint = "Say how many axes are pooled with spatial_dims." * is_guess
        if any(whole[dim] not in (size, None) for dim, size in enumerate(shape) if dim not in dims):
            rule = f"match the shape of values, {tuple(shape)}, on all axes but {dims}"
            hint = f"{self.layout.reading} {hint}".strip()
            raise check.bad_value("output_size", rule, whole, hint)
        if is_guess and len(dims) > 1 and whole[dims[0]] == shape[dims[0]]:
            rule = f"show whether axis {dims[0]}, which keeps its size, is pooled or a batch axis"
            raise check.bad_value("output_size", rule, whole, hint)
        return [whole[dim] for dim in dims]


@checked_by(Unpooling.parse)
def max_unpool(
    values: ArrayLike,
    indices: ArrayLike,
    output_size: Size,
    *,
    index_mode: FlatIndexMode = "plane",
    duplicates: Duplicates = "overwrite",
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
) -> Array:
    """Put each value at its index in an array of zeros, which partly undoes a max pooling.

    >>> x = jnp.array([1, 3, 4, 2]).reshape(1, 4, 1)
    >>> values, indices = poolnn.max_pool_with_argmax(x, 2)
    >>> poolnn.max_unpool(values, indices, x.shape).ravel().tolist()
    [0, 3, 4, 0]

    Args:
        values: The pooled values, of shape `(*batch, *spatial, channels)` unless `data_format` or
            `axis` says otherwise.
        indices: The flat index of each value. An index out of range, such as -1, writes nothing.
        output_size: The whole shape of the input that was pooled, or the sizes of its pooled axes.
        index_mode: What the flat indices run over: "plane" is the pooled axes, as in PyTorch, and
            "sample" is the pooled and channel axes, as in TensorFlow.
        duplicates: Where an index repeats, "overwrite" keeps the last value and "add" sums them.
        data_format: The layout. None is channels last. It needs a batch axis, as "NHWC" and "NCHW"
            do. "channels_last", "channels_first" and spellings such as "HWC" also take one example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.

    Returns:
        An array with the shape of the input that was pooled.
    """
    return run(max_unpool, locals())


class MaxUnpool(Layer, of=max_unpool, ranks="Max unpooling"):
    """Max unpooling: `max_unpool` as a layer.

    It puts each value at its index in an array of zeros.

    >>> x = jnp.ones((8, 12, 12, 16))
    >>> values, indices = poolnn.MaxPoolWithArgmax2d(2)(x)
    >>> poolnn.MaxUnpool2d()(values, indices, x.shape).shape
    (8, 12, 12, 16)
    """

    _call_summary = "Put each value at its index in an array of zeros."


def _flat_sizes(values: Array, plan: Plan, mode: IndexMode) -> list[int]:
    shape = unpooled_shape(values.shape, plan.axes)
    return [shape[dim] for dim in plan.flat_dims(mode, values.ndim)]


@compiled
def _unpool(values: Array, indices: Array, *, plan: Plan, mode: IndexMode, add: bool) -> Array:
    if 0 in values.shape:
        return jnp.zeros(unpooled_shape(values.shape, plan.axes), values.dtype)
    indices = within_32_bits(indices.astype(int), math.prod(_flat_sizes(values, plan, mode)))
    return unpooled(widen(values) if add else values, indices, plan, mode, add).astype(values.dtype)
