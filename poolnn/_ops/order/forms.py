"""Choose the form of an order statistic from its windows.

No such statistic can be put together from those of smaller windows, so there is no schedule.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.axes import pooled_shape, whole
from poolnn._geometry.plan import Plan, only_windows
from poolnn._groups.whole_axes import end_cell
from poolnn._ops.order import large_windows, long_windows, small_windows
from poolnn._ops.order.keys import as_keys, has_nan_key
from poolnn._ops.order.statistic import Quantile, Statistic
from poolnn._ops.pooling import Pooling, Result
from poolnn._options.check import is_int, per_axis
from poolnn._options.regions import Regions
from poolnn._options.window import WindowRegions
from poolnn._windows.reductions import Best
from poolnn._xla.derivatives import searching, selection
from poolnn._xla.empty_axes import with_room
from poolnn._xla.fences import written_out
from poolnn._xla.indexing import flattened
from poolnn._xla.masks import both, or_all
from poolnn._xla.primitive import Deferred
from poolnn._xla.slow_paths import searched_once
from poolnn._xla.targets import Target

MAX_CELLS = 2**14  # For most windows the work grows with their cells, and not with the logarithm.


def within_limits(name: str, regions: Regions, body: Callable[..., Result]) -> Pooling[Result]:
    """The op that runs `body`, and refuses windows and planes that are too large to order."""
    _check_limits(regions)

    def op(x: Array, mask: Array | None, plan: Plan, **ids: Array) -> Result:
        _check_limits(regions, plan)
        return body(x, mask, plan=plan, **ids)

    return Pooling(name, regions, op)


def picked_cells(x: Array, mask: Array | None, plan: Plan, statistics: list[Any]) -> list[Array]:
    """The cell that each of the `statistics` picks in each window, or 0."""
    if 0 in x.shape:
        return [jnp.zeros_like(x, shape=pooled_shape(x.shape, plan.axes)) for _ in statistics]
    plan = _without_idle_taps(plan)
    if small_windows.suits(plan, statistics[0]):
        return [_by_form(small_windows, x, mask, plan, each) for each in statistics]
    if plan.is_global:
        return _of_whole_axes(x, mask, plan, statistics)
    if isinstance(statistics[0], Quantile) and long_windows.suits(plan):
        return long_windows.pool(x, mask, plan, statistics)
    return [_by_form(large_windows, x, mask, plan, each) for each in statistics]


def _by_form(
    form: ModuleType, x: Array, mask: Array | None, plan: Plan, statistic: Statistic
) -> Array:
    """The `form` has functions to `find` each window's cell, and to send it its gradient."""
    options: Any = {"plan": plan, "find": form.find, "statistic": statistic}
    search = searching(
        functools.partial(Deferred(_search, finds=form.WINNER_DTYPE), **options),
        lambda cotangent, winner, _: form.to_winners(cotangent, winner, plan=plan),
    )
    return selection(functools.partial(Deferred(_values), **options), search)(x, mask)


def _values(
    x: Array, mask: Array | None = None, *, find: Callable[..., Best], **options: Any
) -> Array:
    return find(x, mask, **options).value


def _search(
    x: Array, mask: Array | None = None, *, find: Callable[..., Best], **options: Any
) -> tuple[Array, Array]:
    return searched_once(*find(x, mask, **options))


def _without_idle_taps(plan: Plan) -> Plan:
    """Leave out the taps that only ever read empty padding. Those on a border count."""
    if plan.zeros or not plan.sliding:
        return plan
    axes = (a if a.border else a.trimmed() for a in only_windows(plan.axes))
    return replace(plan, axes=tuple(axes))


def _of_whole_axes(
    x: Array, mask: Array | None, plan: Plan, statistics: list[Statistic]
) -> list[Array]:
    keys, valid = written_out(as_keys(lax.stop_gradient(x))), or_all(mask, x, plan)
    roomy = with_room(keys, plan.dims), with_room(valid, plan.dims)
    options: Any = {"plan": Plan(whole(plan.dims, roomy[0].shape)), "has_nan": has_nan_key(x.dtype)}
    found = (Deferred(_key)(*roomy, statistic=each, **options) for each in statistics)
    return [end_cell(x, both(mask, keys == key), plan) for key in found]


def _key(
    keys: Array, valid: Array, *, plan: Plan, target: Target, statistic: Statistic, has_nan: bool
) -> Array:
    flat = flattened(keys, plan.dims), flattened(valid, plan.dims)
    key = statistic.of_axis(*flat, plan.dims[0], has_nan, target)
    return jnp.expand_dims(key, plan.dims[1:])


def _check_limits(regions: Regions, plan: Plan | None = None) -> None:
    """Without a plan, check as much as the options alone show."""
    check = regions.layout.check
    rank = len(plan.axes) if plan else regions.layout.rank or 1
    if isinstance(regions, WindowRegions) and math.prod(per_axis(regions.kernel, rank)) > MAX_CELLS:
        rule = f"keep the window within the limit of {MAX_CELLS:,} cells"
        raise check.bad_value("kernel_size", rule, regions.kernel)
    sizes = tuple(axis.size for axis in plan.axes) if plan else ()
    if math.prod(filter(is_int, sizes)) >= 2**31:
        raise check.bad_value("a plane of x", "hold fewer than 2**31 cells", sizes)
