"""Boxes that reach far beyond the map. From 8 channels on, the bins that meet it share the work."""

import functools

import jax
import numpy as np
import pytest

import poolnn
from benchmarks.compilers import waits
from benchmarks.suites import boxes as detector
from poolnn._ops.boxes import geometry, pieces
from poolnn._ops.boxes.geometry import Cells
from poolnn._xla import targets
from tests.ops.boxes.comparison import compare
from tests.ops.boxes.test_box_gradient import compare_with_differences, crop
from tests.support import box_reference as reference
from tests.support.helpers import normal

pytestmark = pytest.mark.usefixtures("strict")

TARGETS = {"cpu": targets.ONE_CPU, "gpu": targets.ONE_GPU, "other": targets.ANY_DEVICE}
TARGETS["tpu"] = targets.SHARDED_TPU
SIDES = {"sequence": (29,), "upright": (17, 14), "volume": (7, 8, 9), "turned": (11, 13)}
SIDES["max"] = SIDES["upright"]


def drawn(form, reach=3):
    """Each end of a box lies on the map or up to `reach` maps away, and one box misses it."""
    rng, sides = np.random.default_rng(0), np.array(SIDES[form][::-1])
    beyond = rng.uniform(-0.3, reach, (2, 8, len(sides))) * rng.integers(0, 2, (2, 8, len(sides)))
    boxes = np.c_[-beyond[0] * sides + 0.3, (1 + beyond[1]) * sides - 0.4]
    boxes[0] += 20 * sides.max()
    angles = np.float32(rng.uniform(-3, 3, 8)) if form == "turned" else None
    return normal(2, *SIDES[form], 8), np.float32(boxes), angles


@pytest.mark.slow_but_for("upright-cpu", "max-other")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", SIDES)
def test_against_the_reference(force, monkeypatch, form, target):
    force(TARGETS[target])
    monkeypatch.setattr(geometry, "MOST_BINS", 20)  # Two strips, and a row of bins past the end.
    x, boxes, angles = drawn(form, reach=1 if form == "volume" else 3)
    size, images = (7, 5, 1)[: len(SIDES[form])], np.int32([0, 1] * 4)
    if form == "max":
        x = np.round(x)  # Ties must go to the first cell, whichever slot holds it.
        pool, taps = poolnn.roi_max_pool, reference.max_taps
    else:
        pool = functools.partial(poolnn.roi_align, angles=angles)
        taps = functools.partial(reference.align_taps, ratio=None, aligned=True)

    def on_one_map(maps, boxes, **given):
        return pool(*maps, boxes, size, **given)

    compare(on_one_map, taps, [x], boxes, images, size, [1.0], angles=angles)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["upright", "turned"])
def test_the_gradient_of_the_boxes(form):
    compare_with_differences(crop(None, (5, 4)), *drawn(form))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "other"])
def test_a_bin_that_many_slots_add_to_stays_precise(force, target):
    force(TARGETS[target])
    x = np.full((1, 300, 300, 8), 0.1, "float32")
    pooled = jax.jit(lambda x: poolnn.roi_align(x, [[(-900, -900, 1200, 1200)]], 7))(x)
    np.testing.assert_allclose(pooled[0, 0, 3, 3], x[0, 0, 0], 1e-5)


def test_slots_cover_each_bin_once_in_whole_pieces():
    line = Cells(
        np.int32([[0, 0, 0, 10, 0], [0, 2, 4, 6, 8]]), np.int32([[0, 0, 11, 4, 0], [2] * 5])
    )
    slots, bins = jax.jit(lambda line: pieces._shared_out(line, 3))(line)
    assert bins.tolist() == [[2, 2, 3, -1, -1], [0, 1, 2, 3, 4]]
    assert slots.number.tolist() == [[6, 5, 4, 0, 0], [2] * 5]
    assert (slots.start[0, :3].tolist(), slots.start[1].tolist()) == ([0, 6, 10], [0, 2, 4, 6, 8])


@pytest.mark.slow
@pytest.mark.parametrize("case", [detector.ALIGN, detector.MAX], ids=lambda case: case.op)
def test_a_gpu_makes_few_trips_with_or_without_far_boxes(case):
    options = {"to": 7} | ({} if case is detector.MAX else {"ratio": None})
    usual, far = (
        waits.trips(case.on(detector.STRIDE_8, {"boxes": 512, "far": far}, **options))
        for far in (False, True)
    )
    assert 2 <= usual <= far <= usual + 2 <= waits.MOST_TRIPS
