"""Mode pooling: the commonest key of each window, or the least of the commonest."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._groups.whole_axes import greatest
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._ops.order.forms import picked_cells, within_limits
from poolnn._ops.order.statistic import Statistic
from poolnn._ops.pooling import Pooling, filling
from poolnn._options.chain import checked_by, run
from poolnn._options.check import Size
from poolnn._options.spellings import BorderName, CeilMode, DataFormat, Implementation, PadModeName
from poolnn._options.window import Padding, WindowRegions
from poolnn._windows.reductions import pairwise
from poolnn._xla.compiled import compiled
from poolnn._xla.dtypes import filled, highest
from poolnn._xla.indexing import take_rows
from poolnn._xla.targets import Target

MOST_COMPARED = 512  # Among more cells, comparing all pairs takes a CPU longer than a sort.


def mode(regions: WindowRegions) -> Pooling[Array]:
    return within_limits("mode_pool", regions, _mode)


@checked_by(WindowRegions.parse, mode, filling)
def mode_pool(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    pad_mode: PadModeName = "valid",
    *,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: CeilMode = False,
    border: BorderName | None = None,
    mask: ArrayLike | None = None,
    fill_value: complex | None = None,
    data_format: DataFormat | None = None,
    spatial_dims: int | None = None,
    axis: Size | None = None,
    implementation: Implementation | None = None,
) -> Array:
    """Take the commonest value of each sliding window, as for shrinking a map of labels.

    The least value wins a tie, as in SciPy. A window that holds NaN gives NaN. The first element
    that equals the result gets the whole gradient.

    >>> poolnn.mode_pool(jnp.array([7, 2, 7, 1, 5, 3]), 3, axis=0).tolist()
    [7, 1]

    Args:
        x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis` says
            otherwise.
        kernel_size: The size of the window: an int, or one for each pooled axis.
        stride: The step between windows: an int, or one for each axis. None means `kernel_size`.
        pad_mode: "valid" pads only by `padding`. The other modes give `ceil(size / stride)`
            outputs: "same" (or "same_upper") puts an odd element of padding at the end,
            "same_lower" puts it at the start, and "causal" pads only at the start.
        padding: How much to pad each side: an int, an int for each axis, or a `(before, after)`
            pair for each axis. It needs `pad_mode="valid"`.
        dilation: The step between a window's elements: an int, or one for each axis.
        ceil_mode: True keeps a last, partial window if it starts before the end of the input, as
            PyTorch and ONNX do. "cover_all" always keeps it, as Chainer does.
        border: What fills the padding, as in `numpy.pad`: "zeros", "edge" (or "replicate"),
            "reflect", "symmetric" or "wrap" (or "circular"). None leaves the padding empty.
        mask: Booleans or integers that are True, or above 0, for the elements that count. It has
            the shape of `x`, with or without the channel axis, and any size may be 1.
        fill_value: The result where there is nothing to pool. Under a mask, the default is 0.
        data_format: The layout of the input. None is channels last, with a batch axis. Spellings
            such as "NHWC" and "NCHW" need a batch axis too. "channels_last", "channels_first" and
            spellings without N, such as "HWC", also accept a single example.
        spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the first
            and the channels is pooled, and a call under `vmap` is refused.
        axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch or
            channel axis, and options for each axis follow the order given here.
        implementation: None picks the form that suits the device, and "reduce_window" picks a TPU's
            form on any device. That form uses XLA's own window operations, except for a median,
            quantile or mode, which none of them can compute.

    Returns:
        The modes, with the axes and the dtype of `x`.
    """
    return run(mode_pool, locals())


class ModePool(Pools, Layer, of=mode_pool, ranks="Mode pooling"):
    """Mode pooling: `mode_pool` as a layer.

    Each output is the commonest value of a sliding window. The least value wins a tie.

    >>> poolnn.ModePool2d(4)(jnp.ones((8, 12, 12, 1), int)).shape
    (8, 3, 3, 1)
    """


@compiled
def _mode(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    return picked_cells(x, mask, plan, [Mode()])[0]


@dataclass(frozen=True)
class Mode(Statistic):
    """Each tap gets a vote from itself, and from each later tap that holds the same key."""

    most_taps = 25

    def _among_taps(
        self, keys: Sequence[Array], valid: Sequence[Array] | None, target: Target
    ) -> Array:
        ones = [lax.full_like(keys[0], 1)] * len(keys)
        ones = ones if valid is None else [each.astype(keys[0].dtype) for each in valid]
        votes = list(ones)
        for tap, later in itertools.combinations(range(len(keys)), 2):
            votes[tap] += jnp.where(keys[tap] == keys[later], ones[later], 0)

        def better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
            a_wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
            return jnp.maximum(a[0], b[0]), jnp.where(a_wins, a[1], b[1])

        return pairwise(better, list(zip(votes, keys, strict=True)))[1]

    def _along(self, keys: Array, valid: Array, count: Array, dim: int, target: Target) -> Array:
        if target.is_cpu and keys.shape[dim] <= MOST_COMPARED:
            return _by_comparing(keys, valid, count, dim)
        ranked = lax.sort(filled(keys, ~valid, highest(keys.dtype)), dim, is_stable=False)
        place = lax.broadcasted_iota(np.int32, keys.shape, dim)
        start = lax.cummax(filled(place, ranked == jnp.roll(ranked, 1, dim), 0), dim)
        length = filled(place - start, place >= count, -1)
        return take_rows(ranked, length.argmax(dim, keepdims=True), dim)


def _by_comparing(keys: Array, valid: Array, count: Array, dim: int) -> Array:
    """Cells that do not count vote for the key 0. Subtracting those votes beats masking each."""

    def vote(votes: Array, key: Array) -> tuple[Array, None]:
        return votes + (keys == jnp.expand_dims(key, dim)).astype(np.int32), None

    keys = filled(keys, ~valid, 0)
    none = lax.full_like(keys, 0, np.int32)
    votes, _ = lax.scan(vote, none, jnp.moveaxis(keys, dim, 0), unroll=16)
    votes -= jnp.where(keys == 0, keys.shape[dim] - count, 0)
    commonest = filled(keys, votes < greatest(votes, [dim]), highest(keys.dtype))
    return ~greatest(~commonest, [dim])
