"""What every pooling op shares: its input, its mask, and the step from options to a plan."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._groups.weights import Weighting
from poolnn._ops.fill import is_empty
from poolnn._options.arrays import (
    as_array,
    as_fill,
    as_integers,
    as_mask,
    as_real,
    broadcasts,
    per_cell,
)
from poolnn._options.check import per_axis
from poolnn._options.layout import Layout
from poolnn._options.regions import AdaptiveRegions, Regions, SegmentRegions, TopRegions
from poolnn._xla.dtypes import filled, in_whole_bytes, is_narrow
from poolnn._xla.masks import under_signed_mask
from poolnn._xla.portable import jit
from poolnn._xla.vmap_guard import refuse_if_mapped, refuse_unless_mapped

Result = TypeVar("Result")


@dataclass(frozen=True)
class Pooling(Generic[Result]):
    """An op with checked options, ready for its data. Functions and layers both build these.

    Attributes:
        name: The public function's name, without the prefix of its regions, such as `global_`.
        op: It is called as `op(x, mask, plan=...)`. Any `ids`, `lengths` and `weighting`
            follow by name, checked. So do the call's other arrays, as they were given.
        too_few: With no more cells than this, an output has nothing to pool.
    """

    name: str
    regions: Regions
    op: Callable[..., Result]
    takes_complex: bool = False
    too_few: int = 0
    fill_value: complex | None = None

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None, **arrays: Any) -> Result:
        check = self.regions.layout.check
        x = (as_array if self.takes_complex else as_real)(check, "x", x)
        x = with_known_axes(x, self.regions.layout)
        plan = _plan(self.regions, x.shape, is_narrow(x), self.name)
        mask = as_mask(check, mask, x.shape, plan)
        if isinstance(self.regions, SegmentRegions):
            given = as_integers(check, "segment_ids", arrays.pop("segment_ids"))
            x = _unless_ids_are_ambiguous(x, given, self.regions)
            arrays["ids"] = per_cell(check, "segment_ids", given, x.shape, plan)
        if (lengths := arrays.pop("lengths", None)) is not None:
            arrays["lengths"] = _as_lengths(self.regions, lengths, x.shape, plan)
        weights, logits = arrays.pop("weights", None), arrays.pop("logits", None)
        if weighting := Weighting.parse(check, weights, logits, x.shape, plan):
            arrays["weighting"] = weighting

        def pool(x: Array, mask: Array | None) -> Result:
            result = in_whole_bytes(lambda x: self.op(x, mask, plan=plan, **arrays), x)
            if self.fill_value is None:
                return result
            (values, *indices), tree = jax.tree.flatten(result)
            fill = as_fill(check, self.fill_value, values.dtype)
            ranked, named = isinstance(self.regions, TopRegions), replace(plan, name="is_empty")
            empty = is_empty(x, mask, **arrays, plan=named, too_few=self.too_few, ranked=ranked)
            return jax.tree.unflatten(tree, [_filled(values, empty, fill), *indices])

        if mask is None or mask.dtype == bool:
            return pool(x, mask)
        return under_signed_mask(pool, x, mask)


_filled = jit(filled)  # Outside `jit`, it would be three calls.


def filling(pooling: Pooling[Result], fill_value: object) -> Pooling[Result]:
    """The last check of an op that takes a mask."""
    if fill_value is None:
        return pooling
    return replace(pooling, fill_value=pooling.regions.layout.check.fill(fill_value))


@functools.lru_cache(maxsize=1024)
def _plan(regions: Regions, shape: Sequence[int], narrow: bool, name: str) -> Plan:
    """Placing the windows would be half the time of a small call outside `jit`."""
    return replace(regions.plan(shape), narrow=narrow, name=regions.prefix + name)


def with_known_axes(x: Array, layout: Layout, name: str = "x") -> Array:
    """Refuse an input whose axes can be read in two ways, which may depend on a `vmap`."""
    layout.locate(x.shape, name)
    if error := layout.lacks_batch(x.shape, name):
        return refuse_unless_mapped(x, str(error))
    if error := layout.lacks_rank(x.shape, name):
        return refuse_if_mapped(x, str(error))
    return x


def _unless_ids_are_ambiguous(x: Array, ids: Array, regions: SegmentRegions) -> Array:
    if error := _may_be_a_map(regions, x.shape, ids.shape, mapped=False):
        raise error
    if error := _may_lack_channels(regions, x.shape, ids.shape):
        x = refuse_unless_mapped(x, str(error))
    if error := _may_be_a_map(regions, x.shape, ids.shape, mapped=True):
        x = refuse_if_mapped(x, str(error))
    return x


def _as_lengths(regions: Regions, lengths: object, shape: Sequence[int], plan: Plan) -> Array:
    """Check the lengths, and give them the rank of the input."""
    assert isinstance(regions, AdaptiveRegions)
    check = regions.layout.check
    if len(plan.dims) != 1:
        hint = "lengths need exactly one pooled axis. Name it with axis or spatial_dims=1."
        raise check.bad_value("the number of pooled axes", "be 1", len(plan.dims), hint)
    if per_axis(regions.output_size, 1) == (None,):
        raise check.bad_value("output_size", "be an int with lengths", regions.output_size)
    array = as_integers(check, "lengths", lengths)
    batch = tuple(shape[: min(plan.dims[0], len(shape) if plan.channel is None else plan.channel)])
    if array.ndim != len(batch) or not broadcasts(array.shape, batch):
        rule = f"be {batch}, where any size may be 1"
        hint = "Give one number for each sequence. A keras.Input for them has the shape ()."
        raise check.bad_value("the shape of lengths", rule, array.shape, hint)
    return jnp.expand_dims(array, range(len(batch), len(shape)))


def _may_lack_channels(
    regions: SegmentRegions, shape: Sequence[int], ids: Sequence[int]
) -> ValueError | None:
    """The error if `x` may be one example with ids for each channel, or a batch without any."""
    if len(ids) != len(shape):
        return None
    layout = replace(regions.layout, has_batch=regions.given.has_batch)
    return layout.lacks_batch(shape, when=f", when segment_ids has {len(ids)} axes too")


def _may_be_a_map(
    regions: SegmentRegions, shape: Sequence[int], ids: Sequence[int], mapped: bool
) -> ValueError | None:
    """The error if nothing names the number of pooled axes, and the ids vary along several.

    If `vmap` has `mapped` the input, its first axis may be one of them.
    """
    if regions.given.rank:
        return None
    sizes, channels_last = list(ids if mapped else ids[1:]), regions.layout.channels_last
    if len(ids) == len(shape):
        sizes = sizes[:-1] if channels_last else sizes[1:]
    elif len(ids) != len(shape) - 1:
        return None
    elif sizes and not (channels_last or mapped or sizes[0] == shape[2]):
        sizes = sizes[1:]  # It differs from the side of a map, so it is a second batch axis.
    if sum(size not in (0, 1) for size in sizes) < 2:
        return None
    hint = (
        f"{'Inside vmap, the' if mapped else 'The'} shape of x is {tuple(shape)}, and that of "
        f"segment_ids is {tuple(ids)}. Pass spatial_dims=2 for an image's map of labels, "
        "spatial_dims=3 for a volume's, or spatial_dims=1 to pool each row or sequence by itself."
    )
    rule = "be given when segment_ids varies along several axes"
    return regions.layout.check.bad_value("spatial_dims", rule, None, hint)
