"""What each argument means, for the docstrings of the functions and layers that take it."""

import textwrap
from collections.abc import Collection

DESCRIPTIONS = {
    "x": "The input: `(*batch, *spatial, channels)`, or as `data_format` says.",
    "features": "A list of maps, the finest first, each like `x` and with the same channels.",
    "boxes": (
        "`(x1, y1, x2, y2)` for each box: `(*batch, boxes, 4)`, or `(boxes, 4)` with "
        "`batch_indices`. They get no gradient. One that is not finite gives 0, so pad with NaN."
    ),
    "lengths": "The sequences' lengths, as integers.",
    "values": "The pooled array.",
    "indices": "Flat indices in the shape of `values`. One out of range, or -1, writes nothing.",
    "segment_ids": (
        "Each cell's segment, as integers in any order and in the shapes of a mask. An id out of "
        "range, such as -1, belongs to no segment."
    ),
    "num_segments": "How many segments there are, as a static int. One with no cell gives 0.",
    "kernel_size": "Cells in the window: an int, or one per axis.",
    "stride": "Cells between windows: an int, or one per axis. None is `kernel_size`.",
    "pad_mode": (
        '"valid" pads only by `padding`. "same" (or "same_upper") and "same_lower" pad so as to '
        "give `ceil(size / stride)` outputs, with an odd cell after or before. "
        '"causal" gives as many, and pads only before.'
    ),
    "padding": 'An int, an int per axis, or a `(before, after)` pair per axis; with "valid" only.',
    "dilation": "Cells between the window's taps: an int, or one per axis.",
    "ceil_mode": (
        "True keeps a last, partial window if it starts before the input's end, as in PyTorch and "
        'ONNX. "cover_all" always keeps it, as in Chainer.'
    ),
    "border": (
        'What padding holds, as in `numpy.pad`: "zeros", "edge" (or "replicate"), "reflect", '
        '"symmetric" or "wrap" (or "circular"). With None it holds no cells.'
    ),
    "output_size": (
        "The result's spatial shape: an int, or one per axis. In adaptive pooling, None keeps an "
        "axis as it is. In unpooling, give the whole shape of the input that was pooled. For boxes "
        "it is each one's `(height, width)`."
    ),
    "spatial_scales": (
        "Each map's cells for each unit of a box: powers of two, each half of the one before."
    ),
    "batch_indices": "Each box's image, as integers. One out of range, such as -1, gives 0.",
    "spatial_scale": "The map's cells for each unit of a box, such as 1 / 16 at a stride of 16.",
    "sampling_ratio": (
        "Samples along each side of a bin. None, 0 or -1 is that side in cells, rounded up."
    ),
    "aligned": (
        "True takes cell `i` to span `i` to `i + 1`, as Detectron2 does. False, torchvision's "
        "default, reads half a cell further, and makes each side of a box at least 1."
    ),
    "canonical_size": "A box whose area is the square of this is pooled at `canonical_level`.",
    "canonical_level": "The level of such a box. A map's level is `-log2` of its scale.",
    "count_include_pad": "Whether padding counts in the divisor. What `ceil_mode` adds never does.",
    "divisor": "A number to divide by in place of the count.",
    "p": (
        "The exponent, above 0. A norm's is a static number or `math.inf`. GeM's is a number, one "
        "for each channel, or any array that broadcasts to the result without `keepdims`."
    ),
    "learn_p": 'Whether `p` is the first value of a parameter, which is named "p".',
    "eps": "Cells below this count as this, and get no gradient.",
    "correction": "What to take from the count before dividing: 1 gives the sample's deviation.",
    "weights": (
        "How much each cell counts, in the shapes of a mask. In an average they may be negative, "
        "but a negative one makes a deviation NaN."
    ),
    "key": "A PRNG key, from which `samples` are drawn. Give either.",
    "samples": (
        "Numbers in `[0, 1)` that place the windows, and broadcast to `(*other axes, pooled axes)`."
    ),
    "index_mode": (
        'What indices are flat over: "plane" for the spatial axes, "sample" for the spatial and '
        'channel axes or, in pooling over sliding windows, "window" for the kernel\'s cells.'
    ),
    "duplicates": 'Where indices repeat, "overwrite" keeps the last value and "add" sums them.',
    "keepdims": "Whether to keep the pooled axes, with size 1.",
    "mask": (
        "Booleans or integers, True or above 0 where a cell counts. It has the shape of `x`, with "
        "or without channels, and any size may be 1. Where no cell is left, the result is 0. A "
        "negative integer is refused, since it is the mark of an additive mask."
    ),
    "data_format": (
        'None is channels last, with a batch axis. Letters such as "NHWC" and "NCL" need a batch '
        'axis too. "channels_last", "channels_first" and letters without N, such as "HWC", also '
        "take one example. Boxes and segments take one example in any format."
    ),
    "spatial_dims": (
        "How many axes to pool. If nothing says so, all but two are pooled, and a call that `vmap` "
        "maps is refused."
    ),
    "axis": (
        "The axis or axes to pool, in place of `data_format`. The input then needs no batch or "
        "channel axis, and per-axis options follow this order."
    ),
    "implementation": (
        'None picks the form that suits the device. "reduce_window" picks the TPU\'s on any '
        "device: XLA's own window operations, gradient included."
    ),
    "name": "The module's name, as for any Flax module.",
}


def in_manual_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=list(DESCRIPTIONS).index)


def section(title: str, names: Collection[str]) -> str:
    """A docstring section that describes the arguments with these names."""
    entries = (f"{name}: {DESCRIPTIONS[name]}" for name in in_manual_order(names))
    lines = (textwrap.fill(entry, 84, subsequent_indent="    ") for entry in entries)
    return f"{title}:\n" + textwrap.indent("\n".join(lines), "    ")
