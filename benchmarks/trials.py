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
from benchmarks.cases import DTYPES
from poolnn._options.spellings import Duplicates, TopKOrder
from tests.support import box_reference, comparison, fused, reference

TOLERANCES = {"float32": 5e-5, "bfloat16": 0.02}
CHANNELS = 8  # Fewer would take another form than a network's layers do.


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


def _with_nan_and_infinities(x: np.ndarray) -> np.ndarray:
    x.flat[np.random.default_rng(2).integers(x.size, size=6)] = [np.nan, np.inf, -np.inf] * 2
    return x


def _with_gradients(
    pool: Callable[..., Any],
    learned: Sequence[np.ndarray],
    others: Sequence[Any],
    cotangent: np.ndarray,
    right: Sequence[np.ndarray],
    dtype: str,
    exact: bool,
) -> Trial:
    """`right` holds the values of `pool(*learned, *others)`, and then the gradients."""
    names = ["inference", "training", *(f"gradient {n}" for n in range(len(learned)))]

    def function(cotangent: Any, *arrays: Any) -> dict[str, Any]:
        chosen, fixed = arrays[: len(learned)], arrays[len(learned) :]
        y, pull = jax.vjp(lambda *chosen: pool(*chosen, *fixed), *chosen)
        return dict(zip(names, (pool(*arrays), y, *pull(cotangent)), strict=True))

    arrays = [*(array.astype(dtype) for array in (cotangent, *learned)), *others]
    expected = dict(zip(names, (array.astype(dtype) for array in (right[0], *right)), strict=True))
    return Trial(function, arrays, expected, 0 if exact else TOLERANCES[dtype])


def _regions(name: str, case: Any, dtype: str, **options: Any) -> Trial:
    """Sliding, adaptive or global pooling by the function `name`, on a `comparison.Case`."""
    op, x = name.split("_")[-2], _quarters(case.shape)
    x = x if op == "lp" else _with_nan_and_infinities(x)
    masks = [_quarters(case.shape, seed=3) > -1] * case.masked
    right = reference.pool(op, x, case.lines, *masks, **options)
    cotangent = _quarters(right.values.shape, seed=1)
    layout = "channels_first" if case.channels_first else "channels_last"

    def pool(x: Any, mask: Any = None) -> Any:
        given = case.options | options | ({} if mask is None else {"mask": mask})
        return getattr(poolnn, name)(x, **given, data_format=layout)

    def stored(*arrays: np.ndarray) -> list[np.ndarray]:
        return [np.moveaxis(array, -1, 1) if case.channels_first else array for array in arrays]

    results = stored(right.values, right.vjp(x.shape, cotangent))
    exact = op in ("max", "min", "sum", "median", "mode")
    return _with_gradients(
        pool, stored(x), stored(*masks), stored(cotangent)[0], results, dtype, exact
    )


def _argmax(name: str, case: Any, index_mode: str, dtype: str) -> Trial:
    x = _with_nan_and_infinities(_quarters(case.shape))
    right = reference.pool("max", x, case.lines)
    pool = functools.partial(getattr(poolnn, name), **case.options, index_mode=index_mode)
    indices = right.indices[index_mode].astype("int32")
    expected = {"values": right.values.astype(dtype), "indices": indices}
    return Trial(lambda x: pool(x)._asdict(), [x.astype(dtype)], expected)


def _by_plane(
    op: str, x: np.ndarray, cotangent: np.ndarray, lines: Callable[[int, int], list[Any]]
) -> list[np.ndarray]:
    """The values and the gradient, where each sample and channel has regions of its own."""
    values, gradient = np.zeros(cotangent.shape), np.zeros(x.shape)
    for sample, channel in np.ndindex(len(x), x.shape[-1]):
        plane = np.s_[sample : sample + 1, ..., channel : channel + 1]
        mask = np.ones(x[plane].shape, bool)  # With a mask, an empty region gives 0.
        right = reference.pool(op, x[plane], lines(sample, channel), mask)
        values[plane], gradient[plane] = right.values, right.vjp(mask.shape, cotangent[plane])
    return [values, gradient]


