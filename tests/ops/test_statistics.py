"""Weighted averages, deviation, GeM, and the first and last cell."""

import jax
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import assert_row, grad_of_sum, normal, row

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize("eps", [0, 0.25])
def test_gem_has_the_references_slope_in_an_exponent_for_each_channel(eps):
    x, p, mask = normal(2, 9, 2), np.float32([0.5, 3.7]), normal(2, 9, seed=1) > -0.5

    def right(p):
        planes = [(x[b, mask[b], c].tolist(), p[c]) for b, c in np.ndindex(2, 2)]
        means = [reference.statistic("gem", v, [1] * len(v), p=p, eps=eps) for v, p in planes]
        return np.reshape(means, (2, 2)).sum(0)

    def pool(p):
        return poolnn.global_gem_pool(x, p, eps=eps, mask=mask).sum(0)

    both = jax.jit(lambda p: (jax.jacfwd(pool)(p), jax.jacrev(pool)(p)))
    slopes = (right(p + np.float64(1e-7)) - right(p.astype(float))) / 1e-7
    np.testing.assert_allclose(np.array(both(p)), [np.diag(slopes)] * 2, 1e-3, 1e-5)


@pytest.mark.parametrize("pool", [poolnn.global_avg_pool, poolnn.global_std_pool])
def test_weights_of_zero(pool):
    step = jax.jit(jax.value_and_grad(lambda x, w: pool(x, weights=w).sum(), (0, 1)))
    assert np.isnan(step(row([np.nan, 1, 2]), np.float32([[0, 1, 1]]))[0])
    y, gradients = step(row([1, np.nan, 2]), np.zeros((1, 3), "float32"))
    assert_row([y, *np.concatenate(gradients, None)], [0] * 7)


def test_tiny_weights_have_a_finite_gradient():
    slope = grad_of_sum(lambda w: poolnn.global_avg_pool(row([1, 3]), weights=w), row([1e-30] * 2))
    assert_row(slope, [-5e29, 5e29])


@pytest.mark.parametrize("weight", [np.float32(1e38), np.int64(2**32)])
def test_huge_weights_neither_overflow_nor_wrap(weight):
    weights = np.array([[3, 1]], weight.dtype) * weight
    assert_row(poolnn.global_avg_pool(row([1, 5]), weights=weights), [2])


def test_constant_input_has_no_deviation_and_no_gradient():
    weights = np.abs(normal(1, 41))
    for options in ({}, {"weights": weights}, {"mask": weights > 0.5, "correction": 1}):
        step = jax.jit(
            jax.value_and_grad(lambda x, o=options: poolnn.global_std_pool(x, **o).sum())
        )
        for value in (4, 0.1, 1e30):
            y, gradient = jax.device_get(step(row([value] * 41)))
            assert y == 0 and not gradient.any()


def test_large_mean_costs_a_deviation_no_precision():
    assert_row(poolnn.global_std_pool(row([10001, 10003])), [1])
    assert_row(poolnn.global_std_pool(row([2**23 + 1, 2**23 + 2])), [0.5])
    assert_row(poolnn.global_std_pool(row([1e9, 1, 3]), weights=[[0, 1, 1]]), [1])
    assert_row(poolnn.global_std_pool(row([1e20, 1, 3]), weights=[[0, 1, 1]]), [1])
    assert_row(poolnn.global_std_pool(row([2**30 + 3, 2**30 + 1], "int32")), [1])
    assert_row(poolnn.global_std_pool(row([-(2**31), 2**31 - 1], "int32")), [2**31])
    assert_row(poolnn.global_std_pool(row([-60000, 60000], "float16")), [60000])


def test_nor_does_it_cost_the_deviations_derivative_any():
    x = 1e6 + normal(1, 1000, 8)
    deviation, slope = jax.jvp(poolnn.global_std_pool, (x,), (x,))
    np.testing.assert_allclose(slope, deviation, rtol=1e-5)


def test_too_few_cells_for_the_correction_give_zero():
    pool = poolnn.GlobalStdPool1d(correction=2)
    assert_row(pool(row([1, 5])), [0])
    assert_row(grad_of_sum(pool, row([1, 5])), [0, 0])


