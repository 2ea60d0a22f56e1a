"""What the layers that pool by boxes have beyond their functions' arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from poolnn._layers.base import AnyLayer
from poolnn._options.check import Check, is_sequence
from poolnn._options.regions import Shape


class PoolsBoxes(AnyLayer):
    """A layer that pools each box to a fixed size."""

    _by_position = ("batch_indices",)
    _call_summary = "Pool each box."
    _ignores_second_mask = False  # The boxes that it hides would be pooled too.

    def output_shape(self, input_shape: Sequence[Any], boxes_shape: Sequence[int | None]) -> Shape:
        """Find the shape of the output without computing it.

        >>> poolnn.RoIAlign(7).output_shape((None, 50, 76, 256), (None, 100, 4))
        (None, 100, 7, 7, 256)

        Args:
            input_shape: The shape of the feature map, or a list of shapes for a pyramid.
            boxes_shape: The shape of the boxes. In both, None stands for a size that is not known.
        """
        regions = self._regions()
        maps = regions.listed(input_shape)
        batch, _ = regions.for_boxes(maps, boxes_shape).batch_and_channels(maps)
        if error := regions.may_be_detections(maps, boxes_shape):
            raise error
        indices = boxes_shape[:1] if batch and len(boxes_shape) == 2 else None
        return regions.output_shape(maps, boxes_shape, indices)

    def _check_batch(self, check: Check, x: Any, arguments: Mapping[str, Any]) -> None:
        regions, boxes = self._regions(), arguments["boxes"]
        shapes = [np.shape(each) for each in jax.tree.leaves(x)]
        if is_sequence(boxes):
            boxes = regions.as_boxes(boxes, len(shapes[0]), arguments["batch_indices"] is not None)
        rank = len(regions.for_boxes(shapes, np.shape(boxes)).bins)
        if any(len(shape) < rank + 2 for shape in shapes):
            rule = f"have a batch axis, {rank} to pool and one of channels"
            hint = f"Boxes are a second argument, and their shape is {np.shape(boxes)}."
            raise check.bad_value("the shape of x", rule, shapes, hint)

    def _result(self, x: Any, arguments: Mapping[str, Any], dtype: Any) -> tuple[Shape, Any]:
        # Tracing needs a size for each None, and no one size fits both the maps and the boxes.
        regions = self._regions()
        per_box = (arguments.get(name) for name in ("boxes", "batch_indices", "angles"))
        shapes = (None if array is None else np.shape(array) for array in per_box)
        shape = regions.output_shape([each.shape for each in regions.listed(x)], *shapes)
        return shape, jax.eval_shape(regions.as_map, jax.ShapeDtypeStruct((), dtype)).dtype
