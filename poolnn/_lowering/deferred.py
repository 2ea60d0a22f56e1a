"""Functions that stay one equation until the program is lowered.

Only then is it known which platform and how many devices it is for. Tracing, `vmap` and
differentiation meanwhile handle that one equation, and not every tap of every platform's form.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from poolnn._geometry.axes import pooled_shape, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._lowering import targets
from poolnn._lowering.portability import is_portable, not_portable
from poolnn._lowering.steps import Direction
from poolnn._lowering.targets import Target

Body: TypeAlias = Callable[..., Any]


def deferred(
    direction: Direction,
    *,
    linear: bool = False,
    transpose: Body | None = None,
    finds: Callable[[Plan], Any] | None = None,
) -> Callable[[Body], Body]:
    """Call `body(x, *arrays, plan=, target=, **options)` when lowering, which fills in `target`.

    Args:
        direction: Whether the result has the pooled shape or the unpooled one. Its dtype is `x`'s.
        linear: Whether the result is linear in `x`, so that it can be transposed.
        transpose: The body of that transpose. With None, JAX derives it, which turns a gather into
            a scatter, and leaves the order of a long sum to XLA.
        finds: The dtype of a second result, which holds indices in the pooled shape.
    """

    def decorate(body: Body) -> Body:
        @functools.wraps(body)
        def call(*operands: Array | None, plan: Plan, **options: Any) -> Any:
            given = [array for array in operands if array is not None]
            if is_portable():
                return body(*given, plan=plan, target=targets.PORTABLE, **options)
            if plan.native and direction is Direction.FOLD:  # It is the same on every platform.
                return body(*given, plan=plan, target=targets.SHARDED_TPU, **options)
            found = finds and np.dtype(finds(plan))
            work = _Work(body, plan, tuple(options.items()), direction, linear, transpose, found)
            results = _primitive.bind(*vary_together(*given), work=work)
            return tuple(results) if finds else results[0]

        return call

    return decorate


def deferred_pair(fold: Body, spread: Body) -> tuple[Body, Body]:
    """Defer two linear bodies, each of which is the other's transpose."""
    return (
        deferred(Direction.FOLD, linear=True, transpose=spread)(fold),
        deferred(Direction.SPREAD, linear=True, transpose=fold)(spread),
    )


