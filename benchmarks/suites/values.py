"""Small calls of every family, each with its right results from the tests' plain loops.

`gpu_check` interprets them as they are compiled for an H100, and `device_run` runs them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

import poolnn
from benchmarks.case import DTYPES, call, training
from tests.support import box_reference, comparison, fused, reference

TOLERANCES = {"float32": 5e-5, "bfloat16": 0.02}
CHANNELS = 8  # Fewer would take another form than a network's layers do.
_EXACT = ("max", "min", "sum", "median", "mode", "first", "last")
_FORMATS = {1: "channels_first", -1: "channels_last"}


class Trial(NamedTuple):
    """`function(*arrays)` must give `expected`, within a relative and absolute `tolerance`."""

    function: Callable[..., dict[str, Any]]
    arrays: Sequence[Any]
    expected: dict[str, np.ndarray]
    tolerance: float = 0

    def faults(self, results: dict[str, Any]) -> list[str]:
        """A phrase for each result that is wrong."""
        found = (self._fault(name, np.asarray(results[name])) for name in self.expected)
        return list(filter(None, found))

    def _fault(self, name: str, got: np.ndarray) -> str | None:
        right = self.expected[name]
        if (got.shape, got.dtype) != (right.shape, right.dtype):
            return f"{name} is {got.dtype}{list(got.shape)}, not {right.dtype}{list(right.shape)}"
        got, right = got.astype(float), right.astype(float)
        wrong = ~np.isclose(got, right, self.tolerance, self.tolerance, equal_nan=True)
        if not wrong.any():
            return None
        first = f"{got[wrong][0]:.9g} for {right[wrong][0]:.9g} at {np.argwhere(wrong)[0].tolist()}"
        return f"{name} has {wrong.sum()} of {wrong.size} wrong, first {first}"


def _quarters(shape: Sequence[int], seed: int = 0) -> np.ndarray:
    """Few distinct values make ties, and quarters are exact in every dtype."""
    return np.random.default_rng(seed).integers(-8, 9, shape) / 4


def _cotangent(shape: Sequence[int]) -> np.ndarray:
    return _quarters(shape, seed=1)


def _with_nan_and_infinities(x: np.ndarray) -> np.ndarray:
    x.flat[np.random.default_rng(2).integers(x.size, size=6)] = [np.nan, np.inf, -np.inf] * 2
    return x


def _with_gradients(
    pool: Callable[..., Any], arrays: Sequence[Any], right: Sequence[Any], dtype: str, exact: bool
) -> Trial:
    """`right` holds the values of `pool(*arrays)`, and the gradients of its first few arrays."""
    learned = len(right) - 1
    names = ["inference", "training", *(f"gradient {n}" for n in range(learned))]

    def function(cotangent: Any, *arrays: Any) -> dict[str, Any]:
        step = training(pool, learned)(cotangent, *arrays)
        return dict(zip(names, (pool(*arrays), *step), strict=True))

    floats = [array.astype(dtype) for array in (_cotangent(right[0].shape), *arrays[:learned])]
    expected = dict(zip(names, (array.astype(dtype) for array in (right[0], *right)), strict=True))
    return Trial(
        function, [*floats, *arrays[learned:]], expected, 0 if exact else TOLERANCES[dtype]
    )


def _regions(name: str, case: Any, dtype: str, **options: Any) -> Trial:
    """Sliding, adaptive or global pooling by the function `name`, on a `comparison.Case`."""
    op, x = name.split("_")[-2], _quarters(case.shape)
    x = x if op == "lp" else _with_nan_and_infinities(x)
    masks = {"mask": _quarters(case.shape, seed=3) > -1} if case.masked else {}
    right = reference.pool(op, x, case.lines, **masks, **options)
    axis = 1 if case.channels_first else -1
    values, x_stored = (np.moveaxis(array, -1, axis) for array in (right.values, x))
    gradient = right.vjp(x.shape, np.moveaxis(_cotangent(values.shape), axis, -1))

    def pool(x: Any, *mask: Any) -> Any:
        given = case.options | options | dict(zip(masks, mask, strict=True))
        return getattr(poolnn, name)(x, **given, data_format=_FORMATS[axis])

    results = values, np.moveaxis(gradient, -1, axis)
    return _with_gradients(pool, [x_stored, *masks.values()], results, dtype, op in _EXACT)


def _argmax(name: str, case: Any, index_mode: str, dtype: str) -> Trial:
    x = _with_nan_and_infinities(_quarters(case.shape))
    right = reference.pool("max", x, case.lines)
    pool = functools.partial(getattr(poolnn, name), **case.options, index_mode=index_mode)
    indices = right.indices[index_mode].astype("int32")
    expected = {"values": right.values.astype(dtype), "indices": indices}
    return Trial(lambda x: pool(x)._asdict(), [x.astype(dtype)], expected)


def _by_plane(op: str, pool: Any, arrays: list[Any], lines: Any, dtype: str) -> Trial:
    """Each sample and channel has regions of its own, which `lines(sample, channel)` gives."""
    x, shape = arrays[0], jax.eval_shape(pool, *arrays).shape
    values, gradient, cotangent = np.zeros(shape), np.zeros(x.shape), _cotangent(shape)
    for sample, channel in np.ndindex(len(x), x.shape[-1]):
        plane = np.s_[sample : sample + 1, ..., channel : channel + 1]
        mask = np.ones(x[plane].shape, bool)  # With a mask, an empty region gives 0.
        right = reference.pool(op, x[plane], lines(sample, channel), mask)
        values[plane], gradient[plane] = right.values, right.vjp(mask.shape, cotangent[plane])
    return _with_gradients(pool, arrays, [values, gradient], dtype, op in _EXACT)


def _fractional(dtype: str) -> Trial:
    sizes, kernel, output = (13, 11), (3, 2), (6, 7)
    samples = np.random.default_rng(0).random((2, CHANNELS, 2), np.float32)

    def lines(*plane: int) -> list[Any]:
        return list(map(reference.fractional_line, sizes, kernel, output, samples[plane]))

    pool = call(poolnn.fractional_max_pool, "samples", k=kernel, to=output)
    return _by_plane("max", pool, [_quarters((2, *sizes, CHANNELS)), samples], lines, dtype)


def _segments(op: str, length: int, dtype: str) -> Trial:
    """The last segment is empty, and the id -1 belongs to none."""
    x = _quarters((2, length, CHANNELS))
    ids = np.random.default_rng(0).integers(-1, 3, (2, length), np.int32)
    pool = call(getattr(poolnn, f"segment_{op}_pool"), "segment_ids", n=4)
    return _by_plane(op, pool, [x, ids], lambda n, _: [reference.segment_line(ids[n], 4)], dtype)


def _own_bins(op: str, dtype: str) -> Trial:
    lengths = np.array([17, 4, 0], np.int32)
    pool = call(getattr(poolnn, f"adaptive_{op}_pool"), "lengths", to=6)
    arrays, lines = [_quarters((3, 20, CHANNELS)), lengths], reference.adaptive_line
    return _by_plane(op, pool, arrays, lambda n, _: [lines(lengths[n], 6)], dtype)


def _top_k(order: Any, dtype: str) -> Trial:
    x = _with_nan_and_infinities(_quarters((2, 30, CHANNELS)))

    def lines(sample: int, channel: int) -> list[Any]:
        cells = reference.top_k(x[sample, :, channel].tolist(), 4, order)
        return [reference.Line([[(0, cell)] for cell in cells], 1, range(30))]

    return _by_plane(
        "first", lambda x: poolnn.global_top_k_pool(x, 4, order=order), [x], lines, dtype
    )


def _unpool(duplicates: Any, dtype: str) -> Trial:
    """Each place of the result is a segment. Some indices repeat, and some are out of range."""
    x = _quarters((2, 4 * 5, CHANNELS))
    indices = np.random.default_rng(0).integers(-2, 7 * 9 + 2, x.shape, np.int32)

    def pool(*arrays: Any) -> Any:
        x, indices = (array.reshape(2, 4, 5, CHANNELS) for array in arrays)
        return poolnn.max_unpool(x, indices, (7, 9), duplicates=duplicates).reshape(2, -1, CHANNELS)

    def lines(sample: int, channel: int) -> list[Any]:
        return [reference.segment_line(indices[sample, :, channel], 7 * 9)]

    return _by_plane("sum" if duplicates == "add" else "last", pool, [x, indices], lines, dtype)


def _statistic(
    op: str, learns: str | None, dtype: str, by_segment: bool = False, **options: Any
) -> Trial:
    """A masked global pooling, or one in which each example is a segment.

    The right gradients are the reference's central differences.
    """
    shape = (2, 12, CHANNELS) if by_segment else (2, 3, 4, CHANNELS)
    x, cotangent = _quarters(shape) + 1 / 8, _cotangent((2, CHANNELS))
    mask, per_cell = _quarters(shape[:-1], seed=3) > -1, learns in ("weights", "logits")
    other = _quarters(shape if per_cell else (CHANNELS,), seed=4) + 2.5
    learned = {learns: other} if learns else {}

    def plain(sample: int, channel: int) -> float:
        values, weights = (
            array[sample, ..., channel][mask[sample]].tolist()
            for array in (x, other if per_cell else np.ones(shape))
        )
        weights = reference.softmax(weights) if learns == "logits" else weights
        given = options | ({learns: other[channel]} if learns and not per_cell else {})
        return reference.statistic(op, values, weights, **given)

    def slope(array: np.ndarray, at: tuple[int, ...]) -> float:
        before, losses = array[at], []
        for step in (1e-6, -1e-6):
            array[at] = before + step
            losses.append(sum(plain(n, at[-1]) * cotangent[n, at[-1]] for n in range(len(x))))
        array[at] = before
        return (losses[0] - losses[1]) / 2e-6

    def pool(x: Any, *arrays: Any) -> Any:
        given = options | dict(zip([*learned, "mask"], arrays, strict=True))
        if by_segment:
            return getattr(poolnn, f"segment_{op}_pool")(x, np.zeros((1, 12), int), 1, **given)[
                :, 0
            ]
        return getattr(poolnn, f"global_{op}_pool")(x, **given)

    values = np.reshape([plain(*at) for at in np.ndindex(cotangent.shape)], cotangent.shape)
    floats = [x, *learned.values()]
    slopes = (np.reshape([slope(a, at) for at in np.ndindex(a.shape)], a.shape) for a in floats)
    return _with_gradients(pool, [*floats, mask], [values, *slopes], dtype, False)


def _boxes(name: str, dtype: str, rank: int = 2, turned: bool = False, **options: Any) -> Trial:
    """Boxes inside the map, across its edges, outside it, inverted and not finite."""
    is_pyramid, rng = name.startswith("multiscale"), np.random.default_rng(0)
    size, frame = (2, 3, 4)[-rank:], np.array([16, 24, 32][-rank:])
    scales = [1 / 2, 1 / 4] if is_pyramid else [1 / 2]
    maps = [_quarters((2, *(frame * scale).astype(int), CHANNELS)) for scale in scales]
    corners, extents = (rng.integers(least, 40, (9, rank)) / 2 for least in (-8, 0))
    odd = [(-9, 40.25), (90, 99), (12, 2), (math.nan, 6)]
    ends = np.hstack([corners, corners + extents + 1 / 128]), np.repeat(odd, rank, 1)
    boxes = np.vstack(ends, dtype=np.float32)
    images = rng.integers(0, 2, len(boxes), np.int32)
    angles = rng.uniform(-4, 4, len(boxes)).astype(np.float32)
    cotangent = _cotangent((len(boxes), *size, CHANNELS))
    levels: Any = {"canonical_size": 10, "canonical_level": 2} if is_pyramid else {}
    taps = box_reference.max_taps
    if name != "roi_max_pool":
        ratio = options.get("sampling_ratio")
        taps = functools.partial(box_reference.align_taps, ratio=ratio, aligned=True)

    def pool(*arrays: Any) -> Any:
        *maps, boxes, images, angles = arrays
        given = {"batch_indices": images} | ({"angles": angles} if turned else {}) | options
        if is_pyramid:
            return getattr(poolnn, name)(maps, boxes, size, scales, **levels, **given)
        return getattr(poolnn, name)(*maps, boxes, size, spatial_scale=scales[0], **given)

    values, slopes = box_reference.pool(
        taps, maps, boxes, images, size, scales, cotangent, angles if turned else None, **levels
    )
    arrays = [*maps, boxes, images, angles]
    return _with_gradients(pool, arrays, [values, *slopes], dtype, exact=name == "roi_max_pool")


def _box_gradient(dtype: str, ratio: int | None, turned: bool) -> Trial:
    """The gradient of each box's corners and angle, against differences of the plain loops."""
    rng, size, step = np.random.default_rng(0), (3, 4), 1e-6
    x, cotangent = _quarters((1, 12, 16, CHANNELS)), _cotangent((5, *size, CHANNELS))
    low = rng.uniform(-2, 8, (5, 2))
    pose = np.float32(np.c_[low, low + rng.uniform(1, 9, (5, 2)), rng.uniform(-4, 4, 5) * turned])
    taps = functools.partial(box_reference.align_taps, ratio=ratio, aligned=True)

    def plain(pose: np.ndarray) -> np.ndarray:
        arrays = [x], pose[:, :4], [0] * len(pose)
        values, _ = box_reference.pool(taps, *arrays, size, [1], cotangent, pose[:, 4] * turned)
        return np.sum(values * cotangent, (1, 2, 3))

    def function(cotangent: Any, x: Any, pose: Any) -> dict[str, Any]:
        layer = poolnn.RoIAlign(size, sampling_ratio=ratio, box_gradient=True)
        _, pull = jax.vjp(lambda p: layer(x[0], p[:, :4], angles=p[:, 4] if turned else None), pose)
        return {"gradient": pull(cotangent)[0]}

    slopes = [(plain(pose + move) - plain(pose - move)) / (2 * step) for move in step * np.eye(5)]
    arrays = cotangent.astype(dtype), x.astype(dtype), pose
    wanted = {"gradient": np.stack(slopes, -1).astype(np.float32)}
    return Trial(function, arrays, wanted, TOLERANCES["float32"])


