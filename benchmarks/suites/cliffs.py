"""Look for calls that cost far more than a copy, or than the plain call that they differ from.

Every family that is bound by memory is crossed with dtypes, layouts, options and modes.
Segments scatter on one thread, and Lp sums in float64. The other slow families read their data
several times, or take exponentials. These uses are slower than the means suggest:

- Exported or on several CPU devices, unpooling and segments write one element at a time, and `jvp`
  of a max of over 27 elements takes a slower form.
- An overlapping max trains slowly on 2 to 7 channels, or on narrow maps with channels first, as XLA
  does not vectorize short rows. On few channels or with channels first, a border of 3 costs a copy.
- Unpooling runs on one thread if it adds, if overlapping windows have channels first or fewer than
  8 channels, or if an index lies over one element outside its value's stride-sized patch.
- Sums take longer if a segment has over 150 elements, or if over 150 samples of boxes read one, and
  most run in float64 on fewer than 8 channels. Long segments are faster if each lies in one piece.
- A quantile slows down above 49 elements, unless it slides along one axis, and a mode above 25.
- `std_pool` takes a slower form for float64, integers of 32 bits or more, and symbolic pooled axes.
- A deviation or a log-sum-exp writes out an input that other arithmetic computes, or that has a
  traced mask of signed integers.
- On JAX 0.10, XLA writes out every kernel position of a padded or overlapping pooling whose result
  or gradient two elementwise operations or reductions read.
"""

import functools
import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

import poolnn
from benchmarks.case import Case, normal
from benchmarks.report import Groups, Result

DTYPES = ("float32", "bfloat16", "float16")
MODES = ("forward", "training", "jvp")
MASKS = ("shared mask", "channel mask")
BORDERS = ("zeros", "edge", "reflect", "wrap")
TILED, PADDED = (*MASKS, "dilation"), (*MASKS, *BORDERS, "dilation")
# Batch, height, width and channels of 16 to 18 MB in float32. In 16 bits the batch is doubled.
SHAPES = ((16, 72, 72, 48), (10, 57, 57, 128), (8, 150, 110, 32))
LAYOUTS = ("channels last", "channels first", "one channel", "no channel axis")


