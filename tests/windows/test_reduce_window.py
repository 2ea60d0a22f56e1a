"""XLA's own window operation, where `implementation` asks for it."""

import pytest

from tests.support.comparison import check, window_case


@pytest.mark.parametrize("op", ["max", "avg", "lp"])
def test_native_window_whose_last_tap_reads_only_padding(op):
    case = window_case((2, 2, 3), [2], [1], [3], [(1, 2)])
    indices = "plane" if op == "max" else None
    check(op, f"{op}_pool", case, indices, {"implementation": "reduce_window"})
