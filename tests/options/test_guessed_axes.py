"""An input whose axes can be read in two ways is refused, with both readings."""

import functools
import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import poolnn
from tests.support.helpers import normal, primitives

IMAGES = normal(3, 4, 6, 2)
NO_BATCH = r'\(4, 6, 2\).*data_format="HWC".*axis=\(1, 2\)'
NO_RANK = r"spatial_dims must be given when vmap maps"


def gradient(function):
    return jax.grad(lambda x: function(x).sum())


def scanned(function):
    return lambda x: lax.map(function, x[None])[0]


def in_branch(function):
    return lambda x: lax.cond(x.shape[0] > 0, function, lambda x: -function(x), x)


BETWEEN = {
    "nothing": lambda function: function,
    "jit": jax.jit,
    "checkpoint": jax.checkpoint,
    "scan": scanned,
    "cond": in_branch,
    "grad": gradient,
    "jit of grad": lambda function: jax.jit(gradient(function)),
    "jit of grad of scan": lambda function: jax.jit(gradient(scanned(function))),
    "jit of grad of checkpoint": lambda function: jax.jit(gradient(jax.checkpoint(function))),
    "jit of tangent": lambda function: jax.jit(lambda x: jax.jvp(function, (x,), (x,))[1]),
}


@pytest.mark.parametrize(
    ("layer", "shape", "example", "axis"),
    [
        (poolnn.AvgPool1d(4, 1, "same"), (8, 16000), "LC", "axis=1."),
        (poolnn.AvgPool1d(16), (8, 16000), "LC", "axis=1."),
        (poolnn.MaxPool(2, data_format="NHWC"), (128, 28, 28), "HWC", "axis=(1, 2) in place"),
        (poolnn.MaxPool(2, data_format="ncdhw"), (4, 4, 4, 4), "CDHW", "axis=(1, 2, 3) in place"),
        (poolnn.GlobalAvgPool(spatial_dims=4), (2,) * 5, "channels_last", "axis=(1, 2, 3, 4)."),
    ],
)
def test_the_error_has_the_shape_and_a_keyword_for_each_reading(layer, shape, example, axis):
    message = ".*".join(map(re.escape, (str(shape), f'data_format="{example}"', axis)))
    for call in (lambda: layer(np.ones(shape, "float32")), lambda: layer.output_shape(shape)):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("spelling", ["LC", "WC", "HWC", "DHWC", "CL", "CW", "CHW", "cdhw"])
def test_letters_without_a_batch_take_one_example_or_a_batch(spelling):
    x = normal(2, *(4,) * len(spelling))
    dims = [1 + dim for dim, letter in enumerate(spelling.upper()) if letter != "C"]
    expected = np.lib.stride_tricks.sliding_window_view(x, [2] * len(dims), dims)
    expected = expected.max(tuple(range(x.ndim, expected.ndim)))
    layer = poolnn.MaxPool(2, 1, data_format=spelling)
    for actual in jax.jit(lambda x: (layer(x), jax.vmap(layer)(x), layer(x[1])))(x):
        np.testing.assert_array_equal(actual, expected if actual.ndim == x.ndim else expected[1])


@pytest.mark.parametrize(
    ("between", "family"), list(zip(BETWEEN, itertools.cycle([poolnn.MaxPool, poolnn.AvgPool])))
)
def test_vmap_is_seen_through_any_transformation(between, family):
    between, layer = BETWEEN[between], family(2, spatial_dims=2)
    mapped, inferred = jax.vmap(between(layer))(IMAGES), between(family(2))(IMAGES)
    np.testing.assert_array_equal(mapped, inferred)
    with pytest.raises(ValueError, match=NO_BATCH):
        between(layer)(IMAGES[0])
    for data_format in (None, "channels_last"):
        with pytest.raises(ValueError, match=NO_RANK):
            jax.vmap(between(family(2, data_format=data_format)))(IMAGES)


