"""Compile an op once for each shape and plan, and let it run on any mesh."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from poolnn._geometry.plan import Plan
from poolnn._lowering.empty_axes import with_other_axes_not_empty
from poolnn._lowering.portability import jit, jit_by_name

Op = TypeVar("Op", bound=Callable[..., object])


def compiled(op: Op) -> Op:
    """Jit `op(x, *arrays, plan=..., **options)`, whose keywords are all static, as `plan.name`."""

    @functools.wraps(op)
    def run(x: Array, *arrays: Array | None, plan: Plan, **options: object) -> object:
        body = with_other_axes_not_empty(functools.partial(op, plan=plan, **options), plan.dims)
        shardings = [jax.typeof(array).sharding for array in jax.tree.leaves((x, arrays))]
        sharding = next((each for each in shardings if each.mesh.explicit_axes), None)
        if sharding is None:
            result = body(x, *arrays)
        else:
            # No lowering moves data across batch or channel axes, so XLA can be left to shard it.
            spec = (None if dim in plan.dims else axes for dim, axes in enumerate(sharding.spec))
            out = NamedSharding(sharding.mesh, PartitionSpec(*spec))
            with jax.sharding.use_abstract_mesh(sharding.mesh):
                explicit, body = sharding.mesh.explicit_axes, jit(body)
                result = jax.sharding.auto_axes(body, axes=explicit, out_sharding=out)(x, *arrays)
        return result if plan.keepdims else jax.tree.map(lambda a: a.squeeze(plan.dims), result)

    named = jit_by_name(run, inspect.getfullargspec(op).kwonlyargs)

    def call(*arrays: Any, plan: Plan, **options: Any) -> object:
        return named(plan.name)(*arrays, plan=plan, **options)

    return cast(Op, call)
