"""An average that is a whole number comes out as one, though XLA divides by reciprocals."""

import jax
import numpy as np
import pytest

import poolnn
from poolnn._xla import targets
from tests.support.helpers import assert_row, row

pytestmark = pytest.mark.optimized

LEVELS = np.arange(256, dtype="uint8")


def flat(*sizes, dtype="uint8"):
    """Every 8-bit level, each in a channel of its own."""
    return jax.device_put(np.broadcast_to(LEVELS.astype(dtype), (1, *sizes, 256)))


WHOLE = {
    "sliding": lambda: poolnn.avg_pool(flat(12, 12), 11, 1),
    "padded": lambda: poolnn.avg_pool(flat(12, 12), 11, 2, "same"),
    "long": lambda: poolnn.avg_pool(flat(82), 41),
    "border": lambda: poolnn.avg_pool(flat(50), 41, 1, "same", border="edge"),
    "masked": lambda: poolnn.avg_pool(flat(47), 47, mask=np.arange(47)[None] > 5),
    "masked by channel": lambda: jax.jit(
        lambda x: poolnn.avg_pool(x, 47, mask=np.broadcast_to(np.arange(47)[:, None] > 5, x.shape))
    )(flat(47)),
    "mapped": lambda: jax.vmap(poolnn.AvgPool(41, axis=1), -1, -1)(flat(41)),
    "exported": lambda: jax.export.export(jax.jit(poolnn.AvgPool(41)))(flat(41)).call(flat(41)),
    "divisor": lambda: poolnn.avg_pool(flat(41), 41, divisor=41),
    "native": lambda: poolnn.avg_pool(flat(50), 41, 1, implementation="reduce_window"),
    "adaptive": lambda: poolnn.adaptive_avg_pool(flat(121), 3),
    "global": lambda: poolnn.global_avg_pool(flat(11, 11)),
    "complex": lambda: poolnn.global_avg_pool(flat(41) * 1j).imag,
    "segments": lambda: poolnn.segment_avg_pool(flat(96), np.arange(96)[None] // 55, 2),
    "flax": lambda: poolnn.compat.flax.avg_pool(flat(41, dtype="float32"), (41,)),
    "differentiated": lambda: jax.vjp(poolnn.AvgPool(41, 1), flat(50, dtype="float32"))[0],
}


@pytest.mark.parametrize("average", WHOLE.values(), ids=WHOLE)
def test_a_whole_average_is_whole(average):
    result = average()
    np.testing.assert_array_equal(result, np.broadcast_to(LEVELS, result.shape))


def test_a_whole_average_is_whole_in_the_form_for_a_gpu(force):
    force(targets.ONE_GPU)
    result = jax.jit(lambda x: poolnn.avg_pool(x, 11, 1))(flat(11, 11))
    np.testing.assert_array_equal(result.ravel(), LEVELS)


def test_an_average_that_is_not_whole_is_not_rounded():
    assert_row(
        poolnn.avg_pool(row([1, 1, 1.00001, 0, 0, 1, np.inf, 0, 0]), 3), [1.0000033, 1 / 3, np.inf]
    )
