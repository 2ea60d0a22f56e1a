"""Which axes of an array are batch, pooled and channel axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from poolnn._geometry.plan import IndexMode
from poolnn._options.check import MAX_RANK, Check, is_int

_LETTERS = "LC", "WC", "HWC", "DHWC", "CL", "CW", "CHW", "CDHW"  # of one example
# For each spelling: whether channels come last, and the number of pooled axes that it implies.
_FORMATS = {"channels_last": (True, None), "channels_first": (False, None)} | {
    batch + letters: (letters.endswith("C"), len(letters) - 1)
    for batch in ("N", "")
    for letters in _LETTERS
}
_DEFAULT = "channels_last"


class Located(NamedTuple):
    """The pooled axes of an array, in the order of per-axis options, and any channel axis."""

    dims: tuple[int, ...]
    channel: int | None


@dataclass(frozen=True)
class Layout:
    """The checked options that say which axes to pool.

    Attributes:
        rank: The number of pooled axes. None leaves that to the input.
        has_batch: Whether the input must have a batch axis, or else may be one example.
        is_default: Whether neither `data_format` nor `axis` was given.
        rank_hint: Why `rank` may not be what the user meant, for an input with too few axes.
    """

    check: Check
    channels_last: bool
    rank: int | None
    rank_source: str = ""
    axis: tuple[int, ...] | None = None
    has_batch: bool = False
    is_default: bool = False
    rank_hint: str = ""

    @classmethod
    def parse(
        cls,
        owner: str,
        data_format: object = None,
        spatial_dims: object = None,
        axis: object = None,
        named_rank: int | None = None,
    ) -> "Layout":
        check = Check(owner)
        is_given = data_format is not None
        spelling = check.choice("data_format", data_format, _FORMATS) if is_given else _DEFAULT
        channels_last, spelled_rank = _FORMATS[spelling]
        dims = None if axis is None else _parse_axis(check, axis)
        if dims and spelling != _DEFAULT:
            raise check.bad_value("data_format", "be left out when axis is given", data_format)
        rank = None
        if spatial_dims is not None:
            if not is_int(spatial_dims):
                raise check.bad_type("spatial_dims", "be an int or None", spatial_dims)
            check.size("spatial_dims", spatial_dims, limit=MAX_RANK)
            rank = int(spatial_dims)
        is_default = not (is_given or dims)
        has_batch = is_default or spelling.startswith("N")
        return (
            cls(check, channels_last, named_rank, f"the name {owner}", dims, has_batch, is_default)
            ._with_rank("axis", axis, len(dims) if dims else None)
            ._with_rank("spatial_dims", rank, rank)
            ._with_rank("data_format", data_format, spelled_rank)
        )

    def with_sizes(self, **sizes: object) -> "Layout":
        """Let each checked size that is given per axis set, or confirm, the number of axes."""
        layout = self
        for name, size in sizes.items():
            if isinstance(size, tuple):
                layout = layout._with_rank(name, size, len(size), _whole_shape_hint(name, size))
        return layout

    def _with_rank(self, name: str, value: object, rank: int | None, hint: str = "") -> "Layout":
        if rank is None or rank == self.rank:
            return self
        if self.rank is not None:
            rule = f"be for {self.rank}-D pooling, as {self.rank_source} says, not {rank}-D"
            raise self.check.bad_value(name, rule, value, hint or self.rank_hint)
        return replace(self, rank=rank, rank_source=f"{name}={value!r}", rank_hint=hint)

    def index_mode(self, value: object, *more: IndexMode) -> IndexMode:
        mode = self.check.choice("index_mode", value, (IndexMode.PLANE, IndexMode.SAMPLE, *more))
        if self.axis and mode is IndexMode.SAMPLE:
            hint = "With axis there is no channel axis for an index to be flat over."
            raise self.check.bad_value("index_mode", "not be 'sample' with axis", value, hint)
        return mode

    def locate(self, shape: Sequence[int | None], name: str = "x") -> Located:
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
                f'For one example, pass data_format="{self.one_example(1)}", or under vmap '
                "spatial_dims=1. For an input without channels, name the axes to pool with axis."
            )
            raise self.check.bad_value(f"the shape of {name}", rule, tuple(shape), hint)
        if ndim <= rank and self.rank_hint:
            rule = f"be below the {ndim} axes of {name}, whose shape is {tuple(shape)}"
            raise self.check.bad_value("the number of pooled axes", rule, rank, self.rank_hint)
        if ndim <= rank:
            rule = f"have at least {rank + 1} axes: {rank} to pool and one of channels"
            hint = "For an input without channels, name the axes to pool with axis."
            raise self.check.bad_value(f"the shape of {name}", rule, tuple(shape), hint)
        if self.channels_last:
            return Located(tuple(range(ndim - 1 - rank, ndim - 1)), ndim - 1)
        return Located(tuple(range(ndim - rank, ndim)), ndim - 1 - rank)

    @property
    def reading(self) -> str:
        """A hint for an error whose cause may be that the input has another layout."""
        if self.axis:
            return ""
        side = "last" if self.channels_last else "first"
        other = ' For channels first, pass data_format="channels_first".' * self.is_default
        return f"The input is read as channels {side}.{other}"

    def one_example(self, rank: int) -> str:
        """The `data_format` of an input that has `rank` pooled axes, and channels."""
        spellings = (s for s, means in _FORMATS.items() if means == (self.channels_last, rank))
        any_rank = "channels_last" if self.channels_last else "channels_first"
        return next((s for s in spellings if not s.startswith("N")), any_rank)

    def lacks_batch(
        self, shape: Sequence[int | None], name: str = "x", when: str = ""
    ) -> ValueError | None:
        """The error for an input that may be one example, or a batch without channels."""
        if not (self.has_batch and self.rank and len(shape) == self.rank + 1):
            return None
        rule = f"have a batch axis, {self.rank} to pool and one of channels{when}"
        axis = tuple(range(1, len(shape))) if self.rank > 1 else 1
        hint = f"{self.rank_hint} ".lstrip() + (
            f'If it is one example with channels, pass data_format="{self.one_example(self.rank)}".'
            f" If it is a batch without channels, pass axis={axis}"
            f"{'' if self.is_default else ' in place of data_format'}."
        )
        return self.check.bad_value(f"the shape of {name}", rule, tuple(shape), hint)

    def lacks_rank(self, shape: Sequence[int | None], name: str = "x") -> ValueError | None:
        """The error for an input that `vmap` maps, if only its shape gives the pooled axes."""
        if self.rank:
            return None
        hint = (
            f"Inside vmap, {name} has the shape {tuple(shape)}. Pass spatial_dims={len(shape) - 1} "
            f"if that is one example, or spatial_dims={len(shape) - 2} if it is still a batch."
        )
        return self.check.bad_value("spatial_dims", f"be given when vmap maps {name}", None, hint)


def _whole_shape_hint(name: str, size: tuple[object, ...]) -> str:
    """Haiku's and TensorFlow's sizes also have a 1 for the channels, and perhaps for the batch."""
    if len(size) > 2 and size[-1] == 1:
        pooled = size[1:-1] if size[0] == 1 else size[:-1]
    elif len(size) > 2 and size[:2] == (1, 1):
        pooled = size[2:]
    else:
        return ""
    return (
        f"{name} has one entry for each pooled axis. If {size} also has entries for the batch or "
        f"the channels, as in Haiku and TensorFlow, write {name}={pooled}. To pool other axes, "
        "such as the channels, name them with axis."
    )


def _parse_axis(check: Check, axis: object) -> tuple[int, ...]:
    entries = check.entries("axis", axis)
    dims = tuple(int(entry) for entry in entries if is_int(entry))
    if len(dims) < len(entries):
        raise check.bad_type("axis", "be an int, a tuple or list of ints, or None", axis)
    if len(set(dims)) < len(dims):
        raise check.bad_value("axis", "name each axis once", axis)
    return dims
