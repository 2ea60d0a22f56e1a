"""Maxima and minima where pooling libraries tend to go wrong."""

import jax
import numpy as np
import pytest
from numpy import inf, nan

import poolnn
from tests.support.helpers import assert_row, grad_of_sum, row


@pytest.mark.parametrize(
    ("x", "options", "values", "indices", "grad"),
    [
        ([1, 5, 3, 2, 4], {"stride": 1, "dilation": 2}, [3, 5, 4], [2, 1, 4], [0, 1, 1, 0, 1]),
        ([1, nan, 2, inf, nan, nan], {"kernel_size": 3}, [nan] * 2, [1, 4], [0, 1, 0] * 2),
        ([-inf, -inf], {"padding": 1}, [-inf, -inf], [0, 1], [1, 1]),
        ([1, 2, 3], {"padding": 1, "ceil_mode": True}, [1, 3], [0, 2], [1, 0, 1]),
        ([1, 2, 3], {"padding": 1, "ceil_mode": "cover_all"}, [1, 3, -inf], [0, 2, -1], [1, 0, 1]),
        ([7], {"padding": 1, "dilation": 2}, [-inf], [-1], [0]),
        ([-0.0, 0.0], {}, [0], [0], [1, 0]),
    ],
)
def test_max(call, x, options, values, indices, grad):
    options = {"kernel_size": 2, **options}
    argmax, greatest, least = (
        call(name, **options) for name in ("max_pool_with_argmax", "max_pool", "min_pool")
    )
    results = jax.jit(lambda x: (*argmax(x), grad_of_sum(greatest, x), -least(-x)))(row(x))
    for got, want in zip(results, (values, indices, grad, values), strict=True):
        assert_row(got, want)


def test_indices_under_transformations(call):
    pool = call("max_pool_with_argmax", (2,))

    @jax.jit
    def run(x, tangent):
        grad, indices = jax.grad(lambda x: (pool(x).values.sum(), pool(x).indices), has_aux=True)(x)
        (_, under_jvp), (slope, _) = jax.jvp(pool, (x,), (tangent,))
        return grad, slope, indices, under_jvp, jax.vmap(pool)(x[None]).indices

    grad, slope, *indices = run(row([1, 3, 4, 2]), row([10, 20, 30, 40]))
    assert_row(grad, [0, 1, 1, 0])
    assert_row(slope, [20, 30])
    for found in indices:
        assert_row(found, [1, 2])


@pytest.mark.slow_but_for("NCHW")
@pytest.mark.optimized
@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_large_reductions_keep_nan_and_infinity(data_format):
    layers = [
        poolnn.GlobalMaxPool2d(),
        poolnn.GlobalAvgPool2d(),
        poolnn.MaxPool2d(32),
        poolnn.MaxPool2d(2),
        poolnn.AdaptiveMaxPool2d((1, 3)),
        poolnn.AvgPool2d(2, implementation="reduce_window"),
    ]
    # The sum is in the same program, where XLA may fuse it with the pooling.
    totals = jax.jit(lambda x: [layer.clone(data_format=data_format)(x).sum() for layer in layers])
    for special in (nan, inf):
        x = np.zeros((2, 64, 64, 64), "float32")
        x[1, 17, 17, 17] = special
        np.testing.assert_array_equal(totals(x), [special] * len(layers))
