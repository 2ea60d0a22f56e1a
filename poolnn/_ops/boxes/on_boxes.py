"""Work on a table and its boxes that stays one equation until it is lowered, as `Deferred` does.

Such work is one sum, in which each term is the product of a cell of the table, a value for its bin
and the cell's weight in that bin. Leaving one factor out gives the pooled values, and leaving out
the other gives the table's gradient. Each derivative in the boxes adds a direction as a further
factor, and leaving that out gives the boxes' gradient. So every derivative, of any order and
in either mode, is the same equation with another factor left out.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from poolnn._ops.boxes.geometry import Boxes, Grid
from poolnn._xla.jax_compat import Arrays, Mapped, MaybeArrays, Placement
from poolnn._xla.miscompiles import suits_shard_map
from poolnn._xla.primitive import Work
from poolnn._xla.targets import Target


class Factor(IntEnum):
    TABLE = auto()  # (*batch, cells, channels)
    POOLED = auto()  # (*batch, boxes, *strip, channels)
    DIRECTION = auto()  # in which the boxes' pose moves


class Task(NamedTuple):
    """What a body is given.

    Attributes:
        factors: Those that are given, but for the `directions`.
        winners: If there are any, one array of the pooled shape, with cells of each box's map.
    """

    wanted: Factor
    finds: bool
    factors: dict[Factor, Array]
    directions: Arrays
    boxes: Boxes
    winners: Arrays
    grid: Grid
    cells: int
    target: Target


@dataclass(frozen=True)
class OnBoxes(Work):
    """Its arrays are the `given` factors, those of `Boxes`, and perhaps winners.

    Attributes:
        body: Computes the factor that is wanted, from a `Task` and the `options`.
        cells: The rows of the table.
        loops: Whether the boxes decide how long a loop of the body runs.
        finds: Whether it gives winners as a second result.
    """

    body: Callable[..., Arrays]
    grid: Grid
    cells: int
    loops: bool
    options: tuple[object, ...] = ()
    given: tuple[Factor, ...] = (Factor.TABLE,)
    wanted: Factor = Factor.POOLED
    finds: bool = False

    def __str__(self) -> str:
        return f"{self.body.__name__.strip('_')}({', '.join(f.name.lower() for f in self.given)})"

    def _result(self, arrays: Sequence[Any]) -> tuple[Any, tuple[int, ...]]:
        """An array of the result's type, and the result's shape."""
        pose = arrays[len(self.given)]
        if self.wanted is Factor.DIRECTION:
            return pose, pose.shape
        is_table = self.wanted is Factor.TABLE
        like = arrays[self.given.index(Factor.POOLED if is_table else Factor.TABLE)]
        rows = [self.cells] if is_table else [pose.shape[-2], *self.grid.strip]
        return like, (*pose.shape[:-2], *rows, like.shape[-1])

    def result_types(self, *arrays: ShapedArray) -> list[ShapedArray]:
        like, shape = self._result(arrays)
        spec = PartitionSpec(*[None] * len(shape))  # `table.py` leaves no mesh axis explicit.
        result = like.update(shape=shape, weak_type=False, sharding=like.sharding.update(spec=spec))
        return [result, *[result.update(dtype=np.dtype(np.int32))] * self.finds]

    def compute(self, target: Target, *arrays: Array) -> Arrays:
        like, shape = self._result(arrays)
        if any(0 in each for each in (shape, *(array.shape for array in arrays))):
            zeros = lax.full_like(like, 0, shape=shape)
            return [zeros, *[lax.full_like(zeros, -1, np.int32)] * self.finds]
        count = len(self.given)
        end = count + len(Boxes._fields)
        factors, boxes, winners = arrays[:count], Boxes(*arrays[count:end]), arrays[end:]
        batch = boxes.pose.shape[:-2]
        if batch and target.has_fast_gather:  # As one tall image, all boxes can share each loop.
            images = math.prod(batch)
            offsets = np.arange(images, dtype=np.int32).reshape(*batch, 1, 1) * np.int32(self.cells)
            arrays = *factors, *boxes._replace(first_row=boxes.first_row + offsets), *winners
            merged = (lax.collapse(array, 0, len(batch) + 1) for array in arrays)
            results = replace(self, cells=images * self.cells).compute(target, *merged)
            return [result.reshape(shape) for result in results]
        named = dict(zip(self.given, factors, strict=True))
        named.pop(Factor.DIRECTION, None)
        directions = [a for n, a in enumerate(factors) if self.given[n] is Factor.DIRECTION]
        given = self.wanted, self.finds, named, directions, boxes, winners
        return self.body(Task(*given, self.grid, self.cells, target), *self.options)

    def jvp(self, primals: Arrays, tangents: MaybeArrays) -> tuple[Arrays, MaybeArrays]:
        """A factor's tangent takes its place. The pose's tangent becomes one more direction."""
        count, terms = len(self.given), list[Array]()
        for moved, factor in enumerate((*self.given, Factor.DIRECTION)):
            if (tangent := tangents[moved]) is not None:
                kept = [index for index in range(count) if index != moved]
                work = replace(self, given=(factor, *(self.given[index] for index in kept)))
                terms += work.bind(tangent, *(primals[index] for index in kept), *primals[count:])
        return self.bind(*primals), [functools.reduce(lax.add, terms) if terms else None]

    def transpose(self, cotangent: Array, others: MaybeArrays) -> Array:
        known = [array for array in others if array is not None]
        if len(known) < len(others):
            raise NotImplementedError(f"poolnn cannot transpose {self}, which is not linear.")
        work = replace(self, given=(self.wanted, *self.given[1:]), wanted=self.given[0])
        return work.bind(cotangent, *known)[0]

    def batch(self, mapped: Mapped) -> tuple[Arrays, int]:
        table = self.given.index(Factor.TABLE) if Factor.TABLE in self.given else None
        if table is None or mapped.dims[table] is not None:
            return self.bind(*mapped.all_in_front()), 0
        # Only the boxes are mapped. Treat them as more boxes, or each would get a copy of the map.
        dim, per_box = mapped.arrays[table].ndim - 2, set(range(len(mapped.arrays))) - {table}
        moved = {index: jnp.moveaxis(mapped.in_front(index), 0, dim) for index in per_box}
        merged = {index: lax.collapse(array, dim, dim + 2) for index, array in moved.items()}
        results = self.bind(*(dict(enumerate(mapped.arrays)) | merged).values())
        lead = moved[len(self.given)].shape[:-1]
        return [result.reshape(*lead, *result.shape[dim + 1 :]) for result in results], dim

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        """On a mesh that looks like that of data parallelism, each device takes its own images.

        Otherwise XLA makes the devices agree on each loop's length. This has to guess, since XLA
        decides only later which axis of an array an automatic mesh axis splits.
        """
        mesh, batch = jax.typeof(arrays[0]).sharding.mesh, arrays[len(self.given)].shape[:-2]
        is_unnamed = mesh.empty and jax.sharding.get_abstract_mesh().empty
        if is_unnamed and placement.devices:  # as with `in_shardings`
            mesh = AbstractMesh((placement.devices,), ("images",), (AxisType.Auto,))
        names = [name for name, size in mesh.shape.items() if size > 1]
        by_image = self.loops and batch and len(names) == 1 and mesh.are_all_axes_auto
        if not (by_image and suits_shard_map(arrays, self.cells) and batch[0] % mesh.size == 0):
            return super().run(placement, *arrays)
        spec = PartitionSpec(*names)
        own = jax.shard_map(self.bind, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        return own(*arrays)
