"""The poolings that Flax lacks: poolnn's call, and the same as people write it by hand in JAX."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import poolnn
from benchmarks.case import Case, call


def _spatial(x: Array) -> tuple[int, ...]:
    return tuple(range(1, x.ndim - 1))


def _padded(x: Array, k: int, mode: str) -> Array:
    return jnp.pad(x, [(0, 0), *[(k // 2, k // 2)] * (x.ndim - 2), (0, 0)], mode)


def _blur(x: Array, k: int) -> Array:
    taps = np.array([math.comb(k - 1, tap) for tap in range(k)]) / 2 ** (k - 1)
    kernel = jnp.tile(jnp.asarray(np.outer(taps, taps)[..., None, None], x.dtype), x.shape[-1])
    numbers, padded, groups = ("NHWC", "HWIO", "NHWC"), _padded(x, k, "reflect"), x.shape[-1]
    return lax.conv_general_dilated(padded, kernel, (2, 2), "VALID", None, None, numbers, groups)


def _median(x: Array, k: int) -> Array:
    padded, (_, height, width, _) = _padded(x, k, "reflect"), x.shape
    offsets = itertools.product(range(k), repeat=2)
    taps = jnp.stack([padded[:, i : i + height, j : j + width] for i, j in offsets], -1)
    return jnp.sort(taps)[..., k * k // 2]


def _fractional(x: Array, samples: Array, k: int, to: int) -> Array:
    y = nn.max_pool(x, (k, k))
    for dim in (1, 2):
        u, ratio = samples[:, None, :, dim - 1], (y.shape[dim] - 1) / (to - 1)
        starts = jnp.floor((jnp.arange(to)[:, None] + u) * ratio) - jnp.floor(u * ratio)
        y = jnp.take_along_axis(y, jnp.expand_dims(starts.astype(int), 3 - dim), dim, mode="clip")
    return y


def _gem(x: Array, p: Any = 3) -> Array:
    powers = x.astype(jnp.float32).clip(min=1e-6) ** p
    return (powers.mean(_spatial(x)) ** (1 / p)).astype(x.dtype)


def segment_avg(x: Array, ids: Array, n: int) -> Array:
    sizes = jax.ops.segment_sum(jnp.ones((len(x), 1), x.dtype), ids, n)
    return jax.ops.segment_sum(x, ids, n) / sizes.clip(min=1)


def _samples(case: Case) -> list[np.ndarray]:
    """These eighths leave no start of a fractional window to a float's rounding."""
    quarters = np.random.default_rng(1).integers(0, 4, (case.shape[0], case.shape[-1], 2))
    return [(quarters / 4 + 1 / 8).astype(np.float32)]


def segment_ids(case: Case) -> list[np.ndarray]:
    """Under a "power law" the `n`th largest segment has a share of `1 / n`, as a graph has hubs."""
    rng, segments, kind = np.random.default_rng(1), case.options["n"], case.facts["ids"]
    if kind == "power law":
        shares = rng.permutation(1 / np.arange(1, segments + 1))
        return [rng.choice(segments, case.shape[0], p=shares / shares.sum()).astype(np.int32)]
    ids = rng.integers(0, segments, case.shape[0], np.int32)
    return [np.sort(ids) if kind == "sorted" else ids]


def by_position(by_hand: Callable[..., Array], x: Array, ids: Array, n: int) -> Array:
    return by_hand(x, ids, n)


def segments(op: str, ours: Any, by_hand: Any, rival: str = "PyTorch") -> Case:
    pool, plain = call(ours, "segment_ids"), functools.partial(by_position, by_hand)
    return Case(f"segment {op}", pool, plain, segment_ids, rivals=(rival,))


def on_long_and_short_segments(*ops: Case) -> list[Case]:
    sizes = ((50000, 128), 512, "sorted"), ((200000, 16), 10000, "even")
    return [op.on(shape, {"ids": kind}, n=n) for op in ops for shape, n, kind in sizes]


def _bordered(op: str, ours: Callable[..., Any], flax: Callable[..., Any]) -> Case:
    return Case(
        f"bordered {op}",
        lambda x, k, s, border: ours(x, k, s, padding=k // 2, border=border),
        lambda x, k, s, border: flax(_padded(x, k, border), *((n,) * (x.ndim - 2) for n in (k, s))),
    )


BLUR = Case("blur", call(poolnn.blur_pool), _blur)
MEDIAN = Case("median", call(poolnn.median_pool, s=1, pad_mode="same", border="reflect"), _median)
FRACTIONAL = Case("fractional", call(poolnn.fractional_max_pool, "samples"), _fractional, _samples)
GEM = Case("GeM", poolnn.global_gem_pool, _gem)
LEARNED_GEM = Case("learned GeM", GEM.pool, _gem, lambda case: [np.float32(3.2)], learned=2)
DEVIATION = Case("deviation", poolnn.global_std_pool, lambda x: x.std(_spatial(x)))
BORDERED_MAX = _bordered("max", poolnn.max_pool, nn.max_pool)
BORDERED_AVG = _bordered("avg", poolnn.avg_pool, nn.avg_pool)
SEGMENT_SUM = segments("sum", poolnn.segment_sum_pool, jax.ops.segment_sum, "JAX")
SEGMENT_AVG = segments("avg", poolnn.segment_avg_pool, segment_avg, "JAX")
SEGMENT_MAX = segments("max", poolnn.segment_max_pool, jax.ops.segment_max, "JAX")

CASES = [
    BLUR.on((32, 56, 56, 128), k=3),
    BLUR.on((16, 112, 112, 64), k=5),
    BLUR.on((64, 14, 14, 512), k=3),
    MEDIAN.on((8, 256, 256, 3), k=3),
    MEDIAN.on((8, 256, 256, 3), k=5),
    MEDIAN.on((4, 64, 64, 32), k=7),
    FRACTIONAL.on((32, 56, 56, 64), k=2, to=40),
    FRACTIONAL.on((32, 64, 64, 32), k=3, to=26),
    GEM.on((64, 12, 12, 1024)),
    LEARNED_GEM.on((64, 12, 12, 1024)),
    DEVIATION.on((32, 300, 1536)),
    DEVIATION.on((32, 28, 28, 256)),
    BORDERED_MAX.on((32, 56, 56, 64), k=3, s=2, border="reflect"),
    BORDERED_AVG.on((32, 56, 56, 64), k=3, s=1, border="wrap"),
    BORDERED_AVG.on((32, 720, 64), k=25, s=1, border="edge"),
    *on_long_and_short_segments(SEGMENT_SUM, SEGMENT_AVG, SEGMENT_MAX),
]
