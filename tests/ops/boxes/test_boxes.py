"""RoIAlign, its pyramid form and RoIPool."""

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
from tests.ops.boxes.test_forms import TARGETS
from tests.support import box_reference as reference
from tests.support.catalogue import CALLS
from tests.support.helpers import assert_row, grad_of_sum, like, normal, scratch, training_step

pytestmark = pytest.mark.usefixtures("strict")

RAMP = np.float32(10 * np.arange(4)[:, None] + np.arange(4))[..., None]
NAN, INF = np.nan, np.inf
ODD_BOXES = [
    (2, 3, 2, 3),
    (2.25, 1.5, 2.3125, 1.5625),
    (6, 5, 1, 2),
    (1, 5, 6, 2),
    (-9, -9, -3, -3),
    (40, 1, 50, 5),
    (-4.25, -3.25, 30.25, 20.25),
    (NAN, 1, 3, 4),
    (1, 1, INF, 4),
    (-INF, -INF, INF, INF),
    (1, 1, 1e30, 4),
]
POOLS = {
    "adaptive": poolnn.roi_align,
    "fixed": functools.partial(poolnn.roi_align, sampling_ratio=2),
    "max": poolnn.roi_max_pool,
}
each_pool = pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
X = normal(2, 7, 9, 3)
BOXES = np.float32([[(0.5, 1, 7.2, 6), (2, 2, 3, 9)], [(-2, 0, 4, 3.3), (0, 0, 9, 7)]])


def random_boxes(rng, count, side):
    """Odd 256ths, which keep samples clear of the map's edge, and then the odd boxes."""
    corner = rng.integers(-32 * side, 128 * side, (count, 2)) / 128
    extent = (2 * (rng.random((count, 2)) ** 2 * 160 * side).astype(int) + 1) / 256
    return np.float32([*np.c_[corner, corner + extent], *ODD_BOXES])


def compare_align(seed, shape, size, ratio, aligned=True, scale=1.0, first=False):
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, 12, max(shape[1:3])) / np.float32(scale)
    options = {"spatial_scale": scale, "sampling_ratio": ratio, "aligned": aligned}
    compare(
        lambda maps, boxes, **given: poolnn.roi_align(*maps, boxes, size, **options, **given),
        functools.partial(reference.align_taps, ratio=ratio, aligned=aligned),
        *([normal(*shape, seed=seed)], boxes, images_for(rng, boxes, shape), size, [scale], first),
    )


def compare_max(seed, shape, size, scale=1.0, first=False):
    rng = np.random.default_rng(seed)
    boxes = np.round(random_boxes(rng, 12, max(shape[1:3])) * 4) / np.float32(4 * scale)
    x = np.round(normal(*shape, seed=seed) * 2)
    x[rng.random(shape) < 0.02], x[rng.random(shape) < 0.2] = NAN, -INF
    compare(
        lambda maps, boxes, **given: poolnn.roi_max_pool(
            *maps, boxes, size, spatial_scale=scale, **given
        ),
        *(reference.max_taps, [x], boxes, images_for(rng, boxes, shape), size, [scale], first),
    )


def assert_right(name, x, boxes, images, y, gradient):
    """These must be what `training_step` gives, once all batch axes are flattened."""
    adaptive = functools.partial(reference.align_taps, ratio=None, aligned=True)
    taps = {"adaptive": adaptive, "max": reference.max_taps}[name]
    x, y, gradient = (np.reshape(a, (-1, *a.shape[-3:])) for a in (x, y, gradient))
    values, (right,) = reference.pool(taps, [x], boxes.reshape(-1, 4), images, y.shape[1:3], [1], y)
    np.testing.assert_allclose(y, values, 1e-5, 1e-5)
    np.testing.assert_allclose(gradient, right, 1e-5, 1e-5)


def images_for(rng, boxes, shape):
    return np.int32([-1, shape[0], *rng.integers(0, shape[0], len(boxes) - 2)])


