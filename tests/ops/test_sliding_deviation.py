"""`std_pool` where the line by hand fails. `implementation` selects the form without float64."""

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import poolnn
from tests.support.helpers import like, normal, scratch

pytestmark = pytest.mark.optimized


def exact(x, kernel, cotangent):
    """The deviations along axis 0 and their gradient, in float64."""
    windows = sliding_window_view(x.astype(float), kernel, 0)
    distances = windows - windows[..., :1]
    distances -= distances.mean(-1, keepdims=True)
    y, gradient = np.sqrt((distances**2).mean(-1)), np.zeros(x.shape)
    for tap in range(kernel):
        gradient[tap : tap + len(y)] += cotangent * distances[..., tap] / kernel / np.where(y, y, 1)
    return y, gradient


@pytest.mark.slow_but_for("None-*", "reduce_window-3")
@pytest.mark.parametrize("kernel", [3, 101])
def test_far_huge_tiny_and_constant_channels(implementation, kernel):
    noise = normal(400)
    spiked = np.where(np.arange(400) == 200, 1e30, noise * 1e-3)
    steps = np.repeat([0.7, 0, 3.3e5], [150, 120, 130])
    channels = [noise + 1e5, noise * 1e30, noise * 1e-30, spiked, steps, noise.clip(min=1)]
    x, cotangent = np.stack(channels, -1).astype("float32"), normal(401 - kernel, 6, seed=1)

    @jax.jit
    def run(x, cotangent):
        options = {"axis": 0, "implementation": implementation}
        y, pull = jax.vjp(lambda x: poolnn.std_pool(x, kernel, 1, **options), x)
        return y, pull(cotangent)[0]

    y, gradient = jax.device_get(run(x, cotangent))
    right, right_gradient = exact(x, kernel, cotangent)
    np.testing.assert_allclose(y, right, 2e-5)  # So a constant window gives exactly 0.
    largest = np.abs(right_gradient).max(0)
    np.testing.assert_allclose(gradient / largest, right_gradient / largest, 0, 1e-4)
    assert not gradient[right_gradient == 0].any()


def test_a_small_window_sees_the_last_digit(implementation):
    x = np.float32(1.9) + np.spacing(np.float32(1.9)) * np.float32(np.arange(60) % 29 == 0)
    got = poolnn.std_pool(x, 25, 1, axis=0, implementation=implementation)
    np.testing.assert_allclose(got, exact(x, 25, 0)[0], 1e-5)


def test_only_a_constant_window_gives_0():
    """The first 64 are constant, and XLA adds up each of these windows in long chains."""
    x = np.abs(normal(67, 1, 1)) * np.ones((64, 64), "float32")
    x[64], x[65] = 1e7 + np.resize([-1, 1], 64), 60001
    x[65, 0, :2] += [1, -1]
    x[66, 0, 0] = np.nextafter(x[66, 0, 0], np.float32(9))
    got = np.ravel(poolnn.std_pool(x, 64, axis=(1, 2)))
    assert not got[:64].any()
    np.testing.assert_allclose(got[64:66], x[64:66].std((1, 2), float), 1e-6)
    assert 0 < got[66] < np.spacing(x[66, 0, 0])


@pytest.mark.parametrize(("dtype", "base"), [("int32", -(2**31)), ("uint32", 2**32 - 77)])
def test_large_integers_keep_their_last_digits(dtype, base):
    offsets = np.array([0, 1, 5, 75, 75, 75, 75, 3])
    got = poolnn.std_pool((base + offsets).astype(dtype), 3, 1, axis=0)
    np.testing.assert_allclose(got, exact(offsets, 3, 0)[0], 1e-5)


def test_memory_does_not_grow_with_the_window():
    def bytes_for(kernel):
        loss = jax.value_and_grad(lambda x: poolnn.std_pool(x, kernel, 1, axis=0).sum())
        return scratch(loss, like(100_000))

    assert bytes_for(4096) < 1.5 * bytes_for(64)