@pytest.mark.parametrize(
    ("derive", "outside"),
    [
        (jax.jacfwd, lambda function: function),
        (jax.jacrev, lambda function: function),
        (lambda f: jax.hessian(lambda x: (f(x) ** 2).sum()), jax.jit),
    ],
)
def test_mapped_tangents_do_not_count(derive, outside):
    inferred, named = (outside(derive(layer)) for layer in (poolnn.AvgPool(2), poolnn.AvgPool2d(2)))
    np.testing.assert_array_equal(inferred(IMAGES[:1]), named(IMAGES[:1]))
    with pytest.raises(ValueError, match=NO_BATCH):
        named(IMAGES[0])


def test_a_mapped_mask_does_not_count():
    masks = normal(5, 3, 4, 6) > 0
    actual = jax.vmap(jax.jit(lambda x, m: poolnn.global_max_pool(x, mask=m)), (None, 0))
    expected = [poolnn.global_max_pool(IMAGES, mask=mask) for mask in masks]
    np.testing.assert_array_equal(actual(IMAGES, masks), expected)
    single = jax.vmap(jax.jit(lambda x, m: poolnn.GlobalMaxPool2d()(x, mask=m)), (None, 0))
    with pytest.raises(ValueError, match=NO_BATCH):
        single(IMAGES[0], masks[0])


def test_a_transpose_is_refused_like_its_function():
    transpose = jax.linear_transpose(poolnn.SumPool2d(2), IMAGES[0])
    cotangents = jnp.ones((3, 2, 3, 2))
    np.testing.assert_array_equal(jax.vmap(transpose)(cotangents)[0], np.ones_like(IMAGES))
    with pytest.raises(ValueError, match=NO_BATCH):
        transpose(cotangents[0])


def test_a_whole_shape_does_not_name_the_rank_of_an_unpooling():
    values, indices = poolnn.max_pool_with_argmax(IMAGES, 2)
    with pytest.raises(ValueError, match=NO_RANK):
        jax.vmap(lambda v, i: poolnn.max_unpool(v, i, IMAGES.shape[1:]))(values, indices)
    with pytest.raises(ValueError, match='data_format="HWC"'):
        poolnn.max_unpool(values[0], indices[0], (4, 6))


def test_a_portable_call_decides_while_tracing_and_leaves_no_equation():
    with poolnn.portable():
        assert primitives(poolnn.MaxPool(2), IMAGES) == ["reduce_window_max"]
        mapped = primitives(jax.vmap(poolnn.MaxPool2d(2)), IMAGES)
        assert set(mapped) - {"reshape"} == {"reduce_window_max"}
        with pytest.raises(ValueError, match=NO_BATCH):
            jax.eval_shape(poolnn.MaxPool2d(2), IMAGES[0])
        with pytest.raises(ValueError, match=NO_BATCH):
            gradient(poolnn.MaxPool2d(2))(IMAGES[0])
        with pytest.raises(ValueError, match=NO_RANK):
            jax.eval_shape(jax.vmap(gradient(poolnn.MaxPool(2))), IMAGES)


@pytest.mark.parametrize("name", ["segment_sum_pool", "segment_max_pool"])
def test_two_axes_of_ids_do_not_tell_how_to_read_two_axes_of_cells(name):
    pool = functools.partial(getattr(poolnn, name), num_segments=2)
    x, ids = np.array([[1.0, 2], [4, 8]]), np.array([[0, 1], [1, 0]])
    with pytest.raises(ValueError, match=r'\(2, 2\).*data_format="LC".*axis=1'):
        pool(x, ids)

    @jax.jit
    def run(x, ids):
        named = pool(x, ids, axis=1), pool(x, ids, data_format="LC")
        return *named, jax.vmap(pool)(x[None], ids[None]), pool(x, ids[1])

    by_axis, by_layout, mapped, one_axis_of_ids = (each.tolist() for each in run(x, ids))
    assert by_axis == [[1, 2], [8, 4]]
    assert mapped == [by_layout] == [[[1, 8], [4, 2]]]
    assert one_axis_of_ids == [[4, 8], [1, 2]]
