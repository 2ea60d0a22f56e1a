"""Windows whose two axes differ in every option, so that no rule for one can stand for both."""

import contextlib
import random

import jax
import numpy as np
import pytest

import poolnn
from tests.support import reference
from tests.support.comparison import window_case

# Of each axis: its size, kernel, stride, dilation and padding.
AXES = {
    "plain": (5, 2, 2, 1, (0, 0)),
    "padded": (4, 3, 1, 1, (1, 1)),
    "dilated": (6, 2, 2, 2, (1, 1)),
    "shorter than its kernel": (2, 5, 1, 1, (2, 2)),
    "as long as its padding": (3, 4, 2, 1, (3, 3)),
    "with gaps between windows": (4, 1, 5, 1, (0, 0)),
}
OPS = {"max": {}, "avg": {"count_include_pad": True}, "median": {}}


def assert_all_right(calls, portable):
    """Compile all calls as one program. Each is an op, a case and the op's own options."""
    rng = np.random.default_rng(0)
    inputs = [rng.permutation(np.prod(c.shape)).reshape(c.shape) - 20.5 for _, c, _ in calls]

    def pool(call, x):
        op, case, options = call
        return getattr(poolnn, f"{op}_pool")(x, **case.options, **options)

    with poolnn.portable() if portable else contextlib.nullcontext():
        results = jax.jit(lambda inputs: list(map(pool, calls, inputs)))(inputs)
    for (op, case, options), x, result in zip(calls, inputs, results, strict=True):
        expected = reference.pool(op, x, case.lines, **options).values
        np.testing.assert_allclose(result, expected, 1e-5, 1e-5, err_msg=f"{op} {case}")


def case_of(first, second, channels, **options):
    sizes, *window = map(list, zip(AXES[first], AXES[second], strict=True))
    return window_case((1, *sizes, channels), *window, **options)


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("first", AXES)
def test_each_kind_of_axis_beside_each_other(first, portable):
    """Of two kinds, one comes first in the portable form, and the other in the usual one."""
    rng, calls = random.Random(first), []
    for second in (kind for kind in AXES if kind == first or (kind < first) == portable):
        op = rng.choice(list(OPS))
        border = rng.choice([None, "zeros", "edge", "reflect", "symmetric", "wrap"])
        ceil_mode = rng.choice([False, True, "cover_all"])
        case = case_of(first, second, rng.choice([1, 8]), border=border, ceil_mode=ceil_mode)
        plain = "avg" if portable else "max"
        calls += [(op, case, OPS[op]), (plain, case_of(first, second, 8), OPS[plain])]
    assert_all_right(calls, portable)


def test_a_window_in_the_overhang_of_either_axis_holds_no_zero_of_the_border():
    axes = "with gaps between windows", "padded"
    options = {"border": "zeros", "ceil_mode": "cover_all"}
    calls = [("max", case_of(*order, 1, **options), {}) for order in (axes, axes[::-1])]
    assert_all_right(calls, portable=False)


@pytest.mark.parametrize("border", ["edge", "reflect", "symmetric", "wrap"])
def test_a_border_one_shorter_than_its_axis_as_long_and_one_longer(border):
    cases = [window_case((1, 3, 1), [5], [1], [1], [(n, n)], border=border) for n in (2, 3, 4)]
    assert_all_right([("sum", case, {}) for case in cases], portable=False)
