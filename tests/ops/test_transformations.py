"""Transformations that only some ops allow. `every_op/` has those that all must pass."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import poolnn
from tests.support.catalogue import CALLS
from tests.support.helpers import assert_row, grad_of_sum, normal, row, training_step

pytestmark = pytest.mark.usefixtures("strict")
X, V = normal(2, 4, 4, 8), normal(2, 4, 4, 8, seed=1)


def assert_close(got, want, tolerance=1e-5):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance)


def test_third_derivative():
    def loss(t):
        return (poolnn.max_pool(X * t, 2) ** 3).sum()

    third = jax.jit(jax.grad(jax.jacfwd(jax.grad(loss))))(1.0)
    assert_close(third, 6 * loss(1.0))


def test_eager_calls_compile_once(caplog):
    def work():
        return jax.vjp(lambda x: poolnn.max_pool(x, [2, 2]), x)[1](y), poolnn.AvgPool2d(2)(x)

    x, y = jnp.asarray(X), jnp.ones((2, 2, 2, 8))
    work()
    with jax.log_compiles():
        work()
    assert "Compiling" not in caplog.text


@pytest.mark.optimized
def test_gradients_are_identical_from_run_to_run():
    x = np.round(normal(4, 40, 40, 32))
    for layer in (poolnn.MaxPool2d(3, 1, "same"), poolnn.AdaptiveAvgPool2d(27)):
        step = jax.jit(lambda x, layer=layer: jax.grad(lambda x: jnp.sin(layer(x)).sum())(x))
        assert len({np.asarray(step(x)).tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize(
    "op",
    [
        poolnn.AvgPool2d(3, 1, "same"),
        poolnn.AvgPool2d(3, 1),
        poolnn.GlobalAvgPool2d(data_format="NCHW"),
        lambda x: poolnn.global_avg_pool(x, weights=X),
        lambda x: poolnn.segment_avg_pool(x, (X > 0).astype(int), 2, spatial_dims=2),
        lambda x: poolnn.max_unpool(x, np.ones(X.shape, int), 5),
    ],
    ids=["avg", "unpadded avg", "global avg", "weighted", "segments", "unpool"],
)
def test_linear_ops_transpose(op):
    @jax.jit
    def both(x):
        y, pull = jax.vjp(op, x)
        return jax.linear_transpose(op, x)(y), pull(y)

    assert_close(*both(X))


def test_no_false_alarm_when_hunting_nans():
    with jax.disable_jit(), jax.debug_nans(True):
        assert poolnn.global_max_pool(jnp.ones((1, 64, 1))).item() == 1


@pytest.fixture
def new_rematerialization():
    before = jax.config.jax_remat3
    jax.config.update("jax_remat3", True)
    yield
    jax.config.update("jax_remat3", before)


@pytest.mark.usefixtures("new_rematerialization")
@pytest.mark.parametrize(("op", "last"), [("max", 0), ("sum", 1), ("lp", 0)])
def test_gradients_under_the_new_rematerialization(op, last):
    pool = jax.checkpoint(lambda x: getattr(poolnn, f"{op}_pool")(x[:, 2:], 2))
    assert_row(grad_of_sum(pool, row([1, 3, 4, 0])), [0, 0, 1, last])


def test_vmap_over_only_the_mask_the_indices_or_the_cotangent():
    layer, masks = poolnn.MaxPool2d(3, 2, "same"), np.stack([X, V])[..., 0] > 0
    y, pull = jax.vjp(layer, X)
    y, indices = (
        np.asarray(y),
        np.stack([poolnn.max_pool_with_argmax(x, 2).indices for x in (X, V)]),
    )
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for function, batch in [
        (lambda mask: layer(X, mask=mask), masks),
        (lambda cotangent: pull(cotangent)[0], np.stack([y, y**2])),
        (lambda at: poolnn.max_unpool(y, at, 4), indices),
        (lambda at: poolnn.max_unpool(y, at, 4, index_mode="sample"), indices),
        (lambda at: poolnn.compat.onnx.run("MaxUnpool", y, at * 9, **window)[0], indices),
    ]:
        both = jax.jit(lambda batch, f=function: (jax.vmap(f)(batch), jax.lax.map(f, batch)))
        assert_close(*both(batch))


def test_program_lowered_after_its_x64_block_has_ended():
    with jax.enable_x64():
        call = CALLS["max_unpool"]
        traced = jax.jit(training_step(call)).trace(jax.ShapeDtypeStruct(call.shape, "float64"))
    assert not re.search(r"stablehlo.convert.*xf64>.*xf32>", traced.lower().as_text())


def test_no_false_alarm_from_the_index_of_an_empty_bin():
    def pool(x):
        return poolnn.adaptive_max_pool_with_argmax(x, 2, lengths=[0, 3, 4, 1])

    assert jax.jit(checkify.checkify(pool, checkify.index_checks))(X[0])[0].get() is None
