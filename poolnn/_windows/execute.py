"""The two movements of all pooling, each as a schedule and its run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, cast

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.axes import cells, pooled_shape, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._windows import gathers, reduce_window, slices
from poolnn._windows.borders import Extension
from poolnn._windows.converters import plain_fold
from poolnn._windows.reductions import Reduction, State, for_target, move, shape_of
from poolnn._windows.schedule import Shape, as_one_line, by_patches, by_table, schedule
from poolnn._windows.slices import Edges
from poolnn._windows.steps import Chain, Direction, Fit, Pass, Reader, Renumber, Schedule, readers
from poolnn._xla import slow_paths
from poolnn._xla.fences import fence
from poolnn._xla.portable import unchanged
from poolnn._xla.targets import Target

_FOLDS: dict[Reader, Callable[..., Any]] = {
    Reader.SLICES: slices.fold,
    Reader.TILES: slices.fold_tiles,
    Reader.GATHERS: gathers.fold,
    Reader.NATIVE: reduce_window.fold,
}
_SPREADS: dict[Reader, Callable[..., Any]] = {
    Reader.SLICES: slices.spread,
    Reader.GATHERS: gathers.spread,
    Reader.NATIVE: reduce_window.spread,
}

Finish: TypeAlias = Callable[[Any], Any]


def fold(
    reduction: Reduction[State],
    state: State,
    plan: Plan,
    target: Target,
    finish: Finish = unchanged,
) -> State:
    """Merge the cells of each window. `finish` maps each result, within the last pass's loop."""
    extension = _extension(Direction.FOLD, plan, shape_of(state), target)
    state, plan = move(extension.extend, state), extension.plan(plan)
    if (folded := plain_fold(reduction, state, plan)) is not None:
        return finish(folded)
    axes = plan.trimmed
    if line := as_one_line(axes, shape_of(state), target):
        shape = unpooled_shape(pooled_shape(shape_of(state), axes), (line,))
        axes, state = (line,), move(lambda array: array.reshape(shape), state)
    reduction, traits = for_target(reduction, state, target)
    steps = schedule(Direction.FOLD, axes, shape_of(state), traits, target)
    result = _Executor(reduction, target).fold(steps, state, finish=finish)
    return _merged_once(result, steps, target)


def spread(
    reduction: Reduction[State],
    state: State,
    plan: Plan,
    target: Target,
    gradient: Callable[..., Array] = unchanged,
    *inputs: Array,
) -> Array:
    """Merge, for each cell, the windows that cover it. This is every backward pass.

    `gradient` maps each cell's result, and its value in each of the `inputs`, to one number.
    """
    shape = unpooled_shape(shape_of(state), plan.axes)
    extension = _extension(Direction.SPREAD, plan, shape, target)
    axes = extension.plan(plan).trimmed
    reduction, traits = for_target(reduction, state, target)
    steps = schedule(Direction.SPREAD, axes, unpooled_shape(shape, axes), traits, target)
    result = _Executor(reduction, target).spread(steps, state)
    merged = gradient(result, *map(extension.extend, inputs))
    return extension.retract(_merged_once(merged, steps, target), target)


def _merged_once(result: State, steps: Schedule, target: Target) -> State:
    return slow_paths.merged_once(result, target) if Reader.GATHERS in readers(steps) else result


def _extension(direction: Direction, plan: Plan, shape: Shape, target: Target) -> Extension:
    untabled = (a for a in Extension.of_all(plan).axes if not by_table(direction, a, shape, target))
    return Extension(tuple(axis for axis in untabled if not by_patches(axis, target)))


