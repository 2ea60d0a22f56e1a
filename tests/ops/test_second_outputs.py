"""Indices get the same care as the maxima beside them."""

import jax
import numpy as np
import pytest

import poolnn

X = np.float32([[1, 7, 3, 9, 2, 4], [8, 1, 5, 6, 0, 3]])[..., None]
POOLS = {
    "windows": lambda x, **o: poolnn.max_pool_with_argmax(x, 2, **o),
    "bins": lambda x, **o: poolnn.adaptive_max_pool_with_argmax(x, 3, **o),
    "fractional": lambda x, **o: poolnn.fractional_max_pool_with_argmax(x, 2, 3, samples=0, **o),
}
each_pool = pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
INDICES = np.int32([[1, 3, 5], [0, 3, 5]])[..., None]


def assert_right(result):
    values = np.take_along_axis(X, INDICES, 1)
    np.testing.assert_array_equal(np.asarray(result.values, "float32"), values)
    np.testing.assert_array_equal(result.indices, INDICES, strict=True)


@each_pool
@pytest.mark.parametrize("dtype", ["uint4", "bfloat16"])
def test_indices_stay_int32_whatever_the_input(pool, dtype):
    result = jax.jit(pool)(X.astype(dtype))
    assert result.values.dtype == dtype
    assert_right(result)


@each_pool
def test_indices_under_vmap_and_both_derivatives(pool):
    def with_aux(x):
        return pool(x).values.sum(), pool(x)

    @jax.jit
    def results(x):
        mapped = jax.vmap(lambda x: pool(x, data_format="LC", index_mode="sample"))(x)
        return mapped, jax.jvp(pool, (x,), (x,))[0], jax.grad(with_aux, has_aux=True)(x)[1]

    for result in results(X):
        assert_right(result)


def test_indices_lose_the_cell_that_stands_in_for_an_empty_symbolic_axis():
    def pool(x):
        return poolnn.max_pool_with_argmax(poolnn.max_pool(x, 2, axis=0), 2, axis=1)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 6, 1"), "float32")
    exported = jax.export.export(jax.jit(pool))(shape)
    assert exported.call(X).indices.ravel().tolist() == [0, 3, 5]
    assert exported.call(X[:1]).indices.shape == (0, 3, 1)
