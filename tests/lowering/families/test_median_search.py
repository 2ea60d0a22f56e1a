"""The median's sorting network and its search, and the memory that they take."""

import itertools

import numpy as np
import pytest

import poolnn
from poolnn._lowering.families import median_search
from tests.support.comparison import check, window_case
from tests.support.helpers import like, scratch, training_step

pytestmark = pytest.mark.usefixtures("strict")


def test_network_finds_the_median_of_all_zeros_and_ones_and_so_of_anything():
    for taps in range(1, 13):
        inputs = np.array(list(itertools.product([0, 1], repeat=taps))).T
        np.testing.assert_array_equal(
            median_search._middle(inputs), np.sort(inputs, 0)[(taps - 1) // 2]
        )


@pytest.mark.slow_but_for("zeros-True-*", "reflect-*", "None-*")
@pytest.mark.parametrize(
    ("border", "masked", "kernel", "dilation"),
    [
        ("zeros", True, 12, 1),
        ("reflect", False, 12, 1),
        (None, True, 3, 20),
        ("zeros", False, 2, 30),
    ],
)
def test_median_of_gathered_windows(border, masked, kernel, dilation):
    window = [kernel] * 2, [2, 3], [dilation] * 2, [((kernel - 1) * dilation, 1)] * 2
    case = window_case((2, 9, 8, 2), *window, ceil_mode="cover_all", border=border, masked=masked)
    check("median", "median_pool", case)


@pytest.mark.optimized
@pytest.mark.parametrize("kernel", [7, 33])
def test_median_stacks_no_taps(kernel):
    x = like(1, 64, 64, 4)
    step = training_step(poolnn.MedianPool2d(kernel, 1, "same", border="reflect"))
    assert scratch(step, x) < 12 * 4 * x.size


@pytest.mark.slow_but_for("7", "8")
@pytest.mark.optimized
@pytest.mark.parametrize("kernel", [7, 8, 11])
def test_masked_median_writes_out_no_taps(kernel):
    x, layer = like(2, 64, 64, 4), poolnn.MedianPool2d(kernel, 1, "same")
    assert scratch(lambda x: layer(x, mask=x > 0), x) < 6 * 4 * x.size
