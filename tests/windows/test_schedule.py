"""Schedules for thousands of geometries, run in plain Python on the cells' names."""

import itertools
import math
import random

import pytest

import poolnn
from poolnn._geometry import tables
from poolnn._geometry.axes import cells, pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import ravel, unravel
from poolnn._windows.reductions import Argmax, Max
from poolnn._windows.schedule import MAX_TAPS, Traits, schedule
from poolnn._windows.steps import Chain, Direction, Pass, Reader, Renumber
from poolnn._xla import targets
from tests.support.forced import MANY_PASSES, limits_of
from tests.support.geometries import cells_by_tap, random_bins, random_windows

TARGETS = [
    targets.ANY_DEVICE,
    targets.ONE_GPU,
    targets.SHARDED_GPU,
    targets.ONE_TPU,
    targets.SHARDED_CPU,
    targets.ONE_CPU,
    MANY_PASSES,
]
TRAITS = [Max.traits, Argmax.traits, Traits(paired=True)]


def random_call(rng, most_by_rank):
    rank = rng.choice(list(most_by_rank))
    dims = sorted(rng.sample(range(rank + 1), rank))
    kinds = rng.choice([[random_windows]] * 3 + [[random_windows, random_bins]])
    axes = tuple(rng.choice(kinds)(rng, dim, most_by_rank[rank]) for dim in dims)
    sizes = {axis.dim: axis.size for axis in axes}
    shape = (*(sizes.get(dim, 1) for dim in range(rank + 1)), rng.choice([1, 8]))
    return Plan(axes), shape, rng.choice(TRAITS), rng.choice(TARGETS)


def windows_of(axes, shape):
    """Each result's position, with the taps and positions of its cells in row-major order."""
    held = {axis.dim: [cells_by_tap(axis, w) for w in range(axis.count)] for axis in axes}
    for result in itertools.product(*map(range, pooled_shape(shape, axes))):
        taps = itertools.product(*(held[axis.dim][result[axis.dim]] for axis in axes))
        lines = (held[dim][at].values() if dim in held else [at] for dim, at in enumerate(result))
        yield result, list(zip(taps, itertools.product(*lines), strict=True))