def _fractional(dtype: str) -> Trial:
    sizes, kernel, output = (13, 11), (3, 2), (6, 7)
    x, cotangent = _quarters((2, *sizes, CHANNELS)), _quarters((2, *output, CHANNELS), seed=1)
    samples = np.random.default_rng(0).random((2, CHANNELS, 2), np.float32)

    def lines(*plane: int) -> list[Any]:
        return list(map(reference.fractional_line, sizes, kernel, output, samples[plane]))

    def pool(x: Any, samples: Any) -> Any:
        return poolnn.fractional_max_pool(x, kernel, output, samples=samples)

    right = _by_plane("max", x, cotangent, lines)
    return _with_gradients(pool, [x], [samples], cotangent, right, dtype, exact=True)


def _segments(op: str, length: int, dtype: str) -> Trial:
    """The last segment is empty, and the id -1 belongs to none."""
    x, cotangent = _quarters((2, length, CHANNELS)), _quarters((2, 4, CHANNELS), seed=1)
    ids = np.random.default_rng(0).integers(-1, 3, (2, length), np.int32)
    pool = functools.partial(getattr(poolnn, f"segment_{op}_pool"), num_segments=4)
    right = _by_plane(op, x, cotangent, lambda sample, _: [reference.segment_line(ids[sample], 4)])
    return _with_gradients(pool, [x], [ids], cotangent, right, dtype, exact=op != "avg")


def _own_bins(op: str, dtype: str) -> Trial:
    x, cotangent = _quarters((3, 20, CHANNELS)), _quarters((3, 6, CHANNELS), seed=1)
    lengths = np.array([17, 4, 0], np.int32)

    def pool(x: Any, lengths: Any) -> Any:
        return getattr(poolnn, f"adaptive_{op}_pool")(x, 6, lengths=lengths)

    right = _by_plane(op, x, cotangent, lambda n, _: [reference.adaptive_line(lengths[n], 6)])
    return _with_gradients(pool, [x], [lengths], cotangent, right, dtype, exact=op == "max")


def _top_k(order: TopKOrder, dtype: str) -> Trial:
    x, cotangent = (
        _with_nan_and_infinities(_quarters((2, 30, CHANNELS))),
        _quarters((2, 4, CHANNELS), seed=1),
    )
    cells = np.apply_along_axis(lambda row: reference.top_k(row.tolist(), 4, order), 1, x)
    gradient = np.zeros(x.shape)
    np.put_along_axis(gradient, cells, cotangent, 1)
    pool = functools.partial(poolnn.global_top_k_pool, k=4, order=order)
    right = np.take_along_axis(x, cells, 1), gradient
    return _with_gradients(pool, [x], [], cotangent, right, dtype, exact=True)


def _unpool(duplicates: Duplicates, dtype: str) -> Trial:
    """Some indices repeat, and some are out of range."""
    x, cotangent = _quarters((2, 4, 5, CHANNELS)), _quarters((2, 7, 9, CHANNELS), seed=1)
    indices = np.random.default_rng(0).integers(-2, 7 * 9 + 2, x.shape, np.int32)

    def rows(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, -1, 1).reshape(2 * CHANNELS, -1)

    def maps(array: np.ndarray, like: np.ndarray) -> np.ndarray:
        return np.moveaxis(array.reshape(2, CHANNELS, *like.shape[1:-1]), 1, -1)

    values, kept = reference.unpool(rows(x), rows(indices), 7 * 9, duplicates == "add")
    gradient = kept * np.take_along_axis(rows(cotangent), rows(indices) * kept, 1)
    pool = functools.partial(poolnn.max_unpool, output_size=(7, 9), duplicates=duplicates)
    right = maps(values, cotangent), maps(gradient, x)
    return _with_gradients(pool, [x], [indices], cotangent, right, dtype, exact=True)


