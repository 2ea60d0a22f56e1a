"""Deviations at which the plain formula goes wrong. `every_op/` has ordinary ones."""

import functools

import jax
import numpy as np
import pytest

import poolnn
from tests.support.helpers import assert_row, row


@jax.jit
def with_gradient(x, weights):
    return jax.value_and_grad(lambda x: poolnn.global_std_pool(x, weights=weights).sum())(x)


@pytest.mark.optimized
@pytest.mark.parametrize("size", [1e-36, 1e-19, 1e19, 1e36])
@pytest.mark.parametrize("weights", [None, row([1] * 16)], ids=["plain", "weighted"])
def test_a_deviation_holds_where_its_variance_does_not_fit(size, weights):
    value, gradient = with_gradient(row([size, -size] * 8), weights)
    assert_row(value, [size])
    assert_row(gradient, [1 / 16, -1 / 16] * 8)


@pytest.mark.optimized
@pytest.mark.parametrize(
    ("cells", "weights", "expected"),
    [
        ([5, 1e5, 3], [1, 0, 0], 0),
        ([1, 1, 7e4], [1, 1, 0], 0),
        ([1e-10, 2e-10, 1e25], [1, 1, 0], 5e-11),
    ],
)
def test_a_far_cell_without_weight_does_not_spoil_a_deviation(cells, weights, expected):
    value, gradient = with_gradient(row(cells + cells[-1:] * 13), row(weights + [0] * 13))
    assert_row(value, [expected])
    assert_row(gradient, np.array([-0.5, 0.5] + [0] * 14) * (expected > 0))


@pytest.mark.parametrize("shape", [(1, 3), (2, 3, 4)], ids=str)
def test_a_negative_weight_gives_nan_in_any_shape_if_its_cell_counts(shape):
    x, weights = np.arange(24, dtype="float32").reshape(2, 3, 4), np.ones(shape, "float32")
    both = jax.jit(
        lambda x, w: [poolnn.global_std_pool(x, weights=w, mask=m) for m in (None, w > 0)]
    )
    for negative in (-1e-3, -2):
        weights[:, 1] = negative
        counted, masked = jax.device_get(both(x, weights))
        assert np.isnan(counted).all()
        np.testing.assert_allclose(masked, 4)


@pytest.mark.slow_but_for("False")
@pytest.mark.optimized
@pytest.mark.parametrize("weighted", [False, True])
def test_neighbouring_floats_of_any_size_differ_by_segment_too(weighted):
    options = {"axis": 0} | ({"weights": np.float32([3, 3])} if weighted else {})

    @jax.jit
    def both(x):
        by_id = functools.partial(poolnn.segment_std_pool, segment_ids=[0, 0], num_segments=1)
        return [
            jax.value_and_grad(lambda x, f=f: f(x, **options).sum())(x)
            for f in (poolnn.global_std_pool, by_id)
        ]

    for low in np.float32([1e-12, *2.0 ** np.arange(-100, 127, 3)]):
        x = np.float32([low, np.nextafter(low, np.float32(np.inf))])
        for value, gradient in both(x):
            assert_row(value, [(x[1] - x[0]) / 2])
            assert_row(gradient, [-0.5, 0.5])
