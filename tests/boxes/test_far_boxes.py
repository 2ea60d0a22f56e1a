"""Far along an axis, a float has no digits left for a fraction of a cell."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support.helpers import assert_row, normal


def test_a_span_at_two_to_the_23():
    x, span = jnp.resize(jnp.float32([0, 1]), (2**23 + 8, 1)), [(2**23 + 2, 2**23 + 6)]
    assert_row(poolnn.roi_align(x, span, 4), [0, 1, 0, 1])


@pytest.mark.slow_but_for("adaptive-*", "turned-True")
@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize(
    ("ratio", "turned"),
    [(None, False), (3, False), (2, True), (None, True)],
    ids=["adaptive", "fixed", "turned", "turned, adaptive"],
)
def test_moving_a_box_and_its_map_together_changes_nothing(ratio, turned, aligned):
    """The map ends inside the second box. Half a cell is the finest step that a float has here."""
    shift, x = 2**22 + 5, normal(2, 16, 1)
    boxes = np.float32([(4.5, 0, 11, 2), (9, 0.25, 18.5, 1.5), (6, 0, 6.5, 1)])
    angles = np.float32([0.1, -0.2, 2]) if turned else None
    layer = poolnn.RoIAlign((2, 3), sampling_ratio=ratio, aligned=aligned, box_gradient=True)

    def results(shift):
        def pool(x, boxes):
            return layer(jnp.pad(x, [(0, 0), (shift, 0), (0, 0)]), boxes, angles=angles)

        def run(*arrays):
            y, pull = jax.vjp(pool, *arrays)
            return y, *pull(y), jax.jvp(pool, arrays, (x, boxes))[1]

        return jax.jit(run)(x, boxes + np.float32([shift, 0, shift, 0]))

    for far, near in zip(results(shift), results(0), strict=True):
        np.testing.assert_allclose(far, near, 1e-5, 1e-5)