def test_gem_of_halves_whose_cubes_would_overflow():
    x = row([30, 60], "float16")
    y, slope = jax.jit(jax.value_and_grad(lambda p: poolnn.global_gem_pool(x, p).sum()))(3.0)
    assert y.dtype == "float16"
    got = [poolnn.global_gem_pool(x).item(), y.item(), slope.item()]
    np.testing.assert_allclose(got, [49.5289, 49.5289, 1.89484], 1e-3)


@pytest.mark.parametrize("eps", [1e-6, 0])
def test_gem_has_finite_derivatives_where_cells_are_zero(eps):
    slopes = jax.jit(jax.grad(lambda x, p: poolnn.global_gem_pool(x, p, eps=eps).sum(), (0, 1)))
    for cells in ([0, 0], [0, 2], [-1, 1e30]):
        assert np.isfinite(np.concatenate(slopes(row(cells), 3.0), None)).all()


@pytest.mark.parametrize(
    ("cells", "p"),
    [([3e38, 1e38], 3), ([1e-30, 2e-30], 4), ([1e-6, 1e-6], 50.5), ([1e38] + [1e-30] * 9, 0.02)],
)
def test_gem_neither_overflows_nor_underflows(cells, p):
    want = np.exp((np.logaddexp.reduce(p * np.log(cells)) - np.log(len(cells))) / p)
    np.testing.assert_allclose(poolnn.global_gem_pool(row(cells), p, eps=1e-35), want, 1e-4)


def test_gem_of_special_values():
    x = np.float32([[1, np.inf], [np.nan, 1], [-np.inf, 2]])
    for p in (1, 1.0001):
        np.testing.assert_allclose(poolnn.global_gem_pool(x, p, axis=1), [np.inf, np.nan, 1], 1e-3)
    traced = jax.jit(lambda p: poolnn.global_gem_pool(np.ones((3, 2)), p, axis=1))
    assert_row(traced(np.float32([0, -1, 2])), [np.nan, np.nan, 1])


@pytest.mark.optimized
@pytest.mark.parametrize("pool", [poolnn.GlobalGeMPool(), poolnn.GlobalGeMPool(2.5)], ids=repr)
def test_gem_keeps_nan_in_an_array_large_enough_for_xlas_library(pool):
    x = normal(4, 32, 32, 64)
    x[1, 5, 7, 9] = np.nan
    assert np.argwhere(np.isnan(jax.jit(pool)(x))).tolist() == [[1, 9]]


X = np.ones((2, 4, 3), "float32")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.GlobalStdPool(correction=-1), ValueError, "correction must be at least 0"),
        (lambda: poolnn.global_std_pool(X, correction=1, weights=X), ValueError, "0 with weights"),
        (lambda: poolnn.global_avg_pool(X, weights=X[0]), ValueError, r"weights must be \(2, 4\)"),
        (lambda: poolnn.global_avg_pool(X, weights=X * 1j), TypeError, "weights must have a real"),
        (lambda: poolnn.GlobalGeMPool(0), ValueError, "p must be above 0"),
        (lambda: poolnn.GlobalGeMPool([2, np.nan]), ValueError, "p must be above 0"),
        (lambda: poolnn.GlobalGeMPool("3"), TypeError, "p must be a real number"),
        (lambda: poolnn.GlobalGeMPool(True), TypeError, "p must be a real number"),
        (lambda: poolnn.GlobalGeMPool(learn_p=1), TypeError, "learn_p must be True or False"),
        (lambda: poolnn.GlobalGeMPool(1e60, True), ValueError, "a learned p must lie between"),
        (lambda: poolnn.GlobalGeMPool(eps=-1), ValueError, "eps must be at least 0"),
        (lambda: poolnn.global_gem_pool(X, np.ones(4)), ValueError, r"broadcast to \(2, 3\)"),
        (lambda: jax.jit(poolnn.GlobalGeMPool)(2.0), TypeError, "learn_p=True"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
