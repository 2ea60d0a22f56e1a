"""A border as cells beside the input, for the axes whose passes cannot follow it by tables."""

import functools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.axes import Windows, unpooled_shape
from poolnn._geometry.borders import Border
from poolnn._geometry.plan import Plan
from poolnn._geometry.sizes import is_fixed
from poolnn._geometry.tables import along, library
from poolnn._xla.empty_axes import not_empty
from poolnn._xla.fences import fence
from poolnn._xla.precise_sums import may_drift, sum_by_index
from poolnn._xla.targets import Target


@dataclass(frozen=True)
class Extension:
    """The axes whose border is joined to the input."""

    axes: tuple[Windows, ...]

    @classmethod
    def of_all(cls, plan: Plan) -> "Extension":
        return cls(tuple(axis for axis in plan.axes if isinstance(axis, Windows) and axis.border))

    def plan(self, plan: Plan) -> Plan:
        """The same windows on the extended input. No cell's number in its window changes."""
        extended = {axis.dim: axis.extended() for axis in self.axes}
        return replace(plan, axes=tuple(extended.get(axis.dim, axis) for axis in plan.axes))

    def extend(self, x: Array) -> Array:
        return functools.reduce(_extend, self.axes, x)

    def retract(self, gradient: Array, target: Target) -> Array:
        """Add the gradient of each copy to that of its cell."""
        if not self.axes:
            return gradient
        retract = functools.partial(_retract, target=target)
        return functools.reduce(retract, reversed(self.axes), fence(gradient, target))


def _retract(gradient: Array, axis: Windows, target: Target) -> Array:
    dim, size = axis.dim, axis.size
    if _has_many_copies(axis, gradient.dtype, target):
        position = along(jnp, dim, gradient.shape[dim], gradient.ndim) - axis.before
        return sum_by_index(gradient, axis.source(position).astype(jnp.int32), size, dim, target)
    like = jnp.zeros_like(gradient, shape=unpooled_shape(gradient.shape, (axis,)))
    return jax.linear_transpose(lambda x: _extend(x, axis), like)(gradient)[0]


def _has_many_copies(axis: Windows, dtype: np.dtype, target: Target) -> bool:
    """Whether JAX's transpose might add up the copies of one cell in too long a chain."""
    if not is_fixed(axis.size):  # The axis may turn out to be far shorter than its border.
        return may_drift(axis.extent, dtype, target)
    border = axis.before + axis.after
    # An edge's copies meet in a `reduce`, which XLA's own compilers add up as a tree.
    is_chain = axis.border is Border.EDGE and target.platform == "other"
    return (is_chain or border > axis.size) and may_drift(border, dtype, target)


def _extend(x: Array, axis: Windows) -> Array:
    dim, size, before, after = axis.dim, axis.size, axis.before, axis.after

    def copies(start: int, stop: int) -> Array:
        cells = axis.source(along(library(stop - start), 0, stop - start, 1) + start)
        return jnp.take(x, cells.astype(jnp.int32), axis=dim, mode="clip")

    def side(at_end: bool, length: int) -> Array:
        """What lies before the input or after it. Slices, unlike a gather, exchange halos."""
        if axis.border is Border.EDGE:
            edge = lax.slice_in_dim(x, (size - 1) * at_end, (size - 1) * at_end + 1, axis=dim)
            return jnp.broadcast_to(edge, (*x.shape[:dim], length, *x.shape[dim + 1 :]))
        if length >= size:
            return copies(size, size + length) if at_end else copies(-length, 0)
        skipped, wraps = int(axis.border is Border.REFLECT), axis.border is Border.WRAP
        start = skipped if at_end == wraps else size - skipped - length
        cells = lax.slice_in_dim(x, start, start + length, axis=dim)
        return cells if wraps or length == 1 else lax.rev(cells, [dim])

    if not is_fixed(size):
        x = not_empty(x, [dim])
        axis = replace(axis, size=x.shape[dim])
        return copies(-before, size + after)
    parts = [side(False, before) if before else None, x, side(True, after) if after else None]
    return lax.concatenate(jax.tree.leaves(parts), dim)
