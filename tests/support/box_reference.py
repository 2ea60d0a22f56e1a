"""Pooling by boxes as plain loops over one map `(height, width, channels)`, in float64.

Each function gives, for each bin, the `(y, x, weight)` of the cells that make up its value.
"""

import itertools
import math

import numpy as np


def is_bad(box):
    return not all(abs(corner) <= 2**24 for corner in box)


def _samples(low, high, size, bins, ratio, aligned):
    """For each bin, the cells and weights along one axis."""
    low, side = (low - 0.5, high - low) if aligned else (low, max(high - low, 1))
    count = ratio or math.ceil(side / bins)
    for index in range(bins):
        taps = []
        for k in range(count):
            at = low + side * (2 * (index * count + k) + 1) / (2 * bins * count)
            if -1 <= at <= size:
                cell, above = divmod(min(max(at, 0), size - 1), 1)
                taps += [(int(cell), (1 - above) / count), (int(cell) + 1, above / count)]
        yield [(cell, weight) for cell, weight in taps if weight]


def align_taps(x, box, size, ratio, aligned):
    down, along = (
        _samples(box[1 - axis], box[3 - axis], x.shape[axis], size[axis], ratio, aligned)
        for axis in (0, 1)
    )
    for rows, columns in itertools.product(down, along):
        yield [(i, j, a * b) for (i, a), (j, b) in itertools.product(rows, columns)]


def _bins(low, high, size, bins):
    first, last = (int(math.copysign(math.floor(abs(c) + 0.5), c)) for c in (low, high))
    side = max(last - first + 1, 1)
    for index in range(bins):
        start, stop = first + index * side // bins, first - (-(index + 1) * side // bins)
        yield range(max(start, 0), min(stop, size))


def max_taps(x, box, size):
    down, along = (_bins(box[1 - a], box[3 - a], x.shape[a], size[a]) for a in (0, 1))
    for rows, columns in itertools.product(down, along):
        cells = list(itertools.product(rows, columns))
        winners = np.argmax([x[cell] for cell in cells], 0) if cells else []
        yield [(*cells[winner], winners == winner) for winner in set(winners)]


def level(box, scales, canonical_size=224, canonical_level=4):
    """The index of the box's map."""
    width, height = box[2] - box[0], box[3] - box[1]
    if not (0 < width < math.inf and 0 < height < math.inf):
        return 0
    wanted = canonical_level + math.log2(math.sqrt(width * height) / canonical_size) + 1e-6
    return min(max(math.floor(wanted) + round(math.log2(scales[0])), 0), len(scales) - 1)


def pool(taps, maps, boxes, images, size, scales, cotangent, **pyramid):
    """The values of a flat list of boxes, and each map's gradient."""
    maps = [np.asarray(x, float) for x in maps]
    values, gradients = np.zeros(cotangent.shape), [np.zeros(x.shape) for x in maps]
    for k, (box, image) in enumerate(zip(np.asarray(boxes, float), images, strict=True)):
        which = level(box, scales, **pyramid)
        box = box * scales[which]
        if is_bad(box) or not 0 <= image < len(maps[0]):
            continue
        x, gradient = maps[which][image], gradients[which][image]
        for at, cells in zip(np.ndindex(*size), taps(x, box, size), strict=True):
            for i, j, weight in cells:
                values[k, *at] += np.where(weight, x[i, j], 0) * weight
                gradient[i, j] += np.where(weight, cotangent[k, *at], 0) * weight
    return values, gradients
