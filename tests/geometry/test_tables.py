"""The index tables of over a thousand axes, against the manual's formulas. Nothing is compiled."""

import random

import numpy as np
import pytest

from poolnn._geometry import tables
from poolnn._geometry.axes import Bins
from poolnn._windows import slices
from tests.support.geometries import cells_by_tap, random_bins, random_windows


@pytest.fixture(scope="module")
def axes():
    """Pairs of an axis and the set of its `(window, tap, cell)`."""
    rng = random.Random(0)
    kinds = [random_windows] * 1000 + [random_bins] * 250
    return [
        (axis, {(w, *pair) for w in range(axis.count) for pair in cells_by_tap(axis, w).items()})
        for axis in (kind(rng, 0, 24).trimmed() for kind in kinds)
    ]


def entries(links, only_existing=True):
    """Each entry's column, number and source."""
    source, number, exists = np.broadcast_arrays(*links[:3])
    rows, columns = np.nonzero(exists | (not only_existing))
    found = columns, number[rows, columns], source[rows, columns]
    return list(zip(*(array.tolist() for array in found), strict=True))


def test_cells_of_windows(axes):
    for axis, expected in axes:
        links = tables.cells_of_windows(axis)
        assert sorted(entries(links)) == sorted(expected), axis
        assert 0 <= links.source.min() <= links.source.max() < axis.size, axis
        assert (np.diff(links.number, axis=0) >= 0).all(), axis
        assert axis.padded or links.exists.all(), axis
        if tables.clamps_into_window(axis):
            assert set(entries(links, only_existing=False)) == expected, axis


def test_windows_of_cells(axes):
    for axis, expected in axes:
        links = tables.windows_of_cells(axis)
        assert sorted(entry[::-1] for entry in entries(links)) == sorted(expected), axis
        assert 0 <= links.source.min() <= links.source.max() < axis.count, axis


def test_cell_counts(axes):
    for axis, expected in axes:
        counts = np.bincount([window for window, _, _ in expected], minlength=axis.count)
        assert (tables.cell_counts(axis, np.arange(axis.count)) == counts).all(), axis


def test_each_block_of_a_sliced_spread_asks_each_of_its_windows_once(axes):
    for axis, expected in axes:
        if isinstance(axis, Bins):
            continue
        assert len(slices._shifts(axis)) <= min(axis.reach + 1, axis.kernel), axis
        found = []
        for shift in slices._shifts(axis):
            for cell in range(axis.size):
                window = cell // axis.stride - shift
                tap, is_tap = tables.tap_at(axis, cell - axis.position(window, 0))
                found += [(window, tap, cell)] * (is_tap and 0 <= window < axis.count)
        assert sorted(found) == sorted(expected), axis


def test_a_product_that_wraps_around_is_divided_exactly():
    index = np.random.default_rng(0).integers(0, 70_001, 1000, "int32")
    got = tables.scaled_divmod(index, 2_000_003, 70_001, 70_001 * 2_000_003)
    np.testing.assert_array_equal(got, divmod(index.astype("int64") * 2_000_003, 70_001))
