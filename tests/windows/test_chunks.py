"""A whole last axis, which a CPU pools in chunks of whole vectors unless the array is small."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._geometry.axes import Windows
from poolnn._windows import schedule
from tests.support.forced import NONE_SMALL
from tests.support.helpers import like, lowered, normal


def test_chunks_are_whole_vectors_and_fit_one_pass():
    for size in [*range(16, 3000), 2**20 + 1]:
        length = schedule._chunk_length(Windows.tiling(0, size, 1))
        assert length % schedule.MIN_ROW == 0
        assert 2 <= size // length <= schedule.MAX_FUSED


@pytest.mark.slow_but_for("72-float32-False", "197-bfloat16-False", "72-float32-True")
@pytest.mark.parametrize("is_small", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("size", [16, 23, 72, 197, 255, 256, 1000])
def test_the_first_of_a_tie_wins_and_so_does_nan(force, size, dtype, is_small):
    force(None if is_small else NONE_SMALL)
    x = np.round(normal(12, size))
    x[0], x[1, -1], x[2, [9, size - 2]], x[3, :2] = -np.inf, np.nan, np.nan, [np.inf, -np.inf]
    x[4, -1], x[5, [7, 8]] = 9, 9

    @jax.jit
    def run(x):
        values, pull = jax.vjp(lambda x: poolnn.global_max_pool(x, axis=1), x)
        sums = poolnn.global_sum_pool(x[4:].astype("float32"), axis=1)
        return poolnn.global_max_pool(x, axis=1), values, *pull(jnp.ones_like(values)), sums

    expected = x.max(1), x.max(1), np.eye(size)[x.argmax(1)], x[4:].sum(1)
    for got, right in zip(run(x.astype(dtype)), expected, strict=True):
        np.testing.assert_array_equal(np.float32(got), right)


@pytest.mark.optimized
def test_a_library_that_takes_the_maximum_loses_no_nan_and_invents_none():
    x = normal(4, 50, 128)
    x[0, 49, 3], x[1, :2, 5], x[2] = np.nan, [np.inf, -np.inf], np.finfo("float32").max
    np.testing.assert_array_equal(poolnn.global_max_pool(x), x.max(1))


@pytest.mark.parametrize(("channels", "reduces"), [(8, True), (1024, False)])
def test_only_a_small_array_is_left_to_a_reduce(channels, reduces):
    assert ("stablehlo.reduce" in lowered(poolnn.global_max_pool, like(2, 50, channels))) == reduces
