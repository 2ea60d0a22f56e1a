"""Pool a window of any size in a few passes, and choose how each pass reads its taps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from poolnn._geometry.plan import Axes, Bins, Slide, all_slide, cells
from poolnn._lowering import slices
from poolnn._lowering.gathers import Gathers
from poolnn._lowering.reductions import Argmax, ArgmaxGradient, Reduction, State, Sum
from poolnn._lowering.splits import split

# The most taps in one pass. More would only lengthen the program.
MAX_TAPS = 27
# Windows that overlap less than this share too little for a second pass to save work.
LOW_OVERLAP = 3
# A gather pays only where each index fetches at least a vector's worth of neighbouring values.
MIN_ROW = 8


def _overlap(axes: Axes) -> float:
    """How many windows cover a cell."""
    return math.prod(a.kernel / a.stride if isinstance(a, Slide) else a.reach for a in axes)


def _then(reduction: Reduction, state: State, later: State | None) -> State:
    return state if later is None else reduction.merge_in_order(state, later)


@dataclass(frozen=True)
class Passes:
    """How one kind of device pools. `max_taps` is its limit for a pass whose windows overlap."""

    max_taps: int
    on_cpu: bool = False
    on_one_cpu: bool = False

    def _fits(self, state: State, axes: Axes, taps: int) -> bool:
        """Whether to take these axes in one pass."""
        if len(axes) == 1 and isinstance(axes[0], Bins):
            return True
        overlaps = any(axis.reach > 1 for axis in axes)
        if self.on_one_cpu and len(axes) > 1 and overlaps and not self._has_long_rows(state, axes):
            return False  # Once split, all passes but the one on the last axis have long rows.
        return taps <= (MAX_TAPS if _overlap(axes) < LOW_OVERLAP else self.max_taps)

    def _fence(self, state: State) -> State:
        """Keep XLA from fusing a pass into the next, which would redo it for every tap."""
        if not self.on_one_cpu:
            return tuple(map(lax.optimization_barrier, state))
        # JAX 0.10's CPU compiler drops barriers before it fuses. It does stop at a call, but so do
        # the halos of a sharded array.
        with set_xla_metadata(inlineable="false"):
            return tuple(map(jax.jit(lax.optimization_barrier), state))

    def _has_long_rows(self, state: State, axes: Axes) -> bool:
        return self.on_one_cpu and math.prod(state[0].shape[axes[-1].dim + 1 :]) >= MIN_ROW

    def fold(
        self,
        reduction: Reduction,
        state: State,
        axes: Axes,
        span: int = 1,
        later: State | None = None,
    ) -> State:
        """Merge the cells of each window, and then `later`, the result of the taps after them.

        Each cell of `state` stands for `span` cells of the input.
        """
        long_rows = self._has_long_rows(state, axes)
        if self._fits(state, axes, cells(axes)):
            # Only an outer pass has a `later`, and that is never padded.
            if not all_slide(axes) or (long_rows and any(axis.padded for axis in axes)):
                return Gathers(self.on_one_cpu).fold(reduction, state, axes, span)
            result = _then(reduction, slices.fold(reduction, state, axes, span), later)
            if self.on_cpu and isinstance(reduction, Argmax):
                return reduction.merge_twins(tuple(lax.broadcast(a, [2]) for a in result), 0)
            return result

        if not long_rows and all_slide(axes) and all(axis.extent <= axis.stride for axis in axes):
            return _then(reduction, slices.fold_tiles(reduction, state, axes, span), later)

        # Taps along the first axis are long, separate streams, which a CPU prefetches best. It
        # costs an argmax the order of its cells, so that pays only if the data shrinks a lot.
        if len(axes) > 1 and self.on_cpu and (len(state) == 1 or _overlap(axes) < LOW_OVERLAP):
            parts = self.fold(reduction, state, axes[:1], span * cells(axes[1:]))
            return self.fold(reduction.unordered(), self._fence(parts), axes[1:], span)

        inner, outer, rest = split(axes)
        if rest:
            tail = self.fold(reduction, state, rest, span)
            tail = reduction.through_tap(tail, span * cells(inner + outer), span * cells(rest))
            later = _then(reduction, tail, later)
        parts = self._fence(self.fold(reduction, state, inner, span))
        return self.fold(reduction, parts, outer, span * cells(inner), later)

    def spread(self, reduction: Reduction, state: State, axes: Axes, span: int = 1) -> State:
        """Merge, for each cell, the windows that cover it: `fold` in reverse."""
        reach = math.prod(axis.reach for axis in axes)
        if self._fits(state, axes, reach):
            sliced = all_slide(axes) and not (reach > 1 and self._has_long_rows(state, axes))
            spread: Callable[..., State] = (
                slices.spread if sliced else Gathers(self.on_one_cpu).spread
            )
            result = spread(reduction, state, axes, span)
            if span == 1 or not (self.on_cpu and isinstance(reduction, ArgmaxGradient)):
                return result
            # The next pass needs both results, and XLA writes out every tap that two loops share.
            unshared = state[0], *self._fence(state[1:])
            return result[0], spread(reduction, unshared, axes, span)[1]

        inner, outer, rest = split(axes)
        if len(axes) > 1 and self.on_cpu and isinstance(reduction, Sum):
            inner, outer = axes[:1], axes[1:]  # As in `fold`.
        parts = self.spread(reduction, state, outer, span * cells(inner))
        result = self.spread(reduction, self._fence(parts), inner, span)
        if not rest:
            return result
        tail = reduction.through_tap(state, span * cells(inner + outer), span * cells(rest))
        return reduction.merge(result, self.spread(reduction, tail, rest, span))
