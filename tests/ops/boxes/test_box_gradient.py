"""The derivatives of RoIAlign in its boxes and angles."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._ops.boxes import geometry, pieces
from tests.ops.boxes.test_forms import FORMS, TARGETS, drawn, each_ratio
from tests.support.helpers import assert_row, grad_of_sum, normal

pytestmark = pytest.mark.usefixtures("strict")

NAN = np.nan
SQUARES = np.float32([0, 1, 4, 9, 16])[:, None]


def crop(ratio, size=2, **options):
    return poolnn.RoIAlign(size, sampling_ratio=ratio, box_gradient=True, **options)


def assert_close(got, want):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), got, want)


def compare_with_differences(layer, x, boxes, angles):
    """Each number of every box at once, since no box affects another."""
    images, step = np.arange(len(boxes)) % 2, 1e-6
    pose = np.float64(boxes if angles is None else np.c_[boxes, angles])

    def pool(pose):
        turn = None if angles is None else pose[:, 4]
        return layer(np.float64(x), pose[:, : boxes.shape[1]], images, angles=turn)

    @jax.jit
    def run(pose, sent):
        y, tangent = jax.jvp(pool, (pose,), (np.ones(pose.shape),))
        return y, tangent, *jax.vjp(pool, pose)[1](sent)

    with jax.enable_x64():
        sent, moves = np.float64(normal(*jax.eval_shape(pool, pose).shape)), np.eye(pose.shape[1])
        ends = np.array([[run(pose + s * move, sent)[0] for move in moves] for s in (step, -step)])
        _, tangent, gradient = run(pose, sent)
    slopes = (ends[0] - ends[1]) / (2 * step)
    want = (slopes * sent).reshape(*pose.shape[::-1], -1).sum(-1).T
    assert np.count_nonzero(want) > want.size / 3
    np.testing.assert_allclose(gradient, want, 1e-6, 1e-6)
    np.testing.assert_allclose(tangent, slopes.sum(0), 1e-6, 1e-6)


@pytest.mark.slow_but_for("False-turned-2", "True-sequence-None")
@pytest.mark.parametrize(
    ("aligned", "form", "ratio"),
    [
        (False, "turned", 2),
        (True, "sequence", None),
        (False, "volume", None),
        (True, "turned", None),
    ],
)
def test_against_finite_differences(aligned, form, ratio):
    compare_with_differences(crop(ratio, aligned=aligned, spatial_scale=0.9), *drawn(form, 12))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "form", "ratio"),
    [("cpu", "volume", 2), ("gpu", "turned", None), ("tpu", "sequence", 2)],
)
def test_many_chunks_strips_and_channels(force, monkeypatch, target, form, ratio):
    force(TARGETS[target])
    monkeypatch.setattr(pieces, "CACHED_VALUES", 400)
    monkeypatch.setattr(geometry, "MOST_BINS", 4)
    _, boxes, angles = drawn(form, 8)
    size = (5, 1, 2)[: len(FORMS[form])]
    compare_with_differences(crop(ratio, size), normal(2, *FORMS[form], 9), boxes, angles)


@functools.partial(jax.jit, static_argnums=0)
def slopes_at(ratio, x, places):
    """The slope of one sample at each place, as its box moves along the sequence."""
    layer, boxes = crop(ratio and 1, 1), jnp.stack([places, places + 1], 1)
    y, pull = jax.vjp(lambda boxes: layer(x, boxes), boxes)
    return y, pull(jnp.ones_like(y))[0].sum(1)


@pytest.mark.slow_but_for("fixed")
@each_ratio
def test_slopes_at_whole_coordinates_and_beyond_the_ends(ratio):
    y, slopes = slopes_at(
        ratio, SQUARES, np.float32([-1.5, -1, -0.5, 0, 1, 2.5, 3, 4, 4.5, 5, 5.5])
    )
    assert_row(y, [0, 0, 0, 0, 1, 6.5, 9, 16, 16, 16, 0])
    assert_row(slopes, [0, 0, 0, 1, 3, 5, 7, 0, 0, 0, 0])


@pytest.mark.slow_but_for("fixed")
@each_ratio
def test_nan_reaches_no_slope_of_a_sample_that_is_clamped_dropped_or_far_from_it(ratio):
    x = np.float32([NAN, 1, 4, 9, NAN])[:, None]
    y, slopes = slopes_at(
        ratio, x, np.float32([-2, -0.5, 1, 2, 3, 4.5, 6, NAN, 1e30, -1e30, np.inf])
    )
    np.testing.assert_array_equal(np.ravel(y), [0, NAN, 1, 4, 9, NAN, 0, 0, 0, 0, 0])
    np.testing.assert_array_equal(slopes, [0, 0, 3, 5, NAN, 0, 0, 0, 0, 0, 0])


@pytest.mark.slow_but_for("True-1")
@pytest.mark.parametrize(("turned", "ratio"), [(True, 1), (False, None)])
def test_bad_boxes_and_those_beside_the_map_get_0_whatever_it_holds(turned, ratio):
    boxes = np.float32(
        [(1, 9, 3, 11), (9, 1, 11, 3), (NAN, 1, 2, 3), (1, 1, np.inf, 3), (1, 1, 3, 3)]
    )
    images, angles = np.int32([0, 0, 0, 0, -1]), np.float32([1, 2, 3, NAN, 5]) if turned else None
    x, layer = np.full((1, 4, 4, 1), NAN, "float32"), crop(ratio)

    @jax.jit
    def step(*pose):
        y, pull = jax.vjp(lambda boxes, angles: layer(x, boxes, images, angles=angles), *pose)
        return y, pull(jnp.full_like(y, NAN))

    assert not any(np.asarray(each).any() for each in jax.tree.leaves(step(boxes, angles)))


@pytest.mark.slow_but_for("[[]0.0*")
@pytest.mark.parametrize(("angles", "ratio"), [(None, None), ([0.0], 1)], ids=str)
def test_nan_beside_a_clamped_sample_reaches_no_slope_along_the_other_axis(angles, ratio):
    x, layer = np.float32([[1, NAN], [4, NAN]])[..., None], crop(ratio, 1)
    slope = grad_of_sum(lambda box: layer(x, box, angles=angles), np.float32([(-1, 0.5, 0, 1.5)]))
    assert_row(slope, [0, 1.5, 0, 1.5])


def test_a_widened_side_follows_its_first_end_alone():
    layer = crop(1, 1, aligned=False)
    slope = grad_of_sum(lambda boxes: layer(SQUARES, boxes), np.float32([(1, 1.25), (1, 2)]))
    assert_row(slope, [3, 0, 1.5, 1.5])


def test_boxes_and_angles_get_none_by_default():
    x, boxes, angles = drawn("turned", 4)
    layer = poolnn.nnx.RoIAlign(2, sampling_ratio=1)
    slopes = grad_of_sum(lambda pose: layer(x[0], pose[0], angles=pose[1]), (boxes, angles))
    assert not any(slope.any() for slope in slopes)


def test_a_complex_map():
    layer, boxes = crop(1, 1), np.float32([(1, 2)])
    slope = grad_of_sum(lambda boxes: layer(SQUARES * np.complex64(2j), boxes).imag, boxes)
    assert_row(slope, [3, 3])


@pytest.mark.slow_but_for("sequence-1")
@pytest.mark.parametrize(("form", "ratio"), [("sequence", 1), ("turned", None)])
def test_second_derivatives_in_the_map_the_boxes_and_the_angles(form, ratio):
    """The gradient's change along one direction, in both modes and by differences."""
    arrays, step = jax.tree.map(np.float64, drawn(form, 3, seed=2)), 1e-6
    direction = jax.tree.map(lambda a: np.float64(normal(*a.shape, seed=1)), arrays)
    gradient = jax.grad(lambda a: (crop(ratio)(a[0][0], a[1], angles=a[2]) ** 2).sum())

    @jax.jit
    def run(arrays):
        return *jax.jvp(gradient, (arrays,), (direction,)), *jax.vjp(gradient, arrays)[1](direction)

    def moved(by):
        return jax.device_get(run(jax.tree.map(lambda a, d: a + by * d, arrays, direction)))

    with jax.enable_x64():
        (_, forward, reverse), (high, *_), (low, *_) = map(moved, (0, step, -step))
    want = jax.tree.map(lambda a, b: (a - b) / (2 * step), high, low)
    assert all(each.any() for each in jax.tree.leaves(want))
    assert_close((forward, reverse), (want, want))


