"""Each form that only unusual windows reach, crossed with the options that change its edges."""

import statistics

import jax
import numpy as np
import pytest

import poolnn
from tests.support.comparison import check, window_case

# The length of the axis, the kernel, the stride, the dilation and the padding.
WINDOWS = {
    "more taps than a network": (61, 60, 40, 1, (1, 1)),
    "mostly padding": (5, 3, 7, 30, (33, 31)),
    "longer than its axis": (4, 38, 3, 1, (20, 19)),
}
BORDERS = [None, "zeros", "edge", "reflect", "wrap"]
OPS = ["median", "max", "avg", "lp"]


def crossed():
    """Each window meets a median and another op, and so does each border."""
    for turn, border in enumerate(BORDERS * 2):
        op = "median" if turn % 2 else OPS[1 + turn // 2 % 3]
        yield [*WINDOWS][turn % 3], border, op, turn % 4 < 2


@pytest.mark.parametrize(("window", "border", "op", "masked"), list(crossed()))
def test_rare_window_with_a_border_a_mask_and_an_overhang(window, border, op, masked):
    size, *options = WINDOWS[window]
    options = [[option] for option in options]
    case = window_case((2, size, 2), *options, ceil_mode=True, border=border, masked=masked, seed=3)
    check(op, f"{op}_pool", case, "window" if op == "max" else None, forward_mode=masked)


@pytest.mark.parametrize(("taps", "border"), [(49, "reflect"), (50, "zeros")])
def test_median_of_distinct_values_on_each_side_of_the_largest_network(taps, border):
    x = np.random.default_rng(0).permutation(np.arange(1, 62.0))
    padded = np.pad(x, (3, 2), "constant" if border == "zeros" else border)
    windows = [np.sort(padded[start : start + taps]) for start in (0, 30)]
    result = poolnn.median_pool(
        x, taps, 30, padding=[(3, 2)], border=border, ceil_mode=True, axis=0
    )
    assert result.tolist() == [window[(len(window) - 1) // 2] for window in windows]


@pytest.mark.parametrize("border", ["zeros", "edge"])
def test_long_median_counts_not_even_the_first_cell_of_its_overhang(border):
    """The last windows hold an odd and an even number of cells, so one more would show in one."""
    x = np.arange(1.0, 61)
    padded = np.pad(x, 2, "constant" if border == "zeros" else border)
    for stride in (13, 14):
        layer = poolnn.MedianPool(52, stride, padding=2, border=border, ceil_mode=True, axis=0)
        assert jax.jit(layer)(x).tolist()[-1] == statistics.median_low(padded[stride:])