def _constant(pool: Any, shape: Any, value: int, *others: Any, tolerance: float = 0) -> Any:
    """Every average of a constant map is that constant."""

    def build() -> Trial:
        arrays = [np.full(shape, value, np.float32), *others]
        expected = {"values": np.full(jax.eval_shape(pool, *arrays).shape, value, np.float32)}
        return Trial(lambda *arrays: {"values": pool(*arrays)}, arrays, expected, tolerance)

    return build


def _window(sizes: Sequence[int], kernel: int, stride: int, padding: int = 0, **rest: Any) -> Any:
    dilation, channels = rest.pop("dilation", 1), rest.pop("channels", CHANNELS)
    window = ((each,) * len(sizes) for each in (kernel, stride, dilation, (padding, padding)))
    return comparison.window_case((2, *sizes, channels), *window, **rest)


def _whole(side: int = 7, **rest: Any) -> Any:
    lines = [reference.adaptive_line(size, 1) for size in (side, side)]
    return comparison.Case((2, side, side, CHANNELS), {"keepdims": True}, lines, **rest)


_BOX_FORMS: dict[str, Any] = {"1-D": {"rank": 1}, "3-D": {"rank": 3}, "rotated": {"turned": True}}


def _each_family(dtype: str) -> dict[str, Callable[[], Trial]]:
    def trial(build: Callable[..., Trial], *arguments: Any, **options: Any) -> Callable[[], Trial]:
        return functools.partial(build, *arguments, dtype, **options)

    sliding = functools.partial(trial, _regions)
    image, stem = (13, 12), _window((13, 12), 3, 2, 1)
    bins = comparison.adaptive_case((2, *image, CHANNELS), (6, 5))
    blurred = comparison.blur_case((2, *image, CHANNELS), (3, 3), (2, 2), None, "reflect")
    return {
        "max k2 s2": sliding("max_pool", _window(image, 2, 2)),
        "max k3 s2 p1": sliding("max_pool", stem),
        "max, channels first": sliding("max_pool", _window(image, 3, 2, 1, channels_first=True)),
        "max k7 s1 p3, 3 channels": sliding("max_pool", _window(image, 7, 1, 3, channels=3)),
        "max, 3-D, masked": sliding("max_pool", _window((4, 5, 6), 2, 2, masked=True)),
        "max, reflected": sliding("max_pool", _window(image, 3, 2, 1, border="reflect")),
        "min, dilated": sliding("min_pool", _window((20,), 3, 2, dilation=2, ceil_mode=True)),
        "argmax": trial(_argmax, "max_pool_with_argmax", stem, "plane"),
        "avg k2 s2": sliding("avg_pool", _window(image, 2, 2)),
        "avg k3 s1 p1": sliding("avg_pool", _window(image, 3, 1, 1), count_include_pad=True),
        "avg k3 s2 p1": sliding("avg_pool", stem),
        "avg k41, masked": sliding("avg_pool", _window((90,), 41, 1, 20, masked=True)),
        "sum, causal": sliding("sum_pool", _window((20,), 4, 1, pad_mode="causal")),
        "Lp p=2": sliding("lp_pool", stem, p=2),
        "Lp p=3": sliding("lp_pool", _window(image, 2, 2), p=3),
        "blur": sliding("blur_pool", blurred),
        "median k3": sliding("median_pool", _window(image, 3, 1, 1)),
        "median k51": sliding("median_pool", _window((60,), 51, 3)),
        "quantile k3": sliding("quantile_pool", _window(image, 3, 2, 1, masked=True), q=0.3),
        "quantile k70": sliding("quantile_pool", _window((200,), 70, 1, channels=1), q=0.3),
        "global quantile": sliding("global_quantile_pool", _whole(9, masked=True), q=0.3),
        **{f"mode k{k}": sliding("mode_pool", _window(image, k, k)) for k in (2, 6)},
        **{f"top k by {order}": trial(_top_k, order) for order in ("position", "value")},
        **{f"adaptive {op}, lengths": trial(_own_bins, op) for op in ("avg", "max")},
        "adaptive max": sliding("adaptive_max_pool", bins),
        "adaptive argmax": trial(_argmax, "adaptive_max_pool_with_argmax", bins, "sample"),
        "adaptive avg": sliding("adaptive_avg_pool", bins),
        "fractional": trial(_fractional),
        **{f"unpool, {each}": trial(_unpool, each) for each in ("overwrite", "add")},
        **{f"global {op}": sliding(f"global_{op}_pool", _whole()) for op in ("max", "avg", "sum")},
        "global min, masked": sliding("global_min_pool", _whole(masked=True)),
        "global Lp": sliding("global_lp_pool", _whole(), p=2),
        "global avg, weighted": trial(_statistic, "avg", "weights"),
        "global std": trial(_statistic, "std", None, correction=1),
        "global std, weighted": trial(_statistic, "std", "weights"),
        "global GeM": trial(_statistic, "gem", None, p=3),
        "global GeM, learned": trial(_statistic, "gem", "p"),
        **{f"global {op}": trial(_statistic, op, None) for op in ("first", "last")},
        **{
            f"segment {op}": trial(_segments, op, 30)
            for op in ("max", "min", "sum", "avg", "first", "last")
        },
        **{
            f"{'segment' if by_segment else 'global'} {op}, {learns}": trial(
                _statistic, op, learns, by_segment=by_segment
            )
            for by_segment in (False, True)
            for op, learns in [("avg", "logits"), ("std", "logits"), ("logsumexp", "temperature")]
        },
        "segment std": trial(_statistic, "std", None, by_segment=True),
        "segment avg, long": trial(_segments, "avg", 6000),
        "RoIAlign ratio=2": trial(_boxes, "roi_align", sampling_ratio=2),
        "RoIAlign ratio=None": trial(_boxes, "roi_align"),
        "pyramid": trial(_boxes, "multiscale_roi_align", sampling_ratio=2),
        "RoIPool": trial(_boxes, "roi_max_pool"),
        **{
            f"RoIAlign {form} ratio={ratio}": trial(
                _boxes, "roi_align", sampling_ratio=ratio, **how
            )
            for form, how in _BOX_FORMS.items()
            for ratio in (2, None)
        },
        "box gradient ratio=None": trial(_box_gradient, ratio=None, turned=False),
        "box gradient, rotated": trial(_box_gradient, ratio=2, turned=True),
    }


