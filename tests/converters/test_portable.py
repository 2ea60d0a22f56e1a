"""`portable()` within JAX. `make convert-check` tries the converters themselves."""

import functools

import flax.linen as nn
import jax
import numpy as np
import pytest

import poolnn
from tests.every_op.test_portable import assert_nothing_of_poolnns_own
from tests.support.helpers import assert_row, like, normal, primitives, row

pytestmark = pytest.mark.usefixtures("strict")
X = normal(2, 7, 6, 3)
PLAIN = {
    *("reduce_window_max", "reduce_window_sum", "reduce_max", "reduce_sum"),
    *("pad", "slice", "concatenate", "reshape", "transpose", "squeeze", "broadcast_in_dim"),
    *(
        "select_n",
        "max",
        "mul",
        "div",
        "neg",
        "gt",
        "ne",
        "rev",
        "lt",
        "and",
        "min",
        "convert_element_type",
        "jit",
    ),
}
SIMPLE = {
    "max": poolnn.MaxPool2d(3, 2, padding=((2, 0), 1), ceil_mode=True),
    "dilated max": poolnn.MaxPool2d((2, 3), 1, "same", dilation=2),
    "min, channels first": lambda x: poolnn.min_pool(x, 2, data_format="NCHW"),
    "masked max": lambda x: poolnn.max_pool(x, 2, mask=x[..., 0] > 0),
    "same average": poolnn.AvgPool2d(3, 2, "same", implementation="reduce_window"),
    "trimmed average": poolnn.AvgPool1d(15, 1, "same", count_include_pad=True),
    "average with empty windows": poolnn.AvgPool2d(2, 4, ceil_mode="cover_all"),
    "dilated average": poolnn.AvgPool2d(2, 1, padding=1, dilation=2),
    "masked average": lambda x: poolnn.avg_pool(x, 3, 2, "same", mask=x > 0),
    "sum": lambda x: poolnn.sum_pool(x, (2, 3, 2), data_format="DHWC"),
    "global max": poolnn.GlobalMaxPool2d(),
    "global average": poolnn.GlobalAvgPool2d(),
    "max with a border": poolnn.MaxPool2d(3, 2, "same", border="zeros"),
    "average with a border": poolnn.AvgPool2d(3, 2, "causal", border="reflect"),
    "bins": poolnn.AdaptiveAvgPool2d((5, 2)),
}
OTHERS = {
    "Lp with ties and zeros": lambda x: poolnn.lp_pool(
        (x * 2).round() + x - X, 2, 4, ceil_mode="cover_all"
    ),
    "Lp below 1": lambda x: poolnn.lp_pool(x, 2, p=0.5, mask=x > 0),
    "global Lp": lambda x: poolnn.global_lp_pool(x * 1e30, p=3) / 1e30,
    "tiles of indices": lambda x: poolnn.max_pool_with_argmax(x, 6, mask=x > 0),
    "mostly padding": poolnn.MaxPool1d(70, padding=69),
    "long border": poolnn.MaxPool1d(71, 70, padding=70, border="wrap"),
    "long median": poolnn.MedianPool2d((13, 11), 3, "same"),
}


def in_both_forms(function, x):
    """The portable result and the usual one."""

    def both(x):
        with poolnn.portable():
            portable = function(x)
        return portable, function(x)

    return jax.jit(both)(x)


@pytest.mark.parametrize("name", SIMPLE | OTHERS)
def test_outputs_are_the_same_and_simple_pools_need_only_plain_operations(name):
    pool = (SIMPLE | OTHERS)[name]
    with poolnn.portable():
        assert_nothing_of_poolnns_own(pool, X)
        assert name in OTHERS or set(primitives(pool, X)) <= PLAIN
    for got, want in zip(*map(jax.tree.leaves, in_both_forms(pool, X)), strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("name", ["Lp with ties and zeros", "Lp below 1", "global Lp", "max"])
def test_gradients_are_the_same_where_jax_alone_would_differ(name):
    gradient = jax.grad(lambda x: (SIMPLE | OTHERS)[name](x).sum())
    np.testing.assert_allclose(*in_both_forms(gradient, X), 1e-4, 1e-5)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "bfloat16"])
def test_dtypes_and_the_lowest_value_of_an_empty_window(dtype):
    x, layer = row([1, 0, 0, 1], dtype), poolnn.MaxPool1d(2, 4, ceil_mode="cover_all")
    np.testing.assert_array_equal(*in_both_forms(layer, x), strict=True)


def test_top_k_of_wide_integers_is_refused():
    with poolnn.portable(), pytest.raises(ValueError, match="must not hold integers of 32 bits"):
        poolnn.global_top_k_pool(row([1, 2], "int32"), 1)


def test_half_precision_is_still_summed_in_float32():
    with poolnn.portable():
        assert_row(poolnn.avg_pool(row([60000] * 4, "float16"), 2), [60000] * 2)


def test_jitted_function_is_traced_afresh_on_either_side():
    pool = jax.jit(lambda x: poolnn.max_pool(x, 2))
    assert "poolnn" in primitives(pool, X)
    with poolnn.portable():
        assert primitives(pool, X) == ["jit", "reduce_window_max"]
    assert "poolnn" in primitives(pool, X)


def test_program_traced_outside_keeps_its_form_if_lowered_inside():
    def traced():
        return jax.jit(lambda x: poolnn.global_max_pool(x)).trace(like(2, 64, 64, 1))

    outside = traced()
    with poolnn.portable():
        text = outside.lower().as_text()
    assert text == traced().lower().as_text()


@pytest.fixture
def paddings(monkeypatch):
    """The `padding` of each call of Flax's pooling, which has to come with keywords."""
    calls = []

    def spy(original, x, **keywords):
        calls.append(keywords["padding"])
        return original(x, **keywords)

    for name in ("max_pool", "avg_pool"):
        monkeypatch.setattr(nn, name, functools.partial(spy, getattr(nn, name)))
    return calls


def test_flaxs_functions_are_looked_up_at_the_call_and_get_keywords(paddings):
    with poolnn.portable():
        jax.eval_shape(lambda x: poolnn.avg_pool(poolnn.max_pool(x, 3, 1, "same"), 2, padding=1), X)
    assert paddings == ["SAME", "VALID"]


def test_windows_that_end_before_the_input_are_never_named_same(paddings):
    x = np.float32([[1, 2, 3], [1, 2, 3]]).reshape(1, 2, 3, 1)
    with poolnn.portable():
        assert_row(poolnn.avg_pool(x, (2, 1), (1, 3), "same"), [1, 1])
    assert paddings == ["VALID"]


def test_symbolic_sizes():
    def model(x):
        x = poolnn.avg_pool(poolnn.max_pool(x, 3, 2, "same_lower"), 3, 2, padding=1, ceil_mode=True)
        return poolnn.global_max_pool(poolnn.max_pool(x, 2, 1))

    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, h, w, 3"), "float32")
    with poolnn.portable():
        exported = jax.export.export(jax.jit(model))(any_size)
    np.testing.assert_allclose(exported.call(X), jax.jit(model)(X), 1e-5)
