import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support.helpers import row
from tests.support.public import resolved

X = np.ones((1, 4, 4, 2), "float32")
INDICES = X.astype("int32")


def keys():
    return jax.random.split(jax.random.key(0), X.shape)


def assert_refused(error, words, call):
    with pytest.raises(error) as caught:
        call()
    for word in words:
        assert word in str(caught.value)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"kernel_size": 0}, ValueError, ["kernel_size", "at least 1", "got 0"]),
        ({"kernel_size": ()}, ValueError, ["kernel_size", "()"]),
        ({"kernel_size": True}, TypeError, ["kernel_size", "True"]),
        ({"kernel_size": 2.0}, TypeError, ["kernel_size", "2.0"]),
        ({"kernel_size": None}, TypeError, ["kernel_size", "None"]),
        ({"kernel_size": (2, "2")}, TypeError, ["kernel_size", "'2'"]),
        ({"kernel_size": 10**9, "pad_mode": "same"}, ValueError, ["kernel_size", "limit"]),
        ({"kernel_size": (10**5, 10**5)}, ValueError, ["kernel_size", "limit"]),
        ({"dilation": 2**24}, ValueError, ["dilation", "limit"]),
        ({"stride": -1}, ValueError, ["stride", "-1"]),
        ({"dilation": 0}, ValueError, ["dilation", "got 0"]),
        ({"kernel_size": (2, 2), "stride": (1, 1, 1)}, ValueError, ["stride", "(1, 1, 1)"]),
        ({"stride": (1, 1), "data_format": "NCL"}, ValueError, ["stride", "data_format"]),
        ({"spatial_dims": 3, "data_format": "NHWC"}, ValueError, ["spatial_dims", "NHWC"]),
        ({"spatial_dims": 0}, ValueError, ["spatial_dims", "got 0"]),
        ({"spatial_dims": 10**6}, ValueError, ["spatial_dims", "limit of 64"]),
        ({"kernel_size": [2] * 65}, ValueError, ["kernel_size", "limit of 64"]),
        ({"padding": [0] * 65}, ValueError, ["padding", "limit of 64"]),
        ({"stride": 10**5000}, ValueError, ["stride", "limit", "too long to show"]),
        ({"divisor": 10**400}, ValueError, ["divisor", "range", "too long to show"]),
        ({"spatial_dims": (2,)}, TypeError, ["spatial_dims"]),
        ({"pad_mode": "full"}, ValueError, ["pad_mode", "'same_lower'", "'full'"]),
        ({"pad_mode": 1}, TypeError, ["pad_mode", "padding=1"]),
        ({"padding": "SAME"}, TypeError, ["pad_mode='same'", "stride defaults to kernel_size"]),
        ({"padding": "SAME"}, TypeError, ["count_include_pad=True"]),
        ({"padding": -1}, ValueError, ["padding", "-1"]),
        ({"padding": 3}, ValueError, ["padding", "extent of 3"]),
        ({"padding": 1.0}, TypeError, ["padding", "1.0"]),
        ({"padding": [(1, 1, 1), 0]}, ValueError, ["padding", "pair"]),
        ({"padding": 1, "pad_mode": "same"}, ValueError, ["padding", "'same'"]),
        ({"padding": (1, 2), "spatial_dims": 1}, ValueError, ["padding", "((1, 2),)"]),
        ({"ceil_mode": 1}, TypeError, ["ceil_mode", "got 1"]),
        ({"ceil_mode": "up"}, ValueError, ["ceil_mode", "'cover_all'"]),
        ({"data_format": "HCW"}, ValueError, ["data_format", "'HCW'"]),
        ({"implementation": "fast"}, ValueError, ["implementation", "'fast'"]),
        ({"count_include_pad": 1}, TypeError, ["count_include_pad"]),
        ({"divisor": 0}, ValueError, ["divisor", "got 0"]),
        ({"divisor": np.inf}, ValueError, ["divisor", "inf"]),
    ],
)
def test_bad_window_option(options, error, words):
    options = {"kernel_size": 3, **options}
    assert_refused(error, ["AvgPool:", *words], lambda: poolnn.AvgPool(**options))
    assert_refused(error, ["avg_pool:", *words], lambda: poolnn.avg_pool(X, **options))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.MaxPool2d(3, 2, 1), TypeError, ["MaxPool2d", "padding=1"]),
        (lambda: poolnn.AvgPool2d(3, 2, 1), TypeError, ["padding=1", "count_include_pad=True"]),
        (lambda: poolnn.max_pool2d, AttributeError, ["max_pool with spatial_dims=2", "_first"]),
        (lambda: poolnn.FractionalMaxPool(2, 2, rngs=0), TypeError, ["nnx.FractionalMaxPool"]),
        (lambda: poolnn.MaxPool2d(5)(X), ValueError, ['data_format="channels_first"']),
        (lambda: poolnn.MaxUnpool2d()(X, INDICES, (1, 4, 8, 4)), ValueError, ["channels_first"]),
        (lambda: poolnn.max_pool(X, 2, mask=[[1], [1, 1]]), TypeError, ["mask", "inhomogeneous"]),
        (lambda: poolnn.MaxPool2d((2,)), ValueError, ["MaxPool2d", "kernel_size", "2-D"]),
        (lambda: poolnn.MaxPool1d(2, data_format="NHWC"), ValueError, ["MaxPool1d", "NHWC"]),
        (lambda: poolnn.GlobalAvgPool2d(True), TypeError, ["GlobalAvgPool2d", "positional"]),
        (lambda: poolnn.GlobalAvgPool(keepdims="no"), TypeError, ["keepdims", "'no'"]),
        (lambda: poolnn.LpPool(2, p=0), ValueError, ["LpPool", "p must"]),
        (lambda: poolnn.LpPool(2, p=10**400), ValueError, ["LpPool", "p must", "range"]),
        (lambda: poolnn.lp_pool(X, 2, p=1e-50), ValueError, ["p must", "float32", "1e-50"]),
        (lambda: poolnn.avg_pool(X, 2, divisor=1e39), ValueError, ["divisor", "float32"]),
        (lambda: poolnn.avg_pool(X * 1j, 2, divisor=1e-50), ValueError, ["divisor", "complex64"]),
        (lambda: poolnn.avg_pool(keys(), 2), TypeError, ["avg_pool: x must", "key"]),
        (lambda: poolnn.max_pool(X, 2, mask=keys()), TypeError, ["mask must", "key"]),
        (lambda: poolnn.max_unpool(keys(), INDICES, 8), TypeError, ["values must", "key"]),
        (lambda: poolnn.max_pool(X), TypeError, ["max_pool()", "kernel_size"]),
        (lambda: poolnn.avg_pool(X, 2, strides=2), TypeError, ["avg_pool()", "strides"]),
        (lambda: poolnn.LpPool(2, p=np.nan), ValueError, ["p must", "nan"]),
        (lambda: poolnn.LpPool(2, p=jnp.array(2.0)), TypeError, ["p must"]),
        (lambda: poolnn.AdaptiveAvgPool2d((2, 0)), ValueError, ["output_size", "(2, 0)"]),
        (lambda: poolnn.AdaptiveAvgPool(10**9), ValueError, ["output_size", "limit"]),
        (lambda: poolnn.MaxUnpool(index_mode="window"), ValueError, ["index_mode", "'window'"]),
        (lambda: poolnn.MaxUnpool(duplicates="mean"), ValueError, ["duplicates", "'mean'"]),
        (lambda: poolnn.MaxPool1d(3)(X[0, :, :2]), ValueError, ["axis 1", "extent 3", "got 2"]),
        (lambda: poolnn.MaxPool3d(2)(X[0]), ValueError, ["MaxPool3d", "4 axes", "(4, 4, 2)"]),
        (lambda: poolnn.max_pool(X[0, 0], 2), ValueError, ["spatial_dims", "(4, 2)"]),
        (lambda: poolnn.max_pool(X[0], 3, padding=(1, 2)), ValueError, ["((1, 2),)"]),
        (lambda: poolnn.max_pool("x", 2), TypeError, ["max_pool", "x must"]),
        (lambda: poolnn.max_pool(X * 1j, 2), TypeError, ["real", "complex64"]),
        (lambda: poolnn.global_max_pool(X[:, :0]), ValueError, ["axis 1", "got 0"]),
        (lambda: poolnn.MaxPool(2)(X, mask=X), TypeError, ["MaxPool:", "mask", "float32"]),
        (lambda: poolnn.max_pool(X, 2, mask=X[0] > 0), ValueError, ["mask", "(1, 4, 4)"]),
        (lambda: poolnn.max_unpool(X, X, 8), TypeError, ["indices", "float32"]),
        (lambda: poolnn.max_unpool(X, INDICES[0], 8), ValueError, ["indices", "(4, 4, 2)"]),
        (lambda: poolnn.MaxUnpool2d()(X, INDICES, X.shape[1:]), ValueError, ["output_size", "2-D"]),
        (lambda: poolnn.max_unpool(X, INDICES, 10**5), ValueError, ["output_size", "x64"]),
        (lambda: poolnn.output_lengths([1.5], 2), TypeError, ["lengths", "float32"]),
        (lambda: poolnn.output_lengths([4], (2, 2)), ValueError, ["kernel_size", "1-D"]),
        (lambda: poolnn.MaxPool2d(2).output_shape((1, 4.0, 4, 1)), TypeError, ["input_shape"]),
        (lambda: poolnn.max_pool(X, 2, 1, padding=10**6, dilation=10**6), ValueError, ["limit"]),
        (
            lambda: poolnn.adaptive_max_pool_with_argmax(X, 2, index_mode="window"),
            ValueError,
            ["index_mode", "'window'"],
        ),
    ],
)
def test_bad_call(call, error, words):
    assert_refused(error, words, call)


