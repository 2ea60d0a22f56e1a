"""Max and average pooling as networks use it, against Flax and every rival outside JAX."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import poolnn
from benchmarks import report, timing
from benchmarks.case import Case, call
from tests.support import reference

RIVALS = ("Flax", "PyTorch", "oneDNN", "ONNX Runtime")


def _unpool(x: Array, **window: Any) -> Array:
    return poolnn.max_unpool(*poolnn.max_pool_with_argmax(x, **window), x.shape[1:-1])


def _flax(pool: Any, x: Array, k: int, s: int, p: int, channels_first: bool = False) -> Array:
    window = [(size,) * (x.ndim - 2) for size in (k, s, (p, p))]
    if not channels_first:
        return pool(x, *window)
    y = pool(x.reshape(-1, *x.shape[2:], 1), *window)  # The channels join the batch.
    return y.reshape(*x.shape[:2], *y.shape[1:-1])


def _planes(case: Case, array: Any) -> np.ndarray:
    """The loops are slow, but pooling mixes neither samples nor channels. So they take the first
    channel of the first sample, and the last of the last."""
    planes = (array[n, n] if case.channel_axis == 1 else array[n, ..., n] for n in (0, -1))
    return np.array([plane.tolist() for plane in planes], float)[..., None]


@functools.lru_cache(maxsize=2)
def _by_loops(case: Case) -> list[np.ndarray]:
    """The fact `same` stands for TensorFlow's padding, which an average does not count."""
    cotangent, x = (_planes(case, array) for array in case.like("training", draws=True))
    k, s, p = map(case.options.get, "ksp")
    same = "same" in case.facts

    def line(size: int) -> Any:
        if k is None:
            return reference.adaptive_line(size, case.options.get("to", 1))
        return reference.window_line(size, k, s, 1, (p, p), "same" if same else "valid")

    op = "max" if case.op == "unpool" else case.op.split()[-1]
    pooled = reference.pool(op, x, list(map(line, x.shape[1:-1])), count_include_pad=not same)
    if case.op != "unpool":
        return [pooled.values, pooled.vjp(x.shape, cotangent)]
    has_won = pooled.vjp(x.shape, np.ones_like(pooled.values)) > 0
    return [x * has_won, cotangent * has_won]


def _agrees(case: Case, results: Sequence[Any], ours: Sequence[Any]) -> bool:
    """Every contender, poolnn too, is checked against the tests' plain loops."""
    tolerance = 1e-4 if case.dtype == "float32" else 0.02
    pairs = zip(results, _by_loops(case), strict=False)
    return all(np.allclose(_planes(case, got), right, tolerance, tolerance) for got, right in pairs)


def _op(name: str, pool: Callable[..., Any], flax: Any = None, **fixed: Any) -> Case:
    """It holds no lambda, because `device_run` sends it to another process."""
    return Case(name, call(pool, **fixed), flax, rivals=(*RIVALS, "copy"), agrees=_agrees)


def _global(name: str, pool: Callable[..., Any], reduce: Callable[..., Any]) -> Case:
    return _op(name, pool, functools.partial(reduce, axis=(1, 2), keepdims=True), keepdims=True)


def masked(case: Case) -> Case:
    """With a mask that the channels share, which Flax's side applies by hand."""

    def by_hand(x: Array, mask: Array, **_: Any) -> Array:
        pool, kept = case.without_poolnn().function(), mask[..., None]
        if case.op == "max":
            return pool(jnp.where(kept, x, -jnp.inf))
        return pool(jnp.where(kept, x, 0)) / pool(kept.astype(x.dtype)).clip(min=1e-6)

    mask = jax.ShapeDtypeStruct(case.shape[:-1], bool)
    return replace(case, pool=call(case.pool, "mask"), by_hand=by_hand, others=lambda case: [mask])


MAX = _op("max", poolnn.max_pool, functools.partial(_flax, nn.max_pool))
# Averages count padding, as those of Flax and PyTorch do.
AVG = _op("avg", poolnn.avg_pool, functools.partial(_flax, nn.avg_pool), count_include_pad=True)
ADAPTIVE_AVG, UNPOOL = _op("adaptive avg", poolnn.adaptive_avg_pool), _op("unpool", _unpool)
RESNET_STEM = MAX.on((32, 112, 112, 64), k=3, s=2, p=1)

