"""Unpooling by selects, which one CPU takes where each index lies in or beside its block."""

import jax
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import grad_of_sum, normal

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.slow_but_for("sizes1-*", "sizes2-*")
@pytest.mark.parametrize(
    ("sizes", "kernel", "stride", "padding", "duplicates"),
    [
        ((9,), 3, 2, 0, "overwrite"),
        ((8, 7), 3, 2, 1, "overwrite"),
        ((8, 7), 3, 2, 1, "add"),
        ((8, 8), 5, 2, 2, "overwrite"),
        pytest.param((9, 12), 5, 3, 1, "add", marks=pytest.mark.slow),
        pytest.param(
            (3, 6, 6), (1, 3, 4), (1, 2, 2), (0, 1, 1), "overwrite", marks=pytest.mark.slow
        ),
    ],
)
def test_other_values_after_overlapping_windows(sizes, kernel, stride, padding, duplicates):
    x = normal(2, *sizes, 8)
    _, indices = poolnn.max_pool_with_argmax(x, kernel, stride, padding=padding)
    values = np.arange(1.0, indices.size + 1, dtype="float32").reshape(indices.shape)

    def unpool(values):
        return poolnn.max_unpool(values, indices, sizes, duplicates=duplicates)

    def rows(array):
        return np.moveaxis(np.asarray(array), -1, 1).reshape(16, -1)

    want, kept = reference.unpool(rows(values), rows(indices), np.prod(sizes), duplicates == "add")
    assert np.count_nonzero(want) < values.size  # Some indices repeat.
    for result in jax.jvp(unpool, (values,), (values,)):
        np.testing.assert_array_equal(rows(result), want)
    np.testing.assert_array_equal(rows(grad_of_sum(unpool, values)), kept)


@pytest.mark.parametrize("block", [0, 4, 8])
def test_one_index_at_any_distance_from_its_block(block):
    for index in range(36):
        indices = np.where(np.arange(9) == block, index, -1).repeat(8).reshape(1, 3, 3, 8)
        result = poolnn.max_unpool(np.ones(indices.shape), indices, 6)
        assert np.flatnonzero(np.asarray(result)[..., 0]).tolist() == [index]
