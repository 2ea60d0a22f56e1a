"""What the poolings by boxes share: the step from maps and boxes to a table and its bins."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike, DTypeLike

from poolnn._boxes import geometry
from poolnn._boxes.geometry import Edges
from poolnn._boxes.options import BoxRegions
from poolnn._lowering.dtypes import filled
from poolnn._lowering.portability import jit_by_name
from poolnn._lowering.xla_workarounds import within_32_bits
from poolnn._options.check import Check


class Method(Protocol):
    """One way to pool boxes. It is hashable."""

    def as_map(self, check: Check, name: str, x: object) -> Array: ...

    def bins(self, boxes: Edges, count: int) -> Any: ...

    def pool(self, table: Array, bins: Any) -> Array: ...


@dataclass(frozen=True)
class BoxPooling:
    """An op with checked options, ready for its data. Functions and layers both build these."""

    name: str  # The public function's, for profiles and HLO dumps.
    regions: BoxRegions
    method: Method

    def __call__(
        self, x: object, boxes: ArrayLike, batch_indices: ArrayLike | None = None
    ) -> Array:
        regions, check = self.regions, self.regions.layout.check
        maps = [self.method.as_map(check, regions.name, each) for each in regions.listed(x)]
        if len({x.dtype for x in maps}) > 1:
            raise check.bad_type("features", "have one dtype", [x.dtype.name for x in maps])
        return _on_any_mesh(self.name)(
            maps, *regions.arrays(maps, boxes, batch_indices), pooling=self
        )


@functools.partial(jit_by_name, static="pooling")
def _on_any_mesh(
    maps: Sequence[Array], boxes: Array, images: Array | None, *, pooling: BoxPooling
) -> Array:
    """With explicit mesh axes, each device pools its own images and channels."""
    body: Callable[..., Array] = functools.partial(_pool, pooling=pooling)
    meshes = (jax.typeof(array).sharding.mesh for array in jax.tree.leaves((maps, boxes, images)))
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return body(maps, boxes, images)
    dims, _ = pooling.regions.layout.locate(maps[0].shape)
    whole = dims + (0,) * (images is not None)
    split = [None if d in whole else n for d, n in enumerate(jax.typeof(maps[0]).sharding.spec)]
    batch = split[: boxes.ndim - 2]
    specs = PartitionSpec(*split), PartitionSpec(*batch), PartitionSpec()
    out = PartitionSpec(*batch, None, *split[-3:])
    with jax.sharding.use_abstract_mesh(mesh):
        if names := set(jax.tree.leaves(split)):
            body = jax.shard_map(body, in_specs=specs, out_specs=out, axis_names=names)
        sharding = NamedSharding(mesh, out)
        anywhere = jax.sharding.auto_axes(body, axes=mesh.explicit_axes, out_sharding=sharding)
        result: Array = anywhere(maps, boxes, images)
    return result


def _pool(maps: Sequence[Array], boxes: Array, images: Array | None, pooling: BoxPooling) -> Array:
    regions, method = pooling.regions, pooling.method
    is_last = regions.layout.channels_last
    maps = maps if is_last else [jnp.moveaxis(x, -3, -1) for x in maps]
    first = boxes.ndim - 2  # With `images`, the batch is part of the table.
    tables = [lax.collapse(x, first, x.ndim - 1) for x in maps]
    table = jnp.concatenate(tables, first)
    first_row, *edges = _place(boxes, images, maps, tables, regions)
    bins = geometry.for_each_bin(first_row, *map(method.bins, edges, regions.output_size))
    shape = (*boxes.shape[:-1], *regions.output_size, table.shape[-1])
    pooled = method.pool(table, bins).reshape(shape)
    return pooled if is_last else jnp.moveaxis(pooled, -1, -3)


def _place(
    boxes: Array,
    images: Array | None,
    maps: Sequence[Array],
    tables: Sequence[Array],
    regions: BoxRegions,
) -> tuple[Array, Edges, Edges]:
    """The first row of each box's map, and the box's edges in it."""
    is_wide = any(x.dtype in (np.float64, np.complex128, np.int64) for x in (boxes, *maps))
    boxes = lax.stop_gradient(boxes).astype(np.float64 if is_wide else np.float32)
    level = geometry.levels(boxes, regions.least_sides or ())

    def of_level(values: Iterable[float], dtype: DTypeLike = np.int32) -> Array:
        chosen = jnp.zeros_like(level, dtype)
        for index, value in enumerate(values):
            chosen = jnp.where(level == index, jnp.asarray(value, dtype), chosen)
        return chosen

    height, width = (of_level(x.shape[dim] for x in maps) for dim in (-3, -2))
    first_row = of_level(itertools.accumulate((t.shape[-2] for t in tables[:-1]), initial=0))
    has_map = jnp.ones_like(level, bool)
    if images is not None:
        count = maps[0].shape[0]
        images = within_32_bits(images, count).astype(np.int32)
        has_map = (images >= 0) & (images < count)
        first_row += filled(images, ~has_map, 0) * height * width
    scale = of_level(regions.scales, boxes.dtype)
    return first_row, *geometry.edges(boxes, scale, height, width, has_map)