seeds, scales = st.integers(0, 2**16), st.sampled_from([1.0, 0.25, 2.0])
shapes = st.tuples(st.integers(1, 3), st.integers(1, 14), st.integers(1, 14), st.integers(1, 9))
sizes = st.tuples(st.integers(1, 7), st.integers(1, 7))


@pytest.mark.slow
@given(seeds, shapes, sizes, st.none() | st.integers(1, 5), st.booleans(), scales, st.booleans())
def test_align_against_reference(seed, shape, size, ratio, aligned, scale, first):
    compare_align(seed, shape, size, ratio, aligned, scale, first)


@pytest.mark.slow
@given(seeds, shapes, sizes, scales, st.booleans())
def test_max_against_reference(seed, shape, size, scale, first):
    compare_max(seed, shape, size, scale, first)


@pytest.mark.slow_but_for("cpu-None", "cpu-max", "gpu-5", "tpu-max")
@pytest.mark.parametrize(
    ("target", "ratio"),
    [
        ("cpu", None),
        ("cpu", "max"),
        ("gpu", None),
        ("gpu", 5),
        ("gpu", "max"),
        ("tpu", 5),
        ("tpu", "max"),
    ],
)
def test_many_chunks_and_strips_on_each_target(force, monkeypatch, target, ratio):
    force(target := TARGETS[target])
    monkeypatch.setattr(pieces, "CACHED_VALUES", 400)
    monkeypatch.setattr(pieces, "LONGEST_CHUNK", 7)
    monkeypatch.setattr(geometry, "MOST_BINS", 9)
    options = {"scale": 0.25, "first": True} if target.is_tpu else {}
    if ratio == "max":
        compare_max(3, (2, 23, 19, 2), (5, 3), **options)
    else:
        compare_align(1, (2, 23, 19, 2), (5, 3), ratio, aligned=not options, **options)


@pytest.mark.parametrize(
    ("bins", "channels", "rows"),
    [(6, 0, 6), (6, 2, 6), (6, 3, 3), (5, 3, 1), (6, 6, 2), (6, 99, 1)],
)
def test_many_channels_split_a_box_evenly(monkeypatch, bins, channels, rows):
    monkeypatch.setattr(geometry, "MOST_VALUES", 24)
    assert geometry.Grid.in_strips((bins, 2), channels).strip == (rows, 2)


@pytest.mark.slow_but_for("2")
@pytest.mark.parametrize("ratio", [None, 2])
def test_pyramid_against_reference(ratio):
    rng, scales = np.random.default_rng(0), (1 / 2, 1 / 4, 1 / 8)
    maps = [normal(2, n, n + 1, 3, seed=n) for n in (16, 8, 4)]
    boxes, pyramid = random_boxes(rng, 30, 32), {"canonical_size": 9, "canonical_level": 2}
    assert {reference.level(box, scales, **pyramid) for box in boxes.tolist()} == {0, 1, 2}
    options = {"output_size": (2, 3), "spatial_scales": scales, "sampling_ratio": ratio}
    compare(
        functools.partial(poolnn.multiscale_roi_align, **options, **pyramid),
        functools.partial(reference.align_taps, ratio=ratio, aligned=True),
        *(maps, boxes, images_for(rng, boxes, (2,)), (2, 3), scales),
        **pyramid,
    )


def test_levels_at_their_limits():
    maps = [np.full((256 >> n, 256 >> n, 1), n + 2, "float32") for n in range(4)]
    sides = [(1, 1), (111.9, 112), (112, 112), (56, 224), (223.9, 224), (224, 224), (448, 448)]
    boxes = [(8, 8, 8 + w, 8 + h) for w, h in [*sides, (1000, 1000), (500, 0)]]
    boxes.append((900, 900, 8, 8))
    pool = poolnn.MultiScaleRoIAlign(1, (1 / 4, 1 / 8, 1 / 16, 1 / 32), sampling_ratio=1)
    assert_row(pool(maps, np.float32(boxes)), [2, 2, 3, 3, 3, 4, 5, 5, 2, 2])


