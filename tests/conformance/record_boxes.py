"""Record what other libraries compute for boxes of 1 and 3 axes, angles and box gradients.

python record_boxes.py SEED COUNT_PER_KIND > boxes.jsonl
"""

import functools
import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
import torchvision.ops
from record_statistics import case, distinct, pick, record, rng, sizes, stacked
from torchvision.ops.poolers import LevelMapper
from torchvision.ops.roi_align import _roi_align


class TooClose(Exception):
    """float32 could fall on the other side of a rule's edge, so the case is drawn again."""


def _apart_from_whole(values, margin=1e-4):
    if ((values - values.round()).abs() < margin).any():
        raise TooClose


def _boxes(count, shape, inside=False):
    """Some are tiny or inverted, and some leave the map. `x` comes first, unlike in `shape`."""
    side, draw = np.array(shape[::-1]), functools.partial(rng.random, (count, len(shape)))
    corner = draw() * 0.7 * side - 0.4 if inside else (draw() * 1.1 - 0.4) * side
    extent = draw() * (side - 0.4 - corner) if inside else draw() * 1.3 * side
    extent = extent * (
        1 if inside else rng.choice([1, 0.1, -0.5], extent.shape, p=[0.85, 0.1, 0.05])
    )
    return np.round(np.c_[corner, corner + extent] * 128) / 128


def _turned(u, v, angle):
    return u * angle.cos() - v * angle.sin(), u * angle.sin() + v * angle.cos()


def _sampled(x, box, angle, size, scale, ratio, aligned):
    """One box of one channels-first map, as `grid_sample` and an average pool."""
    start, end = (box * scale - 0.5 * aligned).chunk(2)
    sides, bins = (end - start).clamp(min=None if aligned else 1, max=math.inf), size[::-1]
    ratios = [ratio or math.ceil(side.item() / m) for side, m in zip(sides, bins, strict=True)]
    _apart_from_whole((end - start).detach())
    if min(ratios) < 1:
        return x.new_zeros(len(x), *size)
    if angle is not None and not sides.equal(end - start):
        raise TooClose  # A box that `aligned=False` widens has two centres.
    counts = [m * r for m, r in zip(bins, ratios, strict=True)]
    steps = [(torch.arange(n).double() + 0.5) / n - 0.5 for n in counts]
    offsets = torch.meshgrid(
        [s * t for s, t in zip(sides, steps, strict=True)][::-1], indexing="ij"
    )
    offsets = offsets[::-1] if angle is None else _turned(*offsets[::-1], angle)
    at, cells = torch.stack(offsets, -1) + start + sides / 2, torch.tensor(x.shape[:0:-1])
    _apart_from_whole(at.detach())
    grid, kept = (2 * at + 1) / cells - 1, ((at >= -1) & (at <= cells)).all(-1)
    if len(size) == 1:
        x, grid = x[:, None], F.pad(grid, (0, 1))[None]
    samples = F.grid_sample(x[None], grid[None], padding_mode="border", align_corners=False)
    return getattr(F, f"avg_pool{len(size)}d")(
        samples.reshape(-1, *kept.shape) * kept, ratios[::-1]
    )


def _torchvision(x, box, angle, size, scale, ratio, aligned):
    """A sequence is a map of one row. An inverted box may crash it, if a bin gets no sample."""
    if aligned and not ratio and (box.reshape(2, -1).diff(dim=0) <= 0).any():
        return x.new_zeros(len(x), *size)
    if len(size) == 1:
        box = torch.stack([box[0], box.new_zeros(()), box[1], box.new_tensor(1 / scale)])
        return _torchvision(x[:, None], box, angle, [1, *size], scale, ratio, aligned)[:, 0]
    return torchvision.ops.roi_align(x[None], [box[None]], size, scale, ratio or -1, aligned)[0]


def _in_python(x, box, angle, size, scale, ratio, aligned):
    """torchvision's Python form has box gradients, but drops no sample: boxes must stay inside."""
    run = _roi_align.__wrapped__
    return run(x[None], F.pad(box, (1, 0))[None], scale, *size, ratio or -1, aligned)[0]


def _also(align):
    """`align`, whose result and gradients the sampler must have too."""

    def both(x, box, *more):
        theirs, ours = align(x, box, *more), _sampled(x, box, *more)
        torch.testing.assert_close(theirs, ours)
        if ours.requires_grad:
            inputs = [a for a in (x, box) if a.requires_grad]
            grads = [
                torch.autograd.grad(y.square().sum(), inputs, retain_graph=True)
                for y in (theirs, ours)
            ]
            torch.testing.assert_close(*grads)
        return theirs

    return both


def _level(box, canonical):
    """torchvision's, for the square whose side is the length, or the root of the area or volume."""
    sides = box.detach().reshape(2, -1).diff(dim=0)[0]
    if (sides <= 0).any():
        return 0
    side = sides.prod() ** (1 / len(sides))
    _apart_from_whole((side / canonical).log2())
    return LevelMapper(1, 3, canonical, 2)([F.pad(side.expand(1, 2), (2, 0))]).item()