# A quotient that is a little off makes a whole average inexact, or moves a sample off the map.
_AVG, _IDS = poolnn.avg_pool, np.repeat(np.array([[0, 1]], np.int32), [41, 121], 1)
_BOX = np.array([[(-1, 0, 20, 1)]], np.float32)
_QUOTIENTS: dict[str, Callable[[], Trial]] = {
    "whole avg, 11×11 cells of 255": _constant(call(_AVG, k=(11, 11)), (1, 11, 11, 1), 255),
    "whole avg, 41 ones": _constant(call(_AVG, k=41), (1, 41, 1), 1),
    "whole avg, padded": _constant(call(_AVG, k=11, s=1, pad_mode="same"), (1, 20, 20, 8), 255),
    "whole avg, masked": _constant(
        call(poolnn.global_avg_pool, "mask"), (64, 64, 1), 255, np.tri(64, dtype=bool)
    ),
    "whole avg, adaptive": _constant(call(poolnn.adaptive_avg_pool, to=3), (1, 31, 31, 8), 255),
    "whole avg, segment": _constant(
        call(poolnn.segment_avg_pool, "segment_ids", n=2), (1, 162, 1), 255, _IDS
    ),
    "RoIAlign, samples on the map's edge": _constant(
        call(poolnn.roi_align, "boxes", to=(1, 7)), (1, 1, 19, 1), 1, _BOX, tolerance=1e-6
    ),
}


def _fused(name: str, producer: str) -> Trial:
    """The right results are those of the producer's output, written out."""
    function, arrays, expected = fused.case(name, producer)
    return Trial(function, arrays, expected, fused.TOLERANCE)


FUSED = {
    f"{name}, after {producer}": functools.partial(_fused, name, producer)
    for name in fused.CALLS
    for producer in fused.PRODUCERS
}
TRIALS = _QUOTIENTS | {
    name + f", {dtype}" * (dtype != "float32"): build
    for dtype in DTYPES
    for name, build in _each_family(dtype).items()
}
