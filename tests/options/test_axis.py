"""`axis` names the pooled axes, in any order, of an array with no batch or channels."""

import random

import jax
import numpy as np
import pytest

import poolnn
from tests.support.helpers import assert_row, like, normal, training_step

pytestmark = pytest.mark.usefixtures("strict")


def test_audio_is_pooled_along_its_last_axis_only_if_it_says_so():
    assert jax.eval_shape(poolnn.AvgPool1d(4, axis=-1), like(8, 16000)).shape == (8, 4000)
    assert jax.eval_shape(poolnn.AvgPool1d(4), like(8, 16000)).shape == (2, 16000)


# Each takes two axes, the options for them, and their layout.
CALLS = {
    "max": lambda x, k, **o: poolnn.max_pool(x, k, 2, padding=[n - 1 for n in k], mask=x > -2, **o),
    "indices": lambda x, k, **o: x.max() * poolnn.max_pool_with_argmax(x, k, **o)[1].astype(float),
    "average": lambda x, k, **o: poolnn.avg_pool(x, k, 1, "same", border="reflect", **o),
    "Lp": lambda x, k, **o: poolnn.lp_pool(x, k, **o),
    "bins": lambda x, k, **o: poolnn.adaptive_max_pool(x, k, **o),
    "median": lambda x, k, **o: poolnn.median_pool(x, k, 1, "causal", **o),
    "blur": lambda x, k, **o: poolnn.blur_pool(x, k, **o),
    "fractional": lambda x, k, **o: poolnn.fractional_max_pool(
        x, 2, k, samples=np.divide(k, 4), **o
    ),
    "last": lambda x, k, **o: poolnn.global_last_pool(x, mask=x > 0, keepdims=True, **o),
    "deviation": lambda x, k, **o: poolnn.global_std_pool(x, keepdims=True, **o),
}


@pytest.mark.slow_but_for("max", "indices", "average", "bins", "fractional", "last")
@pytest.mark.parametrize("name", CALLS)
def test_options_follow_the_order_of_axis_and_ties_that_of_the_array(name):
    rng = random.Random(name)
    ndim = rng.choice([2, 3, 4, 4])
    first, second = dims = sorted(rng.sample(range(ndim), 2))
    x = np.round(normal(*[5, 7, 6, 8][:ndim]))

    def by_layout(x):
        y = CALLS[name](jax.numpy.moveaxis(x, dims, (-2, -1))[..., None], (2, 3), spatial_dims=2)
        return jax.numpy.moveaxis(y[..., 0], (-2, -1), dims)

    def by_axis(x):
        return CALLS[name](x, (3, 2), axis=(second - ndim, first))

    got, want = jax.jit(lambda x: [training_step(pool)(x) for pool in (by_axis, by_layout)])(x)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, 1e-5, 1e-5, strict=True)


def test_unpooling_takes_the_whole_shape_in_the_arrays_order():
    x = normal(4, 6)
    found = poolnn.max_pool_with_argmax(x, (3, 2), axis=(1, 0))
    restored = poolnn.max_unpool(*found, x.shape, axis=(1, 0))
    np.testing.assert_array_equal(restored, x * np.isin(x, found.values))


def test_mask_may_lack_trailing_axes_that_are_not_pooled():
    x = np.arange(6.0).reshape(1, 3, 1, 2)
    assert_row(poolnn.global_sum_pool(x, mask=[[1, 0, 1]], axis=1), [4, 6])
    with pytest.raises(ValueError, match="less any trailing axes that are not pooled"):
        poolnn.global_sum_pool(x, mask=[[1, 0, 1]], axis=(1, 2))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"axis": 1.0}, TypeError, "axis must be an int"),
        ({"axis": True}, TypeError, "axis must be an int"),
        ({"axis": ()}, ValueError, "at least one axis"),
        ({"axis": (1, 1)}, ValueError, "each axis once"),
        ({"axis": 1, "data_format": "NLC"}, ValueError, "data_format must be left out"),
        ({"axis": 1, "spatial_dims": 2}, ValueError, "spatial_dims must be for 1-D.*axis=1"),
        ({"axis": 1, "stride": (1, 1)}, ValueError, "stride must be for 1-D"),
        ({"axis": 1, "index_mode": "sample"}, ValueError, "not be 'sample' with axis"),
    ],
)
def test_refused_when_built(options, error, words):
    with pytest.raises(error, match=words):
        poolnn.MaxPoolWithArgmax(2, **options)


@pytest.mark.parametrize("axis", [2, -3, (0, -2)])
def test_refused_at_the_call(axis):
    with pytest.raises(ValueError, match=r"name distinct axes of x, whose shape is \(4, 4\)"):
        poolnn.max_pool(np.ones((4, 4)), 2, axis=axis)