def _roi(rank, align, pyramid=False, turned=False, learns=False, inside=False):
    """Either layout, with a flat list of boxes or with each image's own. Some have a bad box."""
    shape = {1: [pick(7, 12)], 2: sizes(4, 6, 2), 3: rng.permutation([2, 3, 4]).tolist()}[rank]
    scales, shapes = [pick(1.0, 0.5, 0.25)], [shape]
    if pyramid:
        shape = {1: [16], 2: [4, 6], 3: [2, 3, 4]}[rank]
        scales, shapes = [0.5, 0.25, 0.125], [[-(-n // s) for n in shape] for s in (1, 2, 4)]
    size, ratio = sizes(1, 5 - rank, rank), pick(None, None, 1, 2, 3)
    aligned, first, is_flat = pick(True, True, False), pick(True, False), pick(True, False)
    batch, channels = (2, 2) if rank == 1 else (2, 1) if pyramid else pick((1, 2), (2, 1))
    count, canonical = 6 if pyramid else 4, {1: 12, 2: 5, 3: 2}[rank]
    arrays = {"boxes": _boxes(count, shape, inside) / scales[0]}
    arrays |= {"angles": rng.integers(-256, 257, count) / 64} if turned else {}
    images = rng.integers(0, batch, count) if is_flat else np.arange(count) // (count // batch)
    if pick(True, False, False, False):
        array, bad = pick(*[(a, np.nan) for a in arrays.values()], *[(images, -1)] * is_flat)
        array.flat[rng.integers(array.size)] = bad
    lead = (count,) if is_flat else (batch, count // batch)
    arrays = {name: array.reshape(*lead, *array.shape[1:]) for name, array in arrays.items()}
    given = {name: torch.tensor(array) for name, array in arrays.items()}

    def one(maps, image, box, angle):
        if image < 0 or box.isnan().any() or (turned and angle.isnan()):
            return torch.zeros(channels, *size).double()
        level = _level(box, canonical) if pyramid else 0
        return align(maps[level][image], box, angle, size, scales[level], ratio, aligned)

    given_angles = given.get("angles")

    def peer(x, boxes=given["boxes"], angles=given_angles):
        maps = [a if first else a.movedim(-1, 1) for a in (x if pyramid else [x])]
        angles = angles.flatten() if turned else [None] * count
        rois = zip(images, boxes.reshape(count, -1), angles, strict=True)
        y = stacked([one(maps, *roi) for roi in rois], lead)
        if not y.any():
            raise TooClose
        return y if first else y.movedim(len(lead), -1)

    maps = [
        distinct(batch, channels, *s) if first else distinct(batch, *s, channels) for s in shapes
    ]
    options = {"output_size": size[0] if len(set(size)) == 1 else size, "sampling_ratio": ratio}
    options |= {"aligned": aligned} | ({"data_format": "channels_first"} if first else {})
    options |= {"box_gradient": True} if learns else {}
    more = (arrays | ({"batch_indices": images} if is_flat else {}), list(arrays) * learns, 1e-4)
    if not pyramid:
        return case("roi_align", options | {"spatial_scale": scales[0]}, maps[0], peer, *more)
    options |= {"spatial_scales": scales, "canonical_size": canonical, "canonical_level": 2}
    return case("multiscale_roi_align", options, maps, peer, *more)


def box_line():
    return _roi(1, _also(_torchvision))


def box_volume():
    return _roi(3, _sampled)


def box_pyramid():
    rank = pick(1, 3)
    return _roi(rank, _also(_torchvision) if rank == 1 else _sampled, pyramid=True)


def box_angles():
    return _roi(2, _sampled, pyramid=pick(True, False, False), turned=True)


def box_gradient_inside():
    return _roi(2, _also(_in_python), pick(True, False, False), learns=True, inside=True)


def box_gradient_anywhere():
    return _roi(pick(1, 2, 3), _sampled, pick(True, False, False), learns=True)


def box_gradient_angles():
    return _roi(2, _sampled, pick(True, False, False), turned=True, learns=True)


def drawn(kind):
    while True:
        try:
            return kind()
        except TooClose:
            pass


def check_the_sampler():
    """It is torchvision's RoIAlign for plain 2-D boxes, and it turns them as OpenCV does."""
    for _ in range(100):
        drawn(lambda: _roi(2, _also(_torchvision)))
    ramps = torch.tensor(np.mgrid[:20, :20][::-1].astype(float))  # Each cell holds its (x, y).
    for degrees in (25, -70, 160):
        box, angle = (
            torch.tensor([[6.2, 7.1, 13.6, 10.3, math.radians(degrees)]]).double()[0].split(4)
        )
        # The four bins' centres are the corners of a box of half the size.
        ours = _sampled(ramps, box, angle[0], [2, 2], 1.0, 1, False).flatten(1).T
        theirs = cv2.boxPoints(((9.9, 8.7), (3.7, 1.6), degrees))
        np.testing.assert_allclose(ours[[2, 0, 1, 3]], theirs, atol=1e-4)


check_the_sampler()
record(globals(), "box_", drawn)
