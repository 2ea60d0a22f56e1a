"""Medians, other quantiles and the mode. `test_against_reference.py` has random calls."""

import jax
import numpy as np
import pytest

import poolnn
from tests.support.comparison import check, window_case
from tests.support.helpers import assert_row, grad_of_sum, like, normal, row, scratch, training_step
from tests.support.pairs import slow_pairs

pytestmark = pytest.mark.usefixtures("strict")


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
    np.testing.assert_array_equal(
        jax.jit(poolnn.MedianPool(kernel, 4, "same"))(x), want, strict=True
    )


@pytest.mark.parametrize("masked", [False, True])
def test_zeros_of_the_border_count_and_the_overhang_does_not(masked):
    window = [3, 2], [2, 3], [1, 1], [(2, 1), (1, 0)]
    case = window_case((2, 7, 6, 2), *window, ceil_mode="cover_all", border="zeros", masked=masked)
    check("median", "median_pool", case)


def test_both_zeros_tie_in_a_median():
    assert_row(grad_of_sum(poolnn.MedianPool1d(3), row([0.0, -0.0, -0.0])), [1, 0, 0])


METHODS = ("linear", "midpoint", "lower", "higher")


@slow_pairs(
    dtype=["bool", "uint8", "int32", "float16", "bfloat16"],
    method=METHODS,
    window=[(6, 1), (60, 50), (100, 1), (300, 1), None],
)
def test_quantiles_in_each_dtype_and_form(dtype, method, window):
    x = row(np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 250, 300), dtype)
    result = x.dtype if "float" in dtype or method in METHODS[2:] else "float32"
    kernel, stride = window or (300, 1)
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(x, float), kernel, 1)
    want = np.quantile(windows[:, ::stride], 0.25, -1, method=method).astype(result)
    if window:
        layer = poolnn.QuantilePool(*window, q=0.25, method=method)
    else:
        layer = poolnn.GlobalQuantilePool(0.25, method=method, keepdims=True)
    np.testing.assert_array_equal(jax.jit(layer)(x), want, strict=True)


@pytest.mark.parametrize(
    ("size", "method"), [(26, "linear"), (26, "lower"), (20_000, "midpoint"), (20_000, "higher")]
)
def test_a_position_is_whole_where_it_is_in_float64(size, method):
    """In float32, 0.6 * 25 is above 15. In exact arithmetic, it is below."""
    x, mask = np.arange(size, dtype="float32"), np.arange(size) < 26
    x[16] = x[17:] = np.inf
    assert jax.jit(poolnn.GlobalQuantilePool(0.6, method=method, axis=0))(x, mask=mask).item() == 15


@pytest.mark.parametrize(
    ("cells", "q", "want"),
    [
        ([-3.4e38, 3.4e38], 0.75, 1.7e38),
        ([np.inf, np.inf], 0.3, np.inf),
        ([-np.inf, 1], 1 - 1e-12, -np.inf),
        ([-1e10, 0], 1 - 1e-10, -1),
        ([1, np.inf], 1e-60, np.inf),
        ([1, np.inf], 0, 1),
        ([1, np.nan, 2], 0, np.nan),
    ],
)
def test_interpolation_between_extreme_values(cells, q, want):
    assert_row(poolnn.global_quantile_pool(row(cells), q), [want])


def test_constant_input_stays_exact_and_its_first_cell_gets_the_gradient():
    pool, x = poolnn.GlobalQuantilePool1d(0.37), row([0.1] * 4)
    assert pool(x) == np.float32(0.1)
    assert_row(grad_of_sum(pool, x), [1, 0, 0, 0])


@pytest.mark.parametrize(
    "pool", [poolnn.QuantilePool1d(70, 1, q=0.3), poolnn.ModePool1d(70)], ids=repr
)
def test_long_windows_of_a_masked_row(pool):
    step = jax.jit(jax.value_and_grad(lambda x: pool(x, mask=np.zeros((1, 1), bool)).sum()))
    total, gradient = jax.device_get(step(np.full((1, 200, 2), np.nan, "float32")))
    assert total == 0 and not gradient.any()


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [
        ("bool", 4),
        ("bfloat16", 4),
        ("uint32", 4),
        ("int8", 100),
        ("bfloat16", 100),
        ("uint32", 600),
    ],
)
def test_mode_keeps_its_dtype_and_the_least_value_wins_a_tie(dtype, kernel):
    top = {"bool": 1, "int8": 127, "uint32": 2**32 - 1, "bfloat16": np.inf}[dtype]
    x = row([top, 0] * (kernel // 2) + [top, top, top, 0] * (kernel // 4), dtype)
    got = jax.jit(poolnn.ModePool(kernel))(x)
    np.testing.assert_array_equal(got, row([0, top], dtype), strict=True)


def test_a_global_quantile_has_no_limit_on_its_cells():
    x = normal(2, 150, 150, 1)
    np.testing.assert_allclose(
        poolnn.global_quantile_pool(x, 0.9), np.quantile(x, 0.9, (1, 2)), 1e-6
    )


X = np.ones((1, 9, 9, 2), "float32")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.MedianPool2d(129), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.median_pool(X, 129, 1, "same"), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.median_pool(X * 1j, 2), TypeError, "real dtype"),
        (lambda: poolnn.QuantilePool2d(129), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.mode_pool(X, 129, 1, "same"), ValueError, "limit of 16,384 cells"),
        (lambda: poolnn.QuantilePool(2, q=90), ValueError, "q must lie .* divide by 100"),
        (lambda: poolnn.GlobalQuantilePool(np.nan), ValueError, "q must lie between 0 and 1"),
        (lambda: poolnn.global_quantile_pool(X, [0.1, 0.9]), TypeError, "q must be a Python or"),
        (lambda: poolnn.quantile_pool(X, 2, method="nearest"), ValueError, "method must be one of"),
        (lambda: poolnn.quantile_pool(X, 2, interpolation="lower"), TypeError, "Write method="),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.slow_but_for("long-zeros", "2-D-wrap")
@pytest.mark.parametrize("border", [None, "zeros", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("op", "shape", "window"),
    [
        ("quantile", (3, 40, 2), ([401], [1], [1], [(200, 200)])),
        ("median", (3, 3, 4, 5), ([13, 11], [1, 2], [1, 1], [(6, 6), (7, 3)])),
        ("mode", (5, 6, 2), ([90], [20], [2], [(170, 60)])),
    ],
    ids=["long", "2-D", "mode"],
)
def test_windows_that_are_far_wider_than_the_input(op, shape, window, border):
    first = border == "reflect"
    case = window_case(shape, *window, border=border, masked=border != "wrap", channels_first=first)
    check(op, f"{op}_pool", case, forward_mode=False, **({"q": 0.3} if op == "quantile" else {}))


@pytest.mark.slow_but_for("2-D-zeros")
@pytest.mark.parametrize("border", [None, "zeros", "edge"])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (poolnn.MedianPool1d(16383, 1, "same"), (256, 100, 64)),
        (poolnn.QuantilePool1d(16383, 4000, padding=16382, q=0.3), (256, 100, 64)),
        (poolnn.ModePool2d(127, 1, "same"), (256, 10, 10, 64)),
    ],
    ids=["median", "strided", "2-D"],
)
@pytest.mark.optimized
def test_wide_padding_costs_no_memory(layer, shape, border):
    x = like(*shape)
    assert scratch(training_step(layer.clone(border=border)), x) < 40 * 4 * x.size
