"""Far along an axis, a float has no digits left for a fraction of a cell."""

import jax
import numpy as np
import pytest

import poolnn
from tests.support import box_reference
from tests.support.helpers import assert_row, normal


def test_a_span_at_two_to_the_23():
    x, span = np.tile(np.float32([[0], [1]]), (2**22 + 4, 1)), [(2**23 + 2, 2**23 + 6)]
    assert_row(poolnn.roi_align(x, span, 4), [0, 1, 0, 1])


@pytest.mark.slow_but_for("1-True-*")
@pytest.mark.parametrize(
    ("ratio", "turned", "aligned"),
    [(None, False, False), (3, False, True), (1, True, True), (None, True, False)],
)
def test_moving_a_box_and_its_map_together_changes_nothing(ratio, turned, aligned):
    """A float's finest step at the far end is 1/512 of a cell. There, the map ends inside a box."""
    shift, x = 2**14 + 5, normal(2, 16, 1)
    boxes = np.float32([(4.5, 0, 11, 2), (9, 0.25, 14.5, 1.5), (6, 0, 6.5, 1)])
    angles = np.float32([0.1, -0.2, 2] * 2 + [0]) if turned else None
    layer = poolnn.RoIAlign((2, 3), sampling_ratio=ratio, aligned=aligned, box_gradient=True)

    @jax.jit
    def run(x, boxes):
        y, pull = jax.vjp(lambda x, boxes: layer(x, boxes, angles=angles), x, boxes)
        return y, *pull(y.at[-1].set(0))

    twice = np.concatenate([x, np.zeros((2, shift - 16, 1), "float32"), x], 1)
    far = np.float32([*boxes, (9, 0.25, 18.5, 1.5)]) + np.float32([shift, 0, shift, 0])
    y, by_x, by_boxes = jax.device_get(run(twice, np.concatenate([boxes, far])))
    for near, moved in [
        (y[:3], y[3:6]),
        (by_x[:, :16], by_x[:, shift:]),
        (by_boxes[:3], by_boxes[3:6]),
    ]:
        np.testing.assert_allclose(moved, near, 1e-5, 1e-5)
    taps = box_reference.align_taps(twice, np.float64(far[-1]), (2, 3), ratio, aligned)
    at_the_end = [sum(twice[cell].item() * weight for cell, weight in each) for each in taps]
    np.testing.assert_allclose(y[-1].ravel(), at_the_end, 1e-5, 1e-5)
