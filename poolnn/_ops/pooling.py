"""What every pooling op shares: its input, its mask, and the step from options to a plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from jax import Array
from jax.typing import ArrayLike

from poolnn._options.arrays import as_array, as_integers, as_mask, as_real, per_cell
from poolnn._options.layout import Layout
from poolnn._options.regions import Regions, SegmentRegions
from poolnn._options.segment_ids import may_be_a_map, may_lack_channels
from poolnn._xla.dtypes import in_whole_bytes, is_narrow
from poolnn._xla.masks import under_signed_mask
from poolnn._xla.vmap_guard import refuse_if_mapped, refuse_unless_mapped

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
            x = _unless_ids_are_ambiguous(x, given, self.regions)
            ids = [per_cell(check, "segment_ids", given, x.shape, plan)]

        def pool(x: Array, mask: Array | None) -> Result:
            return in_whole_bytes(lambda x: self.op(x, mask, *ids, plan=plan, **arrays), x)

        if mask is None or mask.dtype == bool:
            return pool(x, mask)
        return under_signed_mask(pool, x, mask)


def with_known_axes(x: Array, layout: Layout, name: str = "x") -> Array:
    """Refuse an input whose axes can be read in two ways. That depends on whether it is mapped."""
    layout.locate(x.shape, name)
    if error := layout.lacks_batch(x.shape, name):
        return refuse_unless_mapped(x, str(error))
    if error := layout.lacks_rank(x.shape, name):
        return refuse_if_mapped(x, str(error))
    return x


def _unless_ids_are_ambiguous(x: Array, ids: Array, regions: SegmentRegions) -> Array:
    if error := may_be_a_map(regions, x.shape, ids.shape, mapped=False):
        raise error
    if error := may_lack_channels(regions, x.shape, ids.shape):
        x = refuse_unless_mapped(x, str(error))
    if error := may_be_a_map(regions, x.shape, ids.shape, mapped=True):
        x = refuse_if_mapped(x, str(error))
    return x
