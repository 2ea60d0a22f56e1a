"""Pooling by boxes of 32 to 400 pixels in images of 800×1216, as Faster R-CNN has them.

In a volume or a sequence, a box takes the same share of the shortest side. `boxes` counts those of
one image.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

import poolnn
from benchmarks import report, timing
from benchmarks.case import Case, in_each_dtype, normal

IMAGE = np.array([1216, 800])  # width, height
SMALLEST, LARGEST, LEVELS = 32 / 800, 400 / 800, 4


def frame(shape: tuple[int, ...]) -> np.ndarray:
    """The size of the input in the boxes' units and order, from the shape of the finest map."""
    return IMAGE if len(shape) == 4 else np.array(shape[-2:0:-1])


def spatial_scale(shape: tuple[int, ...]) -> float:
    return shape[1] / int(frame(shape)[-1])


def map_count(case: Case) -> int:
    return LEVELS if case.op == "pyramid" else 1


def _others(case: Case) -> list[Any]:
    """A pyramid's coarser maps, the boxes, each one's image, and the angles of rotated ones."""
    (images, *sizes, channels), rng = case.shape, np.random.default_rng(1)
    levels = range(1, map_count(case))
    maps = [normal((images, *(size >> n for size in sizes), channels), case.dtype) for n in levels]
    count, whole = images * case.facts["boxes"], frame(case.shape)
    side = whole.min() * SMALLEST * (LARGEST / SMALLEST) ** rng.random((count, 1))
    extent = side * 2 ** (rng.uniform(-0.5, 0.5, (count, 1)) * [1, -1, 0][: len(sizes)])
    angles = [rng.uniform(-np.pi, np.pi, count).astype(np.float32)] * (case.op == "rotated")
    # Every box stays on the map, so that `grid_sample` needs no mask.
    room = np.linalg.norm(extent, axis=1, keepdims=True) if angles else extent
    centre = room / 2 + rng.random(extent.shape) * (whole - room)
    number = np.arange(count) % case.facts["boxes"]
    if case.facts.get("clustered"):  # Three boxes in eight are proposals for one of two objects.
        like = np.where(number % 8 < 3, np.arange(count) - number + number % 2, np.arange(count))
        extent = extent[like] * rng.uniform(0.9, 1, extent.shape)
        centre = centre[like] + extent * rng.uniform(-0.05, 0.05, extent.shape)
    if case.facts.get("far"):  # One box in 64 covers the map, and reaches far beyond it.
        is_far = (number % 64 == 0)[:, None]
        centre = np.where(is_far, whole / 2, centre)
        extent = np.where(is_far, 10 * whole, extent)
    boxes = np.hstack([centre - extent / 2, centre + extent / 2]).astype(np.float32)
    return [*maps, boxes, np.arange(images, dtype=np.int32).repeat(count // images), *angles]


def _agrees(case: Case, results: Any, ours: Any) -> bool:
    """`grid_sample` rounds its places once more, and torchvision rounds RoIPool's edges."""
    pairs = zip(map(np.asarray, results), map(np.asarray, ours), strict=True)
    return all(np.isclose(a, b, 1e-3, 2e-3 * b.std()).mean() > 0.999 for a, b in pairs)


def _align(x: Array, *arrays: Array, to: int, ratio: int | None, **keys: Any) -> Array:
    boxes, images, *angles = arrays
    layer = poolnn.RoIAlign(to, spatial_scale=spatial_scale(x.shape), sampling_ratio=ratio, **keys)
    return layer(x, boxes, images, angles=angles[0] if angles else None)


def align_by_hand(x: Array, boxes: Array, images: Array, to: int, ratio: int) -> Array:
    """Read the four cells around every sample, and average the samples of each bin."""
    steps = (np.arange(to * ratio, dtype=np.float32) + 0.5) / (to * ratio)

    def beside(low: Array, high: Array, size: int) -> list[tuple[Array, Array]]:
        at = (low + steps * (high - low)).clip(0, size - 1)
        return [(at.astype(int), 1 - at % 1), ((at.astype(int) + 1).clip(max=size - 1), at % 1)]

    def one(box: Array, image: Array) -> Array:
        left, top, right, bottom = box * spatial_scale(x.shape) - 0.5
        taps = itertools.product(beside(top, bottom, x.shape[1]), beside(left, right, x.shape[2]))
        terms = [x[image, r[:, None], c] * (a[:, None] * b)[..., None] for (r, a), (c, b) in taps]
        return sum(terms[1:], terms[0]).reshape(to, ratio, to, ratio, -1).mean((1, 3))

    return jax.vmap(one)(boxes, images)


def _pyramid(*arrays: Array, to: int, ratio: int | None) -> Array:
    """It is not aligned, because torchvision's cannot be."""
    scales = [spatial_scale(arrays[0].shape) / 2**level for level in range(LEVELS)]
    layer = poolnn.MultiScaleRoIAlign(to, scales, sampling_ratio=ratio, aligned=False)
    return layer(arrays[:LEVELS], *arrays[LEVELS:])


def _max(x: Array, boxes: Array, images: Array, to: int) -> Array:
    return poolnn.RoIMaxPool(to, spatial_scale=spatial_scale(x.shape))(x, boxes, images)


_op = functools.partial(Case, others=_others, agrees=_agrees)
ALIGN, ROTATED, VOLUME = (_op(name, _align) for name in ("RoIAlign", "rotated", "volume"))
PYRAMID, MAX = _op("pyramid", _pyramid, learned=LEVELS), _op("RoIPool", _max)
CROP = _op("learned crop", functools.partial(_align, box_gradient=True), learned=2)

STRIDE_4, STRIDE_8, STRIDE_16 = (2, 200, 304, 256), (2, 100, 152, 256), (1, 50, 76, 512)
COLOURS, GREY = (*STRIDE_8[:-1], 3), (*STRIDE_8[:-1], 1)
PHOTOS, MASKS = (4, 800, 1216, 3), (16, 800, 1216, 1)
CROPS = [(GREY, 256, 7), (COLOURS, 256, 7), (PHOTOS, 16, 64), (MASKS, 8, 28)]
CASES = [
    ALIGN.on(STRIDE_8, {"boxes": 256}, to=7, ratio=2),
    PYRAMID.on(STRIDE_4, {"boxes": 512}, to=7, ratio=2),
    PYRAMID.on(STRIDE_4, {"boxes": 64}, to=14, ratio=2),
    ALIGN.on(STRIDE_8, {"boxes": 256}, to=7, ratio=None),
    PYRAMID.on(STRIDE_4, {"boxes": 256}, to=7, ratio=None),
    ALIGN.on(STRIDE_16, {"boxes": 128}, to=14, ratio=None),
    MAX.on(STRIDE_8, {"boxes": 256}, to=7),
    MAX.on(STRIDE_16, {"boxes": 300}, to=7),
    ROTATED.on(STRIDE_8, {"boxes": 256}, to=7, ratio=2),
    ROTATED.on((2, 200, 304, 64), {"boxes": 128}, to=14, ratio=1),
    VOLUME.on((2, 64, 128, 128, 32), {"boxes": 250}, to=7, ratio=2),
    VOLUME.on((2, 24, 48, 48, 128), {"boxes": 64}, to=7, ratio=1),
    _op("sequence", _align).on((8, 2048, 256), {"boxes": 200}, to=16, ratio=2),
    CROP.on((8, 50, 76, 64), {"boxes": 16}, to=14, ratio=2),
    *(ALIGN.on(shape, {"boxes": n}, to=to, ratio=r) for shape, n, to in CROPS for r in (2, None)),
    ALIGN.on(PHOTOS, {"boxes": 8}, to=224, ratio=None),
    ALIGN.on((*STRIDE_8[:-1], 8), {"boxes": 256}, to=7, ratio=None),
    *(MAX.on(shape, {"boxes": 256}, to=7) for shape in (GREY, COLOURS)),
    ROTATED.on(PHOTOS, {"boxes": 16}, to=64, ratio=2),
    ROTATED.on(MASKS, {"boxes": 8}, to=28, ratio=2),
    VOLUME.on((2, 64, 128, 128, 1), {"boxes": 16}, to=16, ratio=2),
    CROP.on(PHOTOS, {"boxes": 4}, to=128, ratio=1),
]


def _with_skew(case: Case) -> Case:
    kinds = ("clustered", "far")
    return case.versus({kind: replace(case, facts=case.facts | {kind: True}) for kind in kinds})


# A detector's boxes cluster on objects, and early in its training a few are wild.
_USUAL = STRIDE_8, {"boxes": 256}
SKEWED = [
    _with_skew(case)
    for case in (
        *(ALIGN.on(*_USUAL, to=7, ratio=ratio) for ratio in (2, None)),
        ROTATED.on(*_USUAL, to=7, ratio=None),
        MAX.on(*_USUAL, to=7),
    )
]
# An accelerator's compiler is given the first of each kind.
_KINDS = {(case.op, bool(case.options.get("ratio"))): case for case in reversed(CASES)}
COMPILED = in_each_dtype(case for case in CASES if case in _KINDS.values())


def check_scratch(cases: Sequence[Case], scratch: Callable[[Case, str], int]) -> bool:
    """`scratch` compiles a case in a mode, and gives its bytes of scratch.

    The boxes decide how often a loop runs, so no compiler can count the bytes that it moves.
    """
    print(report.header("case", "scratch over maps and output, forward / training", "check"))
    passed = True
    for case in cases:
        floor = timing.byte_count(case.like("training")[: 1 + map_count(case)])
        ratios = [scratch(case, mode) / floor for mode in case.modes]
        # Three float32 copies of the maps and the output. A pyramid's table and gradient are two.
        fits = max(ratios) <= 3 * 4 / np.dtype(case.dtype).itemsize
        print(report.row(case, report.ratios(*ratios), "ok" if fits else "too much scratch"))
        passed &= fits
    return passed


def groups(result: report.Result) -> report.Groups:
    op, is_narrow = result.case.op, result.case.shape[-1] < 16
    kind = "Faster R-CNN's sizes" if op in ("RoIAlign", "pyramid", "RoIPool") else op
    return [(f"{op}, on few channels" if is_narrow else kind, result.speedups())]
