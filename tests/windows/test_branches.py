"""One call for each rule of the schedule: the passes that it gets, run against the NumPy loops."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import poolnn
from poolnn._geometry import tables
from poolnn._ops import sum as sums
from poolnn._ops.max import with_argmax as argmax
from poolnn._ops.max.forms import window_argmax
from poolnn._ops.unpool import api as unpool
from poolnn._windows import execute
from poolnn._windows.schedule import schedule
from poolnn._windows.steps import Chain, Direction, Pass
from poolnn._xla.targets import ANY_DEVICE, ONE_CPU, ONE_GPU, SHARDED_CPU, SHARDED_GPU
from tests.support.comparison import adaptive_case, blur_case, check, window_case
from tests.support.forced import MANY_PASSES, SMALL_TABLES, name_of
from tests.support.helpers import lowered, normal, training_step

pytestmark = pytest.mark.usefixtures("strict")


def outline(step):
    """`s12` is one pass of slices over axes 1 and 2, and `(a b +c)` a chain with a rest.

    A `~` marks interleaved cells, and a `#` winners that are renumbered.
    """
    if isinstance(step, Pass):
        return step.reader[0] + "".join(str(axis.dim) for axis in step.axes)
    if not isinstance(step, Chain):
        return "#" + outline(step.then)
    rest = f" +{outline(step.rest)}" if step.rest else ""
    return f"({outline(step.inner)} {'~' * step.interleaved}{outline(step.outer)}{rest})"


def windows(sizes, channels, kernel, stride, padding=0, dilation=1, **rest):
    def each(option):
        return option if isinstance(option, list) else [option] * len(sizes)

    pairs = [pad if isinstance(pad, tuple) else (pad, pad) for pad in each(padding)]
    shape = (2, *sizes, channels)
    return window_case(shape, each(kernel), each(stride), each(dilation), pairs, **rest)


def bins(sizes, channels, counts):
    return adaptive_case((2, *sizes, channels), counts)


# The target, the call, and the outlines of argmax's fold and spread, and then of the sum's.
# One outline stands for four that are alike.
BRANCHES = {
    "tiling": (ONE_CPU, windows([5, 6], 8, 2, 2), "s12"),
    "overlap": (ONE_CPU, windows([7, 6], 8, 3, 2), "s12, g12, s12, g12"),
    "padded rows": (ONE_CPU, windows([6, 7], 8, [3, 2], 2, 1, ceil_mode=True), "g12"),
    "dilated rows": (ONE_CPU, windows([7, 5], 8, [3, 2], [2, 3], [(4, 3), 2], [3, 2]), "g12"),
    "short rows, low overlap": (
        ONE_CPU,
        windows([6, 7], 7, 3, 2, 1),
        "(g1 ~s2), (s2 g1), (g1 ~s2), (g1 ~s2)",
    ),
    "short rows, high overlap": (
        ONE_CPU,
        windows([4, 5], 3, 3, 1, 1),
        "(s2 g1), (s2 g1), (g1 ~s2), (g1 ~s2)",
    ),
    "too many taps for a CPU": (
        SHARDED_CPU,
        windows([5, 6], 2, [4, 4], 1, 1),
        "(s2 s1), (s2 s1), (s1 ~s2), a fold",
    ),
    "but not for a GPU": (ANY_DEVICE, windows([6, 6], 2, 5, 1, [(1, 3), 2]), "s12"),
    "too many for a GPU": (ANY_DEVICE, windows([7, 8], 2, [6, 5], 1, 2), "(s2 s1)"),
    "padded rows on a GPU": (ONE_GPU, windows([6, 7], 8, 3, 2, 1), "g12"),
    "short rows on a GPU": (ONE_GPU, windows([6, 7], 7, 3, 2, 1), "s12, s12, n12, s12"),
    "one axis on a GPU": (ONE_GPU, windows([9], 8, 4, 1, [(1, 2)]), "g1, g1, n1, n1"),
    "table too large for a GPU": (
        SMALL_TABLES,
        windows([6, 7], 8, 3, 1, 1),
        "s12, s12, n12, n12",
    ),
    "dilation on several GPUs": (SHARDED_GPU, windows([6, 7], 8, 3, 1, 1, 2), "s12"),
    "blocks on several GPUs": (
        SHARDED_GPU,
        windows([40], 2, 31, 1, [(9, 3)]),
        "(s1 s1 +s1), (s1 s1 +s1), (n1 s1 +n1), (n1 s1 +s1)",
    ),
    "dilation above the stride": (ANY_DEVICE, windows([11, 9], 2, 3, [2, 1], 2, [3, 2]), "s12"),
    "tiles": (
        ANY_DEVICE,
        windows([19, 23], 2, [6, 5], [7, 10], [(2, 4), 1], [1, 2]),
        "t12, s12, t12, s12",
    ),
    "tiles of long rows": (ONE_CPU, windows([13, 12], 8, 6, 6), "(s1 ~s2), s12, (s1 ~s2), s12"),
    "whole planes": (
        ONE_CPU,
        windows([3, 16], 1, [3, 16], [3, 16]),
        "(s1 ~(s2 ~s2)), s12, (s1 ~s2), s12",
    ),
    "planes of short lines": (
        ONE_CPU,
        windows([7, 7], 1, 7, 7),
        "(s2 ~s2 +s2), s12, (s2 ~s2 +s2), s12",
    ),
    "blocks and a rest": (
        ONE_CPU,
        windows([24], 8, 17, 1, [(9, 3)]),
        "(g1 s1 +g1), (g1 g1 +s1), (g1 s1 +g1), a fold",
    ),
    "blocks of one stride": (
        ANY_DEVICE,
        windows([70], 2, 31, 9, 11),
        "(s1 s1 +s1), s1, (s1 s1 +s1), s1",
    ),
    "dilated blocks": (SHARDED_CPU, windows([50], 2, 23, 3, 7, 2), "(s1 s1 +s1)"),
    "rests within rests": (
        MANY_PASSES,
        windows([26], 1, 29, 1, 4),
        "((s1 s1 +s1) (s1 s1 +s1) +(s1 s1))",
    ),
    "two-byte winners": (ANY_DEVICE, windows([17, 18], 1, 16, 1), "(s2 s1)"),
    "mostly padding": (ANY_DEVICE, windows([3, 4], 2, 40, 40, 39), "(g2 g1)"),
    "mostly padding, overlapping": (
        ANY_DEVICE,
        windows([5], 2, 90, 20, 89),
        "((s1 s1) s1 +(s1 s1))",
    ),
    "mostly padding, dilated": (ANY_DEVICE, windows([9], 2, 4, 30, 90, 30), "((s1 s1) s1)"),
    "mostly padding, many cells": (ONE_CPU, windows([36], 1, 200, 200, [(190, 199)]), "g1"),
    "border by tables": (ONE_CPU, windows([6, 7], 8, 3, 2, 1, border="reflect"), "g12"),
    "border beside short rows": (ONE_CPU, windows([9], 2, 3, 2, 1, border="wrap"), "s1"),
    "border on several devices": (
        SHARDED_CPU,
        windows([6, 7], 8, 3, 2, 1, border="edge"),
        "(s1 ~s2), (s2 s1), (s1 ~s2), (s1 ~s2)",
    ),
    "border too wide for patches": (SHARDED_CPU, windows([12], 2, 9, 1, 4, border="wrap"), "s1"),
    "border on several GPUs": (SHARDED_GPU, windows([6, 7], 8, 3, 2, 1, border="edge"), "s12"),
    "border of a long window": (
        ONE_CPU,
        windows([30], 8, 17, 1, 8, border="symmetric"),
        "(g1 s1 +g1), (g1 g1 +s1), (g1 s1 +g1), (g1 g1 +s1)",
    ),
    "mostly border": (ANY_DEVICE, windows([3], 2, 40, 9, 39, border="reflect"), "g1"),
    "bins": (ONE_CPU, bins([8, 5], 8, [3, 7]), "g12"),
    "bins and windows": (ANY_DEVICE, bins([6, 8], 2, [3, 5]), "g12"),
    "long bins": (SHARDED_CPU, bins([101], 2, [3]), "g1"),
    "long bins in pieces": (ONE_CPU, bins([101], 2, [3]), "(g1 s1), g1, (g1 s1), g1"),
    "chunks": (
        ONE_CPU,
        windows([163], 1, 163, 163),
        "(s1 ~(s1 ~s1) +s1), s1, (s1 ~s1 +s1), s1",
    ),
    "whole axis of long rows": (
        ONE_CPU,
        windows([57], 8, 57, 57),
        "(s1 s1 +s1), s1, (s1 s1 +s1), s1",
    ),
    "many bins on a cell": (ANY_DEVICE, bins([2], 2, [71]), "g1"),
    "first axis grows": (SHARDED_CPU, bins([2, 23], 2, [13, 3]), "(g2 g1)"),
    "last axis grows": (
        ANY_DEVICE,
        bins([47, 2], 2, [3, 31]),
        "(g1 ~g2), #(g1 g2), (g1 ~g2), (g1 ~g2)",
    ),
    "middle axis grows": (
        ANY_DEVICE,
        bins([23, 2, 7], 1, [2, 31, 3]),
        "(s3 g12), (s3 #(s1 g2)), (s3 g12), (s3 (s1 ~g2))",
    ),
    "padding grows": (
        ANY_DEVICE,
        windows([21, 2], 1, [10, 30], [10, 1], [0, 29]),
        "(s1 ~(s2 s2)), #(s1 (s2 s2)), (s1 ~(s2 s2)), (s1 ~(s2 s2))",
    ),
}


@pytest.fixture
def ran(monkeypatch):
    """The outline of each schedule that is run, by its direction and whether it has winners."""
    outlines = {}

    def spy(direction, axes, shape, traits, target):
        steps = schedule(direction, axes, shape, traits, target)
        outlines[direction, traits.numbered] = outline(steps)
        return steps

    monkeypatch.setattr(execute, "schedule", spy)
    return outlines


@pytest.mark.parametrize("name", BRANCHES)
def test_branch(force, ran, name):
    """Where a max and an average take the same passes, the rows take turns to run one of them."""
    target, case, outlines = BRANCHES[name]
    force(target)
    ops = (
        ["max", "avg"] if "," in outlines else [["max", "max", "avg"][[*BRANCHES].index(name) % 3]]
    )
    for op in ops:
        function = "adaptive_" * ("output_size" in case.options) + f"{op}_pool"
        check(op, function, case, "plane" if op == "max" else None, forward_mode=False)
    got = [ran.get((way, op == "max"), "a fold") for op in ops for way in Direction]
    assert ", ".join(got if len(set(got)) > 1 else got[:1]) == outlines


@pytest.mark.parametrize(
    ("target", "channels", "kernel", "passes"),
    [(ONE_CPU, 8, 3, "g12"), (ONE_CPU, 8, 7, "(g1 ~g2)"), (ANY_DEVICE, 2, 3, "s12")],
)
def test_weighted_taps(force, ran, target, channels, kernel, passes):
    force(target)
    check("blur", "blur_pool", blur_case((2, 7, 8, channels), [kernel] * 2, [2, 2], None, "edge"))
    assert ran[Direction.FOLD, False] == passes


@pytest.mark.slow_but_for("reflect-*")
@pytest.mark.parametrize(
    ("border", "stride", "target"),
    [
        ("reflect", 1, ONE_CPU),
        ("wrap", 2, SHARDED_CPU),
        ("edge", 2, ONE_CPU),
        ("symmetric", 1, SHARDED_CPU),
    ],
    ids=lambda value: name_of(value) if hasattr(value, "whole") else None,
)
def test_patched_borders(force, border, stride, target):
    force(target)
    padding = [(2, 1), (1, 2)]
    case = windows([3, 6], 1, [3, 4], stride, padding, border=border, ceil_mode=True, masked=True)
    check("max", "max_pool", case, "plane", forward_mode=False)
    check("avg", "avg_pool", case, forward_mode=False)
    check("blur", "blur_pool", blur_case((2, 5, 6, 1), [3, 4], [stride] * 2, None, border))


@pytest.mark.slow_but_for("tiles", "blocks and a rest")
@pytest.mark.parametrize("name", ["tiles", "blocks and a rest", "padding grows"])
def test_masks_and_norms_on_each_reader(force, name):
    target, case, _ = BRANCHES[name]
    force(target)
    check("max", "max_pool", replace(case, masked=True), "window")
    check("lp", "lp_pool", case, p=3)


@pytest.mark.parametrize(("dtype", "kernel"), [("bfloat16", 4), ("float32", 5)])
def test_gpu_takes_one_pass_for_less_overlap_or_more_bits(force, ran, dtype, kernel):
    force(ONE_GPU)
    lowered(training_step(poolnn.MaxPool2d(kernel, 1, "same")), np.ones((2, 6, 7, 8), dtype))
    assert ran[Direction.FOLD, True] == ran[Direction.SPREAD, True] == "g12"


def test_gpu_takes_two_passes_for_much_overlap_in_16_bits(force, ran):
    layer, x = poolnn.MaxPool2d(5, 1, "same"), np.round(2 * normal(2, 6, 7, 8))
    want = jax.jit(training_step(layer))(x)
    force(ONE_GPU)
    got = jax.jit(training_step(layer))(x.astype("bfloat16"))
    assert ran[Direction.FOLD, True] == ran[Direction.SPREAD, True] == "(g2 g1)"
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a.astype("float32"), b)


def test_empty_window_stays_empty_when_winners_are_renumbered(force, ran):
    force(ANY_DEVICE)
    x = normal(1, 21, 2, 1)
    plan = poolnn.MaxPool2d((10, 30), (10, 1), padding=(0, 29))._regions().plan(x.shape)
    gradient = jax.jit(jax.grad(lambda x: window_argmax(x, x > 99, plan)[0].sum()))(x)
    assert ran[Direction.SPREAD, True].startswith("#")
    assert not gradient.any()


@pytest.mark.parametrize("name", ["dilated rows", "bins"])
def test_tables_too_large_for_constants(force, monkeypatch, name):
    target, case, _ = BRANCHES[name]
    force(target)
    monkeypatch.setattr(tables, "MAX_CONSTANT", 0)
    check("max", "adaptive_max_pool" if name == "bins" else "max_pool", case)


def test_pooled_axes_may_lie_apart_with_no_channel_axis():
    layer, x = poolnn.MaxPool2d(3, 2, padding=1), np.round(normal(5, 3, 6, 8))
    adjacent = layer._regions().plan((3, 5, 6, 8))
    axes = tuple(replace(axis, dim=dim) for axis, dim in zip(adjacent.axes, (0, 2), strict=True))

    def everything(plan):
        def pool(x):
            options = {"plan": plan, "mode": unpool.IndexMode.PLANE}
            values, indices = argmax._argmax(x, None, **options, dtype="int32")
            tiles = tuple(axis.tiling(axis.dim, axis.size, axis.count) for axis in plan.axes)
            options["plan"] = replace(plan, axes=tiles)
            restored = unpool._unpool(values, indices, **options, add=False)
            return restored * sums._total(x, None, plan=plan).sum(plan.dims, keepdims=True)

        return jax.jit(training_step(pool))

    got = everything(replace(adjacent, axes=axes, channel=None))(x)
    for apart, together in zip(got, everything(adjacent)(x.swapaxes(0, 1)), strict=True):
        np.testing.assert_allclose(apart, together.swapaxes(0, 1), rtol=1e-6)
