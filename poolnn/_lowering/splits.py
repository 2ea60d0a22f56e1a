"""Divide a large window into windows with few taps."""

import math
from dataclasses import replace
from typing import NamedTuple

from poolnn._geometry.plan import Axes, Bins, Slide


class Split(NamedTuple):
    """A window as an `outer` one over the results of `inner` ones, and the `rest` of its taps."""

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
        return thins_out, axis.kernel % block == 0, -abs(block - min(math.sqrt(axis.kernel), 8))

    blocks = list(range(2, min(axis.kernel // 2, 8) + 1))
    if axis.dilation == 1 and 8 < axis.stride < axis.kernel:
        blocks.append(axis.stride)
    return max(blocks, key=merit)


def split(axes: Axes) -> Split:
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
