"""Which axes of an array are batch, pooled and channel axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from poolnn._geometry.plan import IndexMode
from poolnn._options.check import MAX_RANK, Check, Size, is_int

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
    axis: Size | None = None


class Located(NamedTuple):
    """The pooled axes of an array, in the order of per-axis options, and any channel axis."""

    dims: tuple[int, ...]
    channel: int | None


@dataclass(frozen=True)
class Layout:
    """Checked `LayoutOptions`. `rank` counts the pooled axes; None leaves that to the input."""

    check: Check
    channels_last: bool
    rank: int | None
    rank_source: str = ""
    axis: tuple[int, ...] | None = None

    @classmethod
    def parse(
        cls,
        owner: str,
        data_format: object = "channels_last",
        spatial_dims: object = None,
        axis: object = None,
        named_rank: int | None = None,
    ) -> "Layout":
        check = Check(owner)
        spelling = check.choice("data_format", data_format, _FORMATS)
        channels_last, spelled_rank = _FORMATS[spelling]
        dims = None if axis is None else _parse_axis(check, axis)
        if dims and spelling != "channels_last":
            raise check.bad_value("data_format", "be left out when axis is given", data_format)
        if spatial_dims is not None:
            if not is_int(spatial_dims):
                raise check.bad_type("spatial_dims", "be an int or None", spatial_dims)
            spatial_dims = check.size("spatial_dims", spatial_dims, limit=MAX_RANK)
        return (
            cls(check, channels_last, named_rank, f"the name {owner}", dims)
            ._with_rank("axis", axis, dims and len(dims))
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
        return replace(self, rank=rank, rank_source=f"{name}={value!r}")

    def index_mode(self, value: object, *more: IndexMode) -> IndexMode:
        mode = self.check.choice("index_mode", value, (IndexMode.PLANE, IndexMode.SAMPLE, *more))
        if self.axis and mode is IndexMode.SAMPLE:
            hint = "With axis there is no channel axis for an index to be flat over."
            raise self.check.bad_value("index_mode", "not be 'sample' with axis", value, hint)
        return mode

    def locate(self, shape: Sequence[Any], name: str = "x") -> Located:
        ndim = len(shape)
        if self.axis:
            dims = tuple(dim % ndim for dim in self.axis if -ndim <= dim < ndim)
            if len(set(dims)) < len(self.axis):
                rule = f"name distinct axes of {name}, whose shape is {tuple(shape)}"
                raise self.check.bad_value("axis", rule, self.axis)
            return Located(dims, None)
        rank = self.rank or ndim - 2
        if rank < 1:
            rule = "have at least 3 axes: batch, spatial and channel"
            hint = (
                "For an input without a batch axis, set spatial_dims, or name the axes with axis."
            )
            raise self.check.bad_value(f"the shape of {name}", rule, tuple(shape), hint)
        if ndim <= rank:
            rule = f"have at least {rank + 1} axes: {rank} to pool and one of channels"
            hint = "For an input without channels, name the axes to pool with axis."
            raise self.check.bad_value(f"the shape of {name}", rule, tuple(shape), hint)
        if self.channels_last:
            return Located(tuple(range(ndim - 1 - rank, ndim - 1)), ndim - 1)
        return Located(tuple(range(ndim - rank, ndim)), ndim - 1 - rank)


def _parse_axis(check: Check, axis: object) -> tuple[int, ...]:
    entries = check.entries("axis", axis)
    if not all(map(is_int, entries)):
        raise check.bad_type("axis", "be an int, a tuple or list of ints, or None", axis)
    if len(set(entries)) < len(entries):
        raise check.bad_value("axis", "name each axis once", axis)
    return tuple(map(int, entries))
