"""What each argument means, for the docstrings of the functions and layers that take it."""

import textwrap
from collections.abc import Collection

DESCRIPTIONS = {
    "x": "The input: `(*batch, *spatial, channels)`, or as `data_format` says.",
    "lengths": "The sequences' lengths, as integers.",
    "values": "The pooled array.",
    "indices": "Flat indices in the shape of `values`. One out of range, or -1, writes nothing.",
    "kernel_size": "Cells in the window: an int, or one per axis.",
    "stride": "Cells between windows: an int, or one per axis. None is `kernel_size`.",
    "pad_mode": (
        '"valid" pads only by `padding`. "same" (or "same_upper") and "same_lower" pad so as to '
        "give `ceil(size / stride)` outputs, with an odd cell after or before."
    ),
    "padding": 'An int, an int per axis, or a `(before, after)` pair per axis; with "valid" only.',
    "dilation": "Cells between the window's taps: an int, or one per axis.",
    "ceil_mode": (
        "True keeps a last, partial window if it starts before the input's end, as in PyTorch and "
        'ONNX. "cover_all" always keeps it, as in Chainer.'
    ),
    "output_size": (
        "The result's spatial shape: an int, or one per axis. In adaptive pooling, None keeps an "
        "axis as it is."
    ),
    "count_include_pad": "Whether padding counts in the divisor. What `ceil_mode` adds never does.",
    "divisor": "A number to divide by in place of the count.",
    "p": "The norm's exponent: a static number above 0, or `math.inf`.",
    "index_mode": (
        'What indices are flat over: "plane" for the spatial axes, "sample" for the spatial and '
        'channel axes or, in pooling over sliding windows, "window" for the kernel\'s cells.'
    ),
    "duplicates": 'Where indices repeat, "overwrite" keeps the last value and "add" sums them.',
    "keepdims": "Whether to keep the pooled axes, with size 1.",
    "mask": (
        "True where a cell counts. It has the shape of `x` without channels, or has the rank of "
        "`x` and broadcasts to it. A window with no cell left gives 0."
    ),
    "data_format": '"channels_last", "channels_first", or letters such as "NHWC" and "NCL".',
    "spatial_dims": "How many axes to pool, if nothing else says so. Else all but two.",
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