@dataclass(frozen=True)
class _Executor(Generic[State]):
    reduction: Reduction[State]
    target: Target

    def pad(self, state: State, edges: Edges) -> State:
        return slices.pad(self.reduction, state, edges)

    def _fence(self, result: State, step: Schedule) -> State:
        return fence(result, self.target, Reader.GATHERS in readers(step))

    def fold(
        self, step: Schedule, state: State, later: State | None = None, finish: Finish = unchanged
    ) -> State:
        """Run `step`, and then merge `later`, the result of the taps that come after its own."""
        if isinstance(step, Pass):
            return self._fold_pass(step, state, later, finish)
        if isinstance(step, Fit):
            cells, windows = _margins(step)
            result = self.fold(step.then, self.pad(state, cells))
            return finish(self.pad(result, _undone(windows)))
        assert isinstance(step, Chain)  # Only a spread renumbers.
        if step.rest:
            later = self.fold(step.rest, state, later)
        parts = self._fence(self.fold(step.inner, state), step.inner)
        outer = replace(self, reduction=self.reduction.unordered()) if step.interleaved else self
        return outer.fold(step.outer, parts, later, finish)

    def _fold_pass(self, step: Pass, state: State, later: State | None, finish: Finish) -> State:
        def run(zero: Array | int) -> State:
            origin = {"origin": zero} if step.reader in (Reader.GATHERS, Reader.SLICES) else {}
            result = _FOLDS[step.reader](self.reduction, state, step.axes, self.target, **origin)
            if later is not None:
                result = self.reduction.merge_in_order(result, later)
            # `finish` may narrow to bfloat16, and JAX 0.10 would widen that again for a select.
            return finish(slow_paths.in_vectors(result, [cells(step.axes)], self.target))

        if self.reduction.traits.numbered and self._fuses(step):
            gathered = step.reader is Reader.GATHERS
            return cast(State, slow_paths.in_one_loop(run, self.target, gathered))
        return run(0)

    def _fuses(self, step: Pass) -> bool:
        """Whether XLA can make one loop of a fold's taps and of what follows them."""
        if step.reader is Reader.GATHERS:
            return self.target.has_fast_gather and gathers.unrolls(step.axes)
        return step.reader is Reader.SLICES

    def spread(self, step: Schedule, state: State, last: bool = True) -> State:
        """Run `step` backwards. Unless it is the `last`, another pass reads all of its result."""
        match step:
            case Pass(reader, axes):

                def run(state: State) -> State:
                    result = _SPREADS[reader](self.reduction, state, axes, self.target)
                    taps = (axis.reach for axis in axes)
                    return slow_paths.in_vectors(result, taps, self.target)

                if self.reduction.traits.numbered and not last:
                    return slow_paths.without_shared_taps(run, state, self.target)
                return run(state)
            case Chain(inner, outer, rest):
                parts = self._fence(self.spread(outer, state, last=False), outer)
                result = self.spread(inner, parts, last)
                if rest is None:
                    return result
                return self.reduction.merge(result, self.spread(rest, state, last))
            case Renumber():
                routed: Any = state
                winner = fence(_renumbered(routed.winner, step), self.target)
                return self.spread(step.then, routed._replace(winner=winner), last)
            case Fit():
                cells, windows = _margins(step)
                result = self.spread(step.then, self.pad(state, windows), last)
                return self.pad(result, _undone(cells))


def _margins(step: Fit) -> tuple[Edges, Edges]:
    """What the fitted axes add to the given ones: to their cells, and to their windows."""
    cells = {a.dim: (a.before, a.fitted().size - a.size - a.before) for a in step.axes}
    return cells, {a.dim: (0, a.fitted().count - a.count) for a in step.axes}


def _undone(edges: Edges) -> Edges:
    return {dim: (-before, -after) for dim, (before, after) in edges.items()}


def _renumbered(winner: Array, step: Renumber) -> Array:
    unit = step.new[-1].span
    number = winner % unit
    for old, new in zip(step.old, step.new, strict=True):
        number += new.number(winner // old.span % old.kernel)
    # A number beyond the window marks a result that no cell has won.
    return jnp.where(winner < cells(step.new) * unit, number, winner)
