"""Small calls of every op, each with its right results from the tests' plain loops.

`gpu_check` interprets them as they are compiled for an H100, and `device_run` runs them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import poolnn
from benchmarks.case import DTYPES, call, training
from tests.support import catalogue, comparison, fused, reference

TOLERANCES = {"float32": 5e-5, "bfloat16": 0.02}
CHANNELS = 8  # Fewer would take another form than a network's layers do.


class Trial(NamedTuple):
    """`function(*arrays)` must give `expected`, within a relative and absolute `tolerance`."""

    function: Callable[..., dict[str, Any]]
    arrays: Sequence[Any]
    expected: dict[str, np.ndarray]
    tolerance: float = 0
    exact: Sequence[str] = ()  # the results that get no tolerance

    def faults(self, results: dict[str, Any]) -> str:
        """A phrase for each result that is wrong."""
        found = (self._fault(name, np.asarray(results[name])) for name in self.expected)
        return "; ".join(filter(None, found))

    def _fault(self, name: str, got: np.ndarray) -> str | None:
        right, tolerance = self.expected[name], 0 if name in self.exact else self.tolerance
        if (got.shape, got.dtype) != (right.shape, right.dtype):
            return f"{name} is {got.dtype}{list(got.shape)}, not {right.dtype}{list(right.shape)}"
        got, right = got.astype(float), right.astype(float)
        wrong = ~np.isclose(got, right, tolerance, tolerance, equal_nan=True)
        if not wrong.any():
            return None
        first = f"{got[wrong][0]:.9g} for {right[wrong][0]:.9g} at {np.argwhere(wrong)[0].tolist()}"
        return f"{name} has {wrong.sum()} of {wrong.size} wrong, first {first}"


def _quarters(shape: Sequence[int], seed: int = 0, spoilers: Sequence[float] = ()) -> np.ndarray:
    """Few distinct values make ties, and quarters are exact in every dtype."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-8, 9, shape) / 4
    x.flat[rng.integers(x.size, size=len(spoilers))] = spoilers
    return x


def _distinct(shape: Sequence[int]) -> np.ndarray:
    """No plane has a tie, even in bfloat16, so the loops' differences are derivatives."""
    odd = np.tile(np.arange(-255, 256, 2)[:, None] / 128, (shape[0], 1, shape[-1]))
    return np.random.default_rng(0).permuted(odd, axis=1)[:, : np.prod(shape[1:-1])].reshape(shape)


def _catalogued(pool: Any, dtype: str) -> Trial:
    """Values and indices under ties and NaN, and a training step's slope in one direction."""
    tied, x = _quarters(pool.shape, spoilers=[np.nan] * 3), _distinct(pool.shape)
    (values, *indices), y = pool.expected(tied), pool.expected(x)[0]
    cotangent = _quarters(y.shape, seed=1)
    terms = cotangent * (pool.expected(x + 1e-7 * pool.direction.astype(float))[0] - y) / 1e-7
    scale = float(np.linalg.norm(terms))

    def function(tied: Any, cotangent: Any, x: Any) -> dict[str, Any]:
        y, gradient = training(pool)(cotangent, x)
        outputs = dict(zip(("inference", "indices"), pool.outputs(tied), strict=False))
        return outputs | {"training": y, "slope": (gradient * pool.direction).sum() / scale}

    arrays = [array.astype(dtype) for array in (tied, cotangent, x)]
    expected = {"inference": values.astype(dtype), "training": y.astype(dtype)}
    expected["slope"] = np.float32(terms.sum() / scale)
    if indices:
        expected["indices"] = indices[0].astype("int32")
    rounds = pool.op.of_int8 == "float32"  # The others only select or add.
    exact = ["indices"] if rounds else ["indices", "inference", "training"]
    return Trial(function, arrays, expected, TOLERANCES[dtype], exact)


def _regions(name: str, case: Any, dtype: str, **options: Any) -> Trial:
    """Each element of the gradient under ties, NaN and infinities, on a `comparison.Case`."""
    op, x = name.split("_")[-2], _quarters(case.shape, spoilers=[np.nan, np.inf, -np.inf] * 2)
    masks = {"mask": _quarters(case.shape, seed=3) > -1} if case.masked else {}
    right = reference.pool(op, x, case.lines, **masks, **options)
    cotangent = _quarters(right.values.shape, seed=1)
    given = case.options | options | {"channels_first": case.channels_first}
    pool = call(getattr(poolnn, name), *masks, **given)

    def stored(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, -1, 1 if case.channels_first else -1).astype(dtype)

    def function(cotangent: Any, *arrays: Any) -> dict[str, Any]:
        y, gradient = training(pool)(cotangent, *arrays)
        return {"inference": pool(*arrays), "training": y, "gradient": gradient}

    expected = dict.fromkeys(("inference", "training"), stored(right.values))
    expected["gradient"] = stored(right.vjp(x.shape, cotangent))
    arrays = stored(cotangent), stored(x), *masks.values()
    return Trial(function, arrays, expected, TOLERANCES[dtype] if op == "avg" else 0)