MAIN = [
    MAX.on((128, 28, 28, 32), k=2, s=2, p=0),
    MAX.on((8, 224, 224, 64), k=2, s=2, p=0),
    RESNET_STEM,
    MAX.on((32, 64, 112, 112), k=3, s=2, p=1, channels_first=True),
    replace(RESNET_STEM, dtype="bfloat16"),
    MAX.on((32, 28, 28, 192), k=3, s=1, p=1),
    MAX.on((8, 20, 20, 512), k=13, s=1, p=6),
    MAX.on((2, 32, 64, 64, 32), k=2, s=2, p=0),
    MAX.on((32, 4096, 128), k=4, s=4, p=0),
    AVG.on((32, 56, 56, 128), k=2, s=2, p=0),
    AVG.on((32, 56, 56, 64), k=3, s=1, p=1),
    AVG.on((32, 720, 64), k=25, s=1, p=12),
    _global("global avg", poolnn.global_avg_pool, jnp.mean).on((64, 7, 7, 2048)),
    ADAPTIVE_AVG.on((32, 13, 13, 256), to=6),
    UNPOOL.on((4, 180, 240, 64), k=2, s=2, p=0),
]

# Odd sizes, few channels, mid-sized windows, overlap in 1-D and 3-D, and strided averages.
OTHER = [
    MAX.on((32, 55, 55, 96), k=3, s=2, p=0),
    MAX.on((16, 57, 57, 96), k=3, s=2, p=1),
    MAX.on((16, 113, 113, 64), k=2, s=2, p=0),
    MAX.on((16, 64, 112, 112), k=2, s=2, p=0, channels_first=True),
    replace(MAX.on((32, 112, 112, 64), k=2, s=2, p=0), dtype="bfloat16"),
    MAX.on((32, 224, 224, 3), k=3, s=2, p=1),
    MAX.on((64, 56, 56, 8), k=3, s=2, p=1),
    MAX.on((16, 40, 40, 128), k=5, s=1, p=2),
    MAX.on((16, 56, 56, 64), k=7, s=2, p=3),
    MAX.on((8, 66, 66, 128), k=11, s=11, p=0),
    MAX.on((32, 2048, 64), k=5, s=2, p=2),
    MAX.on((2, 16, 56, 56, 32), k=3, s=2, p=1),
    AVG.on((32, 35, 35, 192), k=3, s=2, p=1),
    AVG.on((32, 17, 17, 768), k=5, s=3, p=0),
    AVG.on((32, 64, 56, 56), k=3, s=2, p=1, channels_first=True),
    AVG.on((32, 112, 112, 3), k=3, s=1, p=1),
    _global("global max", poolnn.global_max_pool, jnp.max).on((16, 56, 56, 128)),
    ADAPTIVE_AVG.on((16, 52, 52, 128), to=7),
    _op("adaptive max", poolnn.adaptive_max_pool).on((16, 30, 30, 256), to=7),
    UNPOOL.on((4, 90, 120, 64), k=3, s=2, p=1),
]
# What an accelerator's compiler is given.
COMPILED = [case.with_batch(8) for case in MAIN + OTHER if case.op in ("max", "avg")]


def saved_bytes(pool: Callable[..., Any], x: Any) -> int:
    """What a JAX function keeps for its gradient."""
    return timing.byte_count(jax.eval_shape(lambda x: jax.vjp(pool, x)[1], x))


def saved_by_stem() -> str:
    sides = RESNET_STEM, RESNET_STEM.without_poolnn()
    ours, flax = (saved_bytes(case.function(), *case.like()) / 1e6 for case in sides)
    return f"For the gradient of {RESNET_STEM}, poolnn saves {ours:.3g} MB, and Flax {flax:.3g} MB."


def groups(result: report.Result) -> report.Groups:
    return [*result.by_contender(), ("the fastest rival", result.speedups(*RIVALS))]
