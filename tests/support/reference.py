"""Pooling as plain NumPy loops in float64, sharing no code with the library.

Arrays are `(batch, *spatial, channels)`. A region is the list of `(tap, position)` pairs of one
output on one axis, padding and overhang included.
"""

import itertools
import math
import statistics
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    regions: list
    kernel: int
    counted: range  # the positions that `count_include_pad` counts
    border: str | None = None

    def cells(self, n):
        """The cell at each position that holds one, or -1 for a zero."""
        if not self.border:
            return {position: position for position in range(n)}
        mode = {"constant_values": -1} if self.border == "zeros" else {"mode": self.border}
        padded = np.pad(np.arange(n), (-self.counted.start, self.counted.stop - n), **mode)
        return dict(zip(self.counted, padded.tolist(), strict=True))


def window_line(n, k, s, d=1, padding=(0, 0), pad_mode="valid", ceil_mode=False, border=None):
    extent, (lo, hi) = (k - 1) * d + 1, padding
    if pad_mode == "causal":
        count, lo, hi = math.ceil(n / s), extent - 1, 0
    elif pad_mode != "valid":
        count = math.ceil(n / s)
        total = max((count - 1) * s + extent - n, 0)
        lo = total - total // 2 if pad_mode == "same_lower" else total // 2
        hi = total - lo
    else:
        count = (math.ceil if ceil_mode else math.floor)((n + lo + hi - extent) / s) + 1
        if ceil_mode is True and (count - 1) * s >= lo + n:
            count -= 1
    regions = [[(t, w * s + t * d - lo) for t in range(k)] for w in range(count)]
    return Line(regions, k, range(-lo, n + hi), border)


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


def _quantile(values, q=0.5, method="linear"):
    position, ranked = q * (len(values) - 1), sorted(values)
    low, high = ranked[math.floor(position)], ranked[math.ceil(position)]
    if low == high or method in ("lower", "higher"):
        value = high if method == "higher" else low
        return value, {values.index(value): 1}
    g = position % 1 if method == "linear" else 0.5
    return (1 - g) * low + g * high, {values.index(low): 1 - g, values.index(high): g}


def _deviation(values, correction=0):
    distances, n = np.subtract(values, values[0]), len(values) - correction
    distances -= distances.mean()
    if n <= 0 or not distances.any():
        return 0, {}
    deviation = math.sqrt((distances**2).sum() / n)
    return deviation, dict(enumerate(distances / (n * deviation)))


def _reduce(op, values, padding, count_include_pad=False, divisor=None, p=2, **rank):
    """The result for a window's cells, and its derivative as `{cell: weight}`."""
    if op in ("max", "min"):
        best = _first_best([value if op == "max" else -value for value in values])
        return values[best], {best: 1}
    if op in ("median", "quantile", "mode") and any(map(math.isnan, values)):
        return math.nan, {_first_best(values): 1}
    if op == "std":
        return _deviation(values, **rank)
    if op == "quantile":
        return _quantile(values, **rank)
    if op in ("median", "mode"):
        value = (
            statistics.median_low(values) if op == "median" else min(statistics.multimode(values))
        )
        return value, {values.index(value): 1}
    if op in ("first", "last"):
        best = 0 if op == "first" else len(values) - 1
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
    held = list(map(Line.cells, lines, spatial))
    for output in np.ndindex(shape):
        b, *window, c = output
        cells, taps, padding = [], [], 0  # A zero of the border is the cell None.
        regions = (line.regions[w] for line, w in zip(lines, window, strict=True))
        for pairs in itertools.product(*regions):
            tap, position = zip(*pairs, strict=True)
            source = list(map(dict.get, held, position))
            if None in source:
                padding += all(i in line.counted for i, line in zip(position, lines, strict=True))
            elif -1 in source or mask is None or mask[b, *source, c]:
                cells.append(None if -1 in source else (b, *source, c))
                taps.append(tap)
        if not cells:
            continue
        values = [float(x[cell]) if cell else 0.0 for cell in cells]
        if op == "blur":
            weights = {i: _blur_weight(tap, lines) for i, tap in enumerate(taps)}
            result.values[output] = sum(map(float.__mul__, values, weights.values()))
        else:
            result.values[output], weights = _reduce(op, values, padding, **options)
        result.derivative.extend((output, cells[i], w) for i, w in weights.items() if cells[i])
        if op == "max":
            (best,) = weights
            kernel = [line.kernel for line in lines]
            result.indices["window"][output] = np.ravel_multi_index(taps[best], kernel)
            if cells[best]:
                plane = np.ravel_multi_index(cells[best][1:-1], spatial)
                result.indices["plane"][output] = plane
                result.indices["sample"][output] = plane * channels + c
    return result


