"""Fractional max pooling."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import normal

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.slow_but_for("0", "1", "2")
@pytest.mark.parametrize("seed", range(6))
def test_fractional_against_the_reference(seed):
    rng, first = random.Random(seed), seed % 2
    kernel, output = ([rng.randint(1, n) for _ in range(seed % 3 + 1)] for n in (3, 5))
    sizes = [k + m - 1 + rng.choice([0, 1, 2, 7]) for k, m in zip(kernel, output, strict=True)]
    x = np.round(normal(2, *sizes, 3, seed=seed))
    x[x > 1] = np.nan
    samples = np.random.default_rng(seed).integers(0, 16, (2, 3, len(sizes))) / 16
    layout = {"data_format": "channels_first" if first else "channels_last"}

    def pool(x):
        x = jnp.moveaxis(x, -1, 1) if first else x
        found = poolnn.fractional_max_pool_with_argmax(x, kernel, output, samples=samples, **layout)
        values = poolnn.fractional_max_pool(x, kernel, output, samples=samples, **layout)
        return [jnp.moveaxis(a, 1, -1) if first else a for a in (values, *found)]

    cotangent, tangent = normal(2, *output, 3), normal(*x.shape)
    results = jax.jit(
        lambda x: [
            *pool(x),
            jax.vjp(lambda x: pool(x)[0], x)[1](cotangent)[0],
            jax.jvp(pool, (x,), (tangent,))[1][1],
        ]
    )(x)
    for b, c in np.ndindex(2, 3):
        plane = np.s_[b : b + 1, ..., c : c + 1]
        lines = list(map(reference.fractional_line, sizes, kernel, output, samples[b, c]))
        want = reference.pool("max", x[plane], lines)
        slopes = want.vjp(x[plane].shape, cotangent[plane]), want.jvp(tangent[plane])
        expected = want.values, want.values, want.indices["plane"], *slopes
        for got, right in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.asarray(got)[plane], right, atol=1e-6)


def test_key_stands_for_uniform_samples():
    x, layer = normal(2, 9, 9, 3), poolnn.FractionalMaxPool2d(2, 6)
    want = layer(x, samples=jax.random.uniform(jax.random.key(3), (2, 3, 2)))
    for key in (jax.random.key(3), jax.random.PRNGKey(3)):
        np.testing.assert_array_equal(layer(x, key=key), want)


def test_windows_stay_inside_whatever_traced_samples_hold():
    samples = np.float32([np.nan, np.inf, -7.3, 1, 1e30])[:, None]
    layer = poolnn.FractionalMaxPool(2, 4, axis=1)
    found = jax.jit(layer.__call__)(np.tile(np.arange(9), (5, 1)), samples=samples)
    assert (found[:, ::3] == np.array([[1, 8]])).all()
    assert (np.diff(found) > 0).all() and found.dtype == "int32"


X, KEY = np.ones((1, 9, 9, 2), "float32"), jax.random.key(0)
FRACTIONAL = poolnn.FractionalMaxPool2d(2, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.FractionalMaxPool(2, None), TypeError, "output_size must be an int"),
        (lambda: FRACTIONAL(X), ValueError, "exactly one of key and samples.*neither"),
        (lambda: FRACTIONAL(X, key=KEY, samples=0), ValueError, "both"),
        (lambda: FRACTIONAL(X, key=0), TypeError, "key must be one key"),
        (lambda: FRACTIONAL(X, key=jax.random.split(KEY)), ValueError, "that of one key"),
        (lambda: FRACTIONAL(X, samples=np.ones(3)), ValueError, r"broadcast to \(1, 2, 2\)"),
        (lambda: FRACTIONAL(X[:, :4], key=KEY), ValueError, "kernel_size - 1, which is 5"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("samples", [3.0, -0.1, np.nan, [[[0.5], [1.5]]], jnp.array(2)], ids=str)
@pytest.mark.parametrize("outside", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_known_samples_lie_between_0_and_1(samples, outside):
    layers = poolnn.FractionalMaxPool(2, 4), poolnn.nnx.FractionalMaxPool(2, 4)
    with_argmax = functools.partial(
        poolnn.fractional_max_pool_with_argmax, kernel_size=2, output_size=4
    )
    for pool in (*layers, with_argmax):
        with pytest.raises(ValueError, match="samples must lie between 0 and 1"):
            outside(functools.partial(pool.__call__, samples=samples))(normal(1, 9, 2))


def test_samples_of_0_and_1_are_taken():
    for samples, want in [(0, [1, 3, 5, 8]), (1, [1, 3, 6, 8])]:
        pooled = poolnn.fractional_max_pool(jnp.arange(9), 2, 4, samples=samples, axis=0)
        assert pooled.tolist() == want