def test_spellings_mean_the_same():
    x = np.arange(50, dtype="float32").reshape(1, 5, 5, 2)
    plain = poolnn.max_pool(x, 2, 2, "same")
    spelled = poolnn.max_pool(
        x.tolist(), [np.int64(2), 2], None, "SAME_UPPER", padding=[0, (0, 0)], data_format="nhwc"
    )
    np.testing.assert_array_equal(spelled, plain)


@pytest.mark.parametrize(("index_mode", "side"), [("plane", 2**16), ("sample", 2**15)])
def test_indices_past_int32(index_mode, side):
    def pool(x):
        return poolnn.max_pool_with_argmax(x, 2, index_mode=index_mode)

    x = jax.ShapeDtypeStruct((1, side, side, 3), "float32")
    assert_refused(ValueError, ["jax_enable_x64"], lambda: jax.eval_shape(pool, x))
    with jax.enable_x64():
        assert jax.eval_shape(pool, x).indices.dtype == jnp.int64


@pytest.mark.parametrize("given", [list, np.array, np.int16, jnp.array])
@pytest.mark.parametrize("outside", [lambda function: function, jax.jit])
def test_an_additive_integer_mask_is_refused(given, outside):
    mask = given([[0, 0, -10000]])
    with pytest.raises(ValueError, match=r"mask must hold no negative.*-10000.*mask == 0"):
        outside(lambda x: poolnn.global_max_pool(x, mask=mask))(row([1, 2, 90]))


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("MaxPool2D", "Use poolnn.MaxPool2d."),
        ("MaxPooling2D", "Use poolnn.MaxPool2d."),
        ("GlobalAveragePooling1D", "Use poolnn.GlobalAvgPool1d."),
        ("global_mean_pool", "global_avg_pool, or for a batch of graphs poolnn.segment_avg_pool."),
        ("segment_mean_pool", "Use poolnn.segment_avg_pool."),
        ("segment_sum", "Use poolnn.segment_sum_pool."),
        ("RoiAlign", "Use poolnn.RoIAlign."),
        ("nnx.max_pool", "Use poolnn.max_pool. poolnn.nnx holds only the layers."),
        ("nnx.AvgPool2D", "Use poolnn.nnx.AvgPool2d."),
        ("roi_pool", "Use poolnn.roi_max_pool."),
        ("nnx.MaxWithIndices", "Use poolnn.MaxWithIndices. poolnn.nnx holds only the layers."),
        ("Conv2d", "has no attribute 'Conv2d'"),
    ],
)
def test_another_librarys_name_gets_ours(name, hint):
    with pytest.raises(AttributeError) as caught:
        resolved(name)
    assert str(caught.value).endswith(hint)


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda: poolnn.global_avg_pool(X, where=X > 0), "aligned from the left"),
        (lambda: poolnn.GlobalAvgPool(where=X > 0), "aligned from the left"),
        (lambda: poolnn.max_pool(X, 2, pad_mode=("same", "valid")), "One pad_mode holds for all"),
        (lambda: poolnn.max_pool(X, 2, padding=("same", "valid")), "One pad_mode holds for all"),
        (lambda: poolnn.max_pool(X, (1, 2, 2, 1)), "write kernel_size=(2, 2)."),
        (lambda: poolnn.max_pool(X, (2, 2, 1)), "write kernel_size=(2, 2)."),
        (lambda: poolnn.avg_pool(X, (1, 1, 3, 3)), "write kernel_size=(3, 3)."),
        (lambda: poolnn.max_pool(X, 2, (1, 2, 2, 1)), "write stride=(2, 2)."),
        (lambda: poolnn.MaxPool2d((1, 2, 2, 1)), "write kernel_size=(2, 2)."),
    ],
)
def test_another_librarys_habit_gets_what_to_write(call, hint):
    with pytest.raises((TypeError, ValueError)) as caught:
        call()
    assert hint in str(caught.value)
    assert "padding=('same'" not in str(caught.value)


@pytest.mark.parametrize(("taken", "refused"), [(2, 2.0), (1, True), ((2, 1), (2, True))])
def test_an_option_is_checked_even_if_an_equal_one_has_passed(taken, refused):
    poolnn.MaxPool(taken)
    with pytest.raises(TypeError, match="kernel_size must be an int"):
        poolnn.MaxPool(refused)
