"""Ways to divide a window into smaller ones. None of them changes a cell's number."""

import math
from dataclasses import replace
from typing import NamedTuple

from poolnn._geometry.axes import Axes, Axis, Windows


class Split(NamedTuple):
    """A window as an `outer` one over the results of `inner` ones, and the `rest` of its taps."""

    inner: Axes
    outer: Axes
    rest: Axes = ()


def by_axis(axes: Axes, inner: Axis) -> Split:
    """Pool one axis, and then the others."""
    return Split((inner,), tuple(axis for axis in axes if axis is not inner))


def block_stride(axis: Windows, block: int) -> int:
    """How far apart the inner windows of `block` taps may lie."""
    return math.gcd(axis.stride if axis.count != 1 else 0, block * axis.dilation)


def into_blocks(axis: Windows, block: int) -> Split:
    """Pool `block` neighbouring taps, and then the blocks."""
    blocks, spare = divmod(axis.kernel, block)
    step = block_stride(axis, block)
    stride = axis.stride // step if axis.count != 1 else blocks
    outer = Windows(axis.dim, 0, axis.count, blocks, stride, block * axis.dilation // step)
    outer = replace(outer, size=outer.length, first=axis.first, span=axis.span * block)
    inner = replace(axis, kernel=block, stride=step, count=outer.size, first=0)
    taken = blocks * block
    rest = replace(axis, kernel=spare, before=-axis.position(0, taken), first=axis.number(taken))
    return Split((inner,), (outer,), (rest,) if spare else ())


def live_only(axis: Windows) -> Split:
    """Pool the windows that overlap the input, and then pad their results."""
    live = axis.live
    inner = replace(axis, count=len(live), before=-axis.position(live.start, 0), first=0)
    outer = Windows(axis.dim, len(live), axis.count, kernel=1, stride=1, before=live.start)
    return Split((inner,), (replace(outer, first=axis.first, span=axis.span * axis.kernel),))
