"""Where adaptive bins lie. `test_against_reference.py` has random calls."""

import numpy as np
import pytest

import poolnn
from tests.support.comparison import adaptive_case, check
from tests.support.forced import EMULATED_TPU
from tests.support.helpers import assert_row, row


def test_adaptive_bins_overlap():
    assert_row(poolnn.adaptive_avg_pool(row([1, 2, 3, 4, 10]), 3), [1.5, 3, 7])
    assert_row(poolnn.adaptive_avg_pool(row([1, 2, 3, 4, 11]), 2), [2, 6])
    assert_row(poolnn.adaptive_max_pool(row([1, 2]), 3), [1, 2, 2])
    assert_row(poolnn.adaptive_max_pool(row([5]), 2), [5, 5])


def test_adaptive_bins_where_index_times_size_overflows_int32():
    size, count = 100_003, 70_001
    last_cells = -(-np.arange(1, count + 1) * size // count) - 1
    x = row(np.arange(size))
    np.testing.assert_array_equal(poolnn.adaptive_max_pool(x, count).ravel(), last_cells)
    np.testing.assert_array_equal(
        poolnn.adaptive_max_pool(-x, count).ravel(), -(np.arange(count) * size // count)
    )


@pytest.mark.parametrize("counts", [[3, 2], [3, 4]], ids=str)
def test_uneven_bins_in_the_form_for_a_tpu(force, counts):
    force(EMULATED_TPU)
    check("max", "adaptive_max_pool", adaptive_case((2, 7, 6, 2), counts), "plane")
