import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import assert_row, grad_of_sum, normal, row
from tests.support.pairs import pairs

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize(
    ("duplicates", "result", "grad"),
    [("overwrite", [0, 9, 0], [0, 1]), ("add", [0, 18, 0], [1, 1])],
)
def test_repeated_indices(duplicates, result, grad):
    def unpool(values):
        return poolnn.max_unpool(values, row([1, 1], "int32"), 3, duplicates=duplicates)

    assert_row(unpool(row([9, 9])), result)
    assert_row(grad_of_sum(unpool, row([9, 9])), grad)


@pairs(
    duplicates=["overwrite", "add"], index_mode=["plane", "sample"], data_format=["NCHW", "NHWC"]
)
def test_against_reference(duplicates, index_mode, data_format):
    def rows(array):
        array = np.asarray(array)
        if index_mode == "plane" and data_format == "NHWC":
            array = np.moveaxis(array, -1, 1)
        return np.reshape(array, (2 if index_mode == "sample" else 6, -1))

    options = {"duplicates": duplicates, "index_mode": index_mode, "data_format": data_format}
    size = 35 * (3 if index_mode == "sample" else 1)

    @jax.jit
    def run(values, indices):
        y, pull = jax.vjp(lambda v: poolnn.max_unpool(v, indices, (5, 7), **options), values)
        return y, pull(y * 0 + 2)[0]

    values = normal(2, 3, 3, 3)
    wild = np.random.default_rng(0).integers(-3, size + 3, values.shape)
    # Indices in their own blocks take another path on the CPU.
    shape = (2, 3, 5, 7) if data_format == "NCHW" else (2, 5, 7, 3)
    search = poolnn.MaxPoolWithArgmax(
        2, ceil_mode=True, index_mode=index_mode, data_format=data_format
    )
    found = np.asarray(jax.jit(search)(normal(*shape)).indices)
    in_blocks = np.array(found[..., :3] if data_format == "NCHW" else found[:, :, :3])
    in_blocks.flat[::5] = -1
    for indices in (wild, in_blocks):
        want, kept = reference.unpool(rows(values), rows(indices), size, duplicates == "add")
        y, grad = run(values, indices)
        np.testing.assert_allclose(rows(y), want, atol=1e-6)
        np.testing.assert_array_equal(rows(grad), 2 * kept)


@pytest.mark.optimized
def test_half_precision_is_added_in_float32():
    values, indices = row([1] * 400, "bfloat16"), row([0] * 400, "int32")
    assert poolnn.max_unpool(values, indices, 1, duplicates="add").item() == 400


def test_index_beyond_int32_writes_nothing():
    indices = np.array([2**32 + 1, 2]).reshape(1, 2, 1)
    assert_row(poolnn.max_unpool(row([5, 6]), indices, 3), [0, 0, 6])


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16"])
def test_keeps_the_dtype(dtype):
    result = jax.jit(lambda x, at: poolnn.max_unpool(x, at, 300))(
        row([1, 1], dtype), row([3, 0], "uint8")
    )
    assert result.dtype == jnp.dtype(dtype)
    assert np.flatnonzero(result).tolist() == [0, 3]


def test_nan_stays_in_its_cell():
    indices = row([1, 2], "int32")
    y, pull = jax.vjp(lambda v: poolnn.max_unpool(v, indices, 4), row([np.nan, 1]))
    assert_row(y, [0, np.nan, 1, 0])
    assert_row(pull(row([np.nan, 2, 3, np.inf]))[0], [2, 3])


@pytest.mark.parametrize("duplicates", ["overwrite", "add"])
def test_wild_int64_index_gets_no_gradient(duplicates):
    with jax.enable_x64():
        indices = row([2**32 + 1, 2], "int64")
        grad = grad_of_sum(
            lambda v: poolnn.max_unpool(v, indices, 4, duplicates=duplicates), row([7, 8])
        )
    assert_row(grad, [0, 1])


def test_output_size_may_be_the_whole_shape():
    x = row([1, 5, 2, 3])
    assert_row(poolnn.max_unpool(*poolnn.max_pool_with_argmax(x, 2), x.shape), [0, 5, 0, 3])


def test_whole_shape_is_checked_and_never_guessed_at():
    x = np.ones((2, 3, 4, 5), "float32")
    found = poolnn.max_pool_with_argmax(x, (2,))
    assert poolnn.max_unpool(*found, x.shape, spatial_dims=1).shape == x.shape
    with pytest.raises(ValueError, match=r"axis 1, which keeps its size.*spatial_dims"):
        poolnn.max_unpool(*found, x.shape)
    with pytest.raises(ValueError, match=r"match the shape of values, \(2, 3, 2, 5\)"):
        poolnn.MaxUnpool1d()(*found, (2, 3, 4, 6))


@pytest.mark.parametrize(("duplicates", "expected"), [("overwrite", [0, 2, 1]), ("add", [2, 2, 1])])
def test_transpose_follows_the_rule_for_repeated_indices(duplicates, expected):
    def unpool(values):
        return poolnn.max_unpool(values, row([1, 1, 0], "int32"), 4, duplicates=duplicates)

    assert_row(jax.linear_transpose(unpool, row([0] * 3))(row([1, 2, 3, 4]))[0], expected)
