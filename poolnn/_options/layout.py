"""Which axes of an array are batch, pooled and channel axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from poolnn._options.check import MAX_RANK, Check, is_int

# Each spelling's channel position, and the number of pooled axes that it implies.
_FORMATS = {
    "channels_last": (True, None),
    "channels_first": (False, None),
    "NLC": (True, 1),
    "NWC": (True, 1),
    "NHWC": (True, 2),
    "NDHWC": (True, 3),
    "NCL": (False, 1),
    "NCW": (False, 1),
    "NCHW": (False, 2),
    "NCDHW": (False, 3),
}


@dataclass(eq=False, repr=False, kw_only=True)
class LayoutOptions:
    """The options that say which axes to pool, as users give them."""

    data_format: str = "channels_last"
    spatial_dims: int | None = None


class Located(NamedTuple):
    """The pooled axes of an array, in its order, and its channel axis if it has one."""

    dims: tuple[int, ...]
    channel: int | None


@dataclass(frozen=True)
class Layout:
    """A checked `data_format`. `rank` counts the pooled axes; None leaves that to the input."""

    check: Check
    channels_last: bool
    rank: int | None
    rank_source: str = ""

    @classmethod
    def parse(
        cls, owner: str, data_format: object, spatial_dims: object, named_rank: int | None = None
    ) -> "Layout":
        check = Check(owner)
        channels_last, spelled_rank = _FORMATS[check.choice("data_format", data_format, _FORMATS)]
        if spatial_dims is not None:
            if not is_int(spatial_dims):
                raise check.bad_type("spatial_dims", "be an int or None", spatial_dims)
            spatial_dims = check.size("spatial_dims", spatial_dims, limit=MAX_RANK)
        return (
            cls(check, channels_last, named_rank, f"the name {owner}")
            ._with_rank("spatial_dims", spatial_dims, spatial_dims)
            ._with_rank("data_format", data_format, spelled_rank)
        )

    def with_sizes(self, **sizes: object) -> "Layout":
        """Let each checked size that is given per axis set, or confirm, the number of axes."""
        layout = self
        for name, size in sizes.items():
            if isinstance(size, tuple):
                layout = layout._with_rank(name, size, len(size))
        return layout

    def _with_rank(self, name: str, value: object, rank: Any) -> "Layout":
        if rank is None or rank == self.rank:
            return self
        if self.rank is not None:
            rule = f"be for {self.rank}-D pooling, as {self.rank_source} says, not {rank}-D"
            raise self.check.bad_value(name, rule, value)
        return Layout(self.check, self.channels_last, rank, f"{name}={value!r}")

    def locate(self, shape: Sequence[Any], name: str = "x") -> Located:
        ndim = len(shape)
        rank = self.rank or ndim - 2
        if rank < 1:
            rule = "have at least 3 axes: batch, spatial and channel"
            hint = "For an input without a batch axis, set spatial_dims."
            raise self.check.bad_value(f"the shape of {name}", rule, tuple(shape), hint)
        if ndim <= rank:
            rule = f"have at least {rank + 1} axes: {rank} to pool and one of channels"
            raise self.check.bad_value(f"the shape of {name}", rule, tuple(shape))
        if self.channels_last:
            return Located(tuple(range(ndim - 1 - rank, ndim - 1)), ndim - 1)
        return Located(tuple(range(ndim - rank, ndim)), ndim - 1 - rank)
