"""Pooling by boxes of 32 to 400 pixels in images of 800×1216, as Faster R-CNN has them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax import Array

import poolnn
from benchmarks.contests import Contest

IMAGE = np.array([1216, 800])  # width, height
SMALLEST, LARGEST, LEVELS = 32, 400, 4


@dataclass(frozen=True)
class BoxContest(Contest):
    """A call `(*maps, boxes, batch_indices)`. `shape` is the finest map's."""

    @property
    def group(self) -> str:
        return "few channels" if self.shape[-1] < 16 else "Faster R-CNN's sizes"

    @property
    def learned(self) -> int:
        return LEVELS if self.op == "pyramid" else 1

    @property
    def scales(self) -> list[float]:
        return [self.shape[1] / int(IMAGE[1]) / 2**level for level in range(self.learned)]

    def others(self) -> list[Any]:
        (images, height, width, channels), rng = self.shape, np.random.default_rng(1)
        shapes = [(images, height >> n, width >> n, channels) for n in range(1, self.learned)]
        maps = [rng.standard_normal(shape, np.float32).astype(self.dtype) for shape in shapes]
        count = images * self.options["boxes"]
        side = SMALLEST * (LARGEST / SMALLEST) ** rng.random((count, 1))
        extent = side * 2 ** (rng.uniform(-0.5, 0.5, (count, 1)) * [1, -1])
        corner = rng.random((count, 2)) * (IMAGE - extent)
        boxes = np.hstack([corner, corner + extent]).astype(np.float32)
        return [*maps, boxes, np.arange(images, dtype=np.int32).repeat(self.options["boxes"])]

    def function(self, ours: bool = True) -> Callable[..., Array]:
        size, scales = self.options["to"], self.scales

        def pool(*arrays: Array) -> Array:
            *maps, boxes, images = arrays
            if self.op == "RoIPool":
                layer: Any = poolnn.RoIMaxPool(size, spatial_scale=scales[0])
                return layer(*maps, boxes, images)
            # torchvision's pyramid cannot be aligned.
            options = {"sampling_ratio": self.options["ratio"], "aligned": self.op == "RoIAlign"}
            if self.op == "pyramid":
                return poolnn.MultiScaleRoIAlign(size, scales, **options)(maps, boxes, images)
            return poolnn.RoIAlign(size, spatial_scale=scales[0], **options)(maps[0], boxes, images)

        return pool

    @property
    def most_scratch(self) -> float:
        """Over `floor_bytes`: three copies in float32. A pyramid's table and gradient are two."""
        return 3 * 4 / np.dtype(self.dtype).itemsize

    def floor_bytes(self) -> int:
        """Those of the maps and the output."""
        return sum(like.size * like.dtype.itemsize for like in self.like()[: 1 + self.learned])


def _contest(op: str, shape: tuple[int, ...], **options: Any) -> BoxContest:
    return BoxContest(op, shape, "torchvision", options)


STRIDE_4, STRIDE_8, STRIDE_16 = (2, 200, 304, 256), (2, 100, 152, 256), (1, 50, 76, 512)
COLOURS = (*STRIDE_8[:-1], 3)
BOX_CONTESTS = [
    _contest("RoIAlign", STRIDE_8, boxes=256, to=7, ratio=2),
    _contest("pyramid", STRIDE_4, boxes=512, to=7, ratio=2),
    _contest("pyramid", STRIDE_4, boxes=64, to=14, ratio=2),
    _contest("RoIAlign", STRIDE_8, boxes=256, to=7, ratio=None),
    _contest("pyramid", STRIDE_4, boxes=256, to=7, ratio=None),
    _contest("RoIAlign", STRIDE_16, boxes=128, to=14, ratio=None),
    _contest("RoIPool", STRIDE_8, boxes=256, to=7),
    _contest("RoIPool", STRIDE_16, boxes=300, to=7),
    _contest("RoIAlign", COLOURS, boxes=256, to=7, ratio=2),
    _contest("RoIAlign", COLOURS, boxes=256, to=7, ratio=None),
    _contest("RoIPool", COLOURS, boxes=256, to=7),
]
# An accelerator's compiler is given the first of each kind.
_KINDS = {(each.op, each.options.get("ratio")): each for each in reversed(BOX_CONTESTS)}
COMPILED = [
    replace(each, dtype=dtype)
    for dtype in ("bfloat16", "float32")
    for each in BOX_CONTESTS
    if each in _KINDS.values()
]
