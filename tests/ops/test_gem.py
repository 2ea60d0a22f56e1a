"""GeM at which the plain formula goes wrong. `every_op/` has ordinary calls."""

import jax
import numpy as np
import pytest

import poolnn
from tests.support.helpers import assert_row, normal, row

pytestmark = pytest.mark.optimized


@jax.jit
def with_gradient(x, p):
    y, pull = jax.vjp(lambda x: poolnn.global_gem_pool(x, p), x)
    return y, pull(np.ones(y.shape, y.dtype))[0]


@pytest.mark.parametrize("p", [1e-20, 0.009])
def test_gem_nears_the_geometric_mean_as_p_nears_0(p):
    x = np.abs(normal(2, 40, 3)) * np.float32([1, 1e-4, 1e4]) + 1e-6
    expected = np.exp(np.log1p(np.expm1(p * np.log(x.astype(float))).mean(1)) / p)
    traced, gradient = with_gradient(x, np.float32(p))
    for result in (poolnn.global_gem_pool(x, p), traced):
        np.testing.assert_allclose(result, expected, rtol=1e-5)
    np.testing.assert_allclose(gradient, (x / expected[:, None]) ** (p - 1) / 40, rtol=1e-5)


def test_gem_with_a_tiny_p_keeps_its_zeros_and_masks():
    x = np.asarray(row([0] + [1] * 99))
    np.testing.assert_allclose(poolnn.global_gem_pool(x, 0.005, eps=0, mask=x < 2), 0.99**200, 1e-5)
    for mask, want in [(x > 0, 1), (x < 1, 0), (x > 1, 0)]:
        assert_row(poolnn.global_gem_pool(x, 0.005, eps=0, mask=mask), [want])


@pytest.mark.parametrize("p", [3.0, 1e-3])
def test_gem_of_an_infinite_cell_is_infinite_with_a_traced_p(p):
    x = np.ones((2, 40, 3), "float32")
    x[:, 0] = np.inf
    assert_row(with_gradient(x, np.float32(p))[0], [np.inf] * 6)


@pytest.mark.parametrize("p", [-1, 0, np.nan, [2, -1, 0]], ids=str)
def test_a_traced_p_that_is_not_above_0_gives_nan_in_any_shape(p):
    x, p = np.ones((2, 40, 3), "float32"), np.float32(p)
    result, gradient = jax.device_get(with_gradient(x, p))
    expected = np.broadcast_to(np.where(p > 0, 1, np.nan), (2, 3))
    np.testing.assert_allclose(result, expected, 1e-6)
    np.testing.assert_allclose(gradient.sum(1, float), expected, 1e-6)
