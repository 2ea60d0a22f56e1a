"""The ends of each parameter's range, and both sides of each value at which the form changes."""

import math

import jax
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.comparison import blur_case, check

CELLS = np.float32([[0] + [1] * 9, [0, 0.5, 2, 3, 0.25, 1, 1, 7, 0.125, 4], [5] * 10])


def test_gem_counts_a_zero_as_nothing_at_a_small_p():
    result = poolnn.global_gem_pool([0] + [1] * 9, 0.02, eps=0, axis=0)
    np.testing.assert_allclose(result, 0.0051538, rtol=1e-4)


@pytest.mark.parametrize(
    ("eps", "form"), [(0, "constant"), (2, "constant"), (0, "traced"), (1e-6, "traced")]
)
def test_gem_from_a_tiny_p_to_a_huge_one(eps, form):
    exponents = [0.002, 0.0099, 0.0101, 0.02, 0.5, 1, 2, 4, 4.5, 5, 300]

    def pool(p):
        return poolnn.global_gem_pool(CELLS, p, eps=eps, axis=1)

    results = jax.jit(lambda: list(map(pool, exponents)))() if form == "constant" else None
    for p, result in zip(
        exponents, results or map(jax.jit(pool), np.float32(exponents)), strict=True
    ):
        expected = [
            reference.statistic("gem", row, [1] * 10, p=p, eps=eps) for row in CELLS.tolist()
        ]
        np.testing.assert_allclose(result, expected, rtol=2e-4, err_msg=f"p={p}")


@pytest.mark.parametrize("p", [0.1, 0.99, 1, 2, 4, 5, 200, math.inf])
def test_norm_and_both_derivatives_from_a_small_p_to_infinity(p):
    x, lines = -CELLS[..., None], [reference.window_line(10, 4, 3)]
    want, tangent = reference.pool("lp", x, lines, p=p), np.arange(30, dtype="f4").reshape(x.shape)

    def pool(x):
        return poolnn.lp_pool(x, 4, 3, p=p)

    got = jax.jit(
        lambda x: (*jax.jvp(pool, (x,), (tangent,)), jax.grad(lambda x: pool(x).sum())(x))
    )(x)
    expected = want.values, want.jvp(tangent), want.vjp(x.shape, np.ones(want.values.shape))
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=1e-30)


def test_deviation_up_to_a_correction_that_leaves_no_cell():
    corrections = [0, 0.5, 9, 9.5, 10, 11]
    run = jax.jit(lambda x: [poolnn.global_std_pool(x, correction=c, axis=1) for c in corrections])
    for correction, result in zip(corrections, run(CELLS), strict=True):
        expected = [reference.statistic("std", row, [1] * 10, correction) for row in CELLS.tolist()]
        np.testing.assert_allclose(result, expected, rtol=1e-6, err_msg=f"{correction=}")


def test_average_by_a_tiny_or_a_huge_divisor():
    divisors = [1e-30, 0.5, 1, 3, 1e30]
    results = jax.jit(lambda x: [poolnn.avg_pool(x, 10, divisor=d, axis=1) for d in divisors])(
        CELLS
    )
    np.testing.assert_allclose(np.hstack(results), CELLS.sum(1, float)[:, None] / divisors, 1e-6)


@pytest.mark.parametrize("taps", [1, 2, 127])
def test_blur_of_the_shortest_and_the_longest_kernel(taps):
    check("blur", "blur_pool", blur_case((1, 9, 8), [taps], [4], None, "wrap"))


@pytest.mark.parametrize("sample", [0, 1e-7, 1 - 2**-24])
@pytest.mark.parametrize(("kernel", "count"), [(1, 1), (1, 10), (3, 4), (10, 1)])
def test_fractional_windows_at_the_ends_of_the_samples_and_sizes(sample, kernel, count):
    x, line = CELLS[..., None], reference.fractional_line(10, kernel, count, np.float32(sample))
    result = poolnn.fractional_max_pool(x, kernel, count, samples=np.float32(sample))
    np.testing.assert_array_equal(result, reference.pool("max", x, [line]).values)


@pytest.mark.parametrize(
    ("build", "most"),
    [
        (poolnn.BlurPool1d, 127),
        (poolnn.MedianPool1d, 2**14),
        (poolnn.MaxPool1d, 2**24),
        (poolnn.AdaptiveAvgPool1d, 2**24),
        (poolnn.RoIAlign, 2**15),
        (lambda ratio: poolnn.RoIAlign(1, sampling_ratio=ratio), 2**15),
    ],
)
def test_each_limit_is_accepted_and_one_more_is_refused(build, most):
    build(most)
    with pytest.raises(ValueError, match=f"got {most + 1}"):
        build(most + 1)


def test_the_limit_on_a_windows_cells_counts_its_taps_and_not_its_extent():
    assert poolnn.MaxPool2d(2, dilation=50_000).output_shape((1, 50_001, 50_001, 1)) == (1,) * 4
    poolnn.MaxPool2d(46_340)
    with pytest.raises(ValueError, match="cells"):
        poolnn.MaxPool2d(46_341)


def test_gem_with_both_ends_of_p_in_one_call():
    x = np.float32([[1, 1], [4, 4], [16, 16]])
    result = poolnn.global_gem_pool(x, [1e-7, 300], axis=0)
    np.testing.assert_allclose(result, [4, 16 / 3 ** (1 / 300)], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
@pytest.mark.parametrize("taps", [3, 50])
def test_the_least_and_greatest_integers_survive_among_masked_cells(dtype, taps):
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    x, mask = np.tile(ends, (1, taps, 1)), np.arange(taps)[None] == 1
    pools = poolnn.median_pool, poolnn.max_pool, poolnn.min_pool
    for result in jax.jit(lambda x, mask: [pool(x, taps, mask=mask) for pool in pools])(x, mask):
        np.testing.assert_array_equal(result[0, 0], ends, strict=True)
