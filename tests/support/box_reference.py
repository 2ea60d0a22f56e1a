"""Pooling by boxes as plain loops over one map `(*spatial, channels)`, in float64.

Each function gives, for each bin, the `(cell, weight)` of the cells that make up its value.
"""

import functools
import itertools
import math

import numpy as np


def is_bad(box):
    return not all(abs(corner) <= 2**24 for corner in box)


def _samples(low, high, bins, ratio, aligned):
    """The centre of a side, and each bin's samples on it."""
    low, side = (low - 0.5, high - low) if aligned else (low, max(high - low, 1))
    count = ratio or math.ceil(side / bins)
    return low + side / 2, [
        [low + side * (2 * (index * count + k) + 1) / (2 * bins * count) for k in range(count)]
        for index in range(bins)
    ]


def _beside(at, size):
    if not -1 <= at <= size:
        return []
    cell, above = divmod(min(max(at, 0), size - 1), 1)
    return [(int(cell), 1 - above), (int(cell) + 1, above)]


def align_taps(x, box, size, ratio, aligned, angle=0):
    lows, highs = np.reshape(box, (2, -1))[:, ::-1].tolist()
    along = functools.partial(_samples, ratio=ratio, aligned=aligned)
    centre, lines = zip(*map(along, lows, highs, size), strict=True)
    for samples in itertools.product(*lines):
        taps, count = [], math.prod(map(len, samples))
        for point in itertools.product(*samples):
            if angle:
                offset = complex(point[1] - centre[1], point[0] - centre[0]) * np.exp(1j * angle)
                point = centre[0] + offset.imag, centre[1] + offset.real
            for corner in itertools.product(*map(_beside, point, x.shape)):
                cell, weights = zip(*corner, strict=True)
                taps += [(cell, math.prod(weights) / count)] * all(weights)
        yield taps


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
        yield [(cells[winner], winners == winner) for winner in set(winners)]


def level(box, scales, canonical_size=224, canonical_level=4):
    """The index of the box's map."""
    sides = np.diff(np.reshape(box, (2, -1)), axis=0)[0].tolist() if np.isfinite(box).all() else [0]
    if min(sides) <= 0:
        return 0
    side = math.prod(sides) ** (1 / len(sides))
    wanted = canonical_level + math.log2(side / canonical_size) + 1e-6
    return min(max(math.floor(wanted) + round(math.log2(scales[0])), 0), len(scales) - 1)


def pool(taps, maps, boxes, images, size, scales, cotangent, angles=None, **pyramid):
    """The values of a flat list of boxes, and each map's gradient."""
    maps = [np.asarray(x, float) for x in maps]
    values, gradients = np.zeros(cotangent.shape), [np.zeros(x.shape) for x in maps]
    for k, (box, image) in enumerate(zip(np.asarray(boxes, float), images, strict=True)):
        which = level(box, scales, **pyramid)
        box = box * scales[which]
        turn = {} if angles is None else {"angle": float(angles[k])}
        if is_bad(box) or not 0 <= image < len(maps[0]) or not np.isfinite([*turn.values()]).all():
            continue
        x, gradient = maps[which][image], gradients[which][image]
        for at, cells in zip(np.ndindex(*size), taps(x, box, size, **turn), strict=True):
            for cell, weight in cells:
                values[k, *at] += np.where(weight, x[cell], 0) * weight
                gradient[cell] += np.where(weight, cotangent[k, *at], 0) * weight
    return values, gradients
