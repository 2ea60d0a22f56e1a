"""Padding that holds cells. `test_against_reference.py` has random calls."""

import random
from dataclasses import replace

import jax
import numpy as np
import pytest

import poolnn
from poolnn._geometry import tables
from poolnn._geometry.borders import Border
from tests.support import geometries, reference
from tests.support.helpers import assert_row, grad_of_sum, like, normal, row, scratch, training_step

pytestmark = pytest.mark.usefixtures("strict")
COPYING = ["edge", "reflect", "symmetric", "wrap"]


def test_tables_link_each_window_once_to_each_cell_that_numpy_pads_it_with():
    rng = random.Random(0)
    for _ in range(500):
        axis = geometries.random_windows(rng, 0, 12)
        axis = replace(axis, border=Border(rng.choice(COPYING)))
        padded = np.pad(np.arange(axis.size), (axis.before, axis.after), str(axis.border))
        want = {}
        for window in range(axis.count):
            for tap, cell in enumerate(
                padded[window * axis.stride :: axis.dilation][: axis.kernel]
            ):
                first, times = want.get((window, cell), (tap, 0))
                want[window, cell] = first, times + 1
        for links, order in (tables.cells_of_windows(axis), 1), (tables.windows_of_cells(axis), -1):
            weight = links.exists * (1 if links.weight is None else links.weight)
            found = [
                ((at[1], links.source[at])[::order], (links.number[at], weight[at]))
                for at in zip(*np.nonzero(links.exists), strict=True)
            ]
            assert sorted(found) == sorted(want.items()), axis


@pytest.mark.parametrize(
    ("border", "size"), [("reflect", 1), ("reflect", 2), ("wrap", 2), *((b, 3) for b in COPYING)]
)
def test_border_longer_than_the_axis(border, size):
    x = np.float32([1, 10, 100][:size])

    @jax.jit
    def sums(x):
        return [poolnn.sum_pool(x, 8, 1, padding=[(7, n)], border=border, axis=0) for n in (0, 6)]

    for after, got in zip((0, 6), sums(x), strict=True):
        assert_row(got, np.convolve(np.pad(x, (7, after), border), np.ones(8), "valid"))


def test_first_tap_wins_a_tie_and_its_cell_gets_index_and_gradient():
    x, options = row([5, 5, 1]), {"padding": 1, "border": "reflect"}
    assert_row(poolnn.max_pool_with_argmax(x, 3, 2, **options).indices, [1, 1])
    assert_row(poolnn.max_pool_with_argmax(x, 3, 2, **options, index_mode="window")[1], [0, 0])
    assert_row(grad_of_sum(lambda x: poolnn.max_pool(x, 3, 2, **options), x), [0, 2, 0])


def test_zero_wins_like_any_cell_and_has_no_flat_index():
    x, options = row([0, -1, -2, 0]), {"padding": 1, "border": "zeros"}
    values, indices = poolnn.max_pool_with_argmax(x, 2, **options)
    assert_row(values, [0, -1, 0])
    assert_row(indices, [-1, 1, 3])
    assert_row(grad_of_sum(lambda x: poolnn.max_pool(x, 2, **options), x), [0, 1, 0, 1])
    hidden = np.zeros((1, 4), bool)
    found = poolnn.max_pool_with_argmax(x, 2, **options, mask=hidden, index_mode="window")
    assert_row(found.indices, [0, -1, 1])


@pytest.mark.parametrize("border", ["zeros", *COPYING])
def test_an_average_pads_its_mask_like_the_input_and_counts_zeros(border):
    x, mask = row([1, 2, 4, 8]), row([1, 0, 1, 1], bool)
    line = reference.window_line(4, 3, 1, padding=(2, 2), border=border)
    layers = [
        poolnn.AvgPool1d(3, 1, padding=2, border=border, count_include_pad=include)
        for include in (False, True)
    ]
    results = jax.jit(lambda x, mask: [layer(x, mask=mask) for layer in layers])(x, mask)
    for layer, got in zip(layers, results, strict=True):
        want = reference.pool("avg", x, [line], mask, count_include_pad=layer.count_include_pad)
        np.testing.assert_allclose(got, want.values, 1e-6)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "bfloat16"])
def test_zeros_in_other_dtypes(dtype):
    x, options = row([1, 1, 1, 1], dtype), {"padding": 1, "border": "zeros"}
    both = jax.jit(lambda x: [pool(x, 2, **options) for pool in (poolnn.min_pool, poolnn.max_pool)])
    for got, want in zip(both(x), ([0, 1, 0], [1, 1, 1]), strict=True):
        np.testing.assert_array_equal(got, row(want, dtype), strict=True)


def test_causal_windows_end_at_their_cell_whatever_ceil_mode_says():
    layer = poolnn.SumPool1d(3, 2, "causal", ceil_mode="cover_all")
    assert_row(layer(row([1, 2, 4, 8])), [1, 7])
    assert layer.output_lengths([0, 4, 5]).tolist() == [0, 2, 3]


def test_pytorchs_names_are_understood_and_other_spellings_get_a_hint():
    x = row([1, 2, 4])
    assert_row(poolnn.sum_pool(x, 2, padding=1, border="Replicate"), [2, 6])
    assert_row(poolnn.sum_pool(x, 2, padding=1, border="circular"), [5, 6])
    for options, hint in [
        ({"pad_mode": "reflect"}, "border='reflect'"),
        ({"padding": "circular"}, "border='circular'"),
        ({"border": "constant"}, "border='zeros'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=hint):
            poolnn.MaxPool(3, **options)
    with pytest.raises(ValueError, match="size of axis 1 must be at least 1"):
        poolnn.max_pool(x[:, :0], 2, padding=1, border="edge")


@pytest.mark.optimized
@pytest.mark.parametrize(
    "layer",
    [
        poolnn.MaxPool2d(3, 2, "same", border="reflect"),
        poolnn.AvgPool2d(3, 2, "same", border="wrap"),
        poolnn.BlurPool2d(),
    ],
    ids=repr,
)
def test_border_is_not_a_padded_copy(layer):
    x = like(2, 64, 64, 32)
    assert scratch(layer, x) < 0.1 * 4 * x.size
    assert scratch(lambda x: jax.vjp(layer, x)[1](x[:, :32, :32]), x) < 0.6 * 4 * x.size
    if jax.__version_info__ >= (0, 12):  # This step reads the result twice: see `merged_once`.
        assert scratch(training_step(layer), x) < 0.6 * 4 * x.size


@pytest.mark.parametrize(
    ("pool", "border"), [(poolnn.max_pool, "reflect"), (poolnn.avg_pool, "edge")]
)
@pytest.mark.optimized
def test_huge_border_takes_memory_of_the_order_of_the_input(pool, border):
    x = like(1, 40, 40, 64)
    step = training_step(lambda x: pool(x, 40001, 1, "same", border=border))
    assert scratch(step, x) < 6 * 4 * x.size


def test_huge_border_counts_each_copy():
    x, kernel = normal(35), 2**20 + 1
    got = poolnn.avg_pool(x, kernel, 1, "same", border="edge", axis=0)
    sums = np.cumsum(np.r_[0, np.pad(x, kernel // 2, "edge")], dtype=float)
    np.testing.assert_allclose(got, (sums[kernel:] - sums[:-kernel]) / kernel, 1e-5)
