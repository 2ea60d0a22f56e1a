"""Logits and log-sum-exp, over whole axes and by segment."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import assert_row, grad_of_sum, normal, row
from tests.support.pairs import slow_pairs

pytestmark = pytest.mark.usefixtures("strict")


@functools.cache
def as_one_segment(op):
    pool = getattr(poolnn, f"segment_{op}_pool")
    return lambda x, **given: pool(x, np.zeros((1, 1), int), 1, **given)[:, 0]


def either_way(*ops):
    pools = {f"global {op}": getattr(poolnn, f"global_{op}_pool") for op in ops}
    pools |= {f"segment {op}": as_one_segment(op) for op in ops}
    return pytest.mark.parametrize("pool", pools.values(), ids=pools)


# Each op, the array beside `x` that gets a gradient, and its options.
LEARNED = {
    "attention": ("avg", "logits", {}),
    "attentive deviation": ("std", "logits", {}),
    "weighted average": ("avg", "weights", {}),
    "weighted deviation": ("std", "weights", {}),
    "log-sum-exp": ("logsumexp", "temperature", {}),
    "log-mean-exp": ("logsumexp", "temperature", {"average": True}),
}


@slow_pairs(kind=LEARNED, by_segment=[False, True], seed=range(3))
def test_arrays_that_are_shared_or_learned(kind, by_segment, seed):
    """Derivatives are compared with the reference's differences along a random direction."""
    op, learned, options = LEARNED[kind]
    rng, shape, outputs = np.random.default_rng(seed), (3, 12, 2), 4 if by_segment else 1
    shapes = [shape, shape[:-1], (1, 12)]
    mask, other_shape = rng.random(shapes[seed]) < 0.8, shapes[(seed + 1) % 3]
    mask[1:2] = False
    ids = rng.integers(-1, 3, shapes[(seed + 2) % 3]) if by_segment else np.zeros((1, 12), int)
    other = rng.uniform(0.5, 4, (2,) if learned == "temperature" else other_shape)
    if learned == "logits":
        other[rng.random(other_shape) < 0.2] = -np.inf

    def full(array):
        return np.broadcast_to(array if array.ndim != 2 else array[..., None], shape)

    counts = full(mask) & (full(ids) >= 0) & (full(other) > -np.inf)
    x = np.where(counts, rng.standard_normal(shape), np.nan)

    def right(x, other):
        result = np.zeros((3, outputs, 2))
        for b, n, c in np.ndindex(result.shape):
            kept = counts[b, :, c] & (full(ids)[b, :, c] == n)
            values, given = [*x[b, kept, c]], [*full(other)[b, kept, c]]
            weights = {"weights": given, "logits": reference.softmax(given)}
            more = {"temperature": other[c]} if learned == "temperature" else {}
            result[b, n, c] = reference.statistic(
                op, values, weights.get(learned, [1] * len(values)), **options, **more
            )
        return result

    def pool(x, other):
        given = options | {"mask": mask} | {learned: other}
        if by_segment:
            return getattr(poolnn, f"segment_{op}_pool")(x, ids, outputs, **given)
        return getattr(poolnn, f"global_{op}_pool")(x, keepdims=True, **given)

    dx, dother, cotangent = (rng.standard_normal(s) for s in (shape, other.shape, (3, outputs, 2)))
    ahead, behind = (right(x + h * dx, other + h * dother) for h in (1e-7, -1e-7))
    slope = (ahead - behind) / 2e-7

    @jax.jit
    def run(primals, tangents, cotangent):
        return *jax.jvp(pool, primals, tangents), jax.vjp(pool, *primals)[1](cotangent)

    y, tangent, (by_x, by_other) = jax.device_get(run((x, other), (dx, dother), cotangent))
    np.testing.assert_allclose(y, right(x, other), 1e-5, 1e-6)
    np.testing.assert_allclose(tangent, slope, 1e-3, 1e-4)
    along = np.vdot(by_x, dx) + np.vdot(by_other, dother)
    np.testing.assert_allclose(along, np.vdot(slope, cotangent), 1e-3, 1e-4)
    assert not by_x[~counts].any()


@functools.partial(jax.jit, static_argnames=("pool", "options"))
def with_gradients(pool, x, mask=None, options=(), **learned):
    y, pull = jax.vjp(lambda x, learned: pool(x, mask=mask, **dict(options), **learned), x, learned)
    return y, *jax.tree.leaves(pull(jnp.ones_like(y)))


@either_way("avg", "std")
@pytest.mark.parametrize("gap", [50, 100, 170, 200, 6e38])
def test_any_finite_logits_are_safe(pool, gap):
    logits = np.float32([[gap / 2, -gap / 2, -3e38]])
    results = with_gradients(pool, row([2, 5, 1e30]), logits=logits)
    assert all(np.isfinite(each).all() for each in results)
    assert np.isclose(results[0], 2) or results[0] < 1e-10


@either_way("std")
def test_deviation_under_sharp_attention_keeps_its_precision(pool):
    y, *_ = with_gradients(pool, row([1000, 1001, 0]), logits=np.float32([[0, -40, -np.inf]]))
    assert_row(y, [math.exp(-20)])


@either_way("avg", "std")
def test_special_logits(pool):
    x = np.float32([[1, 1], [1, 1], [np.nan] * 2, [np.nan] * 2])[..., None]
    logits = np.float32([[0, np.nan], [0, np.inf], [-np.inf] * 2, [np.nan, np.inf]])
    y, by_x, by_logits = with_gradients(pool, x, np.bool([[1], [1], [1], [0]]), logits=logits)
    assert_row(y, [np.nan, np.nan, 0, 0])
    assert not by_x[2:].any() and not by_logits[2:].any()


