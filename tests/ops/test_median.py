"""Median pooling. `test_against_reference.py` has random calls."""

import numpy as np
import pytest

import poolnn
from tests.support.comparison import check, window_case
from tests.support.helpers import assert_row, grad_of_sum, row

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize("kernel", [4, 130])
@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("bool", [1, 0, 1, 1]),
        ("uint8", [255, 0, 255, 200]),
        ("int32", [2**31 - 1, -(2**31), 2**31 - 2, 2**31 - 1]),
        ("bfloat16", [-np.inf, -3, np.inf, 2]),
        ("float16", [-1, -0.0, 6e-8, 1]),
        ("float8_e4m3fn", [-4, -2, 448, 0]),
    ],
)
def test_median_keeps_its_dtype(dtype, values, kernel):
    x = row(values, dtype)
    want = x[:, np.argsort(np.asarray(x, float).ravel())[1:2]]
    np.testing.assert_array_equal(poolnn.median_pool(x, kernel, 4, "same"), want, strict=True)


@pytest.mark.parametrize("masked", [False, True])
def test_zeros_of_the_border_count_and_the_overhang_does_not(masked):
    window = [3, 2], [2, 3], [1, 1], [(2, 1), (1, 0)]
    case = window_case((2, 7, 6, 2), *window, ceil_mode="cover_all", border="zeros", masked=masked)
    check("median", "median_pool", case)


def test_both_zeros_tie_in_a_median():
    assert_row(grad_of_sum(poolnn.MedianPool1d(3), row([0.0, -0.0, -0.0])), [1, 0, 0])


X = np.ones((1, 9, 9, 2), "float32")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.MedianPool2d(129), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.median_pool(X, 129, 1, "same"), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.median_pool(X * 1j, 2), TypeError, "real dtype"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
