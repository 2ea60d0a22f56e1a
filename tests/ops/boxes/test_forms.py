"""RoIAlign on sequences and volumes, and with angles."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

import poolnn
from poolnn._ops.boxes import geometry, pieces
from poolnn._xla import targets
from tests.ops.boxes.comparison import compare
from tests.support import box_reference as reference
from tests.support.helpers import assert_row, like, normal, scratch, training_step

pytestmark = pytest.mark.usefixtures("strict")

NAN, INF = np.nan, np.inf
RAMP = np.float32(10 * np.arange(4)[:, None] + np.arange(4))[..., None]
FORMS = {"sequence": (13,), "volume": (4, 6, 5), "turned": (7, 9)}
TARGETS = {"cpu": targets.ONE_CPU, "gpu": targets.ONE_GPU, "tpu": targets.SHARDED_TPU}
each_form = pytest.mark.parametrize("form", FORMS)
each_ratio = pytest.mark.parametrize("ratio", [None, 2], ids=["adaptive", "fixed"])


def drawn(form, count, seed=0):
    """Two maps, and boxes with their angles. Some are tiny or inverted, and some leave the map."""
    rng, sides = np.random.default_rng(seed), np.array(FORMS[form][::-1])
    low = rng.uniform(-0.3, 0.8, (count, len(sides))) * sides
    extent = rng.uniform(-0.1, 1.1, low.shape) * sides * rng.choice([1, 1, 0.05], (count, 1))
    angles = np.float32(rng.uniform(-7, 7, count)) if form == "turned" else None
    return normal(2, *FORMS[form], 3, seed=seed), np.float32(np.c_[low, low + extent]), angles


def compare_form(form, seed, size, ratio, aligned=True, first=False, levels=1):
    x, boxes, angles = drawn(form, 14, seed)
    boxes[0, -1], boxes[1, 0], images = NAN, INF, np.int32([0, 1, -1, 2, *[0, 1] * 5])
    if angles is not None:
        angles[4:6] = NAN, -INF
    maps, scales = [x, x[(slice(None), *[slice(None, None, 2)] * len(size))]], (0.5, 0.25)
    pyramid = {"canonical_size": 4, "canonical_level": 2}
    layer = poolnn.MultiScaleRoIAlign(
        size, scales[:levels], sampling_ratio=ratio, aligned=aligned, **pyramid
    )

    def pool(maps, boxes, batch_indices, data_format=None):
        return layer.clone(data_format=data_format)(maps, boxes, batch_indices, angles=angles)

    taps = functools.partial(reference.align_taps, ratio=ratio, aligned=aligned)
    arrays = maps[:levels], 2 * boxes, images
    compare(pool, taps, *arrays, size, scales[:levels], first, angles=angles, **pyramid)


FORMS_AND_SIZES = st.one_of(
    st.tuples(st.just(form), st.tuples(*[st.integers(1, 4)] * len(sides)))
    for form, sides in FORMS.items()
)


@pytest.mark.slow
@given(
    FORMS_AND_SIZES, st.integers(0, 99), st.none() | st.integers(1, 4), st.booleans(), st.booleans()
)
def test_against_reference(form_and_size, seed, ratio, aligned, first):
    form, size = form_and_size
    compare_form(form, seed, size, ratio, aligned, first, levels=1 + seed % 2)


@pytest.mark.slow_but_for("gpu-turned-2", "tpu-volume-2")
@pytest.mark.parametrize(
    ("target", "form", "ratio"),
    [
        ("cpu", "sequence", 2),
        ("cpu", "volume", None),
        ("gpu", "sequence", None),
        ("gpu", "turned", 2),
        ("tpu", "turned", None),
        ("tpu", "volume", 2),
    ],
)
def test_many_chunks_and_strips_on_each_target(force, monkeypatch, target, form, ratio):
    force(TARGETS[target])
    monkeypatch.setattr(pieces, "CACHED_VALUES", 400)
    monkeypatch.setattr(geometry, "MOST_BINS", 4)
    compare_form(form, 1, (5, 1, 2)[: len(FORMS[form])], ratio, aligned=False, levels=2)


def test_x_runs_along_the_last_axis_and_z_along_the_first():
    volume = np.tensordot([100, 10, 1], np.indices((3, 4, 5)), 1)[None, ..., None]
    pooled = poolnn.roi_align(volume, [[(3, 2, 0, 5, 3, 2)]], (2, 1, 2), sampling_ratio=1)
    assert pooled.shape == (1, 1, 2, 1, 2, 1)
    assert_row(pooled, [23, 24, 123, 124])
    assert_row(poolnn.roi_align(RAMP[1], [(1, 3)], 2, sampling_ratio=1), [11, 12])


@pytest.mark.parametrize("rank", [1, 3])
def test_level_follows_the_side_of_a_cube(rank):
    maps = [np.full((1, *[8 >> n] * rank, 1), n, "float32") for n in range(3)]
    sides = np.float32([[1.99] * 3, [2] * 3, [4, 1, 2], [4] * 3, [-4, -4, 4]])[:, :rank]
    layer = poolnn.MultiScaleRoIAlign(
        1, (1, 0.5, 0.25), sampling_ratio=1, canonical_size=2, canonical_level=1
    )
    assert_row(
        jax.jit(layer)(maps, np.c_[0 * sides + 4, sides + 4][None]), [0, 1, 1 + (rank == 1), 2, 0]
    )


def test_a_quarter_turn_goes_from_x_towards_y():
    pooled = poolnn.roi_align(RAMP, [(0, 0, 4, 4)], 4, angles=[np.pi / 2], sampling_ratio=1)
    np.testing.assert_allclose(pooled[0], np.rot90(RAMP), atol=1e-5)


def test_a_tiny_box_turns_about_its_centre_once_it_is_widened():
    layer = poolnn.RoIAlign((1, 2), sampling_ratio=1, aligned=False)
    assert_row(layer(RAMP, [(1, 1, 1.25, 1)], angles=[np.pi / 2]), [14, 19])


@each_ratio
def test_turned_samples_on_the_rim_count_and_those_past_it_do_not(ratio):
    """The samples lie on whole coordinates, from -2 to 5."""
    layer, box = poolnn.RoIAlign(8, sampling_ratio=ratio and 1), [(-2, -2, 6, 6)]
    want = np.pad(np.pad(RAMP[..., 0], 1, "edge"), 1)
    np.testing.assert_array_equal(layer(RAMP, box, angles=[0])[0, ..., 0], want)


def test_a_huge_turned_box_costs_the_map_and_no_more():
    mean = poolnn.roi_align(np.ones((40, 40, 1)), [(-1e5, -1e5, 1e5, 1e5)], 1, angles=[0.5])
    np.testing.assert_allclose(mean.item(), (41 / 2e5) ** 2, 0.01)


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        ("turned", "float16"),
        pytest.param("sequence", "bfloat16", marks=[pytest.mark.slow, pytest.mark.optimized]),
    ],
)
def test_half_precision_rounds_only_the_results(form, dtype):
    x, boxes, angles = drawn(form, 6)
    layer, x = poolnn.RoIAlign(2, sampling_ratio=1, box_gradient=True), x[:1].astype(dtype)

    @jax.jit
    def step(x):
        y, pull = jax.vjp(lambda x, b: layer(x, b, np.zeros(6, int), angles=angles), x, boxes)
        return y, *pull(jnp.ones_like(y))

    half, full = step(x), step(x.astype("float32"))
    for a, b in zip(half[:2], full[:2], strict=True):
        np.testing.assert_array_equal(a, np.asarray(b).astype(dtype), strict=True)
    np.testing.assert_allclose(half[2], full[2], 1e-5, 1e-5, strict=True)


@each_form
def test_no_boxes(form):
    x, boxes, angles = drawn(form, 0)
    layer, bins = poolnn.RoIAlign(2, box_gradient=True), (2,) * len(FORMS[form])

    @jax.jit
    def step(x, boxes):
        y, pull = jax.vjp(lambda x, b: layer(x, b, np.zeros(0, int), angles=angles), x, boxes)
        return y, *pull(y)

    y, of_map, of_boxes = jax.device_get(step(x, boxes))
    assert (y.shape, of_map.any(), of_boxes.shape) == ((0, *bins, 3), False, boxes.shape)
    lists = jax.jit(
        lambda x: (layer(x, [], [], angles=None if angles is None else []), layer(x, [[], []]))
    )
    assert [each.shape for each in lists(x)] == [y.shape, (2, *y.shape)]
    assert layer.output_shape(x.shape, boxes.shape) == y.shape


def test_one_volume_says_so_or_is_mapped():
    x, boxes, _ = drawn("volume", 4)
    layer, boxes = poolnn.RoIAlign(1, sampling_ratio=1), boxes.reshape(2, 2, 6)
    want = np.asarray(layer(x, boxes))
    np.testing.assert_allclose(jax.vmap(jax.jit(layer.__call__))(x, boxes), want, 1e-5, 1e-6)
    np.testing.assert_allclose(layer.clone(data_format="DHWC")(x[0], boxes[0]), want[0], 1e-5, 1e-6)
    for call in (
        lambda: layer(x[0], boxes[0]),
        lambda: layer(x[0], boxes[0], [0, 0]),
        lambda: layer(x[0], np.ones((4, 3, 6))),
        lambda: jax.jit(jax.grad(lambda x: layer(x, boxes[0]).sum()))(x[0]),
        lambda: jax.vmap(lambda boxes: layer(x[0], boxes))(boxes),
        lambda: layer.output_shape(x[0].shape, (2, 6)),
        lambda: layer.clone(data_format="channels_last")(x[0], boxes[0]),
        lambda: layer.clone(data_format="channels_first")(x[0], boxes[0]),
    ):
        with pytest.raises(ValueError, match=r'(DHWC|CDHW)".*boxes\[\.\.\., :4\].*rotated'):
            call()
    assert (
        jax.eval_shape(layer.clone(output_size=(1, 1, 1)).__call__, x[0], boxes[0]).shape
        == want[0].shape
    )
    with pytest.raises(ValueError, match="give batch_indices too"):
        layer(x[0], [])


@pytest.mark.slow_but_for("fixed")
@pytest.mark.optimized
@each_ratio
def test_memory_for_a_volume_is_of_the_order_of_map_and_output(ratio):
    layer = poolnn.RoIAlign(7, sampling_ratio=ratio)
    x, boxes = like(1, 64, 128, 128, 32), like(1, 500, 6)
    used = scratch(lambda x, boxes: training_step(lambda x: layer(x, boxes))(x), x, boxes)
    assert used < 2.5 * 4 * (x.size + 500 * 7**3 * 32)


X, BOXES = normal(2, 7, 9, 3), np.ones((2, 5, 4))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: poolnn.roi_align(X, BOXES[..., :3], 2), r"\(2, 5, 3\).*\(2, 7, 9, 3\)"),
        (lambda: poolnn.roi_align(X, BOXES[..., :2], 2), r"\(2, 5, 2\).*1-D.*\(2, 7, 9, 3\)"),
        (lambda: poolnn.roi_align(X, BOXES[..., :0], 2), r"\(2, 5, 0\)"),
        (lambda: poolnn.roi_align(X, BOXES[0, :, :2], 2, batch_indices=[0] * 5), r"1-D.*\(5, 2\)"),
        (lambda: poolnn.roi_align(X, np.ones((2, 5, 5)), 2), "rotated boxes"),
        (lambda: poolnn.roi_align(X, BOXES, (2, 2, 2)), r"6\), as output_size=\(2, 2, 2\)"),
        (lambda: poolnn.roi_align(X, BOXES, 2, data_format="NLC"), r"2\), as data_format"),
        (lambda: poolnn.RoIAlign((2,) * 4), "1, 2 or 3 axes"),
        (lambda: poolnn.roi_align(X, BOXES, 2, angles=np.ones(5)), r"\(2, 5, 4\), got \(5,\)"),
        (lambda: poolnn.roi_align(X, BOXES, 2, angles=0.5), r"angles must be \(2, 5\)"),
        (lambda: poolnn.roi_align(X, BOXES, 2, angles=BOXES[..., :1]), r"got \(2, 5, 1\)"),
        (lambda: poolnn.roi_align(X, BOXES, 2, angles=[[1], [1, 2]]), "ragged"),
        (lambda: poolnn.roi_align(X, BOXES, 2, angles=BOXES[..., 0] > 0), "radians"),
        (lambda: poolnn.roi_align(X[0, 0], [(0, 1)], 2, angles=[1]), "only 2-D boxes take angles"),
        (lambda: poolnn.roi_max_pool(X[0], BOXES[0, :, :2], 2), "RoIPool takes only 2-D"),
        (lambda: poolnn.RoIMaxPool(2)(X[None], np.ones((1, 5, 6))), "RoIPool takes only 2-D"),
        (lambda: poolnn.roi_max_pool(X, BOXES, 2, angles=BOXES[..., 0]), "angles"),
        (lambda: poolnn.roi_align(X[None], np.ones((1, 1, 6)), 1, sampling_ratio=2000), "samples"),
        (lambda: poolnn.RoIAlign(2, box_gradient=1), "box_gradient must be True or False"),
    ],
)
def test_bad_argument(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
