"""Pool a window of any size as a few passes, each with few taps."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

from jax import lax

from poolnn._geometry.plan import Axes, Bins, Slide, cells
from poolnn._lowering import slices
from poolnn._lowering.gathers import Gathers
from poolnn._lowering.reductions import Argmax, ArgmaxGradient, Reduction, State


# A gather pays only where each index fetches at least a vector's worth of neighbouring values.
MIN_ROW = 8


class Split(NamedTuple):
    """A window as an `outer` window over the results of `inner` ones, and the `rest` of its taps."""

    inner: Axes
    outer: Axes
    rest: Axes = ()


def _inner_stride(axis: Slide, block: int) -> int:
    """How far apart the inner windows of `block` taps may lie."""
    return math.gcd(axis.stride if axis.count > 1 else 0, block * axis.dilation)


def _block_size(axis: Slide) -> int:
    """How many taps to pool first."""

    def merit(block: int) -> tuple[bool, bool, float]:
        # Fewer inner windows save the most, then having no rest, then passes of even cost.
        thins_out = _inner_stride(axis, block) > axis.dilation
        return thins_out, axis.kernel % block == 0, -abs(block - min(math.sqrt(axis.kernel), 6))

    blocks = list(range(2, min(axis.kernel // 2, 8) + 1))
    if axis.dilation == 1 and 8 < axis.stride < axis.kernel:
        blocks.append(axis.stride)
    return max(blocks, key=merit)


def _split(axes: Axes) -> Split:
    """Take the last axis, or the nearest taps, first: cell numbers then stay row-major."""
    axis = axes[-1]
    if len(axes) > 1 or isinstance(axis, Bins):
        return Split((axis,), axes[:-1])
    block = _block_size(axis)
    blocks, rest = divmod(axis.kernel, block)
    step = _inner_stride(axis, block)
    stride = axis.stride // step if axis.count > 1 else blocks
    outer = Slide(axis.dim, 0, axis.count, blocks, stride, block * axis.dilation // step)
    tail = replace(axis, kernel=rest, before=axis.before - blocks * block * axis.dilation)
    return Split(
        inner=(replace(axis, kernel=block, stride=step, count=outer.length),),
        outer=(replace(outer, size=outer.length),),
        rest=(tail,) if rest else (),
    )


@dataclass(frozen=True)
class Passes:
    """How one kind of device pools."""

    max_taps: int
    on_cpu: bool = False
    on_one_cpu: bool = False

    def _fits(self, axes: Axes, taps: int) -> bool:
        return taps <= self.max_taps or (len(axes) == 1 and isinstance(axes[0], Bins))

    def _may_gather(self, state: State, axes: Axes) -> bool:
        return self.on_one_cpu and math.prod(state[0].shape[axes[-1].dim + 1 :]) >= MIN_ROW

    def fold(
        self,
        reduction: Reduction,
        state: State,
        axes: Axes,
        span: int = 1,
        later: State | None = None,
    ) -> State:
        """Merge the cells of each window, and then `later`, the results for the taps after them.

        Each cell of `state` stands for `span` cells of the input.
        """
        may_gather = self._may_gather(state, axes)
        if self._fits(axes, cells(axes)):
            if not _all_slide(axes) or (may_gather and any(axis.padded for axis in axes)):
                return Gathers(self.on_one_cpu).fold(reduction, state, axes, span)
            result = slices.fold(reduction, state, axes, span, later)
            if self.on_cpu and isinstance(reduction, Argmax):
                return reduction.merge_twins(tuple(lax.broadcast(a, [2]) for a in result), 0)
            return result
        are_tiles = _all_slide(axes) and all(axis.extent <= axis.stride for axis in axes)
        if are_tiles and not (may_gather and len(state) > 1):
            return _then(reduction, slices.fold_tiles(reduction, state, axes, span), later)
        inner, outer, rest = _split(axes)
        if rest:
            tail = self.fold(reduction, state, rest, span)
            first = span * cells(inner + outer)
            later = _then(reduction, reduction.through_tap(tail, first, span * cells(rest)), later)
        parts = lax.optimization_barrier(self.fold(reduction, state, inner, span))
        return self.fold(reduction, parts, outer, span * cells(inner), later)

    def spread(self, reduction: Reduction, state: State, axes: Axes, span: int = 1) -> State:
        """Merge, for each cell, the windows that cover it: `fold` in reverse."""
        reach = math.prod(axis.reach for axis in axes)
        if self._fits(axes, reach):
            sliced = _all_slide(axes) and not (reach > 1 and self._may_gather(state, axes))
            spread = slices.spread if sliced else Gathers(self.on_one_cpu).spread
            result = spread(reduction, state, axes, span)
            if span == 1 or not (self.on_cpu and isinstance(reduction, ArgmaxGradient)):
                return result
            # The next pass needs both results, and XLA writes out every tap that two loops share.
            unshared = state[0], lax.optimization_barrier(state[1])
            return result[0], spread(reduction, unshared, axes, span)[1]
        inner, outer, rest = _split(axes)
        parts = self.spread(reduction, state, outer, span * cells(inner))
        result = self.spread(reduction, tuple(map(lax.optimization_barrier, parts)), inner, span)
        if not rest:
            return result
        tail = reduction.through_tap(state, span * cells(inner + outer), span * cells(rest))
        return reduction.merge(result, self.spread(reduction, tail, rest, span))


def _then(reduction: Reduction, state: State, later: State | None) -> State:
    return state if later is None else reduction.merge_in_order(state, later)


def _all_slide(axes: Axes) -> TypeGuard[tuple[Slide, ...]]:
    return all(isinstance(axis, Slide) for axis in axes)
