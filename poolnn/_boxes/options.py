"""The options of pooling by boxes, and the checks of its maps and boxes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._options.arrays import as_integers, as_real, check_not_empty, is_wide_numpy
from poolnn._options.check import Check, is_int, is_sequence, is_size, per_axis
from poolnn._options.layout import Layout
from poolnn._options.regions import Shape

_Sizes: TypeAlias = Sequence[int | None]

MOST_POINTS = 2**15  # Bins or samples along an axis: its square fits int32.
MOST_CELLS = 2**31 - 2**25  # Leaves room for taps past the last cell.


@dataclass(frozen=True)
class BoxRegions:
    """A grid of bins in each box, on one map or on a pyramid's.

    Attributes:
        scales: Each map's cells for each unit of a box.
        least_sides: For each map but the first, the least square root of an area that it pools.
            None if the input is one map, and not a list of them.
    """

    layout: Layout
    output_size: tuple[int, ...]
    scales: tuple[float, ...]
    least_sides: tuple[float, ...] | None = None

    @classmethod
    def parse(
        cls, owner: str, data_format: object, output_size: object, scale: object = 1.0
    ) -> "BoxRegions":
        layout = Layout.parse(owner, data_format, named_rank=2)
        layout = replace(layout, rank_source="pooling by boxes")
        size = layout.check.size("output_size", output_size, limit=MOST_POINTS)
        scales = (_scale(layout.check, "spatial_scale", scale),)
        return cls(layout.with_sizes(output_size=size), per_axis(size, 2), scales)

    def on_pyramid(self, scales: object, size: object, level: object) -> "BoxRegions":
        check = self.layout.check
        scales = scales.tolist() if isinstance(scales, np.ndarray) else scales
        if not is_sequence(scales) or not scales:
            raise check.bad_type("spatial_scales", "be a list with a number for each map", scales)
        checked = tuple(_scale(check, "spatial_scales", scale) for scale in scales)
        levels = [-math.log2(scale) for scale in checked]
        wanted = range(round(levels[0]), round(levels[0]) + len(levels))
        if not np.allclose(levels, wanted, 0, 1e-6):
            rule = "be powers of two, each half of the one before, such as (1/4, 1/8, 1/16)"
            raise check.bad_value("spatial_scales", rule, scales)
        side = _scale(check, "canonical_size", size)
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

    def output_shape(
        self, maps: Sequence[_Sizes], boxes: _Sizes, indices: _Sizes | None = None
    ) -> Shape:
        """Check the shapes of a call. A size of None fits any."""
        batch, channels = self.batch_and_channels(maps)
        check = self.layout.check
        _check_shape(check, "the shape of boxes", boxes)
        if len(boxes) < 2 or boxes[-1] not in (4, None):
            hint = (
                "For torchvision's rois of shape (K, 5), pass rois[:, 1:] as boxes, and "
                "batch_indices=rois[:, 0].astype(int)."
            ) * (tuple(boxes[-1:]) == (5,))
            raise check.bad_value("the shape of boxes", "end in (boxes, 4)", tuple(boxes), hint)
        if indices is None and not _fit(boxes[:-2], batch):
            rule = f"be ({''.join(f'{n}, ' for n in batch)}boxes, 4), with {self.name}'s batch axes"
            hint = "For one list of all images' boxes, give batch_indices too."
            raise check.bad_value("the shape of boxes", rule, tuple(boxes), hint)
        if indices is not None and len(batch) != 1:
            rule = "have one batch axis, since batch_indices is given"
            raise check.bad_value(f"the shape of {self.name}", rule, tuple(maps[0]))
        if indices is not None and not (len(boxes) == 2 and _fit(indices, boxes[:1])):
            name, got = "the shapes of boxes and batch_indices", (tuple(boxes), tuple(indices))
            raise check.bad_value(name, "be (K, 4) and (K,)", got)
        if self.layout.channels_last:
            return (*boxes[:-1], *self.output_size, channels)
        return (*boxes[:-1], channels, *self.output_size)

    def batch_and_channels(self, maps: Sequence[_Sizes]) -> tuple[Shape, int | None]:
        check, name = self.layout.check, f"the shape of {self.name}"
        planes, others = [], []
        for shape in maps:
            _check_shape(check, name, shape)
            if len(shape) < 3:
                raise check.bad_value(name, "have a height, a width and channels", tuple(shape))
            dims, _ = self.layout.locate(shape)
            planes.append([shape[dim] for dim in dims])
            others.append([size for dim, size in enumerate(shape) if dim not in dims])
            if 0 in planes[-1]:
                raise check.bad_value(name, "have a height and width of at least 1", tuple(shape))
        if not all(_fit(each, others[0]) for each in others):
            raise check.bad_value(name, "have the same batch and channels in each map", list(maps))
        steps = (pair for a, b in itertools.pairwise(planes) for pair in zip(a, b, strict=True))
        if any(is_int(finer) and is_int(coarser) and finer < coarser for finer, coarser in steps):
            raise check.bad_value(name, "shrink from map to map, as the scales do", list(maps))
        return tuple(others[0][:-1]), others[0][-1]

    def arrays(
        self, maps: Sequence[Array], boxes: object, indices: object
    ) -> tuple[Array, Array | None]:
        """A call's checked boxes and batch indices."""
        check = self.layout.check
        if _is_ragged(boxes):
            hint = "Pad each image's with NaN, or join them and give batch_indices."
            raise check.bad_value("boxes", "not be ragged", boxes, hint)
        boxes, indices = _from_list(boxes, (0, 4), float), _from_list(indices, (0,), int)
        # JAX would wrap 64-bit integers into int32, which could make a bad box a good one.
        boxes = as_real(check, "boxes", boxes.astype(float) if is_wide_numpy(boxes) else boxes)
        if boxes.dtype == jnp.bool:
            raise check.bad_type("boxes", "hold coordinates", boxes.dtype)
        indices = None if indices is None else as_integers(check, "batch_indices", indices)
        self.output_shape([x.shape for x in maps], boxes.shape, getattr(indices, "shape", None))
        dims, _ = self.layout.locate(maps[0].shape)
        dims += (0,) * (indices is not None)
        each = [math.prod(x.shape[dim] for dim in dims) for x in maps]
        cells, bins = sum(each), boxes.shape[-2] * math.prod(self.output_size)
        for count in each:
            check_not_empty(check, f"the cells of {self.name}", count)
        check_not_empty(check, "the number of boxes", boxes.shape[-2])
        for what, count in {f"the cells of {self.name}": cells, "the bins of boxes": bins}.items():
            if is_int(count) and count > MOST_CELLS:
                raise check.bad_value(what, f"be within the limit of {MOST_CELLS:,}", count)
        return boxes, indices


