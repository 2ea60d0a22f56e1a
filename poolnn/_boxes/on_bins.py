"""Deferred work on a table `(*batch, rows, channels)` and its bins, in place of a plan.

`bins` is a tree of arrays `(*batch, bins, ...)`. The first has the first row of each one's map.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import AbstractMesh, AxisType, PartitionSpec
from jax.tree_util import PyTreeDef

from poolnn._geometry.sizes import is_fixed
from poolnn._lowering.jax_compat import Arrays, Mapped, Placement
from poolnn._lowering.primitive import Deferred, Result, Work, apply
from poolnn._lowering.targets import Target


def on_bins(
    function: Deferred[Result], x: Array, bins: object, cells: int, loops: bool, **options: object
) -> Result:
    """`body(x, bins, target=, **options)`, which gives a row for each bin.

    A body that unpools gives a row for each of the table's `cells`, and gets that number too.
    `loops` says that the bins decide how long a loop runs.
    """
    leaves, tree = jax.tree.flatten(bins)
    work = _OnBins(function, tuple(options.items()), tree, cells, loops)
    return cast(Result, apply(work, x, *leaves))


@dataclass(frozen=True)
class _OnBins(Work):
    tree: PyTreeDef
    cells: int
    loops: bool

    def __str__(self) -> str:
        return self.body.__name__

    def _shape(self, x: Array | ShapedArray, first_row: Array | ShapedArray) -> tuple[int, ...]:
        return (*x.shape[:-2], self.cells if self.unpools else first_row.shape[-1], x.shape[-1])

    def result_types(self, *arrays: ShapedArray) -> list[ShapedArray]:
        result = arrays[0].update(shape=self._shape(*arrays[:2]), weak_type=False)
        return [result, *[result.update(dtype=np.dtype(np.int32))] * bool(self.function.finds)]

    def compute(self, target: Target, *arrays: Array) -> Arrays:
        x, first_row, *others = arrays
        batch, shape = first_row.shape[:-1], self._shape(x, first_row)
        if 0 in (*shape, *x.shape):
            zeros = lax.full_like(x, 0, shape=shape)
            return [zeros, *[lax.full_like(zeros, -1, np.int32)] * bool(self.function.finds)]
        if batch and target.gathers_rows:  # As one image, all share one list of pieces.
            images = math.prod(batch)
            offsets = np.arange(images, dtype=np.int32).reshape(*batch, 1) * np.int32(self.cells)
            merged = (lax.collapse(a, 0, len(batch) + 1) for a in (x, first_row + offsets, *others))
            results = replace(self, cells=images * self.cells).compute(target, *merged)
            return [result.reshape(shape) for result in results]
        options = dict(self.options) | ({"cells": self.cells} if self.unpools else {})
        bins = jax.tree.unflatten(self.tree, arrays[1:])
        return jax.tree.leaves(self.body(x, bins, target=target, **options))

    def batch(self, mapped: Mapped) -> tuple[Arrays, int]:
        if mapped.dims[0] is not None or self.unpools:
            return self.bind(*mapped.all_in_front()), 0
        # More boxes, and not a copy of the map for each.
        table, dim = mapped.arrays[0], mapped.arrays[0].ndim - 2
        bins = [jnp.moveaxis(mapped.in_front(n), 0, dim) for n in range(1, len(mapped.arrays))]
        results = self.bind(table, *(lax.collapse(array, dim, dim + 2) for array in bins))
        return [result.reshape(*bins[0].shape, table.shape[-1]) for result in results], dim

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        """On a mesh that looks like that of data parallelism, each device takes its own images.

        Otherwise XLA has the devices agree on each loop's length. Which axis of an array an
        automatic mesh axis splits is not known yet.
        """
        mesh, batch = jax.typeof(arrays[0]).sharding.mesh, arrays[1].shape[:-1]
        is_unnamed = mesh.empty and jax.sharding.get_abstract_mesh().empty
        if is_unnamed and placement.devices:  # as with `in_shardings`
            mesh = AbstractMesh((placement.devices,), ("images",), (AxisType.Auto,))
        names = [name for name, size in mesh.shape.items() if size > 1]
        by_image = self.loops and batch and len(names) == 1 and mesh.are_all_axes_auto
        if not (by_image and is_fixed(batch[0]) and batch[0] % mesh.size == 0):
            return super().run(placement, *arrays)
        spec = PartitionSpec(*names)
        own = jax.shard_map(self.bind, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        return own(*arrays)