@pytest.mark.slow_but_for("(None, None, 0)")
@pytest.mark.parametrize("axes", [(0, 0, None), (None, None, 0)], ids=str)
def test_vmap(axes):
    """The gradient of a mapped function, by differences, and then the mapped gradient."""
    x, boxes, angles = jax.tree.map(np.float64, drawn("turned", 6))
    stacked = x, boxes.reshape(2, 3, 4), angles.reshape(2, 3)
    arrays = [a[0] if axis is None else a for a, axis in zip(stacked, axes, strict=True)]

    def loss(x, boxes, angles):
        return (crop(1)(x, boxes, angles=angles) ** 2).sum()

    outside = jax.jit(jax.value_and_grad(lambda arrays: jax.vmap(loss, axes)(*arrays).sum()))

    def moved(index, by):
        return outside([a + by if n == index else a for n, a in enumerate(arrays)])[0].item()

    with jax.enable_x64():
        _, gradients = jax.device_get(outside(arrays))
        for index, gradient in enumerate(gradients):
            step = 1e-6 * np.float64(normal(*gradient.shape))
            change = (moved(index, step) - moved(index, -step)) / 2
            np.testing.assert_allclose(np.vdot(gradient, step), change, 1e-5)
        if axes[0] is not None:  # Otherwise the sum above shows the same.
            inside = jax.device_get(jax.jit(jax.vmap(jax.grad(loss, (0, 1, 2)), axes))(*arrays))
            sums = [a.sum(0) if axis is None else a for a, axis in zip(inside, axes, strict=True)]
            assert_close(sums, gradients)


@pytest.mark.slow_but_for("sequence-2")
@pytest.mark.parametrize(("form", "ratio"), [("sequence", 2), ("volume", None), ("turned", 1)])
def test_export_for_any_sizes_and_the_portable_form(form, ratio):
    x, boxes, angles = drawn(form, 4)
    arrays = x, boxes.reshape(2, 2, -1), None if angles is None else angles.reshape(2, 2)

    def pool(x, boxes, angles):
        return crop(ratio)(x, boxes, angles=angles)

    def step(*arrays):
        y, pull = jax.vjp(pool, *arrays)
        return y, pull(y)

    spatial = ", ".join("dhw"[: len(FORMS[form])])
    shapes = f"b, {spatial}, c", "b, r, _", None if angles is None else "b, r"
    exported = jax.export.export(jax.jit(step))(*jax.export.symbolic_args_specs(arrays, shapes))
    want = jax.jit(step)(*arrays)
    assert_close(exported.call(*arrays), want)
    with poolnn.portable():
        assert_close(jax.jit(pool)(*arrays), want[0])
