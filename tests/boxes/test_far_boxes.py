"""Far along an axis, a float has no digits left for a fraction of a cell."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support.helpers import assert_row, normal


def test_a_span_at_two_to_the_23():
    x, span = np.tile(np.float32([[0], [1]]), (2**22 + 4, 1)), [(2**23 + 2, 2**23 + 6)]
    assert_row(poolnn.roi_align(x, span, 4), [0, 1, 0, 1])


@pytest.mark.slow_but_for("None-False-*", "2-True-*")
@pytest.mark.parametrize(
    ("ratio", "turned", "aligned"),
    [(None, False, False), (3, False, True), (2, True, True), (None, True, False)],
)
def test_moving_a_box_and_its_map_together_changes_nothing(ratio, turned, aligned):
    """The map ends inside the second box. A float's finest step here is 1/512 of a cell."""
    shift, x = 2**14 + 5, normal(2, 16, 1)
    boxes = np.float32([(4.5, 0, 11, 2), (9, 0.25, 18.5, 1.5), (6, 0, 6.5, 1)])
    angles = np.float32([0.1, -0.2, 2]) if turned else None
    layer = poolnn.RoIAlign((2, 3), sampling_ratio=ratio, aligned=aligned, box_gradient=True)

    def results(shift):
        def pool(x, boxes):
            return layer(jnp.pad(x, [(0, 0), (shift, 0), (0, 0)]), boxes, angles=angles)

        def run(*arrays):
            y, pull = jax.vjp(pool, *arrays)
            return y, *pull(y)

        return jax.jit(run)(x, boxes + np.float32([shift, 0, shift, 0]))

    for far, near in zip(results(shift), results(0), strict=True):
        np.testing.assert_allclose(far, near, 1e-5, 1e-5)
