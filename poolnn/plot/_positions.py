"""Where the marks of a picture lie, and which cells are in view. Positions are cell numbers."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from poolnn._geometry.axes import Axis, Bins
from poolnn._geometry.tables import cells_of_windows
from poolnn._ops.boxes.geometry import Cells, Samples

View: TypeAlias = Sequence[range]  # the rows and the columns that are shown
Marked: TypeAlias = set[tuple[int, ...]]  # each cell's row and column

_MARGIN = 3  # cells that are shown around a box, and beyond the map
# Cells along a side of the close-up that is drawn where a whole input's cells would be too small.
_CLOSE_UP = {1: 24, 2: 12}


class Line(NamedTuple):
    """One side of the picture: the positions that are input, padded input, and in each window."""

    inside: range
    padded: range
    windows: list[range]

    @classmethod
    def of(cls, axis: Axis) -> "Line":
        inside = range(axis.size)
        if isinstance(axis, Bins):
            bins = np.asarray(cells_of_windows(axis).source).T
            return cls(inside, inside, [range(cells[0], cells[-1] + 1) for cells in bins.tolist()])
        starts = (axis.position(window, 0) for window in range(axis.count))
        taps = [range(start, start + axis.extent, axis.dilation) for start in starts]
        return cls(inside, range(-axis.before, axis.size + axis.after), taps)

    @property
    def drawn(self) -> range:
        return range(self.padded.start, max(self.padded.stop, self.windows[-1][-1] + 1))


def marked_cells(lines: Sequence[Line], chosen: Sequence[int], view: View) -> dict[str, Marked]:
    def grid(positions: Iterable[Iterable[int]]) -> Marked:
        return set(itertools.product(*map(set.intersection, map(set, view), positions)))

    inside, padded = grid(line.inside for line in lines), grid(line.padded for line in lines)
    return {
        "padding": padded - inside,
        "ceil overhang": grid(view) - padded,
        "not reached": inside - grid(itertools.chain(*line.windows) for line in lines),
        "chosen window": grid(line.windows[w] for line, w in zip(lines, chosen, strict=True)),
    }


def close_ups(
    lines: Sequence[Line], chosen: Sequence[int], winner: Sequence[int], rank: int
) -> tuple[View, View]:
    """Views of input and output at the chosen window or, if that is too long, at its winner."""
    inputs, outputs, length = [], [], _CLOSE_UP[rank]
    for side, (line, window) in enumerate(zip(lines, chosen, strict=True)):
        taps = line.windows[window]
        too_long = winner and taps[-1] - taps[0] >= length
        centre = winner[side] if too_long else (taps[0] + taps[-1] + 1) // 2
        inputs.append(_around(centre, line.drawn, length))
        outputs.append(_around(window, range(len(line.windows)), length // 2))
    return inputs, outputs


def _around(centre: int, whole: range, length: int) -> range:
    first = max(min(centre - length // 2, whole.stop - length), whole.start)
    return range(first, min(first + length, whole.stop))


def around_box(ends: np.ndarray, size: int) -> range:
    """The cells to show along one axis."""
    first, last = np.clip([ends.min(), ends.max()], -_MARGIN, size + _MARGIN).tolist()
    start = max(math.floor(first) - _MARGIN, min(math.floor(first) - 1, 0))
    return range(start, min(math.ceil(last) + _MARGIN, max(math.ceil(last) + 1, size)))


def turned(points: Sequence[Any], angle: float, centre: np.ndarray) -> list[Any]:
    """Points `(y, x)` after a turn about `centre`, from x towards y."""
    if not angle:  # Even a turn by 0 would round the points.
        return list(points)
    moved = (points[1] - centre[1] + 1j * (points[0] - centre[0])) * np.exp(1j * angle)
    return [centre[0] + moved.imag, centre[1] + moved.real]


def bin_spans(line: Cells | Samples) -> list[tuple[float, float]]:
    """Where each bin that has points starts, and its length."""
    if isinstance(line, Cells):
        starts, lengths = line.start - 0.5, line.number
    else:
        starts, lengths = line.origin + line.start, line.number * line.step
    bins = zip(starts, lengths, line.number, strict=True)
    return [(start, length) for start, length, number in bins if number]


def samples_in_view(line: Samples, view: np.ndarray) -> np.ndarray:
    """The samples within the extremes of `view`. A huge box has millions of others."""
    found = [np.zeros(0)]
    bins = np.broadcast_arrays(line.origin + line.start, line.step, line.number)
    for start, step, number in zip(*bins, strict=True):
        ends = np.array([view.min(), view.max()]) - float(start)
        first, stop = np.clip(sorted(ends / step) if step else (0, number), 0, number)
        found.append(start + (np.arange(math.floor(first), math.ceil(stop)) + 0.5) * step)
    return np.concatenate(found)
