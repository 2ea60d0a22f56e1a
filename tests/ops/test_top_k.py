import jax
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.forced import FORCED
from tests.support.helpers import like, normal, row, scratch
from tests.support.pairs import slow_pairs

pytestmark = pytest.mark.usefixtures("strict")


@slow_pairs(
    size_and_k=[(5, 8), (40, 17), (700, 6), (67, 1)],
    target=[None, "one_gpu", "several_cpus"],
    order=["position", "value"],
    masked=[False, True],
)
def test_against_the_reference(force, size_and_k, target, order, masked):
    force(FORCED.get(target))
    size, k = size_and_k
    rng = np.random.default_rng(size)
    x, tangent, cotangent = (
        np.round(normal(3, size, 2) * 2),
        normal(3, size, 2, seed=1),
        normal(3, k, 2),
    )
    x.flat[rng.integers(x.size, size=6)] = [np.nan, -np.nan, np.inf] * 2
    x[0, :, 0] = -np.inf
    mask = rng.random(x.shape) < np.reshape([0.5, 3 / size, 0.9] if masked else 1, (-1, 1, 1))

    @jax.jit
    def run(x):
        def pool(x):
            return poolnn.global_top_k_pool(x, k, order=order, mask=mask if masked else None)

        return *jax.jvp(pool, (x,), (tangent,)), jax.vjp(pool, x)[1](cotangent)[0]

    want = np.zeros_like(cotangent), np.zeros_like(cotangent), np.zeros_like(x)
    for b, c in np.ndindex(3, 2):
        (kept,) = mask[b, :, c].nonzero()
        cells = kept[reference.top_k(x[b, kept, c].tolist(), k, order)]
        want[0][b, : len(cells), c], want[1][b, : len(cells), c] = (
            x[b, cells, c],
            tangent[b, cells, c],
        )
        want[2][b, cells, c] = cotangent[b, : len(cells), c]
    for got, right in zip(run(x), want, strict=True):
        np.testing.assert_array_equal(got, right, strict=True)


@pytest.mark.parametrize(
    ("dtype", "low", "size"),
    [
        ("bool", 0, 4),
        ("uint32", 0, 100),
        ("float16", -np.inf, 4),
        ("float8_e4m3fn", -448, 100),
    ],
)
def test_the_lowest_value_counts_and_a_masked_cell_does_not(dtype, low, size):
    x, mask = row([low] * (size - 2) + [1, low], dtype), np.arange(size)[None] >= size - 2
    got = jax.jit(poolnn.GlobalTopKPool(3))(x, mask=mask)
    np.testing.assert_array_equal(got, row([1, low, 0], dtype), strict=True)


def test_one_axis_takes_the_place_of_the_first_pooled_one():
    x, layer = normal(2, 3, 4, 5), poolnn.GlobalTopKPool(6, order="value", axis=(3, 1))
    want = -np.sort(-x.transpose(0, 1, 3, 2).reshape(2, 15, 4), 1)[:, :6]
    np.testing.assert_array_equal(layer(x), want, strict=True)
    assert layer.output_shape((None, None, 4, 5)) == (None, 6, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.GlobalTopKPool(0), ValueError, "k must be at least 1"),
        (lambda: poolnn.GlobalTopKPool(0.1), TypeError, "k must be a static int"),
        (lambda: poolnn.GlobalTopKPool((2, 2)), TypeError, "k must be a static int"),
        (lambda: poolnn.GlobalTopKPool(2, order="sorted"), ValueError, "order must be one of"),
        (lambda: poolnn.global_top_k_pool(row([1j], "complex64"), 1), TypeError, "real dtype"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.parametrize(("shape", "k"), [((64, 100, 256), 8), ((4096, 20), 3), ((8, 65536), 50)])
def test_scratch_is_a_few_copies_of_the_input(shape, k):
    x = like(*shape)
    assert scratch(lambda x: poolnn.global_top_k_pool(x * x, k, axis=1), x) < 4 * 4 * x.size
