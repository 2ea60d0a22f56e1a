"""Poolings with checked options, ready for their data. Functions and layers both build these."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from poolnn import _ops
from poolnn._geometry.arguments import per_axis
from poolnn._geometry.layout import Layout
from poolnn._geometry.plan import Plan, Slide
from poolnn._geometry.regions import Regions
from poolnn._geometry.window import Window
from poolnn._operands import as_array, as_integers, as_mask, index_dtype

Result = TypeVar("Result")


class MaxWithIndices(NamedTuple):
    """The maxima of a pooling, and where in the input each one lies.

    >>> result = poolnn.max_pool_with_argmax(jnp.array([[[1], [3], [4], [2]]]), 2)
    >>> result.values.ravel().tolist(), result.indices.ravel().tolist()
    ([3, 4], [1, 2])
    """

    values: Array
    indices: Array


jax.export.register_namedtuple_serialization(
    MaxWithIndices, serialized_name="poolnn.MaxWithIndices"
)


@dataclass(frozen=True)
class Pooling(Generic[Result]):
    regions: Regions
    op: Callable[..., Result]
    takes_complex: bool = False

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Result:
        check = self.regions.layout.check
        x = as_array(check, "x", x)
        if jnp.iscomplexobj(x) and not self.takes_complex:
            raise check.bad_type("x", "have a real dtype", x.dtype)
        plan = self.regions.plan(x.shape)
        return self.op(x, as_mask(check, mask, x.shape, plan), plan=plan)


def maximum(regions: Regions) -> Pooling[Array]:
    return Pooling(regions, _ops.extremum)


def minimum(regions: Regions) -> Pooling[Array]:
    return Pooling(regions, functools.partial(_ops.extremum, largest=False))


def total(regions: Regions) -> Pooling[Array]:
    return Pooling(regions, _ops.total, takes_complex=True)


def average(
    regions: Regions, count_include_pad: object = False, divisor: object = None
) -> Pooling[Array]:
    check = regions.layout.check
    op = functools.partial(
        _ops.average,
        include_padding=check.flag("count_include_pad", count_include_pad),
        divisor=None if divisor is None else check.positive("divisor", divisor, finite=True),
    )
    return Pooling(regions, op, takes_complex=True)


def norm(regions: Regions, p: object) -> Pooling[Array]:
    p = regions.layout.check.positive("p", p, finite=False)
    return Pooling(regions, functools.partial(_ops.norm, p=p))


def argmax(regions: Regions, index_mode: object) -> Pooling[MaxWithIndices]:
    check = regions.layout.check
    modes = ("plane", "sample", "window") if isinstance(regions, Window) else ("plane", "sample")
    mode = check.choice("index_mode", index_mode, modes)

    def op(x: Array, mask: Array | None, plan: Plan) -> MaxWithIndices:
        # `MAX_CELLS` keeps a window's indices within int32.
        flat = [] if mode == "window" else [x.shape[dim] for dim in plan.flat_dims(mode)]
        dtype = index_dtype(check, f"a {mode} of x", flat)
        return MaxWithIndices(*_ops.argmax(x, mask, plan=plan, mode=mode, dtype=dtype))

    return Pooling(regions, op)


@dataclass(frozen=True)
class Unpooling:
    layout: Layout
    mode: str
    add: bool = False

    def __call__(self, values: ArrayLike, indices: ArrayLike, output_size: object) -> Array:
        check = self.layout.check
        values, indices = as_array(check, "values", values), as_integers(check, "indices", indices)
        if indices.shape != values.shape:
            rule = f"be that of values, {values.shape}"
            raise check.bad_value("the shape of indices", rule, indices.shape)
        if self.add and values.dtype == jnp.bool:
            raise check.bad_type("values", "be numbers with duplicates='add'", values.dtype)
        size = check.size("output_size", output_size, limit=math.inf)
        dims, channel = self.layout.with_sizes(output_size=size).locate(values.shape, "values")
        sizes = dict(zip(dims, per_axis(size, len(dims)), strict=True))
        plan = Plan(tuple(Slide.tiling(d, n, values.shape[d]) for d, n in sizes.items()), channel)
        flat = [sizes.get(dim, values.shape[dim]) for dim in plan.flat_dims(self.mode)]
        index_dtype(check, "output_size", flat)
        return _ops.restore(values, indices, plan=plan, mode=self.mode, add=self.add)


def unpooling(layout: Layout, index_mode: object, duplicates: object) -> Unpooling:
    mode = layout.check.choice("index_mode", index_mode, ("plane", "sample"))
    duplicates = layout.check.choice("duplicates", duplicates, ("overwrite", "add"))
    return Unpooling(layout, mode, add=duplicates == "add")


def output_lengths(window: Window, lengths: ArrayLike) -> Array:
    (axis,) = window.per_axis(1)
    lengths = as_integers(window.layout.check, "lengths", lengths)
    signed = lengths.astype(jnp.int64 if lengths.dtype.itemsize == 8 else jnp.int32)
    return jnp.maximum(axis.count(signed, jnp.minimum), 0)