def _constant(pool: Any, shape: Any, value: int, *others: Any, tolerance: float = 0) -> Trial:
    """Every average of a constant map is that constant."""
    arrays = [np.full(shape, value, np.float32), *others]
    expected = {"values": np.full(jax.eval_shape(pool, *arrays).shape, value, np.float32)}
    return Trial(lambda *arrays: {"values": pool(*arrays)}, arrays, expected, tolerance)


def _fused(name: str, producer: str) -> Trial:
    """The right results are those of the producer's output, written out."""
    function, arrays, expected = fused.case(name, producer)
    return Trial(function, arrays, expected, fused.TOLERANCE)


def _window(sizes: Sequence[int], kernel: int, stride: int, padding: int = 0, **rest: Any) -> Any:
    dilation, channels = rest.pop("dilation", 1), rest.pop("channels", CHANNELS)
    window = ((each,) * len(sizes) for each in (kernel, stride, dilation, (padding, padding)))
    return comparison.window_case((2, *sizes, channels), *window, **rest)


def _sliding(op: str, *window: Any, **rest: Any) -> Callable[..., Trial]:
    return partial(_regions, f"{op}_pool", _window(*window, **rest))


_IMAGE, _SHAPE = (13, 12), (2, 13, 12, CHANNELS)
_BINS, _ONE_BIN = (comparison.adaptive_case(_SHAPE, counts) for counts in ((6, 5), (1, 1)))
_WHOLE = partial(comparison.Case, _SHAPE, {"keepdims": True}, _ONE_BIN.lines)
_IN_A_DTYPE: dict[str, Callable[[str], Trial]] = {
    **{f"{op} k2 s2": _sliding(op, _IMAGE, 2, 2) for op in ("max", "avg", "mode")},
    **{f"{op} k3 s2 p1": _sliding(op, _IMAGE, 3, 2, 1) for op in ("max", "avg", "median")},
    "max, channels first": _sliding("max", _IMAGE, 3, 2, 1, channels_first=True),
    "max k7 s1 p3, 3 channels": _sliding("max", _IMAGE, 7, 1, 3, channels=3),
    "max, 3-D, masked": _sliding("max", (4, 5, 6), 2, 2, masked=True),
    "max, reflected": _sliding("max", _IMAGE, 3, 2, 1, border="reflect"),
    "min, dilated": _sliding("min", (20,), 3, 2, dilation=2, ceil_mode=True),
    "avg k3 s1 p1": partial(_sliding("avg", _IMAGE, 3, 1, 1), count_include_pad=True),
    "avg k41, masked": _sliding("avg", (90,), 41, 1, 20, masked=True),
    "sum, causal": _sliding("sum", (20,), 4, 1, pad_mode="causal"),
    **{f"adaptive {op}": partial(_regions, f"adaptive_{op}_pool", _BINS) for op in ("max", "avg")},
    **{f"global {op}": partial(_regions, f"global_{op}_pool", _WHOLE()) for op in ("max", "avg")},
    "global min, masked": partial(_regions, "global_min_pool", _WHOLE(masked=True)),
    **{name: partial(_catalogued, each) for name, each in catalogue.CALLS.items()},
}

# A quotient that is a little off makes a whole average inexact, or moves a sample off the map.
_AVG, _IDS = poolnn.avg_pool, np.repeat(np.array([[0, 1]], np.int32), [41, 121], 1)
_WHOLE_AVERAGES: dict[str, Any] = {
    "11×11 cells of 255": (call(_AVG, k=(11, 11)), (1, 11, 11, 1), 255),
    "41 ones": (call(_AVG, k=41), (1, 41, 1), 1),
    "padded": (call(_AVG, k=11, s=1, pad_mode="same"), (1, 20, 20, 8), 255),
    "masked": (call(poolnn.global_avg_pool, "mask"), (64, 64, 1), 255, np.tri(64, dtype=bool)),
    "adaptive": (call(poolnn.adaptive_avg_pool, to=3), (1, 31, 31, 8), 255),
    "segment": (call(poolnn.segment_avg_pool, "segment_ids", n=2), (1, 162, 1), 255, _IDS),
}
_ALIGN, _BOX = call(poolnn.roi_align, "boxes", to=(1, 7)), np.array([[(-1, 0, 20, 1)]], np.float32)

TRIALS: dict[str, Callable[[], Trial]] = {
    **{f"whole avg, {name}": partial(_constant, *row) for name, row in _WHOLE_AVERAGES.items()},
    "samples on a map's edge": partial(_constant, _ALIGN, (1, 1, 19, 1), 1, _BOX, tolerance=1e-6),
    **{f"{name}, {d}": partial(build, d) for d in DTYPES for name, build in _IN_A_DTYPE.items()},
}
FUSED = {
    f"{name}, after {producer}": partial(_fused, name, producer)
    for name in fused.CALLS
    for producer in fused.PRODUCERS
}
