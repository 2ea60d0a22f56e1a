"""What `deferred.py` is to windows, for work on a table `(*batch, rows, channels)` and its bins.

JAX can transpose no loop whose length is traced, so a linear function names its own transpose.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from poolnn._geometry.sizes import is_fixed
from poolnn._lowering import targets
from poolnn._lowering.deferred import is_whole, vary_together
from poolnn._lowering.portability import is_portable, not_portable
from poolnn._lowering.targets import Target


@dataclass(frozen=True)
class OnBins:
    """A function of a table and `bins`, which gives a row for each bin.

    `bins` is a tree of arrays `(*batch, bins, ...)`. The first has the first row of each one's map.

    Attributes:
        body: `body(table, bins, target=, **options)`, which is called when lowering.
        transpose: The same with `cells=`, the table's length, if `body` is linear.
        loops: Whether the bins decide how long a loop runs.
        finds: Whether there is a second result, of indices.
    """

    body: Callable[..., Any]
    transpose: Callable[..., Array] | None = None
    options: tuple[tuple[str, Any], ...] = ()
    loops: bool = False
    finds: bool = False

    def __call__(self, table: Array, bins: Any) -> Any:
        leaves, tree = jax.tree.flatten(bins)
        work = _Work(self, tree, table.shape[-2])
        if is_portable():
            results = work.results(targets.PORTABLE, table, *leaves)
        else:
            results = _primitive.bind(*vary_together(table, *leaves), work=work)
        return tuple(results) if self.finds else results[0]


@dataclass(frozen=True)
class _Work:
    function: OnBins
    tree: Any
    cells: Any
    transposed: bool = False
    x64: bool = field(default_factory=lambda: jax.enable_x64.value)

    def __str__(self) -> str:
        return self.function.body.__name__ + " transposed" * self.transposed

    def shape(self, table: Any, first_row: Any) -> tuple[Any, ...]:
        rows = self.cells if self.transposed else first_row.shape[-1]
        return (*table.shape[:-2], rows, table.shape[-1])

    def run(self, target: Target, *arrays: Array) -> list[Array]:
        with jax.enable_x64(self.x64), not_portable():
            return self.results(target, *arrays)

    def results(
        self, target: Target, table: Array, first_row: Array, *others: Array
    ) -> list[Array]:
        batch, shape = first_row.shape[:-1], self.shape(table, first_row)
        if 0 in (*shape, *table.shape):
            zeros = lax.full_like(table, 0, shape=shape)
            return [zeros, *[lax.full_like(zeros, -1, np.int32)] * self.function.finds]
        if batch and target.gathers_rows:  # As one image, all share one list of pieces.
            images = math.prod(batch)
            offsets = np.arange(images, dtype=np.int32).reshape(*batch, 1) * np.int32(self.cells)
            merged = (
                lax.collapse(a, 0, len(batch) + 1) for a in (table, first_row + offsets, *others)
            )
            results = replace(self, cells=images * self.cells).results(target, *merged)
            return [result.reshape(shape) for result in results]
        body: Any = self.function.transpose if self.transposed else self.function.body
        options = dict(self.function.options) | ({"cells": self.cells} if self.transposed else {})
        bins = jax.tree.unflatten(self.tree, [first_row, *others])
        return jax.tree.leaves(body(table, bins, target=target, **options))


_primitive = Primitive("poolnn_boxes")
_primitive.multiple_results = True


@_primitive.def_impl
def _run_eagerly(*arrays: Array, work: _Work) -> Sequence[Array]:
    return work.run(targets.ACCELERATOR, *map(jnp.asarray, arrays))


@_primitive.def_abstract_eval
def _results(table: Any, first_row: Any, *others: Any, work: _Work) -> list[Any]:
    result = table.update(shape=work.shape(table, first_row), weak_type=False)
    return [result, *[result.update(dtype=np.dtype(np.int32))] * work.function.finds]


def _batch(axis: Any, arrays: Sequence[Array], dims: Sequence[int | None], *, work: _Work) -> Any:
    def in_front(index: int) -> Array:
        return batching.bdim_at_front(
            arrays[index], dims[index], axis.size, axis.explicit_mesh_axis
        )

    if all(dim is None for dim in dims):
        results, dim = _primitive.bind(*arrays, work=work), None
    elif dims[0] is None and not work.transposed:  # More boxes, and not a copy of the map for each.
        table, dim = arrays[0], arrays[0].ndim - 2
        bins = [jnp.moveaxis(in_front(index), 0, dim) for index in range(1, len(arrays))]
        results = _primitive.bind(table, *(lax.collapse(a, dim, dim + 2) for a in bins), work=work)
        results = [result.reshape(*bins[0].shape, table.shape[-1]) for result in results]
    else:
        results, dim = _primitive.bind(*map(in_front, range(len(arrays))), work=work), 0
    return results, [dim] * len(results)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, work: _Work) -> Any:
    tangent = ad.instantiate_zeros(tangents[0])
    return _primitive.bind(*primals, work=work), _primitive.bind(tangent, *primals[1:], work=work)


def _transpose(cotangents: Sequence[Any], table: Any, *bins: Array, work: _Work) -> list[Any]:
    work = replace(work, transposed=not work.transposed)
    (result,) = _primitive.bind(ad.instantiate_zeros(cotangents[0]), *bins, work=work)
    return [result, *[None] * len(bins)]


def _by_image(context: Any, work: _Work) -> Callable[..., Any] | None:
    """`work` for each device's own images, on a mesh that looks like that of data parallelism.

    Otherwise XLA has the devices agree on each loop's length. Which axis of an array an automatic
    mesh axis splits is not known yet.
    """
    mesh, batch = context.avals_in[0].sharding.mesh, context.avals_in[1].shape[:-1]
    devices = context.module_context.axis_context
    is_unnamed = mesh.empty and jax.sharding.get_abstract_mesh().empty  # as with `in_shardings`
    if is_unnamed and isinstance(devices, mlir.ShardingContext):
        mesh = AbstractMesh((devices.num_devices,), ("images",), (AxisType.Auto,))
    names = [name for name, size in mesh.shape.items() if size > 1]
    if not (work.function.loops and batch and len(names) == 1 and mesh.are_all_axes_auto):
        return None
    if not is_fixed(batch[0]) or batch[0] % mesh.size:
        return None
    spec, bind = PartitionSpec(*names), functools.partial(_primitive.bind, work=work)
    return jax.shard_map(bind, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)


def _lower(platform: str | None, context: Any, *operands: Any, work: _Work) -> Any:
    target = targets.choose(platform, is_whole(context))
    run = _by_image(context, work) or functools.partial(work.run, target)
    return mlir.lower_fun(run)(context, *operands)


batching.fancy_primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
for _platform in (None, "cpu", "gpu", "tpu"):
    mlir.register_lowering(_primitive, functools.partial(_lower, _platform), _platform)
