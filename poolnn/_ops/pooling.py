"""What every pooling op shares: its input, its mask, and the step from options to a plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from jax import Array
from jax.typing import ArrayLike

from poolnn._lowering.dtypes import in_whole_bytes, is_narrow
from poolnn._lowering.vmap_guard import refuse_if_mapped, refuse_unless_mapped
from poolnn._options.arrays import as_array, as_integers, as_mask, as_real, per_cell
from poolnn._options.layout import Layout
from poolnn._options.regions import Regions, SegmentRegions

Result = TypeVar("Result")


@dataclass(frozen=True)
class Pooling(Generic[Result]):
    """An op with checked options, ready for its data. Functions and layers both build these.

    Attributes:
        name: The public function's name, without the prefix of its regions, such as `global_`.
        op: It is called as `op(x, mask, plan=...)`. For segments, their ids follow the mask.
    """

    name: str
    regions: Regions
    op: Callable[..., Result]
    takes_complex: bool = False

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None, **arrays: object) -> Result:
        check = self.regions.layout.check
        x = (as_array if self.takes_complex else as_real)(check, "x", x)
        x = with_known_axes(x, self.regions.layout)
        name = self.regions.prefix + self.name
        plan = replace(self.regions.plan(x.shape), narrow=is_narrow(x), name=name)
        mask = as_mask(check, mask, x.shape, plan)
        ids = []
        if isinstance(self.regions, SegmentRegions):
            given = as_integers(check, "segment_ids", arrays.pop("segment_ids"))
            x = _unless_ids_are_ambiguous(x, given, self.regions.layout)
            ids = [per_cell(check, "segment_ids", given, x.shape, plan)]
        return in_whole_bytes(lambda x: self.op(x, mask, *ids, plan=plan, **arrays), x)


def with_known_axes(x: Array, layout: Layout, name: str = "x") -> Array:
    """Refuse an input whose axes can be read in two ways. That depends on whether it is mapped."""
    layout.locate(x.shape, name)
    if error := layout.lacks_batch(x.shape, name):
        return refuse_unless_mapped(x, str(error))
    if error := layout.lacks_rank(x.shape, name):
        return refuse_if_mapped(x, str(error))
    return x


def _unless_ids_are_ambiguous(x: Array, ids: Array, layout: Layout) -> Array:
    if not (layout.is_default and x.ndim == ids.ndim == 2):
        return x
    rule = "have a batch axis, 1 to pool and one of channels, when segment_ids has 2 axes too"
    hint = (
        'If it is one example with ids for each channel, pass data_format="LC". '
        "If it is a batch without channels, pass axis=1."
    )
    error = layout.check.bad_value("the shape of x", rule, x.shape, hint)
    return refuse_unless_mapped(x, str(error))
