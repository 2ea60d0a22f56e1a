"""The dtype that a result is computed in, and the ends of each dtype's range."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support.calls import IMAGE
from tests.support.catalogue import CALLS
from tests.support.helpers import assert_row, grad_of_sum, row


def test_float64_is_compared_in_float64(call):
    with jax.enable_x64():
        x, tangent = row([1, 1 + 2**-40], "float64"), row([0, 1], "float64")
        y, slope = jax.jit(lambda x, t: jax.jvp(call("max_pool", 2), (x,), (t,)))(x, tangent)
        assert (y.item(), slope.item()) == (1 + 2**-40, 1)
        assert call("avg_pool", 2)(x).item() == 1 + 2**-41
        found = jax.eval_shape(call("max_pool_with_argmax", 3, 1, "same"), x)
        assert found.indices.dtype == jnp.int32


@pytest.mark.optimized
def test_half_precision_is_summed_in_float32(call):
    @jax.jit
    def run(ones, large):
        pools = call("avg_pool", 20), poolnn.global_avg_pool, call("sum_pool", 20)
        return [pool(ones) for pool in pools], call("avg_pool", 2)(large), call("lp_pool", 2)(large)

    results, mean, norm = run(np.ones((1, 20, 20, 1), "bfloat16"), row([30000, 40000], "float16"))
    assert [(y.item(), y.dtype) for y in results] == [(n, jnp.bfloat16) for n in (1, 1, 400)]
    assert (mean.item(), norm.item()) == (np.float16(35000), np.float16(50000))


@pytest.mark.optimized
@pytest.mark.parametrize("name", ["max_pool", "sum_pool"])
def test_half_precision_gradient_is_summed_in_float32(name):
    x = row(np.arange(799) == 399, "bfloat16")
    grad = grad_of_sum(lambda x: getattr(poolnn, name)(x, 400, 1), x)
    assert (grad[0, 399].item(), grad.dtype) == (400, jnp.bfloat16)


def test_integers(call):
    @jax.jit
    def run(inputs):
        floats = call("avg_pool", 2)(inputs[0]), call("lp_pool", 2, p=1)(inputs[0])
        return *floats, *map(call("sum_pool", 2), inputs)

    results = run([row([100, 100], "int8"), row([200, 200], "uint8"), row([True, True], "bool")])
    assert [each.item() for each in results] == [100, 200, 200, 400, 2]
    assert [each.dtype for each in results] == ["float32", "float32", "int32", "uint32", "int32"]


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 127),
        ("uint32", 0, 2**32 - 1),
        ("bool", False, True),
        ("float8_e4m3fn", -448, 448),
        ("float8_e8m0fnu", 2.0**-126, 2.0**127),
    ],
)
def test_extrema_keep_the_dtype_and_reach_its_limits(call, dtype, low, high):
    x = np.array([low, low, high, high], jnp.dtype(dtype)).reshape(1, 4, 1)
    argmax, minimum = (call(name, 2, padding=1) for name in ("max_pool_with_argmax", "min_pool"))
    values, indices, least = jax.jit(lambda x: (*argmax(x), minimum(x)))(x)
    assert values.dtype == least.dtype == x.dtype
    assert_row(values, [low, high, high])
    assert_row(indices, [0, 2, 3])
    assert_row(least, [low, low, high])


def test_float_without_a_sign_or_a_zero_under_a_mask():
    x, mask = row([4, 1, 2, 8], "float8_e8m0fnu"), np.array([[True, False, True, True]])
    assert_row(poolnn.min_pool(x, 2, mask=mask), [4, 2])
    assert_row(poolnn.avg_pool(x[:, :2], 2, mask=mask[:, :2]), [4])


@pytest.mark.optimized
def test_divisor_beyond_float32_in_float64():
    with jax.enable_x64():
        assert_row(poolnn.avg_pool(row([1e300, 1e300], "float64"), 2, divisor=1e300), [2])


def test_integer_window_of_only_padding(call):
    options, x = {"padding": 1, "dilation": 2}, row([7], "int8")
    assert call("max_pool", 2, **options)(x).item() == -128
    assert call("min_pool", 2, **options)(x).item() == 127


def test_complex_average():
    assert poolnn.avg_pool(row([1 + 2j, 3], "complex64"), 2).item() == 2 + 1j


@pytest.mark.slow_but_for("int4")
@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint2])
def test_integers_of_a_few_bits_pool_like_any_others(dtype):
    info = jnp.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max + 1, IMAGE).astype(dtype)
    names = "max_pool max_unpool min_pool median_pool sum_pool segment_avg_pool blur_pool"
    calls = [CALLS[name] for name in names.split()]
    results = jax.jit(lambda x: [call(x) for call in calls])(x)
    for call, got in zip(calls, results, strict=True):
        assert (got.dtype == dtype) == (call.op.of_int8 == "int8")
        np.testing.assert_allclose(np.asarray(got, float), call.expected(x)[0], 1e-6, 1e-6)
    only_padding = poolnn.max_pool(np.ones((1, 1, 1), dtype), 2, padding=1, dilation=2)
    assert only_padding.item() == info.min


def test_wide_integers_are_seen_in_any_container_and_taken_if_they_fit():
    pool = functools.partial(poolnn.global_max_pool, axis=-1)
    for x in (
        np.array([-(2**31) - 1]),
        np.uint64([2**32]),
        [np.array([2**31])],
        range(2**31, 2**32, 2**30),
    ):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            pool(x)
    assert pool(np.array([-(2**31), 2**31 - 1])).item() == 2**31 - 1
    assert pool(np.uint64([2**32 - 1, 5])).item() == 2**32 - 1
    with jax.enable_x64():
        assert pool(np.array([2**31, 5])).item() == 2**31
