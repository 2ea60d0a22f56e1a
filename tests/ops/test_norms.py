"""Lp pooling at zero, at the ends of float32's range and beyond them."""

import math

import jax
import numpy as np
import pytest
from numpy import inf, nan

import poolnn
from tests.support.helpers import assert_row, grad_of_sum, row

pytestmark = pytest.mark.optimized


@pytest.mark.parametrize("p", [0.5, 1, 2, math.inf])
def test_norm_of_only_padding_is_zero(call, p):
    assert call("lp_pool", 2, padding=1, dilation=2, p=p)(row([7])).item() == 0


@pytest.mark.parametrize(
    ("p", "implementation"),
    [*((p, None) for p in (0.5, 1, 1.5, 3, 1e300, math.inf)), (100, "reduce_window")],
)
def test_lp_of_one_cell_is_its_magnitude_at_any_scale(p, implementation):
    pool = poolnn.LpPool1d(2, p=p, implementation=implementation)
    y, gradient = jax.jit(lambda x: (pool(x), grad_of_sum(pool, x)))(
        row([-4, 0, 0, 3e38, 1e-30, 0])
    )
    np.testing.assert_allclose(np.ravel(y), [4, 3e38, 1e-30], rtol=1e-5)
    assert_row(np.ravel(gradient)[:2], [-1, 0])


def test_lp_gradient_where_a_cell_over_the_norm_underflows():
    grad = grad_of_sum(poolnn.LpPool1d(2, p=0.5), row([1e-10, 1e30]))
    np.testing.assert_allclose(grad.ravel(), [1e20, 1], rtol=1e-5)


def test_lp_has_no_gradient_at_zero_and_keeps_nan_and_infinity_in_their_windows(call):
    pool = call("lp_pool", 2, 3)
    run = jax.jit(lambda x, cotangent: (pool(x), jax.vjp(pool, x)[1](cotangent)[0]))
    y, gradient = run(row([3, 4, nan, inf, inf, nan, nan, 1, inf, 6, 8]), row([1] * 4))
    assert_row(y, [5, inf, nan, 10])
    assert_row(np.take(np.asarray(gradient), [0, 1, 2, 5, 8, 9, 10]), [0.6, 0.8, 0, 0, 0, 0.6, 0.8])
    y, gradient = run(row([0, 0, 9, 0, 3, 9, 3, 4, 9, 0, 0]), row([1, nan, 1, 1]))
    assert_row(y, [0, 3, 5, 0])
    assert_row(gradient, [0, 0, 0, 0, nan, 0, 0.6, 0.8, 0, 0, 0])