def test_known_results():
    assert_row(poolnn.roi_align(RAMP, [(2, 1, 6, 2)], (1, 4), sampling_ratio=1), [12, 13, 13, 0])
    halves = [(0, 0, 5, 5), (0, 0, 0.99999994, 0.99999994), (-9, -9, -1, -1)]
    assert_row(poolnn.roi_max_pool(RAMP + 1, halves, 1, spatial_scale=0.5), [34, 1, 0])


@pytest.mark.slow_but_for("41-None")
@pytest.mark.optimized
@pytest.mark.parametrize(("bins", "ratio"), [(7, 3), (41, None)])
def test_samples_that_lie_exactly_on_the_edges_count(bins, ratio):
    """Their positions are whole numbers, unless a division is rounded."""
    count = bins * (ratio or 3)
    box = [(-1, 0, count - 1, 1)]
    pooled = poolnn.roi_align(np.ones((1, count - 2, 1)), box, (1, bins), sampling_ratio=ratio)
    assert_row(pooled, np.ones(bins))


@functools.partial(jax.jit, static_argnums=0)
def sent_back(pool, x, boxes, cotangent):
    y, pull = jax.vjp(lambda x: pool(x, boxes, 1), x)
    return y, pull(jnp.full_like(y, cotangent))[0]


@pytest.mark.slow_but_for("*-fixed", "*-max")
@each_pool
@pytest.mark.parametrize("poison", [NAN, INF])
def test_poison_reaches_only_what_it_belongs_to(pool, poison):
    box = [(2, 2, 3, 3) if pool is poolnn.roi_max_pool else (2, 2, 4, 4), (NAN,) * 4]
    x = np.pad(RAMP[:2, :2], [(2, 2), (2, 2), (0, 0)], constant_values=poison)
    (y, gradient), (_, plain) = (
        jax.device_get(sent_back(pool, x, np.float32(box), sent)) for sent in (poison, 1.0)
    )
    assert_row(y, [11 if pool is poolnn.roi_max_pool else 5.5, 0])
    np.testing.assert_array_equal(gradient != 0, plain != 0)
    assert np.isfinite(x[gradient != 0]).all()


@pytest.mark.optimized
def test_max_keeps_nan_in_a_large_map():
    x = normal(40, 40, 256)
    x[np.random.default_rng(0).random(x.shape) < 0.01] = NAN
    boxes = np.tile(np.float32([0, 0, 39, 39]), (64, 1))
    want = x.reshape(8, 5, 8, 5, -1).max((1, 3))
    np.testing.assert_array_equal(jax.jit(poolnn.RoIMaxPool(8))(x, boxes), [want] * 64)


@pytest.mark.slow_but_for("max")
@each_pool
def test_bad_boxes_trip_no_check_for_nan(pool):
    boxes = jnp.asarray(np.float32(ODD_BOXES))
    with jax.debug_nans(True):
        assert np.isfinite(grad_of_sum(lambda x: pool(x, boxes, 2), X[0])).all()


def test_wild_integers_do_not_wrap_into_range():
    pool = functools.partial(poolnn.roi_align, sampling_ratio=1)
    boxes, images = np.int64([(0, 0, 2**32 + 3, 3), (0, 0, 3, 3)]), np.int64([0, 2**32])
    assert not np.asarray(pool(X, boxes, 2, batch_indices=images)).any()
    assert not np.asarray(pool(X, list(boxes), 2, batch_indices=images.tolist())).any()
    with jax.enable_x64():
        traced = jax.jit(lambda x, boxes, images: pool(x, boxes, 2, batch_indices=images).any())
        assert not traced(X, boxes, images)