def _window(kernel: int, stride: int, **keys: Any) -> dict[str, Any]:
    return {"kernel_size": kernel, "stride": stride, "padding": (kernel - 1) // 2, **keys}


# Each family's function, its fixed keywords, and the options that it is tried with.
FAMILIES: dict[str, tuple[str, dict[str, Any], tuple[str, ...]]] = {
    "max k2 s2": ("max_pool", _window(2, 2), (*TILED, "indices")),
    "max k3 s2": ("max_pool", _window(3, 2), (*PADDED, "indices")),
    "max k3 s1": ("max_pool", _window(3, 1), (*PADDED, "indices")),
    "min k3 s2": ("min_pool", _window(3, 2), PADDED),
    "avg k2 s2": ("avg_pool", _window(2, 2), TILED),
    "avg k3 s2": ("avg_pool", _window(3, 2), PADDED),
    "avg k3 s1": ("avg_pool", _window(3, 1), PADDED),
    "L2 k2 s2": ("lp_pool", _window(2, 2, p=2), TILED),
    "L3 k3 s2": ("lp_pool", _window(3, 2, p=3), PADDED),
    "blur": ("blur_pool", {}, ("zeros", "edge", "wrap")),
    "adaptive avg": ("adaptive_avg_pool", {"output_size": 7}, MASKS),
    "adaptive max": ("adaptive_max_pool", {"output_size": 7}, (*MASKS, "indices")),
    "fractional": ("fractional_max_pool", {"kernel_size": 2, "output_size": 40}, ("indices",)),
    "unpool": ("max_unpool", {}, ()),
    "global avg": ("global_avg_pool", {}, MASKS),
    "global max": ("global_max_pool", {}, MASKS),
    "global L2": ("global_lp_pool", {}, MASKS),
    "deviation": ("global_std_pool", {}, MASKS),
    "weighted avg": ("global_avg_pool", {}, MASKS),
    "last token": ("global_last_pool", {}, MASKS),
    "segment avg": ("segment_avg_pool", {"num_segments": 24}, ()),
    "segment max": ("segment_max_pool", {"num_segments": 24}, ()),
    "attention": ("global_avg_pool", {}, (*MASKS, "channel logits")),
    "attentive deviation": ("global_std_pool", {}, (*MASKS, "channel logits")),
    "log-sum-exp": ("global_logsumexp_pool", {"temperature": 0.5}, MASKS),
}


def _keyword_arrays(dims: tuple[int, ...], case: Case) -> list[dict[str, Any]]:
    """The arrays that a combination takes besides `x`, whose pooled axes are `dims`."""
    rng, option, arrays = np.random.default_rng(0), case.facts["option"], dict[str, Any]()
    cells = (case.shape[0], *(case.shape[dim] for dim in dims))
    if option in MASKS:
        arrays["mask"] = rng.random(cells if option == "shared mask" else case.shape, "f") < 0.8
    if case.op == "weighted avg":
        arrays["weights"] = rng.random(cells, np.float32)
    elif case.op.startswith("attenti"):
        shape = case.shape if option == "channel logits" else cells
        arrays["logits"] = normal(shape, case.dtype, 2)
    elif case.op == "fractional":
        arrays["samples"] = rng.random((*np.delete(case.shape, dims), 2), np.float32)
    elif case.op.startswith("segment"):
        arrays["segment_ids"] = np.sort(rng.integers(0, 24, cells, np.int32))
    elif case.op == "unpool":  # Each value won a 2×2 window.
        places = np.indices(case.shape, np.int32, sparse=True)
        row, column = (2 * places[dim] + rng.integers(0, 2, case.shape, np.int32) for dim in dims)
        arrays["indices"] = row * 2 * cells[2] + column
    return [arrays]


def combine(family: str, shape: tuple[int, ...], dtype: str, layout: str, **facts: str) -> Case:
    """Without channels, each of them is an example of its own. Segments have one long axis."""
    (batch, *sizes, channels), option = shape, facts["option"]
    name, fixed, _ = FAMILIES[family]
    keys = dict(fixed)
    if family.startswith("segment"):
        sizes = [sizes[0] * sizes[1]]
    elif family == "unpool":
        sizes = [size // 2 for size in sizes]
        keys["output_size"] = tuple(2 * size for size in sizes)
    first = 2 if layout == "channels first" else 1
    dims = tuple(range(first, first + len(sizes)))
    stored = {
        "channels last": (batch, *sizes, channels),
        "channels first": (batch, channels, *sizes),
        "one channel": (batch * channels, *sizes, 1),
        "no channel axis": (batch * channels, *sizes),
    }[layout]
    if layout == "no channel axis":
        keys["axis"] = dims
    elif layout == "channels first":
        keys["data_format"] = "channels_first"
    if option in BORDERS:
        keys["border"] = option
    elif option == "dilation":
        keys["dilation"] = 2
    function = getattr(poolnn, name + "_with_argmax" * (option == "indices"))
    pool = functools.partial(function, **keys)
    others = functools.partial(_keyword_arrays, dims)
    case = Case(family, lambda x, arrays: pool(x, **arrays), others=others, dtype=dtype)
    return case.on(stored, {"layout": layout, **facts})


def sample() -> Iterator[Case]:
    """For each family, every layout in every mode, with the other choices dealt out among them.

    So each family meets each dtype, option, program and shape too.
    """
    rng, places = random.Random(0), list(itertools.product(LAYOUTS, MODES))

    def dealt(choices: tuple[Any, ...]) -> list[Any]:
        return rng.sample([choices[n % len(choices)] for n in range(len(places))], len(places))

    for family, (*_, options) in FAMILIES.items():
        choices = DTYPES, ("plain", *options), ("jit", "jit", "export"), SHAPES
        for (layout, mode), *chosen in zip(places, *map(dealt, choices), strict=True):
            dtype, option, program, shape = chosen
            case = combine(family, shape, dtype, layout, option=option, program=program, mode=mode)
            platform = jax.export.default_export_platform() if program == "export" else None
            case = replace(case, modes=(mode,), rivals=("copy",), exported_for=platform)
            yield case.with_batch(1 if dtype == "float32" else 2)


def over_copy(result: Result) -> Groups:
    """A call that reads only part of its input must not flatter the mean."""
    case, ratio = result.case, max(1 / result.speedups()[0], 1)
    return [(name, [ratio]) for name in ("all", case.op, case.dtype, *case.facts.values())]


def _with_changes(family: str, layout: str) -> Case:
    changed = functools.partial(combine, family, SHAPES[0], layout=layout)
    options = [option for option in FAMILIES[family][2] if option in MASKS + BORDERS]
    variants = {dtype: changed(dtype, option="plain") for dtype in DTYPES[1:]}
    variants |= {option: changed("float32", option=option) for option in options}
    return changed("float32", option="plain").versus(variants)


def over_plain_call(result: Result) -> Groups:
    """What one dtype, mask or border does to the time of a plain float32 call of the same shape."""
    kinds = dict.fromkeys(BORDERS, "a border") | dict.fromkeys(DTYPES, "16 bits")
    return [(f"{result.case.op[:3]}, {kinds.get(n, n)}", r) for n, r in result.by_contender()]


_CHANGED = [family for family in FAMILIES if family.startswith(("max", "avg"))]
CHANGES = [_with_changes(family, layout) for family in _CHANGED for layout in LAYOUTS[:2]]
