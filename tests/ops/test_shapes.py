"""Empty axes, and any number of batch axes."""

import functools

import jax
import numpy as np
import pytest

import poolnn
from tests.support.helpers import normal, training_step

POOLS = [
    poolnn.MaxPool2d(3, 2, "same"),
    poolnn.AvgPool2d(3, 2, "same", implementation="reduce_window"),
    poolnn.GlobalMaxPool2d(),
    poolnn.AdaptiveMaxPool2d(3),
]


@pytest.mark.parametrize("layer", POOLS, ids=repr)
def test_no_channels(layer):
    shape = 2, 5, 5, 0
    x = np.ones(shape, "float32")
    results = jax.jit(lambda x: (layer(x), *training_step(layer)(x)))(x)
    assert [each.shape for each in results] == [*[layer.output_shape(shape)] * 2, shape]


@pytest.mark.parametrize("data_format", ["HWC", "CHW"])
def test_any_number_of_batch_axes(data_format):
    pool = functools.partial(
        poolnn.max_pool_with_argmax,
        kernel_size=3,
        padding=1,
        index_mode="sample",
        data_format=data_format,
    )
    run = jax.jit(lambda x: (pool(x), pool(x.reshape(2, 3, 8, 8, 8)), pool(x[4])))
    flat, nested, single = jax.device_get(run(normal(6, 8, 8, 8)))
    for a, b, c in zip(flat, nested, single, strict=True):
        np.testing.assert_array_equal(a, b.reshape(a.shape))
        np.testing.assert_array_equal(a[4], c)