def test_huge_boxes_cost_the_map_and_no_more():
    """A loop over all their samples, or all their cells, would never end."""
    far = 2.0**24
    boxes = np.float32([(-far, -far, far, far), (0, 0, far, far), (0, 0, far + 2, 4)])
    highest = np.asarray(poolnn.roi_max_pool(RAMP, boxes, (301, 3)))
    assert (highest[0, 150, 1, 0], highest[1, 0, 0, 0], highest.sum()) == (33, 33, 66)
    mean = np.ravel(poolnn.roi_align(np.ones((40, 40, 1)), boxes, 1))
    np.testing.assert_allclose(mean[1:], [41**2 / far**2, 0], 1e-5)
    assert 0.5 < mean[0] / (41 / (2 * far)) ** 2 < 2  # That far out, float32 misplaces samples.


@pytest.mark.slow_but_for("sharded-*")
@pytest.mark.parametrize(
    ("target", "name"),
    [(targets.SHARDED_GPU, "max"), (targets.ONE_CPU, "adaptive")],
    ids=["sharded-max", "whole-adaptive"],
)
def test_any_batch_axes(force, target, name):
    force(target)
    x, boxes = normal(3, 2, 7, 9, 3), np.stack([BOXES, BOXES[::-1] / 2, BOXES * NAN])
    y, gradient = jax.device_get(jax.jit(training_step(lambda x: POOLS[name](x, boxes, 2)))(x))
    assert y.shape == (3, 2, 2, 2, 2, 3)
    assert_right(name, x, boxes, np.arange(6).repeat(2), y, gradient)


@pytest.mark.parametrize(
    ("name", "images", "boxes", "channels"),
    [("max", 2, 0, 3), ("adaptive", 0, 4, 3), ("fixed", 2, 4, 0), ("max", 2, 4, 0)],
)
def test_nothing_to_pool(name, images, boxes, channels):
    pool = POOLS[name]
    x, flat = np.ones((images, 5, 5, channels), "float32"), {"batch_indices": np.zeros(boxes, int)}
    by_image = training_step(lambda x: pool(x, np.ones((images, boxes, 4)), 2))
    listed = training_step(lambda x: pool(x, np.ones((boxes, 4)), 2, **flat))
    results = jax.jit(lambda x: (*by_image(x), *listed(x)))(x)
    shape = boxes, 2, 2, channels
    assert [result.shape for result in results] == [(images, *shape), x.shape, shape, x.shape]
    assert not any(np.asarray(result).any() for result in results)


@each_pool
def test_no_boxes_as_lists_or_under_vmap(pool):
    each = jax.vmap(lambda x, box: pool(x, box, 2), (None, 0))

    @jax.jit
    def run(x):
        mapped = training_step(lambda x: each(x, np.zeros((0, 1, 4))))(x[0])
        return pool(x, [[], []], 2), pool(x, [], 2, batch_indices=[]), *mapped

    by_image, listed, y, gradient = jax.device_get(run(X))
    assert (by_image.shape, listed.shape) == ((2, 0, 2, 2, 3), (0, 2, 2, 3))
    assert (y.shape, gradient.any()) == ((0, 1, 2, 2, 3), False)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("max", "float16"),
        pytest.param("adaptive", "bfloat16", marks=[pytest.mark.slow, pytest.mark.optimized]),
    ],
)
def test_half_precision_reads_the_right_place_and_sums_in_float32(name, dtype):
    pool, x = POOLS[name], normal(3, 700, 8).astype(dtype)
    boxes = np.float32([(601.3, 0, 604.1, 3), *[(650, 1, 651, 2)] * 600])

    @jax.jit
    def step(x):
        y, pull = jax.vjp(lambda x: pool(x, boxes, 2), x)
        return y, *pull(jnp.ones_like(y))

    for half, full in zip(step(x), step(x.astype("float32")), strict=True):
        np.testing.assert_array_equal(half, np.asarray(full).astype(dtype), strict=True)


