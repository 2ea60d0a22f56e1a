"""Adaptive pooling with `lengths`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.forced import FORCED
from tests.support.helpers import assert_row, grad_of_sum, normal, row
from tests.support.pairs import slow_pairs

pytestmark = pytest.mark.usefixtures("strict")


@slow_pairs(
    size_and_bins=[(9, 1), (40, 3), (7, 12), (130, 4)],
    target=[None, "one_gpu", "tpu"],
    op=["avg", "max"],
    masked=[False, True],
)
def test_each_sequence_pools_as_it_would_alone(force, size_and_bins, target, op, masked):
    force(FORCED.get(target))
    size, bins = size_and_bins
    rng, lengths = np.random.default_rng(size), np.array([size, 0, 1, 2, 5, size - 1])
    x, tangent = np.round(normal(6, size, 2)), normal(6, size, 2, seed=1)
    x[np.arange(size) >= lengths[:, None]] = x[0, 3, 0] = np.nan
    x[-1, :, 0] = -np.inf
    mask, cotangent = rng.random(x.shape) < (0.7 if masked else 1), normal(6, bins, 2)

    @jax.jit
    def run(x, lengths):
        given = {"output_size": bins, "lengths": lengths, "mask": mask if masked else None}
        pool = functools.partial(getattr(poolnn, f"adaptive_{op}_pool"), **given)
        search = functools.partial(poolnn.adaptive_max_pool_with_argmax, index_mode="sample")
        return (
            pool(x),
            *jax.jvp(pool, (x,), (tangent,)),
            jax.vjp(pool, x)[1](cotangent)[0],
            search(x, **given).indices if op == "max" else None,
        )

    *results, indices = jax.device_get(run(x, lengths))
    for b, length in enumerate(lengths):
        one = np.s_[b : b + 1]
        want = reference.pool(op, x[one], [reference.adaptive_line(length, bins)], mask[one])
        slopes = want.jvp(tangent[one]), want.vjp(x[one].shape, cotangent[one])
        for got, right in zip(results, (want.values, want.values, *slopes), strict=True):
            np.testing.assert_allclose(got[one], right, 1e-5, 1e-6)
        if op == "max":
            np.testing.assert_array_equal(indices[one], want.indices["sample"])


@pytest.mark.parametrize("x64", [False, True])
def test_wild_lengths_are_clipped(x64):
    wild = np.array([2**32, -(2**32) + 2]), np.uint32([2**32 - 1, 0]), np.int8([127, -1])
    run = jax.jit(lambda x: [poolnn.adaptive_avg_pool(x, 2, lengths=each) for each in wild])
    with jax.enable_x64(x64):
        assert_row(run(np.tile(row([1, 3, 5, 7]), (2, 1, 1))), [2, 6, 0, 0] * 3)


@pytest.mark.parametrize("pool", [poolnn.adaptive_avg_pool, poolnn.adaptive_max_pool])
def test_layouts_and_dtypes(pool):
    @jax.jit
    def run(x):
        return (
            jnp.stack([pool(x[b, :, :n], 4, axis=1) for b, n in enumerate([9, 5])]),
            pool(x, 4, lengths=[9, 5], data_format="NCL"),
            pool(x, 4, lengths=[[9], [5]], axis=-1),
            pool(x[1].T, 4, lengths=5, data_format="LC").T,
        )

    want, by_layout, by_axis, single = jax.device_get(run(np.int8(normal(2, 3, 9) * 9)))
    for got, right in (by_layout, want), (by_axis, want), (single, want[1]):
        np.testing.assert_array_equal(got, right, strict=True)


def test_edges_are_exact_where_their_products_exceed_int32():
    size, bins, length = 70_000, 50_000, 69_997
    got = poolnn.adaptive_max_pool(np.arange(size, dtype="int32"), bins, lengths=length, axis=0)
    np.testing.assert_array_equal(got, -(-np.arange(1, bins + 1) * length // bins) - 1)


def test_a_cell_in_very_many_bins_gets_a_precise_gradient():
    pool = functools.partial(poolnn.adaptive_avg_pool, output_size=100_000, lengths=[1])
    assert_row(grad_of_sum(lambda x: pool(x) * 0.1, row([1, 2])), [10_000, 0])


X = np.ones((2, 4, 3), "float32")


@pytest.mark.parametrize(
    ("x", "size", "lengths", "error", "words"),
    [
        (X[..., None], 2, [1, 2], ValueError, "lengths need exactly one pooled axis"),
        (X, None, [1, 2], ValueError, "output_size must be an int with lengths"),
        (X, 2, [0.5, 1.0], TypeError, "lengths must have an integer dtype"),
        (X, 2, [1, 2, 3], ValueError, r"shape of lengths must be \(2,\)"),
        (X, 2, [[1], [2]], ValueError, r"shape of lengths must be \(2,\)"),
    ],
)
def test_refused(x, size, lengths, error, words):
    with pytest.raises(error, match=words):
        poolnn.AdaptiveAvgPool(size)(x, lengths=lengths)