def _is_ragged(value: object) -> bool:
    def shape(entry: object) -> tuple[int, ...]:
        if not is_sequence(entry):
            return getattr(entry, "shape", ())
        return (len(entry), *shape(entry[0])) if entry else (0,)

    return is_sequence(value) and (len(set(map(shape, value))) > 1 or any(map(_is_ragged, value)))


def _from_list(value: object, if_empty: tuple[int, ...], dtype: type) -> object:
    """A list of plain numbers as NumPy's array. An empty one shows neither rank nor dtype."""
    if not is_sequence(value) or any(isinstance(leaf, Array) for leaf in jax.tree.leaves(value)):
        return value
    array = np.array(value)
    return np.zeros((*array.shape[:-1], *if_empty), dtype) if array.shape[-1] == 0 else array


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


def parse_ratio(check: Check, ratio: object) -> int | None:
    """None for each spelling of the adaptive ratio."""
    if not (ratio is None or is_int(ratio)):
        raise check.bad_type("sampling_ratio", "be an int or None", ratio)
    if ratio is None or ratio in (0, -1):
        return None
    if not 0 < ratio <= MOST_POINTS:
        rule = f"lie between 1 and {MOST_POINTS:,}, or be None, 0 or -1 for the adaptive ratio"
        raise check.bad_value("sampling_ratio", rule, ratio)
    return int(ratio)
