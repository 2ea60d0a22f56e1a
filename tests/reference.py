"""Pooling as plain NumPy loops in float64, sharing no code with the library.

Arrays are `(batch, *spatial, channels)`. A region is the list of `(tap, position)` pairs of one
output on one axis, padding and overhang included.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    regions: list
    kernel: int
    counted: range  # the positions that `count_include_pad` counts


def window_line(n, k, s, d=1, padding=(0, 0), pad_mode="valid", ceil_mode=False):
    extent, (lo, hi) = (k - 1) * d + 1, padding
    if pad_mode != "valid":
        count = math.ceil(n / s)
        total = max((count - 1) * s + extent - n, 0)
        lo = total - total // 2 if pad_mode == "same_lower" else total // 2
        hi = total - lo
    else:
        count = (math.ceil if ceil_mode else math.floor)((n + lo + hi - extent) / s) + 1
        if ceil_mode is True and (count - 1) * s >= lo + n:
            count -= 1
    regions = [[(t, w * s + t * d - lo) for t in range(k)] for w in range(count)]
    return Line(regions, k, range(-lo, n + hi))


def adaptive_line(n, m):
    bins = [range(i * n // m, -(-(i + 1) * n // m)) for i in range(m)]
    return Line([list(enumerate(cells)) for cells in bins], n, range(n))


class Result(NamedTuple):
    values: np.ndarray
    indices: dict
    derivative: list  # (output position, input position, weight)

    def vjp(self, shape, cotangent):
        grad = np.zeros(shape)
        with np.errstate(invalid="ignore"):
            for output, cell, weight in self.derivative:
                grad[cell] += float(cotangent[output]) * weight
        return grad

    def jvp(self, tangent):
        result = np.zeros(self.values.shape)
        for output, cell, weight in self.derivative:
            result[output] += float(tangent[cell]) * weight
        return result


def _first_best(values):
    nans = [i for i, value in enumerate(values) if math.isnan(value)]
    return nans[0] if nans else values.index(max(values))


def _reduce(op, values, padding, count_include_pad=False, divisor=None, p=2):
    """The result for a window's cells, and its derivative as `{cell: weight}`."""
    if op in ("max", "min"):
        best = _first_best([value if op == "max" else -value for value in values])
        return values[best], {best: 1}
    if op == "lp" and p == math.inf:
        best = _first_best([abs(value) for value in values])
        return abs(values[best]), {best: np.sign(values[best])}
    if op == "lp":
        norm = sum(abs(value) ** p for value in values) ** (1 / p)
        return norm, {i: np.sign(v) * (abs(v) / norm) ** (p - 1) for i, v in enumerate(values) if v}
    count = 1 if op == "sum" else divisor or len(values) + padding * count_include_pad
    return sum(values) / count, dict.fromkeys(range(len(values)), 1 / count)


def pool(op, x, lines, mask=None, **options):
    spatial, channels = x.shape[1:-1], x.shape[-1]
    shape = (len(x), *(len(line.regions) for line in lines), channels)
    empty = {"max": -np.inf, "min": np.inf}.get(op, 0) if mask is None else 0
    modes = ("plane", "sample", "window")
    result = Result(np.full(shape, empty, float), {m: np.full(shape, -1) for m in modes}, [])
    for output in np.ndindex(shape):
        b, *window, c = output
        cells, taps, padding = [], [], 0
        regions = (line.regions[w] for line, w in zip(lines, window, strict=True))
        for pairs in itertools.product(*regions):
            tap, position = zip(*pairs, strict=True)
            if not all(0 <= i < n for i, n in zip(position, spatial, strict=True)):
                padding += all(i in line.counted for i, line in zip(position, lines, strict=True))
            elif mask is None or mask[b, *position, c]:
                cells.append((b, *position, c))
                taps.append(tap)
        if not cells:
            continue
        result.values[output], weights = _reduce(
            op, [float(x[cell]) for cell in cells], padding, **options
        )
        result.derivative.extend((output, cells[i], weight) for i, weight in weights.items())
        if op == "max":
            (best,) = weights
            plane = np.ravel_multi_index(cells[best][1:-1], spatial)
            result.indices["plane"][output] = plane
            result.indices["sample"][output] = plane * channels + c
            kernel = [line.kernel for line in lines]
            result.indices["window"][output] = np.ravel_multi_index(taps[best], kernel)
    return result


def unpool(values, indices, size, add):
    """Unpool `(rows, cells)` arrays. Also return which values reach the result."""
    result, kept = np.zeros((len(values), size)), np.zeros(values.shape, bool)
    for (row, cell), index in np.ndenumerate(indices):
        if 0 <= index < size:
            result[row, index] = values[row, cell] + result[row, index] * add
            kept[row, cell] = add or index not in indices[row, cell + 1 :]
    return result, kept