def _statistic(
    op: str, learns: str | None, dtype: str, by_segment: bool = False, **options: Any
) -> Trial:
    """A masked global pooling. The right gradients are the reference's central differences."""
    x, cotangent = _quarters((2, 3, 4, CHANNELS)) + 1 / 8, _quarters((2, CHANNELS), seed=1)
    mask = _quarters(x.shape[:-1], seed=3) > -1
    per_cell = learns in ("weights", "logits")
    other = _quarters(x.shape if per_cell else (CHANNELS,), seed=4) + 2.5
    learned = [x, other] if learns else [x]

    def plain(sample: int, channel: int) -> float:
        values, weights = (
            array[sample, ..., channel][mask[sample]].tolist()
            for array in (x, other if per_cell else np.ones(x.shape))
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
        given = options | ({learns: arrays[0]} if learns else {})
        if by_segment:  # Each example is one segment.
            x, mask = (a.reshape(2, 12, -1) for a in (x, arrays[-1]))
            given |= {learns: arrays[0].reshape(x.shape)} if learns and per_cell else {}
            function = getattr(poolnn, f"segment_{op}_pool")
            return function(x, np.zeros((1, 12), int), 1, mask=mask, **given)[:, 0]
        return getattr(poolnn, f"global_{op}_pool")(x, mask=arrays[-1], **given)

    values = np.reshape([plain(*at) for at in np.ndindex(cotangent.shape)], cotangent.shape)
    slopes = (np.reshape([slope(a, at) for at in np.ndindex(a.shape)], a.shape) for a in learned)
    return _with_gradients(pool, learned, [mask], cotangent, [values, *slopes], dtype, exact=False)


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
    cotangent = _quarters((len(boxes), *size, CHANNELS), seed=1)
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
    exact, others = name == "roi_max_pool", [boxes, images, angles]
    return _with_gradients(pool, maps, others, cotangent, [values, *slopes], dtype, exact)


def _box_gradient(dtype: str, ratio: int | None, turned: bool) -> Trial:
    """The gradient of each box's corners and angle, against differences of the plain loops."""
    rng, size, step = np.random.default_rng(0), (3, 4), 1e-6
    x, cotangent = _quarters((1, 12, 16, CHANNELS)), _quarters((5, *size, CHANNELS), seed=1)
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


def _constant(
    pool: Callable[..., Any], shape: Sequence[int], value: int, *others: Any, tolerance: float = 0
) -> Trial:
    """Every average of a constant map is that constant."""
    arrays = [np.full(shape, value, np.float32), *others]
    expected = {"values": np.full(jax.eval_shape(pool, *arrays).shape, value, np.float32)}
    return Trial(lambda *arrays: {"values": pool(*arrays)}, arrays, expected, tolerance)


def _window(sizes: Sequence[int], kernel: int, stride: int, padding: int = 0, **rest: Any) -> Any:
    dilation, channels = rest.pop("dilation", 1), rest.pop("channels", CHANNELS)
    window = ((each,) * len(sizes) for each in (kernel, stride, dilation, (padding, padding)))
    return comparison.window_case((2, *sizes, channels), *window, **rest)


def _whole(side: int = 7, **rest: Any) -> Any:
    lines = [reference.adaptive_line(size, 1) for size in (side, side)]
    return comparison.Case((2, side, side, CHANNELS), {"keepdims": True}, lines, **rest)


_BOX_FORMS: dict[str, Any] = {"1-D": {"rank": 1}, "3-D": {"rank": 3}, "rotated": {"turned": True}}


def _each_family(dtype: str) -> dict[str, Callable[[], Trial]]:
    def call(build: Callable[..., Trial], *arguments: Any, **options: Any) -> Callable[[], Trial]:
        return functools.partial(build, *arguments, dtype, **options)

    sliding = functools.partial(call, _regions)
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
        "argmax": call(_argmax, "max_pool_with_argmax", stem, "plane"),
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
        **{f"top k by {order}": call(_top_k, order) for order in ("position", "value")},
        **{f"adaptive {op}, lengths": call(_own_bins, op) for op in ("avg", "max")},
        "adaptive max": sliding("adaptive_max_pool", bins),
        "adaptive argmax": call(_argmax, "adaptive_max_pool_with_argmax", bins, "sample"),
        "adaptive avg": sliding("adaptive_avg_pool", bins),
        "fractional": call(_fractional),
        **{f"unpool, {each}": call(_unpool, each) for each in ("overwrite", "add")},
        **{f"global {op}": sliding(f"global_{op}_pool", _whole()) for op in ("max", "avg", "sum")},
        "global min, masked": sliding("global_min_pool", _whole(masked=True)),
        "global Lp": sliding("global_lp_pool", _whole(), p=2),
        "global avg, weighted": call(_statistic, "avg", "weights"),
        "global std": call(_statistic, "std", None, correction=1),
        "global std, weighted": call(_statistic, "std", "weights"),
        "global GeM": call(_statistic, "gem", None, p=3),
        "global GeM, learned": call(_statistic, "gem", "p"),
        **{f"global {op}": call(_statistic, op, None) for op in ("first", "last")},
        **{
            f"segment {op}": call(_segments, op, 30)
            for op in ("max", "min", "sum", "avg", "first", "last")
        },
        **{
            f"{'segment' if by_segment else 'global'} {op}, {learns}": call(
                _statistic, op, learns, by_segment=by_segment
            )
            for by_segment in (False, True)
            for op, learns in [("avg", "logits"), ("std", "logits"), ("logsumexp", "temperature")]
        },
        "segment std": call(_statistic, "std", None, by_segment=True),
        "segment avg, long": call(_segments, "avg", 6000),
        "RoIAlign ratio=2": call(_boxes, "roi_align", sampling_ratio=2),
        "RoIAlign ratio=None": call(_boxes, "roi_align"),
        "pyramid": call(_boxes, "multiscale_roi_align", sampling_ratio=2),
        "RoIPool": call(_boxes, "roi_max_pool"),
        **{
            f"RoIAlign {form} ratio={ratio}": call(_boxes, "roi_align", sampling_ratio=ratio, **how)
            for form, how in _BOX_FORMS.items()
            for ratio in (2, None)
        },
        "box gradient ratio=None": call(_box_gradient, ratio=None, turned=False),
        "box gradient, rotated": call(_box_gradient, ratio=2, turned=True),
    }


