"""The loops of `reference.py` and `box_reference.py`, behind the arguments of poolnn's functions.

Each takes the name of a reduction, and `x` as `(batch, *spatial, channels)` in float64. It gives
the values, and for `"argmax"` the indices too.
"""

import functools
import math

import numpy as np

from tests.support import box_reference, reference


def _each_axis(option, x):
    return option if isinstance(option, tuple) else (option,) * (x.ndim - 2)


def _pooled(op, x, lines, mask=None, index_mode="plane", **options):
    mask = None if mask is None else np.broadcast_to(mask, x.shape)
    result = reference.pool(op.removeprefix("arg"), x, list(lines), mask, **options)
    return (result.values, result.indices[index_mode]) if op == "argmax" else (result.values,)


def windows(
    op,
    x,
    kernel_size,
    stride,
    pad_mode="valid",
    padding=0,
    dilation=1,
    ceil_mode=False,
    border=None,
    implementation=None,
    **options,
):
    axes = (_each_axis(option, x) for option in (kernel_size, stride, dilation, padding))
    lines = (
        reference.window_line(n, k, s, d, (pad, pad), pad_mode, ceil_mode, border)
        for n, k, s, d, pad in zip(x.shape[1:-1], *axes, strict=True)
    )
    if op == "windows":
        return (reference.windows(x, list(lines), **options),)
    return _pooled(op, x, lines, **options)


def blurred(op, x, kernel_size=3, stride=2, padding=1, border="reflect"):
    return windows(op, x, kernel_size, stride, padding=padding, border=border)


def bins(op, x, output_size, lengths=None, **options):
    sizes = x.shape[1:-1] if lengths is None else [lengths.item()]
    return _pooled(
        op, x, map(reference.adaptive_line, sizes, _each_axis(output_size, x)), **options
    )


def fractions(op, x, kernel_size, output_size, samples, **options):
    axes = (_each_axis(option, x) for option in (kernel_size, output_size, samples))
    return _pooled(op, x, map(reference.fractional_line, x.shape[1:-1], *axes), **options)


def _flat(array, shape):
    return np.broadcast_to(array, shape).reshape(shape[0], -1, shape[-1])


def segments(op, x, segment_ids, num_segments, mask=True, weights=1, logits=None, **options):
    ids = np.broadcast_to(segment_ids, x.shape)[0, ..., 0].ravel()
    cells, mask, weights = (_flat(array, x.shape) for array in (x, mask, weights))
    if op not in ("avg", "std", "gem", "logsumexp"):
        return _pooled(op, cells, [reference.segment_line(ids, num_segments)], mask, **options)
    result = np.zeros((len(x), num_segments, x.shape[-1]))
    for b, n, c in np.ndindex(result.shape):
        kept = np.s_[b, mask[b, :, c] & (ids == n), c]
        shares = weights[kept] if logits is None else np.exp(_flat(logits, x.shape)[kept])
        result[b, n, c] = reference.statistic(op, cells[kept].tolist(), shares.tolist(), **options)
    return (result,)


def whole(op, x, keepdims=False, **options):
    (values,) = segments(op, x, 0, 1, **options)
    return (values.reshape(len(x), *[1] * (x.ndim - 2) * keepdims, -1),)


def top_k(op, x, k, order="position", mask=True):
    cells, mask = _flat(x, x.shape), _flat(mask, x.shape)
    result, indices = np.zeros((len(x), k, x.shape[-1])), np.full((len(x), k, x.shape[-1]), -1)
    for b, c in np.ndindex(len(x), x.shape[-1]):
        kept = np.flatnonzero(mask[b, :, c])
        best = kept[reference.top_k(cells[b, kept, c].tolist(), k, order)]
        result[b, : len(best), c], indices[b, : len(best), c] = cells[b, best, c], best
    return (result, indices) if op == "indices" else (result,)


def unpooled(_, values, indices, output_size, index_mode="plane", duplicates="overwrite"):
    batch, channels, size = len(values), values.shape[-1], math.prod(output_size)
    if index_mode == "plane":
        indices = indices * channels + np.arange(channels)
    rows = (array.reshape(batch, -1) for array in (values, indices))
    result, _ = reference.unpool(*rows, size * channels, duplicates == "add")
    return (result.reshape(batch, *output_size, channels),)


def boxes(
    op,
    x,
    boxes,
    output_size,
    spatial_scale=1,
    spatial_scales=None,
    sampling_ratio=None,
    aligned=True,
    angles=None,
    box_gradient=False,
    **pyramid,
):
    maps, boxes = x if spatial_scales else [x], np.asarray(boxes)
    align = functools.partial(box_reference.align_taps, ratio=sampling_ratio, aligned=aligned)
    images = np.repeat(range(len(boxes)), boxes.shape[1])
    values, _ = box_reference.pool(
        box_reference.max_taps if op == "max" else align,
        maps,
        boxes.reshape(len(images), -1),
        images,
        output_size,
        spatial_scales or [spatial_scale],
        np.zeros((len(images), *output_size, maps[0].shape[-1])),
        None if angles is None else np.ravel(angles),
        **pyramid,
    )
    return (values.reshape(*boxes.shape[:2], *values.shape[1:]),)