def test_other_dtypes():
    box, fixed = np.array([(1, 1, 3, 3)], jnp.bfloat16), POOLS["fixed"]
    for dtype in ("uint8", "int32", "bool"):
        assert jax.eval_shape(lambda x: fixed(x, box, 1), RAMP.astype(dtype)).dtype == "float32"
    for dtype in ("uint8", "bool"):
        highest = jax.jit(poolnn.RoIMaxPool(1))(RAMP.astype(dtype), box)
        np.testing.assert_array_equal(np.ravel(highest), np.array([33]).astype(dtype), strict=True)
    assert fixed(RAMP * np.complex64(1j), box, 1).item() == 16.5j
    with jax.enable_x64():
        y = jax.jit(poolnn.RoIAlign(1))(RAMP.astype(float), np.array([(1, 1, 3, 3)]) + 1e-9)
        np.testing.assert_allclose(y.item(), 16.5 + 11e-9, 1e-14)


def test_the_boxes_of_a_max_get_no_gradient():
    assert not np.any(jax.device_get(grad_of_sum(lambda b: poolnn.roi_max_pool(X, b, 1), BOXES)))


@pytest.mark.slow_but_for("max")
@pytest.mark.parametrize("name", ["fixed", "max"])
def test_vmap_over_boxes_alone(name):
    """It is the same as pooling all the boxes at once."""
    taps = {"fixed": functools.partial(reference.align_taps, ratio=2, aligned=True)}

    def pool(maps, boxes, batch_indices):
        return jax.vmap(lambda box: POOLS[name](maps[0][0], box[None], 2)[0])(boxes)

    arrays = [X[:1]], BOXES.reshape(-1, 4), np.zeros(4, int)
    compare(pool, taps.get(name, reference.max_taps), *arrays, (2, 2), [1])


@pytest.mark.slow_but_for("max-*")
@pytest.mark.parametrize(("name", "flat"), [("max", True), ("adaptive", False)])
def test_export_for_any_sizes(name, flat):
    def step(x, boxes, images):
        indices = {"batch_indices": images} if flat else {}
        return training_step(lambda x: POOLS[name](x, boxes, (2, 3), **indices))(x)

    arrays = X, BOXES.reshape(-1, 4) if flat else BOXES, np.int32([0, 1, 1, 0])
    sizes = jax.export.symbolic_args_specs(
        arrays, ("b, h, w, c", "k, 4" if flat else "b, r, 4", "k")
    )
    pytest.importorskip("flatbuffers")
    stored = jax.export.export(jax.jit(step))(*sizes).serialize()
    y, gradient = jax.device_get(jax.export.deserialize(stored).call(*arrays))
    assert y.shape == (*arrays[1].shape[:-1], 2, 3, 3)
    assert_right(name, X, BOXES, arrays[2] if flat else [0, 0, 1, 1], y, gradient)


@pytest.mark.parametrize("name", ["adaptive", "max"])
def test_portable_form_reads_wide_boxes_and_tall_ones_whole(name):
    pool = POOLS[name]
    run = jax.jit(lambda x, boxes: pool(x, boxes, 2))
    wide, tall = (np.float32([[box] * 2] * 2) for box in [(0, 0, 9, 1), (0, 0, 1, 7)])
    with poolnn.portable():
        got = [run(X, boxes) for boxes in (BOXES, wide, tall)]
    call = CALLS["roi_align" if name == "adaptive" else "roi_max_pool"]
    want = [call.but(boxes=b, output_size=(2, 2)).expected(X)[0] for b in (BOXES, wide, tall)]
    np.testing.assert_allclose(got, want, 1e-5, 1e-6)


