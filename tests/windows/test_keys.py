"""A CPU compares 16-bit floats as integer keys, which must pick the winners that floats would."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._windows import keys
from poolnn._xla.targets import ANY_DEVICE, ONE_CPU, SHARDED_CPU

pytestmark = [pytest.mark.usefixtures("strict"), pytest.mark.parametrize("dtype", keys.DTYPES)]
PATTERNS = np.arange(2**16, dtype=np.uint16)


def test_keys_sort_like_all_floats_and_give_them_back(dtype):
    floats = PATTERNS.view(dtype)
    encoded = jax.jit(keys.encode)(floats)
    np.testing.assert_array_equal(np.asarray(keys.decode(encoded, dtype)).view("u2"), PATTERNS)
    ranked = floats[np.argsort(encoded)].astype("float32")
    numbers = np.count_nonzero(~np.isnan(ranked))
    assert np.isnan(ranked[numbers:]).all()
    assert (ranked[1:numbers] >= ranked[: numbers - 1]).all()
    assert (ranked[0], encoded.min()) == (-np.inf, -(2**15))


@pytest.mark.slow_but_for("*-one CPU-*")
@pytest.mark.parametrize(
    ("channels", "target"),
    [(1, ONE_CPU), (8, ONE_CPU), (8, SHARDED_CPU)],
    ids=lambda value: getattr(value, "name", None),
)
def test_zeros_nans_and_subnormals_tie_as_floats_do(force, dtype, target, channels):
    infinity, least = (np.array(v, dtype).view("u2") for v in (np.inf, jnp.finfo(dtype).tiny))
    positive = np.uint16([0, 1, least - 1, least, infinity - 1, infinity, infinity + 1, 2**15 - 1])
    rng = np.random.default_rng(0)
    # Each example draws from two values, so that ties abound.
    pairs = rng.choice(np.concatenate([positive, positive | 2**15]), (400, 2))
    picks = rng.integers(0, 2, (400, 5 * 5 * channels))
    x = np.take_along_axis(pairs, picks, 1).reshape(400, 5, 5, channels).view(dtype)

    def pooled(target):
        @jax.jit
        def run(x):
            return poolnn.max_pool(x, 3, 2, padding=1), *poolnn.max_pool_with_argmax(
                x, 3, 2, padding=1
            )

        force(target)
        return [np.asarray(result).astype("float32") for result in run(x)]

    # A CPU takes float32's subnormal numbers for 0.
    for got, want in zip(pooled(target), pooled(ANY_DEVICE), strict=True):
        np.testing.assert_allclose(got, want, 0, 2 * np.finfo("float32").tiny)


@pytest.mark.parametrize(("size", "kernel"), [(18, 17), (163, 163)], ids=["blocks", "chunks"])
def test_the_rest_of_a_long_window_wins_only_with_a_greater_value(force, dtype, size, kernel):
    """Chunks lose the cells' order, so there the winners have to be compared too."""
    force(ONE_CPU)
    rng, x = np.random.default_rng(0), np.full((60, size, 1), -1, "float32")
    x[np.arange(60), rng.integers(0, size, 60), 0] = rng.choice([-0.5, -0.0, 0, 1], 60)
    x[:, kernel - 1, 0] = rng.choice([-1, -0.0, 0, 1], 60)
    search = jax.jit(lambda x: poolnn.max_pool_with_argmax(x, kernel, 1).indices[:, 0])
    np.testing.assert_array_equal(search(x.astype(dtype)), x[:, :kernel].argmax(1))
