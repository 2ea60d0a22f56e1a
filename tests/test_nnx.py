"""Layers in NNX models, and `poolnn.nnx`."""

import jax
import numpy as np
from flax import nnx

import poolnn
import poolnn.nnx
from tests.support.helpers import normal

X = normal(2, 6, 6, 3)
POOL = poolnn.MaxPool2d(3, 2, "same")


def test_in_nnx():
    class Model(nnx.Module):
        def __init__(self):
            self.scale, self.pool = nnx.Param(2.0), POOL

        def __call__(self, x):
            return self.pool(x * self.scale).sum()

    model = nnx.merge(*nnx.split(Model()))
    grads = nnx.jit(nnx.grad(lambda model: model(X)))(model)
    np.testing.assert_allclose(grads["scale"].get_value(), POOL(X).sum(), rtol=1e-5)


def test_nnx_learns_p():
    pool = nnx.merge(*nnx.split(poolnn.nnx.GlobalGeMPool2d(learn_p=True)))
    gradient = nnx.jit(nnx.grad(lambda pool: pool(X).sum()))(pool)
    assert list(gradient) == ["p"]
    slope = jax.grad(lambda p: poolnn.global_gem_pool(X, p).sum())(np.float32(3))
    np.testing.assert_allclose(gradient["p"][...], slope, 1e-5)
    fixed = poolnn.nnx.GlobalGeMPool([2, 3, 4], keepdims=True)
    assert not nnx.state(fixed)
    assert nnx.jit(lambda pool: pool(X))(fixed).shape == (2, 1, 1, 3)


def test_nnx_gem_is_cloned_with_the_p_that_it_has_learned():
    pool = poolnn.nnx.GlobalGeMPool2d(learn_p=True)
    pool.p = nnx.Param(np.float32(2))
    clone = pool.clone(keepdims=True)
    expected = poolnn.global_gem_pool(X, 2, keepdims=True)
    np.testing.assert_allclose(nnx.jit(lambda pool: pool(X))(clone), expected, rtol=1e-5)
    assert clone.p is not pool.p
