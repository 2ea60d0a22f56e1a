"""The checks of the arrays that say where a call's boxes lie."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from poolnn._ops.boxes.options import BoxRegions
from poolnn._options.arrays import as_integers, as_real, check_not_empty, is_wide_numpy
from poolnn._options.check import Check, is_int, is_sequence

MOST_CELLS = 2**31 - 2**25  # Leaves room for taps past the last cell.


class BoxArrays(NamedTuple):
    """A call's boxes, and the image and the angle of each, if they are given."""

    boxes: Array
    images: Array | None = None
    angles: Array | None = None


def checked_arrays(
    regions: BoxRegions, maps: Sequence[Array], boxes: object, images: object, angles: object
) -> BoxArrays:
    check, shapes = regions.layout.check, [x.shape for x in maps]
    boxes = as_boxes(regions, boxes, len(shapes[0]), images is not None)
    if images is not None:
        images = as_integers(check, "batch_indices", _from_list(images, int))
    angles = None if angles is None else _numbers(check, "angles", angles, "radians")
    given = BoxArrays(boxes, images, angles)
    regions.output_shape(shapes, boxes.shape, *(getattr(a, "shape", None) for a in given[1:]))
    regions = regions.for_boxes(shapes, boxes.shape)
    dims = regions.layout.locate(shapes[0]).dims + (0,) * (images is not None)
    each = [math.prod(shape[dim] for dim in dims) for shape in shapes]
    cells, bins = sum(each), boxes.shape[-2] * math.prod(regions.bins)
    for count in each:
        check_not_empty(check, f"the cells of {regions.name}", count)
    check_not_empty(check, "the number of boxes", boxes.shape[-2])
    for what, count in {f"the cells of {regions.name}": cells, "the bins of boxes": bins}.items():
        if is_int(count) and count > MOST_CELLS:
            raise check.bad_value(what, f"be within the limit of {MOST_CELLS:,}", count)
    return given


def as_boxes(regions: BoxRegions, value: object, map_axes: int, has_images: bool) -> Array:
    """An empty list does not show how many numbers a box has, so it gets those that fit the map."""
    boxes = _numbers(regions.layout.check, "boxes", value, "coordinates")
    if not (is_sequence(value) and boxes.shape[-1] == 0):
        return boxes
    batch = 1 if has_images else boxes.ndim - 1
    most = 3 if map_axes > 4 else 2  # Four axes are a batch of images, not one volume.
    rank = regions.layout.rank or min(max(map_axes - batch - 1, 1), most)
    return boxes.reshape(*boxes.shape, 2 * rank)


def _numbers(check: Check, name: str, value: object, kind: str) -> Array:
    if _is_ragged(value):
        hint = "Pad each image's with NaN, or join them and give batch_indices."
        raise check.bad_value(name, "not be ragged", value, hint)
    value = _from_list(value, float)
    # JAX would wrap 64-bit integers into int32, which could make a bad box a good one.
    array = as_real(check, name, value.astype(float) if is_wide_numpy(value) else value)
    if array.dtype == jnp.bool:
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
