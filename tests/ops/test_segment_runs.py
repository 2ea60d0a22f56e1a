"""Long segments, which one CPU pools by blocks where the ids allow it."""

import jax
import numpy as np
import pytest

import poolnn
from poolnn._geometry.axes import Bins
from poolnn._geometry.plan import Plan
from poolnn._groups.runs import by_runs
from poolnn._xla.targets import ONE_CPU
from tests.support import reference
from tests.support.pairs import pairs

pytestmark = pytest.mark.usefixtures("strict")
SIZE, SEGMENTS = 812, 4
RNG = np.random.default_rng(0)
# The ids, and whether blocks serve them.
IDS = {
    "sorted": (np.repeat([0, 1, 2, 3], [210, 3, 307, 292]), True),
    "in any order, with one empty": (np.repeat([3, 0, 2], [256, 547, 9]), True),
    "padded in front": (np.repeat([-1, 1, 2], [85, 400, 327]), True),
    "padded behind": (np.repeat([0, 3, 9], [281, 244, 287]), True),
    "a segment that ends twice": (np.repeat([0, 1, 0, 2], [120, 240, 240, 212]), False),
    "shuffled": (RNG.integers(-1, 5, SIZE), False),
}


@pytest.mark.parametrize(("ids", "is_short"), IDS.values(), ids=IDS)
def test_blocks_are_taken_only_if_each_segment_starts_few(ids, is_short):
    plan = Plan((Bins(0, SIZE, SEGMENTS),))
    taken = jax.jit(lambda ids: by_runs(lambda *_: True, lambda: False, ids, ids, plan, ONE_CPU))
    assert taken(ids.astype("int32")) == is_short


@pytest.mark.slow_but_for("max-bfloat16-*", "avg-float32-*", "min-float32-*")
@pairs(
    op=["max", "min", "avg", "sum"],
    dtype=["float32", "bfloat16"],
    id_channels=[1, 2],
    masked=[False, True],
)
def test_against_the_reference(force, op, dtype, id_channels, masked):
    force(ONE_CPU)
    rng = np.random.default_rng(1)
    x, tangent = rng.integers(-3, 4, (2, 1, SIZE, 2)).astype("float32")
    x[0, [7, 480, 481, 809], [0, 1, 1, 1]] = np.inf, np.nan, np.nan, -np.inf
    cotangent = rng.integers(1, 5, (1, SEGMENTS, 2)).astype("float32")
    mask = rng.random(x.shape) < (0.6 if masked else 1)
    mask[0, :300, 0] = not masked

    @jax.jit
    def run(ids, x, tangent, cotangent):
        def pool(x):
            return getattr(poolnn, f"segment_{op}_pool")(
                x, ids, SEGMENTS, mask=mask if masked else None
            )

        return pool(x), *jax.jvp(pool, (x,), (tangent,)), jax.vjp(pool, x)[1](cotangent)[0]

    for line, _ in IDS.values():
        ids = np.stack([line, line[::-1]], -1)[None, :, :id_channels]
        results = run(ids, *(array.astype(dtype) for array in (x, tangent, cotangent)))
        for channel in range(2):
            plane = np.s_[..., channel : channel + 1]
            cells = reference.segment_line(ids[0, :, channel % id_channels], SEGMENTS)
            want = reference.pool(op, x[plane], [cells], mask[plane])
            slopes = want.jvp(tangent[plane]), want.vjp((1, SIZE, 1), cotangent[plane])
            for got, right in zip(results, (want.values, want.values, *slopes), strict=True):
                tolerance = 1e-6 if dtype == "float32" else 2**-8
                np.testing.assert_allclose(np.float32(got)[plane], right, tolerance, 1e-9)