@pytest.mark.slow_but_for("fixed-*")
@pytest.mark.optimized
@pytest.mark.parametrize(("name", "mapped"), [("fixed", True), ("adaptive", False), ("max", True)])
def test_memory_is_of_the_order_of_map_and_output(name, mapped):
    pool = POOLS[name]

    def step(x, boxes):
        each = jax.vmap(lambda x, box: pool(x, box[None], 7), (None, 0))
        y, gradient = training_step(lambda x: each(x, boxes) if mapped else pool(x, boxes, 7))(x)
        return y, gradient, (y + 1).sum(), (y * y).sum()

    one_map, output = 4 * 256 * 200 * 304, 4 * 256 * 1000 * 49
    # A max keeps its winners, and adds up its gradient in float64.
    allowed = 2 * one_map + 1.1 * output if name == "max" else 1.5 * (one_map + output)
    # For the sums, JAX 0.10 on a CPU may copy a result that has an axis of size 1.
    allowed += mapped * output
    assert scratch(step, like(200, 304, 256), like(1000, 4)) < allowed


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: poolnn.RoIAlign(0), ValueError, "RoIAlign: output_size must be at least 1"),
        (lambda: poolnn.RoIMaxPool((7, 7, 7)), ValueError, "output_size must be for 2-D"),
        (lambda: poolnn.RoIMaxPool(None), TypeError, "output_size"),
        (lambda: poolnn.RoIMaxPool(2**16), ValueError, "limit"),
        (lambda: poolnn.RoIMaxPool(7, spatial_scale=0), ValueError, "spatial_scale"),
        (lambda: poolnn.RoIAlign(7, spatial_scale=1e300), ValueError, "spatial_scale"),
        (lambda: poolnn.RoIAlign(7, sampling_ratio=-2), ValueError, "sampling_ratio"),
        (lambda: poolnn.RoIAlign(7, sampling_ratio=2.0), TypeError, "sampling_ratio"),
        (lambda: poolnn.RoIAlign(7, aligned=1), TypeError, "aligned"),
        (lambda: poolnn.RoIMaxPool(7, data_format="NCL"), ValueError, "data_format"),
        (lambda: poolnn.RoIAlign(7, axis=(1, 2)), TypeError, "axis"),
        (lambda: poolnn.MultiScaleRoIAlign(7, ()), TypeError, "spatial_scales"),
        (lambda: poolnn.MultiScaleRoIAlign(7, (1 / 4, 1 / 16)), ValueError, "half of the one"),
        (lambda: poolnn.MultiScaleRoIAlign(7, (4, 8, 16)), ValueError, "half of the one"),
        (lambda: poolnn.MultiScaleRoIAlign(7, (0.3, 0.15)), ValueError, "powers of two"),
        (lambda: poolnn.MultiScaleRoIAlign(7, [1], canonical_size=0), ValueError, "canonical_size"),
        (lambda: poolnn.MultiScaleRoIAlign(7, [1], canonical_level=0.5), TypeError, "_level"),
        (lambda: poolnn.MultiScaleRoIAlign(7, [1], canonical_level=65), ValueError, "-64 and 64"),
        (lambda: poolnn.MultiScaleRoIAlign(7, np.array([1, 0.25])), ValueError, "half of the one"),
        (lambda: poolnn.RoIAlign(2).output_shape(X.shape, (2, -1, 4)), ValueError, "below 0"),
        (lambda: poolnn.roi_align(X, np.ones((3, 5)), 2), ValueError, r"batch_indices=rois\[:, 0"),
        (lambda: poolnn.roi_align(X, np.ones((3, 4)), 2), ValueError, "give batch_indices too"),
        (lambda: poolnn.roi_align(X, np.ones((3, 2, 4)), 2), ValueError, r"\(2, boxes, 4\)"),
        (lambda: poolnn.roi_align(X, [BOXES[0], BOXES[0, 1:]], 2), ValueError, "Pad each"),
        (lambda: poolnn.roi_align(X, BOXES > 0, 2), TypeError, "boxes"),
        (lambda: poolnn.roi_align(X, BOXES, 2, batch_indices=[0, 1]), ValueError, r"\(K, 4\)"),
        (lambda: poolnn.roi_align(X, BOXES[0], 2, batch_indices=[0]), ValueError, r"\(K,\)"),
        (lambda: poolnn.roi_align(X, BOXES[0], 2, batch_indices=[0.0, 1]), TypeError, "integer"),
        (
            lambda: poolnn.roi_align(X[0], BOXES[0], 2, batch_indices=[0, 0]),
            ValueError,
            "one batch",
        ),
        (lambda: poolnn.roi_align(X[:, :0], BOXES, 2), ValueError, "at least 1"),
        (lambda: poolnn.roi_align(X[0, 0], BOXES[0], 2), ValueError, "a height, a width"),
        (lambda: poolnn.roi_max_pool(X * 1j, BOXES, 2), TypeError, "real"),
        (lambda: poolnn.multiscale_roi_align(X, BOXES, 2, [1, 0.5]), TypeError, "list or tuple"),
        (
            lambda: poolnn.multiscale_roi_align({"0": X}, BOXES, 2, [1]),
            TypeError,
            r"list\(features.values",
        ),
        (lambda: poolnn.multiscale_roi_align([X], BOXES, 2, [1, 0.5]), ValueError, "number of"),
        (lambda: poolnn.roi_align(X, [[(1, 1, 2, 2)], []], 2), ValueError, "Pad each"),
        (lambda: poolnn.RoIAlign(2).output_shape(X.shape, BOXES), TypeError, "shape of boxes"),
        (lambda: pyramid(X, X.astype("float16")), TypeError, "one dtype"),
        (lambda: pyramid(X[:, ::2, ::2], X), ValueError, "shrink"),
        (lambda: pyramid(X, X[..., 1:]), ValueError, "same batch and channels"),
        (lambda: jax.eval_shape(pyramid, *[like(2, 2**15, 2**15, 1)] * 2), ValueError, "limit"),
    ],
)
def test_bad_argument(build, error, words):
    with pytest.raises(error, match=words):
        build()


