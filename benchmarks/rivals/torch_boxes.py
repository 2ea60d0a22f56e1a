"""Pooling by boxes in torchvision or, where it has none, as people write it in PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from benchmarks.case import Case
from benchmarks.suites.boxes import IMAGE, frame, spatial_scale


def function(case: Case, device: Any) -> Callable[..., Any]:
    if case.op not in ("RoIAlign", "pyramid", "RoIPool"):
        return functools.partial(_by_grid_sample, case)
    from torchvision import ops

    size, scale = case.options["to"], spatial_scale(case.shape)
    ratio = case.options.get("ratio") or -1
    if case.op == "pyramid":
        pyramid = ops.MultiScaleRoIAlign(list("0123"), size, ratio)
        image_sizes = [tuple(IMAGE.tolist()[::-1])] * case.shape[0]
        return lambda *arrays: pyramid(
            dict(zip("0123", arrays[:-2], strict=True)),
            list(arrays[-2].chunk(case.shape[0])),
            image_sizes,
        )
    is_max = case.op == "RoIPool"
    pool = ops.RoIPool(size, scale) if is_max else ops.RoIAlign(size, scale, ratio, aligned=True)
    return lambda x, boxes, images: pool(x, torch.column_stack([images, boxes]))


def _by_grid_sample(case: Case, x: Any, boxes: Any, _: Any, angles: Any = None) -> Any:
    """One call for all boxes, of which each image has as many. A sequence is one row of a map."""
    size, ratio, rank = case.options["to"], case.options["ratio"], x.ndim - 2
    low, high = boxes.chunk(2, -1)
    steps = (torch.arange(size * ratio, device=x.device) + 0.5) / (size * ratio) - 0.5
    unit = torch.stack(torch.meshgrid([steps] * rank, indexing="ij")[::-1], -1).reshape(-1, rank)
    offsets = unit * (high - low)[:, None]
    if angles is not None:
        cos, sin = angles.cos(), angles.sin()
        offsets = offsets @ torch.stack([cos, sin, -sin, cos], -1).reshape(-1, 2, 2)
    grid = (offsets + (low + high)[:, None] / 2) * boxes.new_tensor(2 / frame(case.shape)) - 1
    grid = grid.reshape(len(x), -1, *[size * ratio] * max(rank - 1, 1), rank)
    if rank == 1:
        x, grid = x[:, :, None], functional.pad(grid, (0, 1))
    y = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
    if ratio > 1:
        pool = functional.avg_pool3d if rank == 3 else functional.avg_pool2d
        y = pool(y, (1, ratio) if rank == 1 else ratio)
    return y.reshape(*y.shape[:2], -1, *[size] * rank).movedim(1, 2).flatten(0, 1)