def run(step, state, shape, nested):
    """Pool lists of `(number, cell)` by joining them. Also return the result's shape.

    If `nested`, each pass has to count in units above all numbers so far: a spread relies on it.
    """
    match step:
        case Pass(_, axes):
            assert all(shape[axis.dim] == axis.size for axis in axes)
            result = {}
            for at, found in windows_of(axes, shape):
                result[at] = []
                for taps, source in found:
                    share = sum(a.first + tap * a.span for a, tap in zip(axes, taps, strict=True))
                    assert not nested or all(n < axes[-1].span for n, _ in state[source])
                    result[at] += [(number + share, cell) for number, cell in state[source]]
            return result, pooled_shape(shape, axes)
        case Chain(inner, outer, rest, interleaved):
            result, pooled = run(outer, *run(inner, state, shape, nested), nested)
            if rest:
                tail, tail_shape = run(rest, state, shape, nested)
                assert tail_shape == pooled
                result = {at: found + tail[at] for at, found in result.items()}
            return {at: sorted(x) if interleaved else x for at, x in result.items()}, pooled
        case Renumber(old, new, then):
            result, pooled = run(then, state, shape, nested)

            def as_before(number):
                taps = unravel(number // new[-1].span, [axis.kernel for axis in new])
                shares = (axis.span * tap for axis, tap in zip(old, taps, strict=True))
                return number % new[-1].span + sum(shares)

            return {at: sorted((as_before(n), c) for n, c in x) for at, x in result.items()}, pooled


def passes(step):
    if isinstance(step, Pass):
        return [step]
    parts = [step.then] if isinstance(step, Renumber) else [step.inner, step.outer, step.rest]
    return [each for part in parts if part for each in passes(part)]


@pytest.mark.slow_but_for("0-*")
@pytest.mark.parametrize("direction", Direction)
@pytest.mark.parametrize("seed", range(2))
def test_every_cell_of_every_window_is_read_once_in_order_and_keeps_its_number(direction, seed):
    rng = random.Random(f"{direction} {seed}")
    for _ in range(750):
        plan, shape, traits, target = random_call(rng, {1: 70, 2: 7, 3: 3})
        with limits_of(target):
            steps = schedule(direction, plan.trimmed, shape, traits, target)
        shape = (*shape[:-1], 1)
        start = {cell: [(0, cell)] for cell in itertools.product(*map(range, shape))}
        got, _ = run(steps, start, shape, traits.numbered and direction is Direction.SPREAD)
        kernel = [axis.kernel for axis in plan.trimmed]
        numbered = {
            at: [(ravel(taps, kernel), cell) for taps, cell in found]
            for at, found in windows_of(plan.trimmed, shape)
        }
        assert got == numbered, f"{plan}\n{steps}"
        for at, found in windows_of(plan.axes, shape):  # Trimming has lost no cell.
            assert [cell for _, cell in got[at]] == [cell for _, cell in found], plan


def room(step, shape, direction):
    """The most values that any array of the schedule holds, and the result's shape."""
    if isinstance(step, Renumber):
        return room(step.then, shape, direction)
    if isinstance(step, Chain):
        inner, between = room(step.inner, shape, direction)
        outer, pooled = room(step.outer, between, direction)
        return max(inner, outer, room(step.rest, shape, direction)[0] if step.rest else 0), pooled
    others = math.prod(shape) // math.prod(axis.size for axis in step.axes)
    if step.reader is not Reader.GATHERS:
        held = math.prod(axis.footprint for axis in step.axes)
    elif direction is Direction.FOLD:
        held = math.prod(tables.most_cells(axis) * axis.count for axis in step.axes)
    else:
        held = math.prod(tables.most_windows(axis) * axis.size for axis in step.axes)
    if step.reader is Reader.GATHERS and taps(step, direction) <= MAX_TAPS:
        held //= taps(step, direction)  # They are read one at a time.
    return held * others, pooled_shape(shape, step.axes)


def taps(step, direction):
    if step.reader is Reader.GATHERS:
        most = tables.most_cells if direction is Direction.FOLD else tables.most_windows
        return math.prod(map(most, step.axes))
    return (
        cells(step.axes) if direction is Direction.FOLD else math.prod(a.reach for a in step.axes)
    )


@pytest.mark.parametrize("direction", Direction)
def test_any_geometry_needs_few_passes_and_memory_of_the_order_of_its_data(direction):
    rng = random.Random(direction)
    for _ in range(5000):
        plan, shape, traits, target = random_call(rng, {1: 10**6, 2: 20_000, 3: 500})
        with limits_of(target):
            steps = schedule(direction, plan.trimmed, shape, traits, target)
        most, pooled = room(steps, shape, direction)
        assert most <= 32 * (math.prod(shape) + math.prod(pooled)), f"{plan}\n{steps}"
        assert len(passes(steps)) <= sum(2 * a.kernel.bit_length() + 1 for a in plan.trimmed), (
            f"{plan}\n{steps}"
        )
        for each in passes(steps):
            dims = [axis.dim for axis in each.axes]
            if each.reader is Reader.SLICES:
                assert taps(each, direction) <= MAX_TAPS
            elif each.reader is Reader.GATHERS:
                assert dims == list(range(dims[0], dims[-1] + 1))
            else:
                assert direction is Direction.FOLD or (
                    each.reader is Reader.NATIVE and not traits.paired
                )


@pytest.mark.parametrize(
    ("platform", "whole", "target"),
    [
        ("cpu", True, targets.ONE_CPU),
        ("cpu", False, targets.SHARDED_CPU),
        ("tpu", True, targets.ONE_TPU),
        ("tpu", False, targets.SHARDED_TPU),
        (None, True, targets.ANY_DEVICE),
        (None, False, targets.ANY_DEVICE),
    ],
)
def test_target(platform, whole, target):
    assert targets.choose(platform, whole) == target


def test_prints_as_a_tree():
    plan = poolnn.MaxPool2d((17, 3), 1, "same")._regions().plan((8, 20, 20, 64))
    steps = schedule(Direction.FOLD, plan.trimmed, (8, 20, 20, 64), Max.traits, targets.ONE_CPU)
    assert str(steps).splitlines() == [
        "inner",
        "  inner",
        "    gathers: axis 1 20->32 k4 s1 from -8",
        "  outer",
        "    slices: axis 1 32->20 k4 s1 d4",
        "  rest",
        "    gathers: axis 1 20->20 k1 s1 from 8",
        "outer, interleaved",
        "  gathers: axis 2 20->20 k3 s1 from -1",
    ]
