import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import assert_row, grad_of_sum, normal, row

pytestmark = pytest.mark.usefixtures("strict")


def test_masked_cell_never_wins_and_an_empty_window_gives_zero(implementation):
    x, mask = row([np.nan, -np.inf, 5, 6]), np.array([[False, True, False, False]])
    options = {"mask": mask, "implementation": implementation}
    values, indices = poolnn.max_pool_with_argmax(x, 2, **options)
    assert_row(values, [-np.inf, 0])
    assert_row(indices, [1, -1])
    assert_row(grad_of_sum(lambda x: poolnn.max_pool(x, 2, **options), x), [0, 1, 0, 0])
    assert_row(poolnn.min_pool(row([1, 2, 3, 4], "uint8"), 2, **options), [2, 0])


def test_counted_padding_leaves_masked_cells_out():
    mask = np.array([[True, False]])
    pooled = poolnn.avg_pool(row([6, 9]), 3, 1, padding=1, count_include_pad=True, mask=mask)
    assert_row(pooled, [3, 3])


def test_overhang_never_counts_under_a_mask():
    options = {"padding": 1, "ceil_mode": True, "count_include_pad": True}
    mask = np.array([[True, True, False, True]])
    assert_row(poolnn.avg_pool(row([3, 6, 9, 12]), 3, 2, mask=mask, **options), [3, 9, 6])


@pytest.mark.parametrize("pool", [poolnn.max_pool, poolnn.avg_pool])
def test_mask_shapes_mean_the_same(pool):
    x, columns = normal(2, 3, 4, 5), np.array([True, False, False, True, True])
    shapes = [(2, 4, 5), (1, 1, 1, 5), (2, 3, 4, 5)]
    masks = [np.broadcast_to(columns, shape) for shape in shapes]
    first, *others = jax.jit(lambda x: [pool(x, 2, data_format="NCHW", mask=m) for m in masks])(x)
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("ceil_mode", [False, True, "cover_all"])
@pytest.mark.parametrize("pad_mode", ["valid", "same"])
def test_output_lengths(pad_mode, ceil_mode):
    paddings = [(0, 0), (1, 0), (2, 2)] if pad_mode == "valid" else [(0, 0)]
    for stride, dilation, padding in itertools.product([1, 2, 5], [1, 2], paddings):
        layer = poolnn.MaxPool1d(
            3, stride, pad_mode, padding=[padding], dilation=dilation, ceil_mode=ceil_mode
        )
        lines = (
            reference.window_line(n, 3, stride, dilation, padding, pad_mode, ceil_mode)
            for n in range(12)
        )
        assert layer.output_lengths(np.arange(12)).tolist() == [len(ln.regions) for ln in lines]


def test_output_lengths_may_be_traced_unsigned_or_plain():
    lengths = np.uint8([0, 255])
    assert jax.jit(lambda n: poolnn.output_lengths(n, 4, 1, padding=1))(lengths).tolist() == [
        0,
        254,
    ]
    assert poolnn.output_lengths(7, 2) == 3


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_unsigned_length_below_the_window_pools_to_zero(dtype):
    assert poolnn.output_lengths(np.array([0, 3, 5], dtype), 5, 1).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("lengths", "stride", "expected"),
    [
        (np.int32(2**31 - 1), 2, 2**30 + 1),
        (np.int32(2**31 - 1), 1, 2**31 - 1),
        (np.int32(-(2**31)), 1, 0),
        (np.uint32(2**32 - 1), 4, 2**30 + 1),
        (np.uint32(2**32 - 1), 1, 2**31 - 1),
        (np.int64(2**32), 4, 2**30 + 1),
        (np.uint64(2**64 - 1), 4, 2**31 - 1),
    ],
)
def test_output_lengths_are_exact_up_to_int32s_limit_and_stay_there(lengths, stride, expected):
    result = poolnn.output_lengths(lengths, 3, stride, padding=2)
    assert (result.item(), result.dtype) == (expected, jnp.int32)


def test_output_lengths_saturate_in_int64_too():
    with jax.enable_x64():
        pooled = jax.jit(lambda lengths: poolnn.output_lengths(lengths, 3, 1, padding=2))
        assert pooled(np.array([2**63 - 1, 2**40])).tolist() == [2**63 - 1, 2**40 + 2]


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint8"])
def test_any_integer_but_zero_counts(dtype):
    mask = np.array([[1, 0, np.iinfo(dtype).max // 2 + 1]], dtype)
    assert_row(poolnn.global_avg_pool(row([1, 50, 3]), mask=mask), [2])


def test_any_axis_of_a_mask_may_be_one():
    x = np.arange(8.0).reshape(2, 2, 2, 1)
    assert_row(poolnn.global_sum_pool(x, mask=[[[1], [0]]]), [1, 9])
    assert_row(poolnn.global_avg_pool(x, mask=[[[0]], [[1]]]), [0, 5.5])


def test_a_traced_additive_mask_gives_nan():
    pool = jax.jit(lambda x, mask: poolnn.global_avg_pool(x, mask=mask, axis=0))
    for x in (np.float32([1, 100]), np.int32([1, 100]), np.complex64([1, 100])):
        assert np.isnan(pool(x, np.int32([0, -10000])))
        assert pool(x, np.int32([0, 7])) == 100


def test_a_traced_integer_mask_suits_a_dtype_without_zero():
    pool = jax.jit(poolnn.GlobalMaxPool().__call__)
    assert_row(pool(row([2, 4], "float8_e8m0fnu"), mask=np.int32([[1, 0]])), [2])


def test_a_traced_integer_mask_keeps_a_sum_linear_and_raises_no_false_alarm():
    x, mask = row([1, 2, 4]), np.int32([[1, 0, 3]])

    def transposed(mask):
        pool = functools.partial(poolnn.global_sum_pool, mask=mask)
        return jax.linear_transpose(pool, x)(jnp.ones((1, 1)))[0]

    assert_row(jax.jit(transposed)(mask), [1, 0, 1])
    with jax.debug_nans(True):
        assert_row(jax.vmap(lambda m: poolnn.global_sum_pool(x, mask=m))(mask[None]), [5])
