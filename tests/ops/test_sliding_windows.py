"""What `sliding_windows` owes beyond `tests/every_op/` and the random calls."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import poolnn
from tests.support import reference
from tests.support.helpers import like, lowered, normal, scratch, training_step


def test_windows_are_in_the_order_of_a_maximums_indices():
    x, window = normal(2, 7, 6), {"kernel_size": (2, 3), "padding": 1, "axis": (2, 0)}

    @jax.jit
    def both(x):
        found = poolnn.max_pool_with_argmax(x, **window, index_mode="window").indices
        return poolnn.sliding_windows(x, **window, fill_value=-np.inf).argmax(-1), found

    np.testing.assert_array_equal(*both(x))


@pytest.mark.parametrize(("dtype", "fill"), [(bool, 1), ("complex64", 2j), (jnp.int4, -8)])
def test_any_dtype(dtype, fill):
    x = np.array([1, 0, 1]).astype(dtype)
    got = poolnn.sliding_windows(x, 2, ceil_mode=True, fill_value=fill, axis=0)
    np.testing.assert_array_equal(got, np.array([[1, 0], [1, fill]]).astype(dtype), strict=True)


@pytest.mark.parametrize(("dtype", "fill"), [(jnp.int4, 8), (bool, 2), ("float16", 1e5)])
def test_a_fill_that_x_cannot_hold_is_refused(dtype, fill):
    with pytest.raises(ValueError, match=f"fill_value must fit .*, {np.dtype(dtype)}, got"):
        poolnn.sliding_windows(np.zeros(3, dtype), 2, fill_value=fill, axis=0)


@pytest.mark.parametrize(
    ("sizes", "kernel", "stride", "dilation", "border"),
    [
        ((13, 14), (12, 11), (2, 3), (1, 1), "zeros"),  # slices, one axis at a time
        ((300,), (130,), (7,), (1,), "reflect"),
        ((300,), (130,), (6,), (4,), None),
        ((3, 4), (2, 3), (1, 2), (40, 25), "zeros"),  # mostly padding
    ],
)
def test_large_windows(sizes, kernel, stride, dilation, border, strict):
    padding = [((k - 1) * d, (k - 1) * d // 2) for k, d in zip(kernel, dilation, strict=True)]
    axes = zip(sizes, kernel, stride, dilation, padding, strict=True)
    lines = [reference.window_line(*axis, "valid", "cover_all", border) for axis in axes]
    options = {"padding": padding, "dilation": dilation, "ceil_mode": "cover_all", "border": border}
    x = np.round(normal(2, *sizes, 2) * 9)

    step = training_step(
        lambda x: poolnn.sliding_windows(x, kernel, stride, **options, fill_value=0.5)
    )
    values, gradient = jax.jit(step)(x)
    np.testing.assert_array_equal(values, reference.windows(x, lines, 0.5), strict=True)
    numbers = reference.windows(np.arange(1, x.size + 1).reshape(x.shape), lines)
    copies = np.bincount(numbers.ravel(), minlength=x.size + 1)[1:].reshape(x.shape)
    np.testing.assert_array_equal(gradient, x * copies)


def test_symbolic_sizes():
    step = training_step(lambda x: poolnn.sliding_windows(x, 3, 2, axis=0))
    exported = jax.export.export(jax.jit(step))(like(*jax.export.symbolic_shape("n")))
    values, gradient = exported.call(x := np.float32([1, 2, 3, 4, 5, 6]))
    np.testing.assert_array_equal(values, sliding_window_view(x, 3)[::2])
    assert gradient.tolist() == [1, 2, 6, 4, 5, 0]
    assert exported.call(x[:2])[0].shape == (0, 3)


@pytest.mark.parametrize(("kernel", "dtype"), [(100, jnp.bfloat16), (1500, "float32")])
def test_its_transpose_is_a_precise_sum_without_a_scatter(kernel, dtype):
    def transposed(cotangent):
        x = jax.ShapeDtypeStruct((2 * kernel - 1,), dtype)
        return jax.linear_transpose(lambda x: poolnn.sliding_windows(x, kernel, 1, axis=0), x)(
            cotangent
        )[0]

    cotangent = np.full((kernel, kernel), 0.1, dtype)
    middle = np.asarray(jax.jit(transposed)(cotangent), float)[kernel - 1]
    assert middle == pytest.approx(kernel * float(cotangent[0, 0]), 2**-8 if kernel < 999 else 1e-6)
    assert "scatter" not in lowered(transposed, cotangent)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (16_390, {"kernel_size": 16_384, "stride": 1}),
        (100_000, {"kernel_size": 200, "stride": 100, "dilation": 100}),
        (100, {"kernel_size": 3, "stride": 1, "pad_mode": "same", "dilation": 2**22}),
        (100, {"kernel_size": 3, "pad_mode": "same", "dilation": 2**22, "border": "wrap"}),
    ],
)
def test_memory_is_of_the_order_of_input_and_output(size, options):
    def windows(x):
        return poolnn.sliding_windows(x, **options, axis=0)

    data = 4 * (size + jax.eval_shape(windows, like(size)).size)
    assert scratch(training_step(windows), like(size)) < 16 * data


def test_limits():
    with pytest.raises(ValueError, match=r"kernel_size must keep the window within .* 16,384"):
        poolnn.sliding_windows(np.ones((1, 200, 200, 1)), 129)
    with pytest.raises(ValueError, match="the windows on axis 0 must hold at most 2"):
        jax.eval_shape(lambda x: poolnn.sliding_windows(x, 2**14, 1, axis=0), like(2**18))