def windows(x, lines, fill_value=0):
    """Each window's elements, on a new last axis."""
    held = list(map(Line.cells, lines, x.shape[1:-1]))
    counts, kernel = [len(line.regions) for line in lines], [line.kernel for line in lines]
    result = np.full((len(x), *counts, x.shape[-1], math.prod(kernel)), fill_value, x.dtype)
    for window in np.ndindex(*counts):
        regions = (line.regions[w] for line, w in zip(lines, window, strict=True))
        for number, pairs in enumerate(itertools.product(*regions)):
            source = [cells.get(position) for cells, (_, position) in zip(held, pairs, strict=True)]
            if None not in source:
                result[:, *window, :, number] = 0 if -1 in source else x[:, *source]
    return result


def _blur_weight(taps, lines):
    orders = [line.kernel - 1 for line in lines]
    return math.prod(map(math.comb, orders, taps)) / 2 ** sum(orders)


def fractional_line(n, k, m, u):
    ratio, u = Fraction(n - k, max(m - 1, 1)), Fraction(float(u))
    starts = [math.floor((i + u) * ratio) - math.floor(u * ratio) for i in range(m - 1)]
    return Line([list(enumerate(range(s, s + k))) for s in [*starts, n - k]], k, range(n))


def segment_line(ids, count):
    members = ([cell for cell, each in enumerate(ids) if each == n] for n in range(count))
    return Line([list(enumerate(cells)) for cells in members], len(ids), range(len(ids)))


def top_k(values, k, order="position"):
    """The positions of the `k` greatest values."""
    ranked = sorted(
        range(len(values)), key=lambda i: (0, 0) if math.isnan(values[i]) else (1, -values[i])
    )
    return sorted(ranked[:k]) if order == "position" else ranked[:k]


def softmax(logits):
    return [math.exp(each - max(logits)) for each in logits]


def statistic(op, values, weights, correction=0, p=3, eps=1e-6, temperature=1, average=False):
    """A global pooling of the `values` that count, as lists."""
    total = sum(weights)
    if total <= correction:
        return 0
    if op in ("first", "last"):
        return values[0 if op == "first" else -1]
    if op == "logsumexp":
        terms = sum(softmax([value / temperature for value in values]))
        return max(values) + temperature * math.log(terms / (len(values) if average else 1))
    if op == "gem":
        return statistics.fmean(max(value, eps) ** p for value in values) ** (1 / p)
    mean = statistics.fmean(values, weights)
    squares = sum(w * (value - mean) ** 2 for value, w in zip(values, weights, strict=True))
    return mean if op == "avg" else math.sqrt(squares / (total - correction))


def unpool(values, indices, size, add):
    """Unpool `(rows, cells)` arrays. Also return which values reach the result."""
    result, kept = np.zeros((len(values), size)), np.zeros(values.shape, bool)
    for (row, cell), index in np.ndenumerate(indices):
        if 0 <= index < size:
            result[row, index] = values[row, cell] + (result[row, index] if add else 0)
            kept[row, cell] = add or index not in indices[row, cell + 1 :]
    return result, kept
