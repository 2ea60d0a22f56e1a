"""Bound the memory of windows that are far larger than the input and the output.

A search holds a whole window for each plane, which is one channel of one example. With a wide
border, that would be many times the data, so a loop then takes a few planes at a time.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import ceil_div, is_fixed
from poolnn._windows import slices
from poolnn._windows.reductions import Sum

Result = TypeVar("Result")

MOST_HELD = 4  # times the size of the input and output, before the planes are taken in turns


def in_turns(
    search: Callable[..., Result], held: int, plan: Plan, x: Array, *more: Array | None
) -> Result:
    """`search(x, *more)`, which holds so many values for each plane."""
    shape, rank = x.shape, len(plan.axes)
    others = [dim for dim in range(len(shape)) if dim not in plan.dims]
    data = math.prod(a.size for a in plan.axes) + math.prod(a.count for a in plan.axes)
    if not (others and is_fixed(data) and held > MOST_HELD * data):
        return search(x, *more)
    sizes, front = [shape[dim] for dim in others], range(len(others))
    planes = math.prod(sizes)
    length = planes * data // held + 1  # planes in a turn
    turns = ceil_div(planes, length) if is_fixed(planes) else held // data + 1

    def split(array: Array) -> Array:
        """Turns come first. Within one, the planes lie along the last axis that is not pooled."""
        array = jnp.moveaxis(array, others, front)
        pooled = array.shape[-rank:]
        array = jnp.broadcast_to(array, (*sizes, *pooled)).reshape(planes, *pooled)
        array = slices.resize(Sum(), array, (turns * length, *pooled))
        return array.reshape(turns, *[1] * (len(others) - 1), length, *pooled)

    def turn(parts: tuple[Array | None, ...]) -> Result:
        results = search(*jax.tree.map(lambda part: jnp.moveaxis(part, front, others), parts))
        return jax.tree.map(lambda result: jnp.moveaxis(result, others, front), results)

    def joined(array: Array) -> Array:
        pooled = array.shape[-rank:]
        array = slices.resize(Sum(), array.reshape(turns * length, *pooled), (planes, *pooled))
        return jnp.moveaxis(array.reshape(*sizes, *pooled), front, others)

    result: Result = jax.tree.map(joined, lax.map(turn, jax.tree.map(split, (x, *more))))
    return result
