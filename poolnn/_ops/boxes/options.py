"""The options of pooling by boxes, and the checks of its arrays."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax import Array

from poolnn._options import arrays
from poolnn._options.check import Check, is_int, is_sequence, is_size, per_axis
from poolnn._options.layout import Layout
from poolnn._options.regions import Shape
from poolnn._xla.dtypes import inexact

_Sizes: TypeAlias = Sequence[int | None]

MOST_POINTS = 2**15  # Bins or samples along an axis: its square fits int32.
MOST_CELLS = 2**31 - 2**25  # Leaves room for taps past the last cell.

_AXES = {1: "a length", 2: "a height, a width", 3: "a depth, a height, a width"}
_FIVE_NUMBERS = (
    "For torchvision's rois of shape (K, 5), pass rois[:, 1:] as boxes, and "
    "batch_indices=rois[:, 0].astype(int)."
)
_ROTATED = "For rotated boxes, give the corners that each has before it is turned, and angles."


class BoxArrays(NamedTuple):
    """A call's boxes, and the image and the angle of each, if they are given."""

    boxes: Array
    images: Array | None = None
    angles: Array | None = None


@dataclass(frozen=True)
class BoxRegions:
    """A grid of bins in each box, on one map or on a pyramid's.

    Attributes:
        scales: Each map's cells for each unit of a box.
        least_sides: For each map but the first, the side of the least cube that it pools.
            None if the input is one map, and not a list of them.
        ratio: RoIAlign's samples along a side of a bin. None is the adaptive ratio.
        is_max: Whether they are RoIPool's, which are 2-D and have no angle.
    """

    layout: Layout
    output_size: int | tuple[int, ...]
    scales: tuple[float, ...]
    least_sides: tuple[float, ...] | None = None
    ratio: int | None = None
    is_max: bool = False

    @classmethod
    def parse(
        cls, layout: Layout, output_size: object, spatial_scale: object = 1.0, is_max: bool = False
    ) -> "BoxRegions":
        layout = replace(layout, rank_source="the definition of RoIPool") if is_max else layout
        check = layout.check
        size = check.size("output_size", output_size, limit=MOST_POINTS)
        layout = layout.with_sizes(output_size=size)
        if (layout.rank or 0) not in (0, *_AXES):
            raise check.bad_value("output_size", "be for 1, 2 or 3 axes", output_size)
        return cls(layout, size, (_scale(check, "spatial_scale", spatial_scale),), is_max=is_max)

    def with_ratio(self, ratio: object) -> "BoxRegions":
        check = self.layout.check
        if not (ratio is None or is_int(ratio)):
            raise check.bad_type("sampling_ratio", "be an int or None", ratio)
        if ratio is None or ratio in (0, -1):
            return self
        if not 0 < ratio <= MOST_POINTS:
            rule = f"lie between 1 and {MOST_POINTS:,}, or be None, 0 or -1 for the adaptive ratio"
            raise check.bad_value("sampling_ratio", rule, ratio)
        return replace(self, ratio=int(ratio))

    def on_pyramid(
        self, spatial_scales: object, canonical_size: object, canonical_level: object
    ) -> "BoxRegions":
        check, scales, level = self.layout.check, spatial_scales, canonical_level
        if hasattr(scales, "__array__") and not arrays.is_traced(scales):
            scales = np.asarray(scales).tolist()
        if not is_sequence(scales) or not scales:
            rule = "be a list with a number for each map"
            hint = "Under jit, make it with NumPy or as a list." * arrays.is_traced(scales)
            raise check.bad_type("spatial_scales", rule, scales, hint)
        checked = tuple(_scale(check, "spatial_scales", scale) for scale in scales)
        levels = [-math.log2(scale) for scale in checked]
        wanted = range(round(levels[0]), round(levels[0]) + len(levels))
        if not np.allclose(levels, wanted, 0, 1e-6):
            rule = "be powers of two, each half of the one before, such as (1/4, 1/8, 1/16)"
            raise check.bad_value("spatial_scales", rule, scales)
        side = _scale(check, "canonical_size", canonical_size)
        if not is_int(level):
            raise check.bad_type("canonical_level", "be an int", level)
        if abs(level) > 64:
            raise check.bad_value("canonical_level", "lie between -64 and 64", level)
        least = tuple(side * 2 ** (each - int(level) - 1e-6) for each in wanted[1:])
        return replace(self, scales=checked, least_sides=least)

    @property
    def name(self) -> str:
        return "x" if self.least_sides is None else "features"

    def listed(self, x: object) -> Sequence[Any]:
        """The input's maps, or their shapes."""
        if self.least_sides is None:
            return [x]
        check = self.layout.check
        if not is_sequence(x):
            hint = "For a dict, pass list(features.values()), with the finest map first."
            raise check.bad_type("features", "be a list or tuple of maps", type(x), hint)
        if len(x) != len(self.scales):
            rule = f"be {len(self.scales)}, that of spatial_scales"
            raise check.bad_value("the number of features", rule, len(x))
        return x

    def as_map(self, x: object) -> Array:
        if self.is_max:
            return arrays.as_real(self.layout.check, self.name, x)
        return inexact(arrays.as_array(self.layout.check, self.name, x))

    def as_boxes(self, value: object, map_axes: int, has_images: bool) -> Array:
        """An empty list does not show how many numbers a box has. It gets what fits the map."""
        boxes = _numbers(self.layout.check, "boxes", value, "coordinates")
        if not (is_sequence(value) and boxes.shape[-1] == 0):
            return boxes
        batch = 1 if has_images else boxes.ndim - 1
        most = 3 if map_axes > 4 else 2  # Four axes are a batch of images, not one volume.
        rank = self.layout.rank or min(max(map_axes - batch - 1, 1), most)
        return boxes.reshape(*boxes.shape, 2 * rank)

    def checked_arrays(
        self, maps: Sequence[Sequence[int]], boxes: object, images: object, angles: object
    ) -> BoxArrays:
        check, name = self.layout.check, f"the cells of {self.name}"
        boxes = self.as_boxes(boxes, len(maps[0]), images is not None)
        if images is not None:
            images = arrays.as_integers(check, "batch_indices", _from_list(images, int))
        angles = None if angles is None else _numbers(check, "angles", angles, "radians")
        self.output_shape(maps, boxes.shape, *(getattr(a, "shape", None) for a in (images, angles)))
        regions = self.for_boxes(maps, boxes.shape)
        dims = regions.layout.locate(maps[0]).dims + (0,) * (images is not None)
        cells = [math.prod(shape[dim] for dim in dims) for shape in maps]
        for count in cells:
            arrays.check_not_empty(check, name, count)
        arrays.check_not_empty(check, "the number of boxes", boxes.shape[-2])
        bins = boxes.shape[-2] * math.prod(regions.bins)
        for what, count in {name: sum(cells), "the bins of boxes": bins}.items():
            if is_int(count) and count > MOST_CELLS:
                raise check.bad_value(what, f"be within the limit of {MOST_CELLS:,}", count)
        return BoxArrays(boxes, images, angles)

    def for_boxes(self, maps: Sequence[_Sizes], boxes: _Sizes) -> "BoxRegions":
        """With the number of axes that boxes of this shape have. A size of None fits any."""
        layout, check = self.layout, self.layout.check
        _check_shape(check, "the shape of boxes", boxes)
        _check_shape(check, f"the shape of {self.name}", maps[0])
        lengths = [2 * layout.rank] if layout.rank else [4, 2, 6]
        if len(boxes) < 2 or boxes[-1] not in (*lengths, None):
            rule = "end in (boxes, 4), or in (boxes, 2) or (boxes, 6) for 1 or 3 axes"
            if layout.rank:
                rule = f"end in (boxes, {lengths[0]}), as {layout.rank_source} says"
            hint = f"The shape of {self.name} is {tuple(maps[0])}. "
            if tuple(boxes[-1:]) == (5,):
                hint += f"{_FIVE_NUMBERS} {_ROTATED}"
            elif self.is_max and tuple(boxes[-1:]) in ((2,), (6,)):
                hint += "RoIPool takes only 2-D boxes. RoIAlign also takes 1-D and 3-D ones."
            raise check.bad_value("the shape of boxes", rule, tuple(boxes), hint)
        rank = int(boxes[-1] or lengths[0]) // 2
        if (self.ratio or 1) ** rank > MOST_POINTS**2:
            rule = f"give a bin no more than {MOST_POINTS**2:,} samples"
            raise check.bad_value("sampling_ratio", rule, self.ratio)
        return replace(self, layout=replace(layout, rank=rank))

    @property
    def bins(self) -> tuple[int, ...]:
        """On each axis, once `for_boxes` has said how many axes there are."""
        assert self.layout.rank
        return per_axis(self.output_size, self.layout.rank)

    def may_be_detections(self, maps: Sequence[_Sizes], boxes: _Sizes) -> ValueError | None:
        """The error if one volume's boxes may also be a detector's rows, on a batch of images."""
        if self.layout.rank or len(maps[0]) != 4 or boxes[-1] != 6:
            return None
        rule = "have a batch axis, 3 to pool and one of channels, since each box has 6 numbers"
        volume = "DHWC" if self.layout.channels_last else "CDHW"
        hint = (
            f"The shape of boxes is {tuple(boxes)}. If they lie in one volume, pass "
            f'data_format="{volume}". If they are 2-D boxes with a score and a class, pass '
            f"boxes[..., :4]. {_ROTATED}"
        )
        return self.layout.check.bad_value(f"the shape of {self.name}", rule, tuple(maps[0]), hint)

    def output_shape(
        self,
        maps: Sequence[_Sizes],
        boxes: _Sizes,
        indices: _Sizes | None = None,
        angles: _Sizes | None = None,
    ) -> Shape:
        """Check the shapes of a call. A size of None fits any."""
        regions, check = self.for_boxes(maps, boxes), self.layout.check
        (batch, channels), numbers = regions.batch_and_channels(maps), 2 * len(regions.bins)
        fits = _fit(boxes[:-2], batch) if indices is None else len(batch) == 1
        if not fits and (error := self.may_be_detections(maps, boxes)):
            raise error
        reading = f"A box of {numbers} numbers is {len(regions.bins)}-D."
        if not fits and indices is None:
            wanted = f"({''.join(f'{n}, ' for n in batch)}boxes, {numbers})"
            rule = f"be {wanted}, with {self.name}'s batch axes"
            hint = (
                f"{reading} The shape of {self.name} is {tuple(maps[0])}. "
                "For one list of all images' boxes, give batch_indices too."
            )
            raise check.bad_value("the shape of boxes", rule, tuple(boxes), hint)
        if not fits:
            rule = "have one batch axis, since batch_indices is given"
            hint = f"{reading} The shape of boxes is {tuple(boxes)}."
            raise check.bad_value(f"the shape of {self.name}", rule, tuple(maps[0]), hint)
        if indices is not None and not (len(boxes) == 2 and _fit(indices, boxes[:1])):
            name, got = "the shapes of boxes and batch_indices", (tuple(boxes), tuple(indices))
            raise check.bad_value(name, f"be (K, {numbers}) and (K,)", got)
        if angles is not None and self.is_max:
            raise check.bad_type("angles", "be left out, since RoIPool turns no box", tuple(angles))
        if angles is not None and numbers != 4:
            rule = "end in (boxes, 4), since only 2-D boxes take angles"
            raise check.bad_value("the shape of boxes", rule, tuple(boxes))
        if angles is not None and not _fit(angles, boxes[:-1]):
            rule = f"be {tuple(boxes[:-1])}, for boxes of shape {tuple(boxes)}"
            raise check.bad_value("the shape of angles", rule, tuple(angles))
        if self.layout.channels_last:
            return (*boxes[:-1], *regions.bins, channels)
        return (*boxes[:-1], channels, *regions.bins)

    def batch_and_channels(self, maps: Sequence[_Sizes]) -> tuple[Shape, int | None]:
        check, name = self.layout.check, f"the shape of {self.name}"
        planes, others = [], []
        for shape in maps:
            _check_shape(check, name, shape)
            if len(shape) <= len(self.bins):
                rule = f"have {_AXES[len(self.bins)]} and channels, for {len(self.bins)}-D boxes"
                raise check.bad_value(name, rule, tuple(shape))
            dims, _ = self.layout.locate(shape)
            planes.append([shape[dim] for dim in dims])
            others.append([size for dim, size in enumerate(shape) if dim not in dims])
            if 0 in planes[-1]:
                raise check.bad_value(name, "be at least 1 on each pooled axis", tuple(shape))
        if not all(_fit(each, others[0]) for each in others):
            raise check.bad_value(name, "have the same batch and channels in each map", list(maps))
        steps = (pair for a, b in itertools.pairwise(planes) for pair in zip(a, b, strict=True))
        if any(is_int(finer) and is_int(coarser) and finer < coarser for finer, coarser in steps):
            raise check.bad_value(name, "shrink from map to map, as the scales do", list(maps))
        return tuple(others[0][:-1]), others[0][-1]


