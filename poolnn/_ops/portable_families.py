"""The steps of each family that converters need in another form."""

from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.axes import pooled_shape
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import along, clamps_into_window, divisors
from poolnn._groups import segments, whole_axes as first_last
from poolnn._ops.lp import forms as norm
from poolnn._ops.max import forms as maximum, winners as argmax
from poolnn._ops.order import keys, large_windows, long_windows, ranks as quantile, top_k as top_k
from poolnn._ops.order.statistic import Statistic
from poolnn._windows import keys as window_keys
from poolnn._windows.execute import fold
from poolnn._windows.reductions import Best, Max, Sum
from poolnn._xla import one_value
from poolnn._xla.dtypes import filled
from poolnn._xla.indexing import scatter_rows, take_rows
from poolnn._xla.jax2onnx_plugin import is_converting
from poolnn._xla.masks import zero_unless
from poolnn._xla.targets import Target

# Runtimes have few operations on narrow integers, and none on the bits of a float.
window_keys.comparable.when_portable(lambda x, target: _widened(x))
argmax.winner_dtype.when_portable(lambda plan: np.int32)
keys.has_nan_key.when_portable(lambda dtype: False)
keys.as_keys.when_portable(lambda x: _widened(x))
keys.from_keys.when_portable(lambda found, dtype: found.astype(dtype))
long_windows.suits.when_portable(lambda plan: False)


@one_value.written_out.when_portable
def _rounded(x: Array) -> Array:
    """Converters know no barrier. Should XLA run this, the select ends a fused multiply-add."""
    return lax.select(x == x, x, -x) if jnp.issubdtype(x.dtype, jnp.floating) else x


def _widened(x: Array) -> Array:
    return x.astype(jnp.float32) if x.itemsize < 4 else x


@maximum.maxima.when_portable
def _maxima(x: Array, mask: Array | None = None, *, plan: Plan, target: Target) -> Array:
    return _infinite_where_empty(maximum.maxima.general(x, mask, plan=plan, target=target), plan)


@argmax.search.when_portable
def _search(
    x: Array, mask: Array | None = None, *, plan: Plan, target: Target
) -> tuple[Array, Array]:
    maxima, winner = argmax.search.general(x, mask, plan=plan, target=target)
    return _infinite_where_empty(maxima, plan), winner


def _infinite_where_empty(maxima: Array, plan: Plan) -> Array:
    """Let each window with no cell overflow to `-inf`. TFLite makes that constant a finite one."""
    axes = plan.trimmed
    is_float = jnp.issubdtype(maxima.dtype, jnp.floating)
    if is_converting() or not is_float or all(map(clamps_into_window, axes)):
        return maxima
    is_empty = divisors(axes, maxima.ndim, False, np.float32, np) == 0
    if not isinstance(is_empty, Array) and not is_empty.any():
        return maxima
    return maxima * (1 + is_empty.astype(maxima.dtype))


@large_windows.in_chunks.when_portable
def _in_chunks(x: Array, mask: Array, plan: Plan, target: Target, statistic: Statistic) -> Best:
    if is_converting():  # It would make a loop that no runtime loads.
        raise ValueError(
            f"{plan.name}: for jax2onnx, the pooled axes must have fixed sizes, and a window must "
            f"have at most {statistic.most_taps} cells and not be mostly padding."
        )
    return large_windows.in_chunks.general(x, mask, plan, target, statistic)


@quantile.for_each_missing.when_portable
def _for_each_missing(flags: list[int], valid: Sequence[Array]) -> Iterator[Array]:
    """TFLite compares no unsigned integers."""
    missing = lax.full_like(valid[0], 0, np.int32)
    for is_valid in valid:
        yield jnp.take(np.array([*flags, 0], np.int32), missing, mode="clip") == 1
        missing += (~is_valid).astype(np.int32)


@top_k.search.when_portable
def _top_k(
    like: Array,
    x: Array,
    valid: Array | None = None,
    *,
    plan: Plan,
    target: Target,
    by_value: bool,
) -> Array:
    """Converters know `lax.top_k`, but no sort by several keys."""
    (axis,), x = plan.axes, _widened(x)
    if not (is_fixed(axis.size) and axis.size <= 2**24 and jnp.issubdtype(x.dtype, jnp.floating)):
        raise ValueError(
            "global_top_k_pool: inside portable(), the pooled axes must have a fixed size of at "
            "most 2**24, and x must not hold integers of 32 bits or more, got "
            f"{x.dtype}{list(x.shape)}."
        )
    k = min(axis.count, axis.size)
    x = x if valid is None else filled(x, ~valid, -np.inf)
    winners = lax.top_k(x.swapaxes(axis.dim, -1), k)[1]
    if valid is not None:
        count = valid.astype(np.int32).sum(axis.dim, np.int32, keepdims=True).swapaxes(axis.dim, -1)
        winners = filled(winners, along(np, x.ndim - 1, k, x.ndim) >= count, axis.size)
    if not by_value:  # TFLite takes the top k only of floats, and only if the indices are used.
        winners = take_rows(winners, lax.top_k(-winners.astype(np.float32), k)[1], x.ndim - 1)
    return top_k.resized(winners.swapaxes(axis.dim, -1), axis.dim, axis.count, axis.size)


@norm.power_sum_root.when_portable
def _power_sum_root(x: Array, plan: Plan, target: Target, p: float) -> Array:
    if not plan.is_global:
        return norm.power_sum_root.general(x, plan, target, p)
    scale = lax.stop_gradient(fold(Max(), x, plan, target))  # With one window, two reductions do.
    powers = norm.power_of_ratio(x, jnp.broadcast_to(scale, x.shape), p)
    return norm.root(norm.Scaled(scale, fold(Sum(), powers, plan, target)), p)


@first_last.best_cell.when_portable
def _best_cell(x: Array, score: Array, best: Array, dims: tuple[int, ...], last: bool) -> Array:
    """TFLite gathers from no array whose batch is symbolic."""
    return zero_unless((score > 0) & (score == best), x).sum(dims, keepdims=True).astype(x.dtype)


@segments.merged.when_portable
def _merged(
    scatter: Callable[..., Array], fill: ArrayLike, x: Array, ids: Array, plan: Plan
) -> Array:
    """With a symbolic batch, jax2onnx scatters only along axis 0."""
    (dim,), into = plan.dims, lax.full_like(x, fill, shape=pooled_shape(x.shape, plan.axes))
    into, ids, x = (array.swapaxes(0, dim) for array in (into, ids, x))
    return scatter_rows(scatter, into, ids, x, 0).swapaxes(0, dim)


@segments.scatter_sums.when_portable
def _scatter_sums(x: Array, ids: Array, *, plan: Plan, target: Target) -> Array:
    return _merged(lax.scatter_add, 0, x, ids, plan)
