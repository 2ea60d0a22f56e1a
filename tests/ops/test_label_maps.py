"""Segments over several axes, and ids that could be read in two ways."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support.helpers import like, normal, training_step
from tests.support.public import LAYERS, POOLINGS, resolved

pytestmark = pytest.mark.usefixtures("strict")
FUNCTIONS = [name for name in POOLINGS if name.startswith("segment_")]
X = np.round(normal(2, 4, 5, 3) * 2)
IDS = np.random.default_rng(0).integers(-1, 5, (2, 4, 5))
BOTH_READINGS = r"(?s)spatial_dims must be given.*spatial_dims=2.*spatial_dims=1"


def assert_same(got, want):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-6, strict=True), got, want)


@pytest.mark.parametrize("name", ["segment_avg_pool", "segment_max_pool_with_argmax"])
def test_the_result_is_that_of_flattening_ids_and_broadcast_arrays(name):
    pool, mask = resolved(name), normal(2, 1, 5, seed=1) > -1
    arrays = {"logits": X[..., 0]} if "avg" in name else {}

    def flat(array):
        return np.broadcast_to(array, IDS.shape).reshape(2, 20)

    def on_map(x):
        return pool(x, IDS, 6, mask=mask, spatial_dims=2, **arrays)

    def on_list(x):
        more = {name: flat(array) for name, array in arrays.items()}
        return pool(x.reshape(2, 20, 3), flat(IDS), 6, mask=flat(mask), **more)

    def results(pool, x):
        def values(x):
            return jax.tree.leaves(pool(x))[0]

        return pool(x), training_step(values)(x), jax.jvp(values, (x,), (x + 1,))

    assert_same(*jax.jit(lambda x: (results(on_map, x), results(on_list, x)))(X))


def test_axes_are_named_as_for_any_pooling_and_flattened_in_the_arrays_order():
    pool = functools.partial(poolnn.segment_max_pool_with_argmax, num_segments=6)

    @jax.jit
    def run(x, ids):
        return (
            pool(x.reshape(2, 20, 3), ids.reshape(2, 20)),
            pool(x[0], ids[0], spatial_dims=2),
            pool(jnp.moveaxis(x, -1, 1), ids, data_format="NCHW"),
            pool(x.transpose(1, 0, 3, 2), ids.swapaxes(0, 1)[:, :, None], axis=(0, 3)),
            pool(x, ids, data_format="NHWC"),
            pool(x, ids, axis=(2, 1)),
            jax.vmap(functools.partial(pool, spatial_dims=2))(x, ids),
        )

    want, single, first, apart, *alike = jax.device_get(run(X, IDS))
    assert_same(alike, [want] * 3)
    assert_same(single, jax.tree.map(lambda a: a[0], want))
    assert_same(first, jax.tree.map(lambda a: a.mT, want))
    assert_same(apart, jax.tree.map(lambda a: a.swapaxes(0, 1), want))


@pytest.mark.parametrize("name", [name for name in LAYERS if "Segment" in name])
def test_layers_know_the_shape(name):
    for layout, shape in [({"spatial_dims": 2}, (2, 6, 3)), ({"axis": (2, 0)}, (6, 4, 3))]:
        layer = resolved(name)(6, **layout)
        assert jax.eval_shape(layer.__call__, X, IDS).shape == layer.output_shape(X.shape) == shape
    assert resolved(name)(6, data_format="NCDHW").output_shape((None, 3, None, 4, 5)) == (
        None,
        3,
        6,
    )


def test_a_temperature_has_no_pooled_axes():
    pool = functools.partial(poolnn.segment_logsumexp_pool, temperature=np.float32([0.5, 1, 2]))

    def both(x, ids):
        return pool(x, ids, 6, spatial_dims=2), pool(x.reshape(2, 20, 3), ids.reshape(2, 20), 6)

    assert_same(*jax.jit(both)(X, IDS))


@pytest.mark.slow_but_for("segment_max_pool")
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if "argmax" not in name])
def test_export_with_any_height_and_width(name):
    def step(x):
        x = poolnn.avg_pool(x, 2, 1)  # Its size may be 0.
        ids = (x[..., 0] > 0).astype(int)
        return training_step(lambda x: resolved(name)(x, ids, 3, spatial_dims=2))(x)

    exported = jax.export.export(jax.jit(step))(like(*jax.export.symbolic_shape("b, h, w, 3")))
    for got, want in zip(exported.call(X), jax.jit(step)(X), strict=True):
        np.testing.assert_allclose(got, want, 1e-5, 1e-5)
    assert not np.asarray(exported.call(X[:, :1])[0]).any()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_map_of_labels_is_not_pooled_row_by_row_unasked(name):
    pool = functools.partial(resolved(name), num_segments=6)
    with pytest.raises(ValueError, match=BOTH_READINGS):
        pool(X, IDS)
    with pytest.raises(ValueError, match=BOTH_READINGS):
        jax.eval_shape(jax.vmap(jax.jit(pool)), X, IDS)
    by_row = jax.eval_shape(functools.partial(pool, spatial_dims=1), X, IDS)
    assert jax.tree.leaves(by_row)[0].shape == (2, 4, 6, 3)


@pytest.mark.parametrize(
    ("data_format", "shape", "ids", "refused"),
    [
        (None, (2, 4, 5, 3), (1, 4, 5, 3), "always"),
        ("channels_last", (2, 4, 5, 3), (2, 4, 5, 1), "always"),
        (None, (2, 4, 5, 6, 3), (1, 4, 1, 6), "always"),
        (None, (2, 4, 5, 3), (1, 1, 5), "never"),
        (None, (2, 4, 5, 3), (2, 1, 5), "under vmap"),
        (None, (4, 5, 3), (4, 5), "under vmap"),
        (None, (4, 5, 3), (1, 5, 3), "never"),
        ("NLC", (2, 4, 5, 3), (2, 4, 5), "never"),
        ("channels_first", (2, 3, 4, 5), (2, 4, 5), "always"),
        ("channels_first", (2, 4, 4, 4), (2, 4, 4), "always"),
        ("channels_first", (2, 3, 4, 5), (2, 1, 4, 5), "always"),
        ("channels_first", (2, 4, 3, 5), (2, 4, 5), "under vmap"),
        ("channels_first", (4, 4, 5), (4, 5), "under vmap"),
        ("channels_first", (3, 4, 5), (1, 4, 5), "under vmap"),
        ("channels_first", (3, 5), (3, 5), "never"),
    ],
)
def test_which_ids_may_be_a_map(data_format, shape, ids, refused):
    def pool(x):
        return poolnn.segment_sum_pool(x, np.zeros(ids, int), 2, data_format=data_format)

    calls = {"always": (pool, like(*shape)), "under vmap": (jax.vmap(pool), like(7, *shape))}
    for when, call in calls.items():
        if refused in (when, "always"):
            with pytest.raises(ValueError, match=BOTH_READINGS):
                jax.eval_shape(*call)
        else:
            assert 2 in jax.eval_shape(*call).shape[-2:]


@pytest.mark.parametrize("layout", [{"spatial_dims": 2}, {"data_format": "NHWC"}], ids=str)
def test_ids_for_each_value_do_not_tell_channels_from_a_batch(layout):
    x, pool = X[..., 0], functools.partial(poolnn.segment_sum_pool, num_segments=6)
    with pytest.raises(ValueError, match=r'\(2, 4, 5\).*data_format="HWC".*axis=\(1, 2\)'):
        pool(x, IDS, **layout)
    assert jax.eval_shape(lambda: pool(x, IDS, axis=(1, 2))).shape == (2, 6)
    mapped = jax.vmap(lambda x: pool(x, IDS, **layout))
    assert_same(*jax.jit(lambda x: (mapped(x[None])[0], pool(x, IDS, data_format="HWC")))(x))
    with pytest.raises(ValueError, match='data_format="LC"'):
        pool(x[0], IDS[0], data_format="NLC")
