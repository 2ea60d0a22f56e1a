"""Ways to divide a window into smaller ones. None of them changes a cell's number."""

import math
from dataclasses import replace
from typing import NamedTuple

from poolnn._geometry.axes import Axes, Axis, Bins, Pieces, Windows
from poolnn._geometry.sizes import ceil_div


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
    return Split((inner,), (outer,), _last_taps(axis, spare))


def into_chunks(axis: Windows, length: int) -> Split:
    """Cut a lone window into chunks of this `length`, merge them cell by cell, and pool that.

    With 2 chunks of 3 cells, the inner windows hold cells 0 and 3, 1 and 4, and 2 and 5.
    """
    chunks, spare = divmod(axis.kernel, length)
    inner = replace(
        axis,
        count=length,
        kernel=chunks,
        stride=axis.dilation,
        dilation=length * axis.dilation,
        first=0,
        span=axis.span * length,
    )
    outer = Windows(axis.dim, length, 1, length, length, first=axis.first, span=axis.span)
    return Split((inner,), (outer,), _last_taps(axis, spare))


def into_pieces(bins: Bins, most: int) -> Split:
    """Pool pieces of each bin, of about `most` cells or fewer, and then the pieces."""
    length = ceil_div(bins.kernel, ceil_div(bins.kernel, most))
    while bins.kernel % length == 1:  # A short bin's last piece would be empty.
        length += 1
    pieces = ceil_div(bins.kernel, length)
    inner = Pieces(bins.dim, bins.size, bins.count * pieces, bins, length, span=bins.span)
    outer = Windows(bins.dim, inner.count, bins.count, pieces, pieces, span=bins.span * length)
    return Split((inner,), (outer,))


def _last_taps(axis: Windows, taps: int) -> Axes:
    taken = axis.kernel - taps
    rest = replace(axis, kernel=taps, before=-axis.position(0, taken), first=axis.number(taken))
    return (rest,) if taps else ()


def live_only(axis: Windows) -> Split:
    """Pool the windows that overlap the input, and then pad their results."""
    live = axis.live
    inner = replace(axis, count=len(live), before=-axis.position(live.start, 0), first=0)
    outer = Windows(axis.dim, len(live), axis.count, kernel=1, stride=1, before=live.start)
    return Split((inner,), (replace(outer, first=axis.first, span=axis.span * axis.kernel),))
