"""What the poolings by boxes share: the step from maps and boxes to a table and places in it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike, DTypeLike

from poolnn._ops.boxes import geometry
from poolnn._ops.boxes.geometry import Boxes, Grid
from poolnn._ops.boxes.options import BoxArrays, BoxRegions
from poolnn._ops.boxes.roi_align import bin_means
from poolnn._ops.boxes.roi_max import bin_maxima
from poolnn._xla.dtypes import filled
from poolnn._xla.fences import written_out
from poolnn._xla.miscompiles import suits_shard_map, within_32_bits
from poolnn._xla.portable import jit_by_name
from poolnn._xla.vmap_guard import refuse_unless_mapped


@dataclass(frozen=True)
class BoxPooling:
    """An op with checked options, ready for its data. Functions and layers both build these."""

    regions: BoxRegions
    aligned: bool = True
    box_gradient: bool = False

    @classmethod
    def parse(
        cls, regions: BoxRegions, sampling_ratio: object, aligned: object, box_gradient: object
    ) -> "BoxPooling":
        """RoIAlign's own options. RoIPool has none."""
        regions, flag = regions.with_ratio(sampling_ratio), regions.layout.check.flag
        return cls(regions, flag("aligned", aligned), flag("box_gradient", box_gradient))

    def __call__(
        self,
        x: object,
        boxes: ArrayLike,
        batch_indices: ArrayLike | None = None,
        angles: ArrayLike | None = None,
    ) -> Array:
        regions, check = self.regions, self.regions.layout.check
        maps = [regions.as_map(each) for each in regions.listed(x)]
        if len({x.dtype for x in maps}) > 1:
            raise check.bad_type("features", "have one dtype", [x.dtype.name for x in maps])
        shapes = [x.shape for x in maps]
        given = regions.checked_arrays(shapes, boxes, batch_indices, angles)
        if error := regions.may_be_detections(shapes, given.boxes.shape):
            maps[0] = refuse_unless_mapped(maps[0], str(error))
        pooling = replace(self, regions=regions.for_boxes(shapes, given.boxes.shape))
        name = "roi_align" if regions.least_sides is None else "multiscale_roi_align"
        return _on_any_mesh("roi_max_pool" if regions.is_max else name)(
            maps, given, pooling=pooling
        )


@functools.partial(jit_by_name, static="pooling")
def _on_any_mesh(maps: Sequence[Array], given: BoxArrays, *, pooling: BoxPooling) -> Array:
    """With explicit mesh axes, each device pools its own images and channels."""
    body: Callable[..., Array] = functools.partial(_pool, pooling=pooling)
    meshes = (jax.typeof(array).sharding.mesh for array in jax.tree.leaves((maps, given)))
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return body(maps, given)
    dims, _ = pooling.regions.layout.locate(maps[0].shape)
    whole = dims + (0,) * (given.images is not None)
    split = [None if d in whole else n for d, n in enumerate(jax.typeof(maps[0]).sharding.spec)]
    batch = split[: given.boxes.ndim - 2]
    specs = PartitionSpec(*split), PartitionSpec(*batch)
    out = PartitionSpec(*batch, None, *split[-1 - len(dims) :])
    with jax.sharding.use_abstract_mesh(mesh):
        if (names := set(jax.tree.leaves(split))) and suits_shard_map((maps, given)):
            body = jax.shard_map(body, in_specs=specs, out_specs=out, axis_names=names)
        sharding = NamedSharding(mesh, out)
        anywhere = jax.sharding.auto_axes(body, axes=mesh.explicit_axes, out_sharding=sharding)
        result: Array = anywhere(maps, given)
    return result


def _pool(maps: Sequence[Array], given: BoxArrays, pooling: BoxPooling) -> Array:
    regions = pooling.regions
    is_last, channel = regions.layout.channels_last, -1 - len(regions.bins)
    maps = maps if is_last else [jnp.moveaxis(x, channel, -1) for x in maps]
    grid = Grid.in_strips(regions.bins, maps[0].shape[-1])
    *lead, _ = given.boxes.shape
    dim = len(lead) - 1  # With `images`, the batch is part of the table.
    table = jnp.concatenate([lax.collapse(x, dim, x.ndim - 1) for x in maps], dim)
    given = jax.tree.map(written_out, given if pooling.box_gradient else lax.stop_gradient(given))
    boxes = _in_strips(placed(given, maps, regions), grid)
    if regions.is_max:
        pooled = bin_maxima(table, boxes, grid)
    else:
        pooled = bin_means(table, boxes, grid, regions.ratio, pooling.aligned)
    pooled = pooled.reshape(*lead, grid.strips * grid.strip[0], *pooled.shape[dim + 2 :])
    pooled = lax.slice_in_dim(pooled, 0, grid.bins[0], axis=dim + 1)
    return pooled if is_last else jnp.moveaxis(pooled, -1, channel)


def placed(given: BoxArrays, maps: Sequence[Array], regions: BoxRegions) -> Boxes:
    """Each box on its map. The maps have their channels last."""
    arrays = jax.tree.leaves((given.boxes, given.angles, maps))
    is_wide = any(x.dtype in (np.float64, np.complex128, np.int64) for x in arrays)
    boxes = given.boxes.astype(np.float64 if is_wide else np.float32)
    angles = None if given.angles is None else given.angles.astype(boxes.dtype)[..., None]
    level = geometry.levels(boxes, regions.least_sides or ())

    def of_level(values: Iterable[float], dtype: DTypeLike = np.int32) -> Array:
        chosen = jnp.zeros_like(level, dtype)
        for index, value in enumerate(values):
            chosen = jnp.where(level == index, jnp.asarray(value, dtype), chosen)
        return chosen

    sizes = [of_level(x.shape[dim] for x in maps) for dim in range(-1 - len(regions.bins), -1)]
    cells = (math.prod(x.shape[boxes.ndim - 2 : -1]) for x in maps[:-1])
    first_row = of_level(itertools.accumulate(cells, initial=0))
    has_map = jnp.ones_like(level, bool)
    if given.images is not None:
        count = maps[0].shape[0]
        images = within_32_bits(given.images, count).astype(np.int32)[..., None]
        has_map = (images >= 0) & (images < count)
        first_row += functools.reduce(lax.mul, sizes, filled(images, ~has_map, 0))
    pose, good = geometry.posed(boxes, angles, of_level(regions.scales, boxes.dtype), has_map)
    return Boxes(pose, jnp.concatenate(sizes, boxes.ndim - 1), first_row, good, first_row * 0)


def _in_strips(boxes: Boxes, grid: Grid) -> Boxes:
    if grid.strips == 1:
        return boxes
    dim, shape = boxes.pose.ndim - 2, (*boxes.pose.shape[:-1], grid.strips)
    strips = Boxes(*(jnp.broadcast_to(a[..., None, :], (*shape, a.shape[-1])) for a in boxes))
    first_bin = lax.broadcasted_iota(np.int32, (*shape, 1), dim + 1) * grid.strip[0]
    strips = strips._replace(first_bin=strips.first_bin + first_bin)
    return Boxes(*(lax.collapse(array, dim, dim + 2) for array in strips))
