"""A maximum's derivatives from its saved winners: two linear maps, each the other's transpose."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import all_windows, cells
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._ops.max.winners import coordinates, has_winner
from poolnn._windows import slices
from poolnn._windows.borders import Extension
from poolnn._windows.execute import spread
from poolnn._windows.reductions import ArgmaxGradient, Routed, Sum
from poolnn._windows.schedule import MAX_TAPS, sparse
from poolnn._xla.dtypes import filled, moved_as_bits, widen
from poolnn._xla.empty_axes import not_empty
from poolnn._xla.targets import ANY_DEVICE, Target


def to_winners(cotangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    """Add each window's cotangent to its winner."""
    reduction = ArgmaxGradient(narrow=cotangent.itemsize == 2)

    def send(cotangent: Array) -> Array:
        routed = Routed(widen(cotangent), winner)
        sent = spread(reduction, routed, plan, target, lambda arrived: arrived.cotangent)
        return sent.astype(cotangent.dtype)

    axes = plan.trimmed
    if all_windows(axes) and is_fixed(cells(axes)) and all(axis.reach == 1 for axis in axes):
        return moved_as_bits(send, cotangent, target)  # No windows overlap, so nothing is added.
    return send(cotangent)


def at_winners(tangent: Array, winner: Array, *, plan: Plan, target: Target) -> Array:
    """Each winner's tangent, or 0."""
    extension = Extension.of_all(plan)
    axes = extension.plan(plan).trimmed
    if not all_windows(axes) or sparse(plan.trimmed):
        return _gathered(tangent, winner, plan)
    is_small = is_fixed(*(axis.size for axis in axes)) and cells(axes) <= MAX_TAPS
    if target.has_fast_gather and (extension.axes or not is_small or any(a.padded for a in axes)):
        return _gathered(tangent, winner, plan)  # A padded copy would cost more.
    if is_small:
        # JAX 0.10 would first copy 16-bit floats as float32.
        bits = tangent.view(np.uint16) if tangent.itemsize == 2 else tangent
        picked = slices.fold(_AtWinner(winner), extension.extend(bits), axes, target)
        return picked.view(tangent.dtype)
    if not plan.sliding and any(axis.count != 1 for axis in axes):
        return _gathered(tangent, winner, plan)  # Adaptive bins need not shard by halos.
    # A gather cannot exchange halos, but the gradient's passes of slices can, run backwards.
    # A CPU's own form works on bits, which JAX cannot transpose.
    back = functools.partial(to_winners, winner=winner, plan=plan, target=ANY_DEVICE)
    like = jnp.zeros_like(tangent, shape=winner.shape)
    return jax.linear_transpose(back, like)(tangent)[0]


def _gathered(tangent: Array, winner: Array, plan: Plan) -> Array:
    """Gather by a coordinate for each axis, since a flat index might not fit 32 bits."""
    index = jnp.stack(coordinates(winner, plan, plan.dims), -1)
    others = tuple(dim for dim in range(winner.ndim) if dim not in plan.dims)
    numbers = lax.GatherDimensionNumbers((), plan.dims, plan.dims, others, others)
    tangent = not_empty(tangent, plan.dims)
    found = lax.gather(tangent, index, numbers, (1,) * tangent.ndim, mode="clip")
    return filled(found, ~has_winner(winner), 0)


@dataclass(frozen=True, eq=False)
class _AtWinner(Sum):
    """For one pass over whole windows: only the tap whose number is the `winner` counts."""

    winner: Array

    def through_tap(self, state: Array, first: Array | int, span: int) -> Array:
        return filled(state, self.winner != jnp.asarray(first).astype(self.winner.dtype), 0)
