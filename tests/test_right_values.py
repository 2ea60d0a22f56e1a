"""Values at which a plain formula goes wrong: whole averages, odd weights, ends of ranges."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._lowering import targets
from tests.helpers import assert_row, grad_of_sum, normal, row
from tests.ops import OPS

LEVELS = np.arange(256, dtype="uint8")


def flat(*sizes):
    """Every 8-bit level, each in a channel of its own."""
    return np.broadcast_to(LEVELS, (1, *sizes, 256))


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
    "flax": lambda: poolnn.compat.flax.avg_pool(flat(41).astype("float32"), (41,)),
    "differentiated": lambda: jax.vjp(poolnn.AvgPool(41, 1), flat(50).astype("float32"))[0],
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


@pytest.mark.parametrize("scale", [1, 1e-36, 1e37])
@pytest.mark.parametrize(
    ("weights", "expected"),
    [([-1, -2, -3], 23 / 6), ([-1, 0, -3], 19 / 4), ([4, -1, -1], -2), ([1, 1, -2], 0)],
)
def test_an_average_takes_negative_weights(weights, expected, scale):
    assert_row(poolnn.global_avg_pool(row([1, 2, 6]), weights=row(weights) * scale), [expected])


def test_weights_that_cancel_are_not_rounded_first():
    for weights, expected in [([1, 2, -3], 0), ([3, 4, -7], 0), ([10001, -10000, 0], -9999)]:
        assert_row(poolnn.global_avg_pool(row([1, 2, 6]), weights=row(weights)), [expected])


def test_negative_weights_get_their_gradient():
    x, weights = row([1, 2, 6]), row([-1, -2, -3])
    gradient = grad_of_sum(lambda weights: poolnn.global_avg_pool(x, weights=weights), weights)
    assert_row(gradient, (np.array([1, 2, 6]) - 23 / 6) / -6)


@pytest.mark.parametrize("weights", [[-1, -2, -3], [5, 5, -1e-3], [1, 1, -2]])
def test_a_negative_weight_makes_a_deviation_nan_if_its_cell_counts(weights):
    x, weights = row([1, 3, 2]), row(weights)
    assert_row(poolnn.global_std_pool(x, weights=weights), [np.nan])
    assert_row(poolnn.global_std_pool(x, weights=weights, mask=weights > 0), [weights.max() > 0])


@pytest.mark.parametrize("size", [1e-36, 1e-19, 1e19, 1e36])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_deviation_holds_where_its_variance_does_not_fit(size, weighted):
    x = row([size, -size] * 8)

    def deviation(x):
        return poolnn.global_std_pool(x, weights=jnp.ones_like(x) if weighted else None)

    assert_row(deviation(x), [size])
    assert_row(grad_of_sum(deviation, x), [1 / 16, -1 / 16] * 8)


@pytest.mark.parametrize("p", [1e-20, 1e-6, 1e-3, 0.009])
def test_gem_nears_the_geometric_mean_as_p_nears_0(p):
    x = np.abs(normal(2, 40, 3)) * np.float32([1, 1e-4, 1e4]) + 1e-6
    expected = np.exp(np.log1p(np.expm1(p * np.log(x.astype(float))).mean(1)) / p)
    for pool in (poolnn.global_gem_pool, jax.jit(poolnn.global_gem_pool)):
        np.testing.assert_allclose(pool(x, p), expected, rtol=1e-5)
    gradient = grad_of_sum(lambda x: poolnn.global_gem_pool(x, p), x)
    np.testing.assert_allclose(gradient, (x / expected[:, None]) ** (p - 1) / 40, rtol=1e-5)


def test_gem_with_a_tiny_p_keeps_its_zeros_and_masks():
    x = row([0] + [1] * 99)
    np.testing.assert_allclose(poolnn.global_gem_pool(x, 0.005, eps=0), 0.99**200, rtol=1e-5)
    assert_row(poolnn.global_gem_pool(x, 0.005, eps=0, mask=x > 0), [1])
    assert_row(poolnn.global_gem_pool(x, 0.005, eps=0, mask=x < 1), [0])
    assert_row(poolnn.global_gem_pool(x, 0.005, mask=x > 1), [0])


@pytest.mark.parametrize("given", [list, np.array, np.int16, jnp.array])
@pytest.mark.parametrize("outside", [lambda function: function, jax.jit])
def test_an_additive_integer_mask_is_refused(given, outside):
    mask = given([[0, 0, -10000]])
    with pytest.raises(ValueError, match=r"mask must hold no negative.*-10000.*mask == 0"):
        outside(lambda x: poolnn.global_max_pool(x, mask=mask))(row([1, 2, 90]))


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint2])
@pytest.mark.usefixtures("unoptimized")
def test_integers_of_a_few_bits_pool_like_any_others(dtype):
    info = jnp.iinfo(dtype)
    x = jnp.array(np.random.default_rng(0).integers(info.min, info.max + 1, (2, 4, 6, 2)))
    for pool in (OPS["max"], OPS["unpool"], poolnn.MinPool(2), poolnn.MedianPool(3)):
        assert pool(x.astype(dtype)).dtype == dtype
        assert pool(x.astype(dtype)).tolist() == pool(x).tolist()
    for pool in (poolnn.SumPool(3), poolnn.GlobalSumPool(), OPS["segment avg"], OPS["blur"]):
        assert pool(x.astype(dtype)).tolist() == pool(x).tolist()
    only_padding = poolnn.max_pool(jnp.ones((1, 1, 1), dtype), 2, padding=1, dilation=2)
    assert only_padding.item() == info.min


@pytest.mark.parametrize(
    ("cells", "weights", "expected"),
    [
        ([5, 1e5, 3], [1, 0, 0], 0),
        ([1, 1, 7e4], [1, 1, 0], 0),
        ([1e-10, 2e-10, 1e25], [1, 1, 0], 5e-11),
    ],
)
def test_a_far_cell_without_weight_does_not_spoil_a_deviation(cells, weights, expected):
    def deviation(x):
        return poolnn.global_std_pool(x, weights=row(weights))

    assert_row(deviation(row(cells)), [expected])
    assert_row(grad_of_sum(deviation, row(cells)), np.array([-0.5, 0.5, 0]) * (expected > 0))


@pytest.mark.parametrize("p", [3.0, 1e-3])
def test_gem_of_an_infinite_cell_is_infinite_with_a_traced_p(p):
    assert_row(jax.jit(poolnn.global_gem_pool)(row([np.inf, 1]), p), [np.inf])