@either_way("std")
def test_deviation_of_one_frame_has_no_gradient(pool):
    results = with_gradients(pool, row([3, 8, 5]), logits=np.float32([[1, -np.inf, -np.inf]]))
    assert not np.concatenate(results, None).any()


@slow_pairs(op=["avg", "std", "logsumexp"], dtype=["float16", "bfloat16"], by_segment=[False, True])
def test_half_precision_is_computed_in_float32_and_rounded_once(op, dtype, by_segment):
    x, logits = ((normal(2, 60, 4, seed=n) * 9 + 20).astype(dtype) for n in (0, 1))
    given = {} if op == "logsumexp" else {"logits": (logits / 8).astype(dtype)}
    pool = as_one_segment(op) if by_segment else getattr(poolnn, f"global_{op}_pool")
    both = jax.jit(lambda inputs, given: [pool(x, **given) for x in inputs])
    half, full = jax.device_get(both([x, x.astype("float32")], given))
    np.testing.assert_array_equal(half, full.astype(dtype), strict=True)


@either_way("logsumexp")
@pytest.mark.parametrize(
    ("cells", "options", "want"),
    [
        ([3e38, -3e38], {}, 3e38),
        ([3e38, -3e38], {"temperature": 3e38, "average": True}, 3e38 * math.log(math.cosh(1))),
        ([-3e38] * 8, {"temperature": 2e38}, 2e38 * math.log(8) - 3e38),
        ([1, 2], {"temperature": 1e-37}, 2),
        ([1, 2, 6], {"temperature": 1e8, "average": True}, 3),
        ([0] + [-100] * 9999, {"average": True}, -math.log(10000)),
        ([-np.inf] * 9999 + [0], {"average": True}, -math.log(10000)),
    ],
)
def test_log_sum_exp_neither_overflows_nor_loses_digits(pool, cells, options, want):
    y, gradient = with_gradients(pool, row(cells), options=tuple(options.items()))
    np.testing.assert_allclose(y, want, 2e-6)
    np.testing.assert_allclose(np.asarray(gradient, float).sum(), 1, 1e-5)


@either_way("logsumexp")
@pytest.mark.parametrize(("temperature", "factor"), [(1e-30, 1e-9), (1e35, 65536)])
def test_gradient_at_an_extreme_temperature(pool, temperature, factor):
    gradient = grad_of_sum(lambda x: factor * pool(x, temperature=temperature), row([0] * 4))
    assert_row(gradient, [factor / 4] * 4)


@either_way("logsumexp")
def test_second_derivative_in_the_temperature(pool):
    """It is the variance of `x` under the softmax, over `t ** 3`."""

    def smooth(t):
        return pool(row([1, 3, -np.inf]), temperature=t).sum()

    p = 1 / (1 + math.e)
    both = jax.jit(lambda t: [mode(mode(smooth))(t) for mode in (jax.grad, jax.jacfwd)])
    assert_row(both(2.0), [4 * p * (1 - p) / 8] * 2)


@either_way("logsumexp")
@pytest.mark.parametrize("average", [False, True])
def test_log_sum_exp_of_special_values(pool, average):
    x = np.float32([[-np.inf] * 2, [np.nan] * 2, [1, np.inf], [np.inf, np.nan]])[..., None]
    mask, options = np.bool([[1], [0], [1], [1]]), (("average", average),)
    y, by_x, by_temperature = with_gradients(pool, x, mask, options, temperature=np.ones((4, 1)))
    assert_row(y, [-np.inf, 0, np.inf, np.nan])
    assert not by_x[:2].any() and not by_temperature[:2].any()


@either_way("logsumexp")
def test_traced_temperature_that_is_not_above_zero_gives_nan(pool):
    traced = jax.jit(lambda t: pool(np.ones((1, 1, 4), "int8"), temperature=t))
    assert_row(traced(np.float32([0, -1, np.nan, 2])), [np.nan] * 3 + [1])


X = np.ones((2, 4, 3), "float32")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.global_avg_pool(X, weights=X, logits=X), ValueError, "logits must be None"),
        (lambda: poolnn.global_std_pool(X, correction=1, logits=X), ValueError, "0 with logits"),
        (lambda: poolnn.global_avg_pool(X, logits=X[0]), ValueError, r"logits must be \(2, 4\)"),
        (lambda: poolnn.global_avg_pool(X, logits=X > 0), TypeError, "booleans as mask"),
        (lambda: poolnn.GlobalAvgPool(logits=X), TypeError, "when you call the layer"),
        (
            lambda: poolnn.GlobalLogSumExpPool(temperature=0),
            ValueError,
            "temperature must be above",
        ),
        (lambda: poolnn.SegmentLogSumExpPool(2, average=1), TypeError, "average must be True or"),
        (
            lambda: poolnn.global_logsumexp_pool(X, temperature=1e-60),
            ValueError,
            "must lie between",
        ),
        (lambda: poolnn.global_logsumexp_pool(X, temperature=[1, 2]), ValueError, r"to \(2, 3\)"),
        (lambda: poolnn.global_logsumexp_pool(X * 1j), TypeError, "x must have a real dtype"),
        (lambda: poolnn.GlobalLogSumExpPool(learn_temperature=True)(X), ValueError, "bare call"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
