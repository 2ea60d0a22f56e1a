"""The one file that knows JAX's interfaces for primitives and for lowering.

They change more often than the rest of JAX. Other files see them through `Equation`, whose rules
are plain functions of arrays.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Arrays: TypeAlias = Sequence[Array]
MaybeArrays: TypeAlias = Sequence[Array | None]
Dims: TypeAlias = Sequence[int | None]


class Placement(NamedTuple):
    """Where an equation will run, which is known only once its program is lowered.

    Attributes:
        platform: "cpu", "gpu" or "tpu", or None for any other.
        whole: Whether each array lies on one device, and int32 can index it flat.
        devices: How many devices XLA partitions the program over, unless a `shard_map` does.
    """

    platform: str | None
    whole: bool
    devices: int | None = None


class Mapped(NamedTuple):
    """An equation's arrays under `vmap`, and the mapped axis of each, or None."""

    arrays: Arrays
    dims: Dims
    axis: Any

    def in_front(self, index: int) -> Array:
        """One of the arrays with the mapped axis first, broadcast along it if need be."""
        size, mesh_axis = self.axis.size, self.axis.explicit_mesh_axis
        return batching.bdim_at_front(self.arrays[index], self.dims[index], size, mesh_axis)

    def all_in_front(self) -> Arrays:
        return [self.in_front(index) for index in range(len(self.arrays))]


class Equation:
    """One step of a traced program, with its own rules for each transformation. It is hashable."""

    def bind(self, *arrays: Array) -> Arrays:
        """Add this step to the program that is being traced, or else run it."""
        return _primitive.bind(*arrays, work=self)

    def result_types(self, *arrays: ShapedArray) -> Sequence[ShapedArray]:
        raise NotImplementedError

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        """Compute the results from JAX's own operations."""
        raise NotImplementedError

    def batch(self, mapped: Mapped) -> tuple[Arrays, int | None]:
        """The results under a `vmap` that maps at least one array, and their mapped axis."""
        raise NotImplementedError

    def jvp(self, primals: Arrays, tangents: MaybeArrays) -> tuple[Arrays, MaybeArrays]:
        """The results and their tangents. None stands for a tangent of zeros."""
        raise NotImplementedError

    def transpose(self, cotangent: Array, others: MaybeArrays) -> Array | None:
        """The first array's cotangent, or None for zeros. An unknown array is None too."""
        raise NotImplementedError


class Identity(Equation):
    """Returns its first array, and vanishes when it is lowered. A subclass changes some rule."""

    def result_types(self, *arrays: ShapedArray) -> Sequence[ShapedArray]:
        return arrays[:1]

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        return arrays[:1]

    def jvp(self, primals: Arrays, tangents: MaybeArrays) -> tuple[Arrays, MaybeArrays]:
        return self.bind(*primals), tangents


def _run_eagerly(*arrays: Array, work: Equation) -> Arrays:
    return work.run(Placement(None, whole=False), *map(jax.numpy.asarray, arrays))


def _batch(axis: Any, arrays: Arrays, dims: Dims, *, work: Equation) -> tuple[Arrays, Dims]:
    mapped = Mapped(arrays, dims, axis)
    is_mapped = any(dim is not None for dim in dims)
    results, dim = work.batch(mapped) if is_mapped else (work.bind(*arrays), None)
    return results, [dim] * len(results)


def _jvp(primals: Arrays, tangents: Arrays, *, work: Equation) -> tuple[Arrays, list[object]]:
    given = [None if isinstance(t, ad.Zero) or t.dtype == jax.float0 else t for t in tangents]
    results, found = work.jvp(primals, given)
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [zero if t is None else t for t, zero in zip(found, zeros, strict=True)]


def _transpose(cotangents: Arrays, _: object, *others: Array, work: Equation) -> MaybeArrays:
    if isinstance(cotangents[0], ad.Zero):
        return [None] * (1 + len(others))
    known = [None if ad.is_undefined_primal(array) else array for array in others]
    return [work.transpose(cotangents[0], known), *[None] * len(others)]


def _placement(platform: str | None, context: Any) -> Placement:
    module = context.module_context
    axes = module.axis_context
    devices = axes.num_devices if isinstance(axes, mlir.ShardingContext) else None
    is_manual = isinstance(axes, mlir.SPMDAxisContext) and axes.manual_axes == {*axes.mesh.shape}
    # Whoever calls an export may shard it.
    alone = (devices == 1 or is_manual) and not module.lowering_parameters.for_export
    whole = alone and all(0 < a.size < 2**30 for a in (*context.avals_in, *context.avals_out))
    return Placement(platform, whole, devices)


def _lower(platform: str | None, context: Any, *operands: object, work: Equation) -> Any:
    run = functools.partial(work.run, _placement(platform, context))
    return mlir.lower_fun(run)(context, *operands)


_primitive = Primitive("poolnn")
_primitive.multiple_results = True
_primitive.def_impl(_run_eagerly)
_primitive.def_abstract_eval(lambda *arrays, work: work.result_types(*arrays))
batching.fancy_primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
for _platform in (None, "cpu", "gpu", "tpu"):
    mlir.register_lowering(_primitive, functools.partial(_lower, _platform), _platform)


def opaque(name: str) -> Callable[..., Array]:
    """A function `(x, *others, shape=, **options)` that can only be traced, for a converter."""
    primitive = Primitive(name)
    primitive.def_abstract_eval(lambda x, *others, shape, **options: x.update(shape=shape))
    return primitive.bind


def not_inlined(function: Callable[[Array], Array], x: Array) -> Array:
    """`function(x)` as a call that XLA fuses with nothing around it."""
    with set_xla_metadata(inlineable="false"):
        result: Array = jax.jit(function)(x)
    return result


def select_and_scatter(
    x: Array, sent: Array, keeps_first: Callable[[Array, Array], Array], **window: object
) -> Array:
    """XLA's operation of that name. JAX has a function for it only with a bare comparison."""
    scalar = np.zeros((), x.dtype)
    select, add = (jax.make_jaxpr(rule)(scalar, scalar) for rule in (keeps_first, lax.add))
    result: Array = lax.select_and_scatter_p.bind(
        x,
        sent,
        lax.full_like(x, 0, shape=()),
        select_jaxpr=select.jaxpr,
        select_consts=tuple(select.consts),
        scatter_jaxpr=add.jaxpr,
        scatter_consts=tuple(add.consts),
        **window,
    )
    return result
