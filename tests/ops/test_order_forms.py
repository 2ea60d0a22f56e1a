"""The forms of the order statistics, and the memory that they take."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._ops.order import long_windows
from poolnn._ops.order.statistic import of_position, sorted_at
from poolnn._xla.targets import ANY_DEVICE
from tests.support.comparison import check, window_case
from tests.support.helpers import like, normal, scratch, training_step

pytestmark = pytest.mark.usefixtures("strict")


def test_network_sorts_all_zeros_and_ones_and_so_anything():
    for taps in range(1, 10):
        # Repeats give all inputs one length, so that each comparison is compiled only once.
        inputs = np.resize(list(itertools.product([0, 1], repeat=taps)), (2**9, taps)).T
        for rank in {0, taps // 3, (taps - 1) // 2, taps - 1}:
            np.testing.assert_array_equal(sorted_at(inputs, rank), np.sort(inputs, 0)[rank])


@pytest.mark.parametrize(
    ("layer", "is_long"),
    [
        (poolnn.MedianPool2d((1, 101), 1, "same"), True),
        (poolnn.MedianPool(501, 5, dilation=3, axis=2), True),
        (poolnn.MedianPool(101, 50, axis=2), False),
        (poolnn.MedianPool2d((3, 101), 1), False),
    ],
    ids=repr,
)
def test_only_overlapping_windows_on_one_axis_take_the_wavelet_matrix(layer, is_long):
    assert long_windows.suits(layer._regions().plan((2, 4, 9000, 1))) == is_long


def test_the_last_long_windows_of_a_rising_sequence():
    """Their cells end up at the very end of the wavelet matrix."""
    for size in (1024, 2100):
        got = poolnn.quantile_pool(np.arange(size), 100, 1, q=0.9, method="higher", axis=0)
        np.testing.assert_array_equal(got, np.arange(size - 99) + 90)


@pytest.mark.slow_but_for("0")
@pytest.mark.optimized
@pytest.mark.parametrize("q", [0, 0.03, 0.9])
def test_network_of_49_taps_with_any_number_of_them_missing(q):
    x, mask = normal(50, 49), np.random.default_rng(0).permuted(np.tri(50, 49, dtype=bool), axis=1)
    want = [np.quantile(row[kept], q, method="lower") for row, kept in zip(x, mask, strict=True)]
    got = jax.jit(poolnn.GlobalQuantilePool(q, method="lower", axis=1))(x, mask=mask)
    np.testing.assert_array_equal(got, want)


@pytest.mark.slow_but_for("9")
@pytest.mark.parametrize("kernel", [9, 23])
def test_mode_of_gathered_windows(kernel):
    """The larger window is sorted."""
    case = window_case(
        (2, 26, 25, 2), [kernel] * 2, [5, 6], [1, 1], [(3, 4)] * 2, masked=True, seed=1
    )
    check("mode", "mode_pool", case)


@pytest.mark.slow_but_for("Quantile*")
@pytest.mark.optimized
@pytest.mark.parametrize(
    "layer",
    [
        poolnn.QuantilePool1d(5001, 1, "same", q=0.3),
        poolnn.ModePool1d(200, 1),
        poolnn.GlobalQuantilePool1d(0.3),
        poolnn.GlobalTopKPool1d(5000),
    ],
    ids=repr,
)
def test_memory_is_of_the_order_of_the_input(layer):
    x = like(2, 50_000, 1)
    assert scratch(training_step(layer), x) < 30 * 4 * x.size


@pytest.mark.slow_but_for("zeros-True-*", "None-*")
@pytest.mark.parametrize(
    ("border", "masked", "kernel", "dilation"),
    [
        ("zeros", True, 12, 1),
        (None, True, 3, 20),
        ("zeros", False, 2, 30),
    ],
)
def test_median_of_gathered_windows(border, masked, kernel, dilation):
    window = [kernel] * 2, [2, 3], [dilation] * 2, [((kernel - 1) * dilation, 1)] * 2
    case = window_case((2, 9, 8, 2), *window, ceil_mode="cover_all", border=border, masked=masked)
    check("median", "median_pool", case)


@pytest.mark.slow_but_for("5")
@pytest.mark.optimized
@pytest.mark.parametrize("kernel", [5, 33])
def test_median_stacks_no_taps(kernel):
    x = like(1, 64, 64, 4)
    step = training_step(poolnn.MedianPool2d(kernel, 1, "same", border="reflect"))
    assert scratch(step, x) < 12 * 4 * x.size


@pytest.mark.slow_but_for("8")
@pytest.mark.optimized
@pytest.mark.parametrize("kernel", [7, 8])
def test_masked_median_writes_out_no_taps(kernel):
    x, layer = like(2, 64, 64, 4), poolnn.MedianPool2d(kernel, 1, "same")
    assert scratch(lambda x: layer(x, mask=x > 0), x) < 6 * 4 * x.size


@pytest.mark.parametrize("q", [0.07, 0.6, 1 / 3, 0.999, 0.123456789, 1e-9])
def test_a_position_is_numpys_where_no_table_or_float64_can_hold_it(q):
    counts = np.int32([*range(3000), *np.geomspace(3000, 2**22, 3000)])
    (any_size,) = jax.export.symbolic_shape("n")
    parts = [(jnp.floor, np.int32), (jnp.ceil, np.int32), (lambda at: at % 1, np.float32)]
    found = jax.jit(
        lambda n: [of_position(part, q, n, any_size, dtype, ANY_DEVICE) for part, dtype in parts]
    )
    assert "f64" not in found.lower(counts).as_text()
    (below, above, fraction), position = found(counts), q * (counts - 1).clip(0)
    np.testing.assert_array_equal([below, above], [np.floor(position), np.ceil(position)])
    np.testing.assert_allclose(fraction, position % 1, atol=2e-7)
