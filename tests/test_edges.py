"""Exact results where pooling libraries tend to go wrong."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf, nan

import poolnn
from tests.comparison import check, window_case
from tests.helpers import assert_row, grad_of_sum, normal, row


@pytest.fixture
def call(implementation):
    def bind(name, *args, **options):
        function = getattr(poolnn, name)
        return lambda x: function(x, *args, **options, implementation=implementation)

    return bind


@pytest.mark.parametrize(
    ("x", "options", "values", "indices", "grad"),
    [
        ([1, 5, 3, 2, 4], {"stride": 1, "dilation": 2}, [3, 5, 4], [2, 1, 4], [0, 1, 1, 0, 1]),
        ([1, nan, 2], {"kernel_size": 3}, [nan], [1], [0, 1, 0]),
        ([inf, nan, nan], {"kernel_size": 3}, [nan], [1], [0, 1, 0]),
        ([-inf, -inf], {"padding": 1}, [-inf, -inf], [0, 1], [1, 1]),
        ([1, 2, 3], {"padding": 1, "ceil_mode": True}, [1, 3], [0, 2], [1, 0, 1]),
        ([1, 2, 3], {"padding": 1, "ceil_mode": "cover_all"}, [1, 3, -inf], [0, 2, -1], [1, 0, 1]),
        ([7], {"padding": 1, "dilation": 2}, [-inf], [-1], [0]),
        ([-0.0, 0.0], {}, [0], [0], [1, 0]),
    ],
)
def test_max(call, x, options, values, indices, grad):
    options = {"kernel_size": 2, **options}
    found = call("max_pool_with_argmax", **options)(row(x))
    assert_row(found.values, values)
    assert_row(found.indices, indices)
    assert_row(grad_of_sum(call("max_pool", **options), row(x)), grad)
    assert_row(call("min_pool", **options)(-row(x)), -np.array(values))


def test_indices_under_transformations(call):
    pool, x = call("max_pool_with_argmax", (2,)), row([1, 3, 4, 2])
    grad, indices = jax.grad(lambda x: (pool(x).values.sum(), pool(x).indices), has_aux=True)(x)
    assert_row(grad, [0, 1, 1, 0])
    (_, under_jvp), (tangent, _) = jax.jvp(pool, (x,), (row([10, 20, 30, 40]),))
    assert_row(tangent, [20, 30])
    for found in (indices, under_jvp, jax.vmap(pool)(x[None]).indices):
        assert_row(found, [1, 2])


def test_float64_is_compared_in_float64(call):
    with jax.enable_x64():
        x, tangent = row([1, 1 + 2**-40], "float64"), row([0, 1], "float64")
        y, slope = jax.jvp(call("max_pool", 2), (x,), (tangent,))
        assert (y.item(), slope.item()) == (1 + 2**-40, 1)
        assert call("avg_pool", 2)(x).item() == 1 + 2**-41
        assert call("max_pool_with_argmax", 3, 1, "same")(x).indices.dtype == jnp.int32


@pytest.mark.parametrize(("include", "expected"), [(False, [4.5, 9, 12]), (True, [3, 9, 6])])
def test_overhang_never_counts(call, include, expected):
    pool = call("avg_pool", 3, 2, padding=1, ceil_mode=True, count_include_pad=include)
    assert_row(pool(row([3, 6, 9, 12])), expected)


def test_half_precision_is_summed_in_float32(call):
    ones = jnp.ones((1, 20, 20, 1), "bfloat16")
    for pool in (call("avg_pool", 20), poolnn.global_avg_pool):
        assert (pool(ones).item(), pool(ones).dtype) == (1, jnp.bfloat16)
    assert call("sum_pool", 20)(ones).item() == 400
    assert call("avg_pool", 2)(row([40000, 40000], "float16")).item() == 40000
    assert call("lp_pool", 2)(row([30000, 40000], "float16")).item() == np.float16(50000)


@pytest.mark.parametrize("name", ["max_pool", "sum_pool"])
def test_half_precision_gradient_is_summed_in_float32(name):
    x = jnp.zeros((1, 799, 1), "bfloat16").at[0, 399].set(1)
    grad = grad_of_sum(lambda x: getattr(poolnn, name)(x, 400, 1), x)
    assert (grad[0, 399].item(), grad.dtype) == (400, jnp.bfloat16)


def test_integers(call):
    x = row([100, 100], "int8")
    for pool, expected in ((call("avg_pool", 2), 100), (call("lp_pool", 2, p=1), 200)):
        assert (pool(x).item(), pool(x).dtype) == (expected, jnp.float32)
    for summed in (x, row([200, 200], "uint8"), row([True, True], "bool")):
        total = call("sum_pool", 2)(summed)
        assert (total.item(), total.dtype) == (summed.sum().item(), summed.sum().dtype)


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
    values, indices = call("max_pool_with_argmax", 2, padding=1)(x)
    least = call("min_pool", 2, padding=1)(x)
    assert values.dtype == least.dtype == x.dtype
    assert_row(values, [low, high, high])
    assert_row(indices, [0, 2, 3])
    assert_row(least, [low, low, high])


def test_float_without_a_sign_or_a_zero_under_a_mask():
    x, mask = row([4, 1, 2, 8], "float8_e8m0fnu"), np.array([[True, False, True, True]])
    assert_row(poolnn.min_pool(x, 2, mask=mask), [4, 2])
    assert_row(poolnn.avg_pool(x[:, :2], 2, mask=mask[:, :2]), [4])


def test_divisor_beyond_float32_in_float64():
    with jax.enable_x64():
        assert_row(poolnn.avg_pool(row([1e300, 1e300], "float64"), 2, divisor=1e300), [2])


def test_integer_window_of_only_padding(call):
    options, x = {"padding": 1, "dilation": 2}, row([7], "int8")
    assert call("max_pool", 2, **options)(x).item() == -128
    assert call("min_pool", 2, **options)(x).item() == 127


@pytest.mark.parametrize("p", [0.5, 1, 2, math.inf])
def test_norm_of_only_padding_is_zero(call, p):
    assert call("lp_pool", 2, padding=1, dilation=2, p=p)(row([7])).item() == 0


def test_complex_average():
    assert poolnn.avg_pool(row([1 + 2j, 3], "complex64"), 2).item() == 2 + 1j


def test_large_value_costs_no_precision_elsewhere(call):
    x = np.ones((1, 200, 1), "float32")
    x[0, 0], x[0, 1] = 1e30, nan
    assert_row(call("sum_pool", 50, 1)(x)[:, 2:], [50] * 149)
    assert_row(call("lp_pool", 49, 1)(x)[:, 2:], [7] * 150)


@pytest.mark.parametrize("special", [nan, inf])
@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_large_reductions_keep_nan_and_infinity(special, data_format):
    x = np.zeros((2, 64, 64, 64), "float32")
    x[1, 17, 17, 17] = special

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
    np.testing.assert_array_equal(totals(x), [special] * len(layers))


def test_adaptive_bins_overlap():
    assert_row(poolnn.adaptive_avg_pool(row([1, 2, 3, 4, 10]), 3), [1.5, 3, 7])
    assert_row(poolnn.adaptive_avg_pool(row([1, 2, 3, 4, 11]), 2), [2, 6])
    assert_row(poolnn.adaptive_max_pool(row([1, 2]), 3), [1, 2, 2])
    assert_row(poolnn.adaptive_max_pool(row([5]), 2), [5, 5])


def test_adaptive_bins_where_index_times_size_overflows_int32():
    size, count = 100_003, 70_001
    last_cells = -(-np.arange(1, count + 1) * size // count) - 1
    x = row(np.arange(size))
    np.testing.assert_array_equal(poolnn.adaptive_max_pool(x, count).ravel(), last_cells)
    np.testing.assert_array_equal(
        poolnn.adaptive_max_pool(-x, count).ravel(), -(np.arange(count) * size // count)
    )


def test_lp_gradient_is_zero_at_zero(call):
    x = row([0, 0, 3, 4])
    assert_row(call("lp_pool", 2)(x), [0, 5])
    assert_row(grad_of_sum(call("lp_pool", 2), x), [0, 0, 0.6, 0.8])


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 3, 100, 1e300, math.inf])
def test_lp_of_one_cell_is_its_magnitude_at_any_scale(call, p):
    x = row([-4, 0, 0, 3e38, 1e-30, 0])
    np.testing.assert_allclose(call("lp_pool", 2, p=p)(x).ravel(), [4, 3e38, 1e-30], rtol=1e-5)
    grad = grad_of_sum(call("lp_pool", 2, p=p), x[:, :2])
    assert_row(grad, [-1, 0])


def test_lp_gradient_where_a_cell_over_the_norm_underflows():
    grad = grad_of_sum(poolnn.LpPool1d(2, p=0.5), row([1e-10, 1e30]))
    np.testing.assert_allclose(grad.ravel(), [1e20, 1], rtol=1e-5)


def test_lp_keeps_nan_and_infinity_in_their_windows(call):
    pool, x = call("lp_pool", 2, 3), row([3, 4, nan, inf, inf, nan, nan, 1, inf, 6, 8])
    assert_row(pool(x), [5, inf, nan, 10])
    assert_row(
        grad_of_sum(pool, x)[0, np.array([0, 1, 2, 5, 8, 9, 10])], [0.6, 0.8, 0, 0, 0, 0.6, 0.8]
    )
    grad = jax.vjp(call("lp_pool", 2), row([0, 3, 3, 4]))[1](row([nan, 1]))[0]
    assert_row(grad, [0, nan, 0.6, 0.8])


POOLS = [
    poolnn.MaxPool2d(3, 2, "same"),
    poolnn.AvgPool2d(3, 2, "same", implementation="reduce_window"),
    poolnn.GlobalMaxPool2d(),
    poolnn.AdaptiveMaxPool2d(3),
]


@pytest.mark.parametrize("layer", POOLS, ids=repr)
@pytest.mark.parametrize("shape", [(0, 5, 5, 8), (2, 5, 5, 0)])
def test_empty_batch_or_channels(layer, shape):
    x = jnp.ones(shape)
    assert layer(x).shape == layer.output_shape(shape)
    assert grad_of_sum(layer, x).shape == shape


@pytest.mark.parametrize("data_format", ["HWC", "CHW"])
def test_any_number_of_batch_axes(data_format):
    pool = functools.partial(
        poolnn.max_pool_with_argmax,
        kernel_size=3,
        padding=1,
        index_mode="sample",
        data_format=data_format,
    )
    x = normal(6, 8, 8, 8)
    flat, nested, single = pool(x), pool(x.reshape(2, 3, 8, 8, 8)), pool(x[4])
    for a, b, c in zip(flat, nested, single, strict=True):
        np.testing.assert_array_equal(a, b.reshape(a.shape))
        np.testing.assert_array_equal(a[4], c)


@pytest.mark.parametrize("op", ["max", "avg", "lp"])
def test_native_window_whose_last_tap_reads_only_padding(op):
    case = window_case((2, 2, 3), [2], [1], [3], [(1, 2)])
    indices = "plane" if op == "max" else None
    check(op, f"{op}_pool", case, indices, {"implementation": "reduce_window"})
