"""Blur, median and fractional pooling. `test_against_reference.py` has random calls."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._lowering import ranks
from tests import reference
from tests.comparison import check, window_case
from tests.helpers import assert_row, grad_of_sum, like, normal, row, scratch, training_step

pytestmark = pytest.mark.usefixtures("strict", "unoptimized")


def test_blur():
    assert_row(poolnn.blur_pool(row([0, 8, 0, 0, 16, 0], "uint8")), [4, 2, 8])
    assert_row(poolnn.blur_pool(row([60000] * 3, "float16"), 4), [60000] * 2)
    assert poolnn.BlurPool1d(4, 3).output_lengths([6, 7]).tolist() == [2, 3]


def test_network_finds_the_median_of_all_zeros_and_ones_and_so_of_anything():
    for taps in range(1, 13):
        inputs = np.array(list(itertools.product([0, 1], repeat=taps))).T
        np.testing.assert_array_equal(ranks._middle(inputs), np.sort(inputs, 0)[(taps - 1) // 2])


@pytest.mark.parametrize(
    ("border", "masked", "kernel", "dilation"),
    [
        ("zeros", True, 12, 1),
        ("reflect", False, 12, 1),
        (None, True, 3, 20),
        ("zeros", False, 2, 30),
    ],
)
def test_median_of_gathered_windows(border, masked, kernel, dilation):
    window = [kernel] * 2, [2, 3], [dilation] * 2, [((kernel - 1) * dilation, 1)] * 2
    case = window_case((2, 9, 8, 2), *window, ceil_mode="cover_all", border=border, masked=masked)
    check("median", "median_pool", case)


@pytest.mark.parametrize("kernel", [4, 130])
@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("bool", [1, 0, 1, 1]),
        ("uint8", [255, 0, 255, 200]),
        ("int32", [2**31 - 1, -(2**31), 2**31 - 2, 2**31 - 1]),
        ("bfloat16", [-np.inf, -3, np.inf, 2]),
        ("float16", [-1, -0.0, 6e-8, 1]),
        ("float8_e4m3fn", [-4, -2, 448, 0]),
    ],
)
def test_median_keeps_its_dtype(dtype, values, kernel):
    x = row(values, dtype)
    want = x[:, np.argsort(np.asarray(x, float).ravel())[1:2]]
    np.testing.assert_array_equal(poolnn.median_pool(x, kernel, 4, "same"), want, strict=True)


def test_both_zeros_tie_in_a_median():
    assert_row(grad_of_sum(poolnn.MedianPool1d(3), row([0.0, -0.0, -0.0])), [1, 0, 0])


@pytest.mark.parametrize("kernel", [7, 33])
def test_median_stacks_no_taps(kernel):
    x = like(1, 64, 64, 4)
    step = training_step(poolnn.MedianPool2d(kernel, 1, "same", border="reflect"))
    assert scratch(step, x) < 12 * 4 * x.size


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
            np.testing.assert_allclose(got[plane], right, atol=1e-6)


def test_key_stands_for_uniform_samples():
    x, layer = normal(2, 9, 9, 3), poolnn.FractionalMaxPool2d(2, 6)
    want = layer(x, samples=jax.random.uniform(jax.random.key(3), (2, 3, 2)))
    for key in (jax.random.key(3), jax.random.PRNGKey(3)):
        np.testing.assert_array_equal(layer(x, key=key), want)


def test_windows_stay_inside_whatever_the_samples_hold():
    samples = np.float32([np.nan, np.inf, -7.3, 1, 1e30])[:, None]
    found = poolnn.fractional_max_pool(np.tile(np.arange(9), (5, 1)), 2, 4, samples=samples, axis=1)
    assert (found[:, ::3] == np.array([[1, 8]])).all()
    assert (np.diff(found) > 0).all() and found.dtype == "int32"


X, KEY = np.ones((1, 9, 9, 2), "float32"), jax.random.key(0)
FRACTIONAL = poolnn.FractionalMaxPool2d(2, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.BlurPool(border=None), ValueError, "border must say what"),
        (lambda: poolnn.BlurPool(padding="same"), TypeError, "None gives ceil"),
        (lambda: poolnn.BlurPool(128), ValueError, "limit of 127"),
        (lambda: poolnn.MedianPool2d(129), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.median_pool(X, 129, 1, "same"), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.median_pool(X * 1j, 2), TypeError, "real dtype"),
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


@pytest.mark.parametrize("kernel", [7, 8, 11])
def test_masked_median_writes_out_no_taps(kernel):
    x, layer = like(2, 64, 64, 4), poolnn.MedianPool2d(kernel, 1, "same")
    assert scratch(lambda x: layer(x, mask=x > 0), x) < 6 * 4 * x.size
