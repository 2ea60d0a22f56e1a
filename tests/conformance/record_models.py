"""Record what other libraries compute for small calls of poolnn's API, as JSON lines.

python record_models.py SEED COUNT_PER_KIND > models.jsonl
"""

import json
import math
import sys

import numpy as np
import scipy.ndimage
import timm.layers.median_pool
import torch
import torch.nn.functional as F
import torchvision.ops
from sentence_transformers.sentence_transformer.modules import Pooling

rng = np.random.default_rng(int(sys.argv[1]))


def pick(*choices):
    return choices[rng.integers(len(choices))]


def sizes(low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def distinct(*shape):
    """Values that never tie, since libraries share a tie's gradient in different ways."""
    size = math.prod(shape)
    return ((rng.permutation(size) - size // 2) / 2 ** max(size.bit_length() - 3, 0)).reshape(shape)


def pack(array):
    if isinstance(array, list | tuple):
        return list(map(pack, array))
    array = np.asarray(array.detach() if isinstance(array, torch.Tensor) else array)
    if array.dtype.kind != "f":
        dtype = "bool" if array.dtype == bool else "int32"
        return {"shape": array.shape, "dtype": dtype, "data": array.ravel().tolist()}
    return {"shape": array.shape, "data": [float(f"{value:.8g}") for value in array.ravel()]}


def case(call, options, x, peer, arrays=None, learned=(), tolerance=1e-5):
    """Run `peer(x, **learned arrays)` in float64, with the gradients of a random cotangent."""
    arrays = arrays or {}
    leaves = [torch.tensor(a, requires_grad=True) for a in (x if isinstance(x, list) else [x])]
    others = {name: torch.tensor(arrays[name], requires_grad=True) for name in learned}
    result = peer(leaves if isinstance(x, list) else leaves[0], **others)
    values, *indices = result if isinstance(result, tuple) else (result,)
    record = {"x": x, "values": values} | dict(zip(["indices"], indices, strict=False))
    if getattr(values, "requires_grad", False):
        cotangent = torch.tensor(rng.integers(-6, 7, values.shape) / 4)
        inputs = [*leaves, *others.values()]
        grads = torch.autograd.grad(values, inputs, cotangent, materialize_grads=True)
        grad = grads[: len(leaves)] if isinstance(x, list) else grads[0]
        record |= {"cotangent": cotangent, "grad": grad}
        record |= {f"grad_{name}": g for name, g in zip(others, grads[len(leaves) :], strict=True)}
    head = {"call": call, "options": options, "tolerance": tolerance}
    arrays = {name: pack(array) for name, array in arrays.items()}
    return head | {"arrays": arrays} | {name: pack(array) for name, array in record.items()}


def either_layout(call, options, x, peer, **more):
    """`x` and `peer` are channels first. Half of the cases are turned to channels last."""
    if pick(True, False):
        return case(call, options | {"data_format": "channels_first"}, x, peer, **more)

    def turned(x, **others):
        result = peer(x.movedim(-1, 1), **others)
        is_pair = isinstance(result, tuple)
        return tuple(a.movedim(1, -1) for a in result) if is_pair else result.movedim(1, -1)

    return case(call, options, np.moveaxis(x, 1, -1), turned, **more)


def options_axis():
    ndim = pick(1, 2, 3, 4)
    axis = rng.permutation(ndim)[: rng.integers(1, min(ndim, 3) + 1)].tolist()
    rank, op, last = len(axis), pick("max", "avg"), list(range(-len(axis), 0))
    kernel, stride = sizes(1, 3, rank), sizes(1, 2, rank)

    def peer(x):
        x = x.movedim(axis, last)
        y = getattr(F, f"{op}_pool{rank}d")(x.reshape(-1, 1, *x.shape[-rank:]), kernel, stride)
        return y.reshape(*x.shape[:-rank], *y.shape[2:]).movedim(last, axis)

    spelled = [dim - pick(0, ndim) for dim in axis]
    options = {"kernel_size": kernel, "stride": stride, "axis": spelled}
    return case(f"{op}_pool", options, distinct(*sizes(3, 4 if ndim > 2 else 9, ndim)), peer)


def options_border():
    rank, op, border = pick(1, 2), pick("max", "avg"), pick("zeros", "edge", "reflect", "wrap")
    kernel, stride, causal = sizes(2, 4, rank), sizes(1, 3, rank), pick(True, False, False)
    padding = [[k - 1, 0] if causal else sizes(0, k - 1, 2) for k in kernel]
    mode = {"zeros": "constant", "edge": "replicate", "wrap": "circular"}.get(border, border)
    amounts = [n for pair in reversed(padding) for n in pair]
    options = {"kernel_size": kernel, "stride": stride, "border": border}
    options |= {"pad_mode": "causal"} if causal else {"padding": padding}
    pool, x = getattr(F, f"{op}_pool{rank}d"), distinct(2, 2, *sizes(4, 7, rank)) + 2**-10
    return either_layout(
        f"{op}_pool", options, x, lambda x: pool(F.pad(x, amounts, mode), kernel, stride)
    )


def options_scipy():
    """SciPy's "reflect" is NumPy's "symmetric". Only odd windows have the same median."""
    op, name = pick(("max", "maximum"), ("min", "minimum"), ("avg", "uniform"))
    return _filter(op, name, sizes(1, 6, pick(1, 2)))


def _filter(op, name, kernel):
    modes = {"edge": "nearest", "reflect": "mirror", "symmetric": "reflect", "wrap": "wrap"}
    border, run = pick(*modes), getattr(scipy.ndimage, f"{name}_filter")
    options = {"kernel_size": kernel, "stride": 1, "pad_mode": "same_lower", "border": border}
    options |= {"axis": list(range(len(kernel)))}
    x = distinct(*sizes(3, 9, len(kernel)))
    return case(f"{op}_pool", options, x, lambda x: run(x.detach(), kernel, mode=modes[border]))


def vision_median():
    if pick(True, False):
        return _filter("median", "median", [pick(1, 3, 5, 7) for _ in range(pick(1, 2))])
    kernel, stride = sizes(2, 5, 2), sizes(1, 2, 2)
    options = {"kernel_size": kernel, "stride": stride, "pad_mode": "same", "border": "reflect"}
    peer = timm.layers.median_pool.MedianPool2d(kernel, stride, same=True)
    return either_layout("median_pool", options, distinct(1, 2, *sizes(5, 8, 2)), peer)


def vision_blur():
    """timm pads evenly, which is poolnn's default only for some kernels and strides."""
    kernel, stride, mode = pick(2, 3, 4, 5, 7), pick(1, 2, 2, 3), pick("reflect", "constant")
    options = {"kernel_size": kernel, "stride": stride, "padding": (kernel + stride - 2) // 2}
    if 2 * options["padding"] == kernel - 1:
        del options["padding"]
    options |= {"border": "zeros"} if mode == "constant" else {}
    peer = timm.layers.BlurPool2d(2, kernel, stride, mode).double()
    return either_layout("blur_pool", options, distinct(1, 2, *sizes(7, 10, 2)), peer)


def vision_gem():
    x, p = distinct(2, 3, *sizes(2, 4, 2)), rng.integers(4, 32, pick((), (3,))) / 4

    def peer(x, p):
        p = p.reshape(-1, 1, 1)
        return F.adaptive_avg_pool2d(x.clamp(min=1e-6) ** p, 1) ** (1 / p)

    more = {"arrays": {"p": np.array(p)}, "learned": ["p"], "tolerance": 1e-4}
    return either_layout("global_gem_pool", {"keepdims": True}, x, peer, **more)


def vision_fractional():
    """In two dimensions PyTorch lists the width's sample first."""
    rank = pick(2, 2, 3)
    kernel, output = sizes(1, 3, rank), sizes(1, 6 - rank, rank)
    x = distinct(1, 2, *(k + m + pick(0, 1, 3) for k, m in zip(kernel, output, strict=True)))
    samples = (2 * rng.integers(0, 512, (1, 2, rank)) + 1) / 1024
    theirs = torch.tensor(samples).flip(-1) if rank == 2 else torch.tensor(samples)
    pool = getattr(F, f"fractional_max_pool{rank}d")
    return either_layout(
        "fractional_max_pool_with_argmax",
        {"kernel_size": kernel, "output_size": output},
        x,
        lambda x: pool(x.contiguous(), kernel, output, None, True, theirs),
        arrays={"samples": samples},
    )


def sequence_tokens():
    mode = pick("mean", "max", "cls", "lasttoken", "weightedmean")
    x = distinct(3, pick(4, 7), 2)
    mask = (np.arange(x.shape[1]) < rng.integers(1, x.shape[1] + 1, (3, 1))).astype(int)
    mask = mask[:, ::-1].copy() if mode != "cls" and pick(True, False) else mask
    arrays = {"mask": mask}
    arrays |= {"weights": mask.cumsum(1).astype(float)} if mode == "weightedmean" else {}
    op = {"max": "max", "cls": "first", "lasttoken": "last"}.get(mode, "avg")

    def peer(x):
        features = {"token_embeddings": x * 1, "attention_mask": torch.tensor(mask)}
        return Pooling(2, mode)(features)["sentence_embedding"]

    return case(f"global_{op}_pool", {}, x, peer, arrays)


def sequence_statistics():
    x = distinct(2, pick(4, 9), 3) + pick(0, 100)
    if pick(True, False):
        correction, lengths = pick(0, 1), sizes(2, x.shape[1], 2)

        def peer(x):
            return torch.stack(
                [x[i, :n].std(0, correction=correction) for i, n in enumerate(lengths)]
            )

        mask = np.arange(x.shape[1]) < np.array(lengths)[:, None]
        return case(
            "global_std_pool", {"correction": correction}, x, peer, {"mask": mask}, (), 1e-4
        )
    op, weights = pick("avg", "std"), rng.integers(1, 9, pick(x.shape, x.shape[:2])) / 8

    def weighted(x, weights):
        share = weights.reshape(*x.shape[:2], -1) / weights.reshape(*x.shape[:2], -1).sum(1, True)
        mean = (share * x).sum(1, True)
        return mean[:, 0] if op == "avg" else (share * (x - mean) ** 2).sum(1).sqrt()

    return case(f"global_{op}_pool", {}, x, weighted, {"weights": weights}, ["weights"], 1e-4)


def sequence_segments():
    op, name = pick(("avg", "mean"), ("max", "amax"), ("sum", "sum"))
    count, batch, nodes = pick(2, 5, 9), pick((), (2,)), pick(4, 11)
    ids, x = rng.integers(0, count, (*batch, nodes)), distinct(*batch, nodes, 3) + 2**-10

    def peer(x):
        index = torch.tensor(ids)[..., None].expand_as(x)
        return x.new_zeros(*batch, count, 3).scatter_reduce(-2, index, x, name, include_self=False)

    return case(f"segment_{op}_pool", {"num_segments": count}, x, peer, {"segment_ids": ids})


def _boxes(count, side):
    """Some are tiny, and some leave the map. Odd multiples keep samples off the rules' edges."""
    corner = (2 * rng.integers(-8 * side, 64 * side, (count, 2)) + 1) / 128
    extent = (2 * (rng.random((count, 2)) ** 2 * 128 * side).astype(int) + 1) / 256
    return np.concatenate([corner, corner + extent], 1)


def _roi(call, options, peer, boxes):
    """Channels first with a flat list of boxes, or channels last with each image's own."""
    x = distinct(2, 2, 7, 9)
    if pick(True, False):
        images = rng.integers(0, 2, len(boxes))
        rois, arrays = torch.tensor(np.c_[images, boxes]), {"boxes": boxes, "batch_indices": images}
        options = options | {"data_format": "channels_first"}
        return case(call, options, x, lambda x: peer(x, rois), arrays, (), 1e-4)
    own = boxes.reshape(2, -1, 4)

    def turned(x):
        return peer(x.movedim(-1, 1), list(torch.tensor(own))).movedim(1, -1).unflatten(0, (2, -1))

    return case(call, options, np.moveaxis(x, 1, -1), turned, {"boxes": own}, (), 1e-4)


def roi_align():
    size, scale, ratio = sizes(1, 3, 2), pick(1.0, 0.5, 0.25), pick(None, None, 1, 2, 3)
    aligned = pick(True, False)
    options = {"output_size": size, "spatial_scale": scale, "sampling_ratio": ratio}
    peer = torchvision.ops.RoIAlign(size, scale, ratio or -1, aligned)
    return _roi("roi_align", options | {"aligned": aligned}, peer, _boxes(6, 9) / scale)


def roi_max():
    """torchvision finds bin edges in floats, which are exact for these output sizes."""
    size, scale = [pick(1, 2, 4), pick(1, 2, 4)], pick(1.0, 0.5, 0.25)
    options, peer = (
        {"output_size": size, "spatial_scale": scale},
        torchvision.ops.RoIPool(size, scale),
    )
    return _roi("roi_max_pool", options, peer, np.round(_boxes(6, 9) * 2) / 2 / scale)


def roi_multiscale():
    maps, boxes = [distinct(2, n, n, 1) for n in (12, 6, 3)], _boxes(8, 48).reshape(2, 4, 4)
    ratio, canonical = pick(-1, 2), pick(12, 20)
    pool = torchvision.ops.MultiScaleRoIAlign(
        list("012"), 2, ratio, canonical_scale=canonical, canonical_level=3
    )

    def peer(maps):
        named = {str(level): a.movedim(-1, 1) for level, a in enumerate(maps)}
        return (
            pool(named, list(torch.tensor(boxes)), [(48, 48)] * 2)
            .movedim(1, -1)
            .unflatten(0, (2, 4))
        )

    options = {"output_size": 2, "spatial_scales": [1 / 4, 1 / 8, 1 / 16], "sampling_ratio": ratio}
    options |= {"aligned": False, "canonical_size": canonical, "canonical_level": 3}
    return case("multiscale_roi_align", options, maps, peer, {"boxes": boxes}, (), 1e-4)


for name, kind in list(globals().items()):
    if name.startswith(("options_", "vision_", "sequence_", "roi_")):
        for number in range(int(sys.argv[2])):
            print(json.dumps({"id": f"{name}-{number}"} | kind(), separators=(",", ":")))