# A quotient that is a little off makes a whole average inexact, or moves a sample off the map.
_QUOTIENTS: dict[str, Callable[[], Trial]] = {
    "whole avg, 11×11 cells of 255": lambda: _constant(
        lambda x: poolnn.avg_pool(x, (11, 11)), (1, 11, 11, 1), 255
    ),
    "whole avg, 41 ones": lambda: _constant(lambda x: poolnn.avg_pool(x, 41), (1, 41, 1), 1),
    "whole avg, padded": lambda: _constant(
        lambda x: poolnn.avg_pool(x, 11, 1, "same"), (1, 20, 20, CHANNELS), 255
    ),
    "whole avg, masked": lambda: _constant(
        lambda x, mask: poolnn.global_avg_pool(x, mask=mask),
        *((64, 64, 1), 255, np.tri(64, dtype=bool)),
    ),
    "whole avg, adaptive": lambda: _constant(
        lambda x: poolnn.adaptive_avg_pool(x, 3), (1, 31, 31, CHANNELS), 255
    ),
    "whole avg, segment": lambda: _constant(
        lambda x, ids: poolnn.segment_avg_pool(x, ids, 2),
        *((1, 162, 1), 255, np.repeat(np.array([[0, 1]], np.int32), [41, 121], 1)),
    ),
    "RoIAlign, samples on the map's edge": lambda: _constant(
        lambda x, boxes: poolnn.roi_align(x, boxes, (1, 7)),
        *((1, 1, 19, 1), 1, np.array([[(-1, 0, 20, 1)]], np.float32)),
        tolerance=1e-6,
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
