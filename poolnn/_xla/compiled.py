"""Compile an op once for each shape and plan, and let it run on any mesh."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import jax
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from poolnn._geometry.plan import IndexMode, Plan
from poolnn._geometry.sizes import may_be_empty
from poolnn._xla.empty_axes import not_empty, with_other_axes_not_empty
from poolnn._xla.indexing import flattened
from poolnn._xla.masks import or_all
from poolnn._xla.miscompiles import suits_shard_map
from poolnn._xla.portable import jit, jit_by_name, portable_form, unchanged

Op = TypeVar("Op", bound=Callable[..., object])


def compiled(op: Op) -> Op:
    """Jit `op(x, *arrays, plan=..., **options)` under the name `plan.name`.

    Its keyword-only parameters are static. An array that a call leaves out is None.
    """

    @functools.wraps(op)
    def run(x: Array, *arrays: Array | None, plan: Plan, **options: object) -> object:
        whole = functools.partial(_on_one_axis, op) if plan.flat else op
        body = with_other_axes_not_empty(functools.partial(whole, plan=plan, **options), plan.dims)
        shardings = [jax.typeof(array).sharding for array in jax.tree.leaves((x, arrays))]
        sharding = next((each for each in shardings if each.mesh.explicit_axes), None)
        if sharding is None:
            result = body(x, *arrays)
        else:
            # No lowering moves data across batch or channel axes, so XLA can be left to shard it.
            spec = (None if dim in plan.dims else axes for dim, axes in enumerate(sharding.spec))
            out = NamedSharding(sharding.mesh, PartitionSpec(*spec))
            modes = (mode for mode in options.values() if isinstance(mode, IndexMode))
            joined = {*plan.dims, *(dim for mode in modes for dim in plan.flat_dims(mode, x.ndim))}
            with jax.sharding.use_abstract_mesh(sharding.mesh):
                if suits_shard_map((x, arrays), *(axis.count for axis in plan.axes)):
                    body = _on_each_shard(body, (x, *arrays), sharding, joined)
                explicit, body = sharding.mesh.explicit_axes, jit(body)
                result = jax.sharding.auto_axes(body, axes=explicit, out_sharding=out)(x, *arrays)
        return jax.tree.map(lambda a: a.squeeze(plan.dropped), result) if plan.dropped else result

    spec = inspect.getfullargspec(op)
    named = jit_by_name(run, spec.kwonlyargs)

    def call(*arrays: Any, plan: Plan, **options: Any) -> object:
        by_name = [options.pop(name, None) for name in spec.args[len(arrays) :]]
        return named(plan.name)(*arrays, *by_name, plan=plan, **options)

    return cast(Op, call)


@portable_form(unchanged)
def _on_each_shard(
    body: Callable[..., object], arrays: tuple[Any, ...], sharding: NamedSharding, joined: set[int]
) -> Callable[..., object]:
    """`body` in a `shard_map`, where it takes the faster form for one device.

    That needs the `joined` axes unsharded: those that are pooled, or that a flat index runs over.
    """
    split = {dim for dim, axes in enumerate(sharding.spec) if axes}
    if not (split and sharding.mesh.are_all_axes_explicit) or split & joined:
        return body

    def spec(array: Array) -> PartitionSpec:  # An axis of size 1 broadcasts.
        pairs = zip(array.shape, sharding.spec, strict=False)
        return PartitionSpec(*(None if size == 1 else axes for size, axes in pairs))

    specs = jax.tree.map(spec, arrays)
    return jax.shard_map(body, in_specs=specs, out_specs=PartitionSpec(*sharding.spec))


def _on_one_axis(
    op: Callable[..., object],
    x: Array,
    mask: Array | None,
    *more: Any,
    plan: Plan,
    **options: object,
) -> object:
    """`op` with the pooled axes merged into the first. The others come back with size 1."""
    # JAX cannot merge a symbolic axis that may be empty, so an empty one gets a masked cell.
    dims = [dim for dim in plan.dims if may_be_empty(x.shape[dim])]
    arrays = x, or_all(mask, x, plan) if dims else mask, *more
    x, *others = jax.tree.map(lambda array: flattened(not_empty(array, dims), plan.dims), arrays)
    axis = replace(plan.axes[0], size=x.shape[plan.dims[0]])
    result = op(x, *others, plan=replace(plan, axes=(axis,), channel=None, flat=False), **options)
    return jax.tree.map(lambda array: lax.expand_dims(array, plan.dims[1:]), result)
