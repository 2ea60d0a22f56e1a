"""In a model the input comes out of other arithmetic, which `jit` fuses into the pooling."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._xla import targets
from tests.support import fused
from tests.support.helpers import assert_row

pytestmark = pytest.mark.optimized


@pytest.fixture(params=["one device", "sharded", "portable"])
def form(request, force):
    if request.param == "sharded":
        force(targets.SHARDED_CPU)
    with poolnn.portable() if request.param == "portable" else contextlib.nullcontext():
        yield


@pytest.mark.usefixtures("form")
def test_a_constant_has_no_deviation_and_no_gradient():
    step = jax.jit(jax.value_and_grad(lambda x: poolnn.global_std_pool(x * 31.7, axis=0)))
    deviation, gradient = jax.device_get(step(np.full(100, 0.7, "float32")))
    assert deviation == 0 and not gradient.any()


@pytest.mark.usefixtures("form")
def test_large_products_do_not_overflow_an_exponential():
    smooth = jax.jit(lambda x: poolnn.global_logsumexp_pool(x * 0.3, axis=0))
    assert_row(smooth(np.float32([1e10, 2e10])), [6e9])
    attended = jax.jit(lambda x, s: poolnn.global_avg_pool(x, logits=s * s, axis=0))
    assert_row(attended(np.float32([1, 2, 3]), np.float32([1e5, 3.3e5, 2e5])), [2])


def test_weights_that_cancel_add_up_to_zero():
    pool = jax.jit(lambda x, w: poolnn.global_avg_pool(x, weights=w * 0.3, axis=0))
    assert pool(np.float32([1, 2]), np.float32([0.7, -0.7])) == 0


@pytest.mark.slow_but_for("float32")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_arithmetic_with_several_ways_to_round_leaves_gradients_that_add_up(dtype):
    @jax.jit
    def gradients(x, s, b):
        def through(pool):
            y, pull = jax.vjp(pool, x * s + b * s)
            return y, pull(jnp.ones_like(y))[0].astype("float32").sum(1)

        return through(poolnn.global_std_pool), through(poolnn.global_logsumexp_pool)

    x, s, b = (jnp.asarray(a, dtype) for a in (fused.skewed_input(), 31.7, fused.OTHER[0, 0]))
    for (y, total), right in zip(gradients(x, s, b), (0, 1), strict=True):
        assert np.isfinite(y.astype("float32")).all()
        np.testing.assert_allclose(total, right, atol=1e-5 if dtype == "float32" else 0.02)
