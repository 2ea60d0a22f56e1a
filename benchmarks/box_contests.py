"""Pooling by boxes of 32 to 400 pixels in images of 800×1216, as Faster R-CNN has them.

In a volume or a sequence, a box takes the same share of the shortest side.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax import Array

import poolnn
from benchmarks.contests import Contest

IMAGE = np.array([1216, 800])  # width, height
SMALLEST, LARGEST, LEVELS = 32 / 800, 400 / 800, 4


@dataclass(frozen=True)
class BoxContest(Contest):
    """A call `(*maps, boxes, batch_indices)`, and `angles` if it is rotated.

    `shape` is the finest map's. The peer "torch" stands for `grid_sample` and an average pool.
    """

    @property
    def group(self) -> str:
        if self.shape[-1] < 16:
            return f"{self.op}, on few channels"
        return "Faster R-CNN's sizes" if self.peer == "torchvision" else self.op

    @property
    def maps(self) -> int:
        return LEVELS if self.op == "pyramid" else 1

    @property
    def learned(self) -> int:
        return self.maps + (self.op == "learned crop")

    @property
    def frame(self) -> np.ndarray:
        """The size of the input in the boxes' units and order."""
        return IMAGE if len(self.shape) == 4 else np.array(self.shape[-2:0:-1])

    @property
    def scales(self) -> list[float]:
        return [self.shape[1] / int(self.frame[-1]) / 2**level for level in range(self.maps)]

    def agrees(self, ours: Any, theirs: Any) -> bool:
        """`grid_sample` rounds its places once more, and torchvision rounds RoIPool's edges."""
        return bool(np.isclose(ours, theirs, 1e-3, 2e-3 * np.std(theirs)).mean() > 0.999)

    def others(self) -> list[Any]:
        (images, *sizes, channels), rng = self.shape, np.random.default_rng(1)
        shapes = [(images, *(size >> n for size in sizes), channels) for n in range(1, self.maps)]
        maps = [rng.standard_normal(shape, np.float32).astype(self.dtype) for shape in shapes]
        count = images * self.options["boxes"]
        side = self.frame.min() * SMALLEST * (LARGEST / SMALLEST) ** rng.random((count, 1))
        extent = side * 2 ** (rng.uniform(-0.5, 0.5, (count, 1)) * [1, -1, 0][: len(sizes)])
        angles = [rng.uniform(-np.pi, np.pi, count).astype(np.float32)] * (self.op == "rotated")
        # Every box stays on the map, so that `grid_sample` needs no mask.
        room = np.linalg.norm(extent, axis=1, keepdims=True) if angles else extent
        centre = room / 2 + rng.random(extent.shape) * (self.frame - room)
        boxes = np.hstack([centre - extent / 2, centre + extent / 2]).astype(np.float32)
        indices = np.arange(images, dtype=np.int32).repeat(self.options["boxes"])
        return [*maps, boxes, indices, *angles]

    def function(self, ours: bool = True) -> Callable[..., Array]:
        size, scales = self.options["to"], self.scales

        def pool(*arrays: Array) -> Array:
            maps, (boxes, images, *angles) = arrays[: self.maps], arrays[self.maps :]
            if self.op == "RoIPool":
                return poolnn.RoIMaxPool(size, spatial_scale=scales[0])(maps[0], boxes, images)
            options = {
                "sampling_ratio": self.options["ratio"],
                "aligned": self.op != "pyramid",  # torchvision's pyramid cannot be aligned.
                "box_gradient": self.op == "learned crop",
            }
            if self.op == "pyramid":
                return poolnn.MultiScaleRoIAlign(size, scales, **options)(maps, boxes, images)
            layer = poolnn.RoIAlign(size, spatial_scale=scales[0], **options)
            return layer(maps[0], boxes, images, angles=angles[0] if angles else None)

        return pool

    @property
    def most_scratch(self) -> float:
        """Over `floor_bytes`: three copies in float32. A pyramid's table and gradient are two."""
        return 3 * 4 / np.dtype(self.dtype).itemsize

    def floor_bytes(self) -> int:
        """Those of the maps and the output."""
        return sum(like.size * like.dtype.itemsize for like in self.like()[: 1 + self.maps])


def _contest(op: str, shape: tuple[int, ...], **options: Any) -> BoxContest:
    peer = "torchvision" if op in ("RoIAlign", "pyramid", "RoIPool") else "torch"
    return BoxContest(op, shape, peer, options)


STRIDE_4, STRIDE_8, STRIDE_16 = (2, 200, 304, 256), (2, 100, 152, 256), (1, 50, 76, 512)
COLOURS, GREY = (*STRIDE_8[:-1], 3), (*STRIDE_8[:-1], 1)
PHOTOS, MASKS = (4, 800, 1216, 3), (16, 800, 1216, 1)
CROPS = [(GREY, 256, 7), (COLOURS, 256, 7), (PHOTOS, 16, 64), (MASKS, 8, 28)]
BOX_CONTESTS = [
    _contest("RoIAlign", STRIDE_8, boxes=256, to=7, ratio=2),
    _contest("pyramid", STRIDE_4, boxes=512, to=7, ratio=2),
    _contest("pyramid", STRIDE_4, boxes=64, to=14, ratio=2),
    _contest("RoIAlign", STRIDE_8, boxes=256, to=7, ratio=None),
    _contest("pyramid", STRIDE_4, boxes=256, to=7, ratio=None),
    _contest("RoIAlign", STRIDE_16, boxes=128, to=14, ratio=None),
    _contest("RoIPool", STRIDE_8, boxes=256, to=7),
    _contest("RoIPool", STRIDE_16, boxes=300, to=7),
    _contest("rotated", STRIDE_8, boxes=256, to=7, ratio=2),
    _contest("rotated", (2, 200, 304, 64), boxes=128, to=14, ratio=1),
    _contest("volume", (2, 64, 128, 128, 32), boxes=250, to=7, ratio=2),
    _contest("volume", (2, 24, 48, 48, 128), boxes=64, to=7, ratio=1),
    _contest("sequence", (8, 2048, 256), boxes=200, to=16, ratio=2),
    _contest("learned crop", (8, 50, 76, 64), boxes=16, to=14, ratio=2),
    *(
        _contest("RoIAlign", shape, boxes=boxes, to=size, ratio=ratio)
        for shape, boxes, size in CROPS
        for ratio in (2, None)
    ),
    _contest("RoIAlign", PHOTOS, boxes=8, to=224, ratio=None),
    _contest("RoIAlign", (*STRIDE_8[:-1], 8), boxes=256, to=7, ratio=None),
    _contest("RoIPool", GREY, boxes=256, to=7),
    _contest("RoIPool", COLOURS, boxes=256, to=7),
    _contest("rotated", PHOTOS, boxes=16, to=64, ratio=2),
    _contest("rotated", MASKS, boxes=8, to=28, ratio=2),
    _contest("volume", (2, 64, 128, 128, 1), boxes=16, to=16, ratio=2),
    _contest("learned crop", PHOTOS, boxes=4, to=128, ratio=1),
]
# An accelerator's compiler is given the first of each kind.
_KINDS = {(each.op, bool(each.options.get("ratio"))): each for each in reversed(BOX_CONTESTS)}
COMPILED = [
    replace(each, dtype=dtype)
    for dtype in ("bfloat16", "float32")
    for each in BOX_CONTESTS
    if each in _KINDS.values()
]
