"""Compare pooling by boxes with the plain loops."""

import jax
import jax.numpy as jnp
import numpy as np

from tests.support import box_reference as reference
from tests.support.helpers import normal


def compare(pool, taps, maps, boxes, images, size, scales, first=False, **options):
    """Values and gradient. `pool` takes a list of maps. `options` are the reference's."""
    has_own_tangent = taps is reference.max_taps  # RoIAlign's is the program of its values.
    shape = len(boxes), *size, maps[0].shape[-1]
    cotangent, tangents = normal(*shape, seed=1), [normal(*x.shape, seed=2) for x in maps]

    @jax.jit
    def run(maps, boxes, images):
        def last(maps):
            if not first:
                return pool(maps, boxes, batch_indices=images)
            maps = [jnp.moveaxis(x, -1, 1) for x in maps]
            return jnp.moveaxis(
                pool(maps, boxes, batch_indices=images, data_format="channels_first"), 1, -1
            )

        values, pull = jax.vjp(last, maps)
        tangent = jax.jvp(last, (maps,), (tangents,))[1] if has_own_tangent else None
        return values, pull(cotangent)[0], tangent

    values, gradients, tangent = run(maps, boxes, images)
    want, right = reference.pool(taps, maps, boxes, images, size, scales, cotangent, **options)
    for a, b in zip([values, *gradients], [want, *right], strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 3e-5)
    if has_own_tangent:
        slope = sum(np.vdot(a, b) for a, b in zip(right, tangents, strict=True))
        np.testing.assert_allclose(np.vdot(tangent, cotangent), slope, 1e-3, 1e-3)