def vary_together(*arrays: Array) -> list[Array]:
    """In `shard_map`, let each array vary over every mesh axis that any of them does."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    missing = (tuple(frozenset().union(*varying) - own) for own in varying)
    return [lax.pcast(a, axes, to="varying") for a, axes in zip(arrays, missing, strict=True)]


@dataclass(frozen=True)
class _Work:
    """A call of a body but for its arrays and target, or the transpose of one."""

    body: Body
    plan: Plan
    options: tuple[tuple[str, Any], ...]
    direction: Direction
    linear: bool
    transpose: Body | None
    found_dtype: Any
    transposed: bool = False
    # A program may be lowered after the `enable_x64` block that traced it has ended.
    x64: bool = field(default_factory=lambda: jax.enable_x64.value)

    def __str__(self) -> str:
        name = self.body.__name__.strip("_") + " transposed" * self.transposed
        return f"{name}({', '.join(map(str, self.plan.axes))})"

    def shape(self, operand: Any) -> tuple[int, ...]:
        pools = (self.direction is Direction.FOLD) != self.transposed
        return (pooled_shape if pools else unpooled_shape)(operand.shape, self.plan.axes)

    def run(self, target: Target, x: Array, *others: Array) -> Sequence[Array]:
        def results(body: Body, x: Array, target: Target = target) -> list[Array]:
            options = dict(self.options)
            return jax.tree.leaves(body(x, *others, plan=self.plan, target=target, **options))

        with jax.enable_x64(self.x64), not_portable():
            if not self.transposed:
                return results(self.body, x)
            if self.transpose:
                return results(self.transpose, x)
            like = jnp.zeros_like(x, shape=self.shape(x))
            single = replace(target, doubles=False)  # See `in_double`.
            return jax.linear_transpose(lambda x: results(self.body, x, single)[0], like)(x)


_primitive = Primitive("poolnn")
_primitive.multiple_results = True


@_primitive.def_impl
def _run_eagerly(*arrays: Array, work: _Work) -> Sequence[Array]:
    target = targets.choose(None, False, work.plan.native)
    return work.run(target, *map(jnp.asarray, arrays))


@_primitive.def_abstract_eval
def _results(x: Any, *others: Any, work: _Work) -> list[Any]:
    result = x.update(shape=work.shape(x), weak_type=False)
    if work.found_dtype is None or work.transposed:
        return [result]
    shape = pooled_shape(x.shape, work.plan.axes)
    return [result, result.update(shape=shape, dtype=work.found_dtype)]


def _batch(axis: Any, arrays: Sequence[Array], dims: Sequence[int | None], *, work: _Work) -> Any:
    if all(dim is None for dim in dims):
        results = _primitive.bind(*arrays, work=work)
        return results, [None] * len(results)
    in_front = (
        batching.bdim_at_front(array, dim, axis.size, axis.explicit_mesh_axis)
        for array, dim in zip(arrays, dims, strict=True)
    )
    results = _primitive.bind(*in_front, work=replace(work, plan=work.plan.batched()))
    return results, [0] * len(results)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, work: _Work) -> Any:
    moving = {
        index: tangent
        for index, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero) and tangent.dtype != jax.float0
    }
    if work.linear and list(moving) == [0]:
        results = _primitive.bind(*primals, work=work)
        tangent = _primitive.bind(moving[0], *primals[1:], work=work)[0]
        return results, [tangent, *(ad.Zero(jax.typeof(r).to_tangent_aval()) for r in results[1:])]

    # Only higher derivatives come here. They differentiate the form that runs anywhere.
    def run(moved: dict[int, Array]) -> Sequence[Array]:
        anywhere = replace(targets.ACCELERATOR, doubles=False)
        return work.run(anywhere, *(dict(enumerate(primals)) | moved).values())

    return jax.jvp(run, ({index: primals[index] for index in moving},), (moving,))


def _transpose(cotangents: Sequence[Any], x: Any, *others: Array, work: _Work) -> list[Any]:
    if not work.linear or any(map(ad.is_undefined_primal, others)):
        raise NotImplementedError(f"poolnn cannot transpose {work}, which is not linear.")
    cotangent = ad.instantiate_zeros(cotangents[0])
    work = replace(work, transposed=not work.transposed)
    return [_primitive.bind(cotangent, *others, work=work)[0], *[None] * len(others)]


def is_whole(context: Any) -> bool:
    """Whether each array lies on one device, and int32 can index it flat."""
    module = context.module_context
    if module.lowering_parameters.for_export:  # Whoever calls the export may shard it.
        return False
    devices = module.axis_context
    if isinstance(devices, mlir.SPMDAxisContext):
        alone = devices.manual_axes == set(devices.mesh.axis_names)
    else:
        alone = isinstance(devices, mlir.ShardingContext) and devices.num_devices == 1
    return alone and all(0 < a.size < 2**30 for a in (*context.avals_in, *context.avals_out))


def _lower(platform: str | None, context: Any, *operands: Any, work: _Work) -> Any:
    # A gather transposes into a scatter, whose sums a GPU adds in no fixed order.
    whole = is_whole(context) and not (work.transposed and platform == "gpu")
    target = targets.choose(platform, whole, work.plan.native)
    return mlir.lower_fun(functools.partial(work.run, target))(context, *operands)


batching.fancy_primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
for _platform in (None, "cpu", "gpu", "tpu"):
    mlir.register_lowering(_primitive, functools.partial(_lower, _platform), _platform)