def pyramid(*maps):
    return poolnn.multiscale_roi_align(maps, BOXES, 2, [1, 0.5])


@pytest.mark.parametrize(
    "layer",
    [
        poolnn.RoIAlign([2, 3], sampling_ratio=-1),
        poolnn.RoIMaxPool(2, data_format="NCHW"),
        poolnn.MultiScaleRoIAlign(2, [1, 0.5]),
    ],
    ids=repr,
)
def test_a_layer_announces_its_shape(layer):
    x = [X, X[:, ::2]] if isinstance(layer, poolnn.MultiScaleRoIAlign) else X
    for boxes, images in [(BOXES, None), (BOXES[0], np.int32([1, 0]))]:
        shape = jax.eval_shape(layer.__call__, x, boxes, images).shape
        assert layer.output_shape(jax.tree.map(np.shape, x), boxes.shape) == shape


@pytest.mark.parametrize("dtype", ["complex128", "int64"])
def test_a_map_of_64_bits_places_its_samples_in_float64(dtype):
    x, box = np.arange(8).astype(dtype).reshape(1, 1, 8, 1), np.float32([[(0, 0, 7, 1)]])
    with jax.enable_x64(True):
        result = jax.jit(poolnn.RoIAlign((1, 3), sampling_ratio=1))(x, box)
    np.testing.assert_allclose(np.ravel(result), (np.arange(3) + 0.5) * 7 / 3 - 0.5, rtol=1e-14)


@pytest.mark.slow_but_for("12")
@pytest.mark.parametrize("channels", [12, 7])
def test_every_channel_of_a_cell_that_wins_many_boxes_gets_a_precise_gradient(channels):
    x, boxes = normal(1, 2, 2, channels), np.zeros((1, 20_000, 4), "float32")
    gradient = grad_of_sum(lambda x: 0.1 * poolnn.roi_max_pool(x, boxes, 1), x)
    np.testing.assert_allclose(gradient[0, 0, 0], 2000, rtol=1e-5)
