"""Sums and averages where pooling libraries tend to go wrong."""

import numpy as np
import pytest
from numpy import nan

import poolnn
from tests.support.helpers import assert_row, grad_of_sum, row

pytestmark = pytest.mark.optimized


@pytest.mark.parametrize(("include", "expected"), [(False, [4.5, 9, 12]), (True, [3, 9, 6])])
def test_overhang_never_counts(call, include, expected):
    pool = call("avg_pool", 3, 2, padding=1, ceil_mode=True, count_include_pad=include)
    assert_row(pool(row([3, 6, 9, 12])), expected)


def test_large_value_costs_no_precision_elsewhere(call):
    x = np.ones((1, 200, 1), "float32")
    x[0, 0], x[0, 1] = 1e30, nan
    assert_row(call("sum_pool", 50, 1)(x)[:, 2:], [50] * 149)
    assert_row(call("lp_pool", 49, 1)(x)[:, 2:], [7] * 150)


@pytest.mark.parametrize("scale", [1, 1e-36, 1e37])
@pytest.mark.parametrize(
    ("weights", "expected"),
    [([-1, -2, -3], 23 / 6), ([-1, 0, -3], 19 / 4), ([4, -1, -1], -2), ([1, 1, -2], 0)],
)
def test_an_average_takes_negative_weights(weights, expected, scale):
    assert_row(poolnn.global_avg_pool(row([1, 2, 6]), weights=row(weights) * scale), [expected])


def test_weights_that_cancel_are_not_rounded_first():
    for weights, expected in [([1, 2, -3], 0), ([3, 4, -7], 0), ([10001, -10000, 0], -9999)]:
        assert_row(poolnn.global_avg_pool(row([1, 2, 6]), weights=row(weights)), [expected])


def test_negative_weights_get_their_gradient():
    x, weights = row([1, 2, 6]), row([-1, -2, -3])
    gradient = grad_of_sum(lambda weights: poolnn.global_avg_pool(x, weights=weights), weights)
    assert_row(gradient, (np.array([1, 2, 6]) - 23 / 6) / -6)
