import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.helpers import assert_row, grad_of_sum, like, normal, row, scratch, training_step
from tests.support.pairs import slow_pairs

pytestmark = pytest.mark.usefixtures("strict")
OPS = "avg", "max", "min", "sum", "first", "last"
POOLS = {op: getattr(poolnn, f"segment_{op}_pool") for op in OPS}
STATISTICS = {"std": poolnn.segment_std_pool, "logsumexp": poolnn.segment_logsumexp_pool}


@slow_pairs(
    op=POOLS,
    ids_shape=[(2, 11), (1, 11), (2, 11, 3), (1, 11, 3)],
    mask_shape=[None, (2, 11), (2, 11, 3)],
)
def test_against_the_reference(op, ids_shape, mask_shape):
    rng = np.random.default_rng(ids_shape)
    x, ids = np.round(normal(2, 11, 3)), rng.integers(-1, 6, ids_shape)
    x.flat[rng.integers(x.size, size=9)] = [np.nan, np.inf, -np.inf] * 3
    cotangent, tangent = normal(2, 5, 3), normal(2, 11, 3, seed=1)
    cotangent[0, 0] = np.nan
    mask = mask_shape and rng.random(mask_shape) < 0.6
    counts = np.broadcast_to(np.atleast_3d(True if mask is None else mask), x.shape)

    @jax.jit
    def run(x, ids):
        def pool(x):
            return POOLS[op](x, ids, 5, mask=mask)

        turned = x.mT, ids.mT if ids.ndim == 3 else ids
        first = POOLS[op](*turned, 5, mask=counts.mT if mask_shape else None, data_format="NCL").mT
        return first, *jax.jvp(pool, (x,), (tangent,)), jax.vjp(pool, x)[1](cotangent)[0]

    results, ids = jax.device_get(run(x, ids)), np.broadcast_to(np.atleast_3d(ids), x.shape)
    for b, c in np.ndindex(2, 3):
        plane, line = np.s_[b : b + 1, :, c : c + 1], reference.segment_line(ids[b, :, c], 5)
        want = reference.pool(op, x[plane], [line], counts[plane])
        slopes = want.jvp(tangent[plane]), want.vjp((1, 11, 1), cotangent[plane])
        for got, right in zip(results, (want.values, want.values, *slopes), strict=True):
            np.testing.assert_allclose(got[plane], right, 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8", "bool"])
def test_positions_of_tied_lowest_masked_and_empty_segments(dtype):
    low = {"int8": -128, "bool": 0}.get(dtype, -np.inf)
    x, ids = row([low, low, low, 1, 1, 1], dtype), [[0, 0, 0, 1, 1, 3]]
    mask = np.array([0, 1, 1, 1, 1, 0]).reshape(1, 6, 1)
    search = jax.jit(functools.partial(poolnn.segment_max_pool_with_argmax, num_segments=4))
    for channels in (1, 2):  # With 2 channels, the ids cannot take the mask over.
        x, mask = (np.broadcast_to(a, (1, 6, channels)) for a in (x, mask))
        values, indices = jax.device_get(search(x, np.int32(ids), mask=mask))
        np.testing.assert_array_equal(values[..., :1], row([low, 1, 0, 0], dtype), strict=True)
        np.testing.assert_array_equal(indices[..., :1], row([1, 3, -1, -1], "int32"), strict=True)


def test_each_segments_deviation_has_a_range_and_a_mean_of_its_own():
    x = row([1e30, 3e30, 1e-30, 3e-30, 2**23 + 1, 2**23 + 2, 0.1, 0.1, 0.1, 7])
    ids, want = [[0, 0, 1, 1, 2, 2, 3, 3, 3, 4]], [1e30, 1e-30, 0.5, 0, 0, 0]
    for options in ({}, {"weights": x * 0 + 3}, {"logits": x * 0}):
        pool = functools.partial(poolnn.SegmentStdPool(6), segment_ids=ids, **options)
        y, gradient = jax.jit(lambda x, pool=pool: (pool(x), grad_of_sum(pool, x)))(x)
        assert_row(y, want)
        assert_row(gradient, [-0.5, 0.5] * 3 + [0] * 4)


def test_a_negative_weight_spoils_only_its_own_segments_deviation():
    arrays = row([1, 3, 1, 3, 9]), np.int32([[0, 0, 1, 1, -1]])
    got = jax.jit(poolnn.SegmentStdPool(2))(*arrays, weights=np.int32([[3, -1, 1, 1, -1]]))
    assert_row(got, [np.nan, 1])


def test_half_precision_is_summed_in_float32_and_rounded_once():
    x, ids = (normal(5000, 2) + 3).astype("bfloat16"), np.arange(5000) % 2
    both = jax.jit(lambda inputs, ids: [poolnn.segment_avg_pool(x, ids, 2) for x in inputs])
    half, full = jax.device_get(both([x, x.astype("float32")], ids))
    np.testing.assert_array_equal(half, full.astype("bfloat16"), strict=True)


@pytest.mark.parametrize(
    ("op", "dtype", "result"),
    [("sum", "int8", "int32"), ("avg", "int8", "float32"), ("max", "bool", "bool")],
)
def test_dtypes(op, dtype, result):
    x = np.array([100, 100], dtype)
    want = np.array([0, 200 if op == "sum" else 100], result)
    np.testing.assert_array_equal(POOLS[op](x, [1, 1], 2, axis=0), want, strict=True)


@pytest.mark.parametrize("x64", [False, True])
def test_wild_ids_are_not_wrapped_into_range(x64):
    wild = np.array([2**32, 1]), np.uint32([2**32 - 1, 1]), np.int8([-128, 1])
    run = jax.jit(lambda x: [poolnn.segment_sum_pool(x, ids, 300, axis=0).sum() for ids in wild])
    with jax.enable_x64(x64):
        assert_row(run(np.array([5, 7])), [7] * 3)


@pytest.mark.parametrize("pool", (POOLS | STATISTICS).values(), ids=POOLS | STATISTICS)
def test_no_cells_at_all(pool):
    of_nothing = functools.partial(pool, segment_ids=np.zeros(0, int), num_segments=2)
    run = jax.jit(lambda x: (*training_step(of_nothing)(x), jax.jvp(of_nothing, (x,), (x,))[1]))
    y, gradient, slope = run(np.ones((0, 3)))
    assert (y.tolist(), slope.tolist(), gradient.shape) == ([[0] * 3] * 2, [[0] * 3] * 2, (0, 3))


@pytest.mark.slow_but_for("max", "logsumexp")
@pytest.mark.optimized
@pytest.mark.parametrize("op", ["max", "last", "logsumexp", "std"])
def test_memory_does_not_grow_with_cells_times_segments(op):
    pool = (POOLS | STATISTICS)[op]
    x = like(4000, 8)
    assert scratch(training_step(lambda x: pool(x, jnp.arange(4000), 4000)), x) < 12 * 4 * x.size


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.SegmentMaxPool(0), ValueError, "num_segments must be at least 1"),
        (lambda: poolnn.SegmentMaxPool(jnp.array(2)), TypeError, "static int"),
        (lambda: poolnn.SegmentMaxPool(2, axis=(0, 1), spatial_dims=1), ValueError, "be for 2-D"),
        (lambda: poolnn.SegmentMaxPool(2)(np.ones((2, 3)), [0.0, 1.0]), TypeError, "integer"),
        (lambda: poolnn.SegmentMaxPool(2)(np.ones((2, 3)), [0, 1, 1]), ValueError, r"be \(2,\) or"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gradient_of_an_average_with_more_segments_than_cells(dtype):
    ids, sent = np.int32([5, -1, 5, 0, 9]), np.arange(1, 10).astype(dtype)[:, None]

    def gradient(x):
        return jax.vjp(lambda x: poolnn.segment_avg_pool(x, ids, 9), x)[1](sent)[0]

    assert jax.jit(gradient)(np.ones((5, 1), dtype)).ravel().tolist() == [3, 0, 3, 1, 0]