def _check_shape(check: Check, name: str, shape: object) -> None:
    if not is_sequence(shape) or not all(n is None or is_size(n) for n in shape):
        raise check.bad_type(name, "be a tuple or list of sizes", shape)
    if any(is_int(n) and n < 0 for n in shape):
        raise check.bad_value(name, "have no size below 0", shape)


def _fit(a: _Sizes, b: _Sizes) -> bool:
    pairs = zip(a, b, strict=False)
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in pairs)


def _scale(check: Check, name: str, value: object) -> float:
    scale = check.positive(name, value, finite=True)
    if not 2**-64 <= scale <= 2**64:
        raise check.bad_value(name, "lie between 2**-64 and 2**64", value)
    return scale


def _numbers(check: Check, name: str, value: object, kind: str) -> Array:
    if _is_ragged(value):
        hint = "Pad each image's with NaN, or join them and give batch_indices."
        raise check.bad_value(name, "not be ragged", value, hint)
    value = _from_list(value, float)
    # JAX would wrap 64-bit integers into int32, which could make a bad box a good one.
    value = value.astype(float) if arrays.is_wide_numpy(value) else value
    array = arrays.as_real(check, name, value)
    if array.dtype == bool:
        raise check.bad_type(name, f"hold {kind}", array.dtype)
    return array


def _is_ragged(value: object) -> bool:
    def shape(entry: object) -> tuple[int, ...]:
        if not is_sequence(entry):
            return getattr(entry, "shape", ())
        return (len(entry), *shape(entry[0])) if entry else (0,)

    return is_sequence(value) and (len(set(map(shape, value))) > 1 or any(map(_is_ragged, value)))


def _from_list(value: object, dtype: type) -> object:
    """A list of plain numbers as NumPy's array. An empty one does not show its dtype."""
    if not is_sequence(value) or any(isinstance(leaf, Array) for leaf in jax.tree.leaves(value)):
        return value
    array = np.array(value)
    return array if array.size else array.astype(dtype)
