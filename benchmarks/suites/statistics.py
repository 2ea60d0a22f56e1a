"""Attention, segment statistics, order statistics and lengths, in poolnn and by hand in JAX.

`rivals/torch_statistics.py` has the same in PyTorch.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import poolnn
from benchmarks.case import Case, call, normal, values_agree
from benchmarks.suites.peers import on_long_and_short_segments, segment_ids, segments


def _lengths(case: Case) -> list[np.ndarray]:
    batch, length, _ = case.shape
    return [np.random.default_rng(1).integers(length // 2, length + 1, batch, np.int32)]


def padding_mask(case: Case) -> list[np.ndarray]:
    return [np.arange(case.shape[1]) < _lengths(case)[0][:, None]]


def _labels(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """They are floats, so that they have a gradient."""
    return (np.abs(normal(shape)) * 6).round().astype(dtype)


def _our_statistics(x: Array, logits: Array, mask: Array) -> Array:
    pools = poolnn.global_avg_pool, poolnn.global_std_pool
    return jnp.concatenate([pool(x, logits=logits, mask=mask) for pool in pools], -1)


def _in_float32(function: Callable[..., Array]) -> Callable[..., Array]:
    def wide(argument: Any) -> Any:
        is_float = jnp.issubdtype(jnp.result_type(argument), jnp.floating)
        return argument.astype(np.float32) if is_float else argument

    return lambda x, *rest, **keys: function(*map(wide, (x, *rest)), **keys).astype(x.dtype)


@_in_float32
def _attention(x: Array, logits: Array, mask: Array) -> Array:
    return (jax.nn.softmax(jnp.where(mask, logits, -jnp.inf))[..., None] * x).sum(1)


@_in_float32
def _statistics(x: Array, logits: Array, mask: Array) -> Array:
    weights = jax.nn.softmax(jnp.where(mask[..., None], logits, -jnp.inf), 1)
    mean = (weights * x).sum(1)
    variance = (weights * (x - mean[:, None]) ** 2).sum(1)
    return jnp.concatenate([mean, jnp.sqrt(variance.clip(min=1e-12))], -1)


@_in_float32
def _logsumexp(x: Array, mask: Array, t: float) -> Array:
    return t * jax.nn.logsumexp(jnp.where(mask[..., None], x / t, -jnp.inf), 1)


@_in_float32
def _segment_std(x: Array, ids: Array, n: int) -> Array:
    sizes = jax.ops.segment_sum(jnp.ones((len(x), 1)), ids, n).clip(min=1)
    mean = jax.ops.segment_sum(x, ids, n) / sizes
    return jnp.sqrt((jax.ops.segment_sum((x - mean[ids]) ** 2, ids, n) / sizes).clip(min=1e-12))


def _segment_last(x: Array, ids: Array, n: int) -> Array:
    last = jax.ops.segment_max(jnp.arange(len(x)), ids, n)
    return jnp.where(last[:, None] >= 0, x[last], 0)


def _segment_argmax(x: Array, ids: Array, n: int) -> Array:
    holds = x == jax.ops.segment_max(lax.stop_gradient(x), ids, n)[ids]
    first = jax.ops.segment_min(jnp.where(holds, jnp.arange(len(x))[:, None], len(x)), ids, n)
    return jnp.take_along_axis(x, first, 0, fill_value=0)


@_in_float32
def _segment_attention(x: Array, logits: Array, ids: Array, n: int) -> Array:
    weights = jnp.exp(logits - jax.ops.segment_max(lax.stop_gradient(logits), ids, n)[ids])
    shares = weights / jax.ops.segment_sum(weights, ids, n)[ids]
    return jax.ops.segment_sum(shares[:, None] * x, ids, n)


@_in_float32
def _segment_logsumexp(x: Array, ids: Array, n: int) -> Array:
    top = jax.ops.segment_max(lax.stop_gradient(x), ids, n)
    return top + jnp.log(jax.ops.segment_sum(jnp.exp(x - top[ids]), ids, n))


def _quantile(x: Array, k: int, q: float) -> Array:
    sizes = [size - k + 1 for size in x.shape[1:-1]]
    offsets = itertools.product(range(k), repeat=len(sizes))
    views = [
        x[:, *(slice(at, at + size) for at, size in zip(each, sizes, strict=True))]
        for each in offsets
    ]
    return jnp.quantile(jnp.stack(views, -1), q, -1)


def _mode(x: Array, k: int) -> Array:
    batch, height, width, channels = x.shape
    tiles = x.reshape(batch, height // k, k, width // k, k, channels).transpose(0, 1, 3, 5, 2, 4)
    ranked = jnp.sort(lax.collapse(tiles, 4))
    votes = (ranked[..., None] == ranked[..., None, :]).sum(-1)
    return jnp.take_along_axis(ranked, votes.argmax(-1, keepdims=True), -1)[..., 0]


def _top_k(x: Array, k: int) -> Array:
    return jnp.take_along_axis(x, jnp.sort(lax.top_k(lax.stop_gradient(x).mT, k)[1]).mT, 1)


def _members(x: Array, lengths: Array, to: int) -> Array:
    """Whether each cell lies in each bin, as `(batch, bins, cells, 1)`."""
    edges = jnp.arange(to + 1)[:, None, None] * lengths[:, None, None, None]
    cell = jnp.arange(x.shape[1])[:, None]
    return (cell >= edges[:, :-1] // to) & (cell < -(-edges[:, 1:] // to))


@_in_float32
def _adaptive_avg(x: Array, lengths: Array, to: int) -> Array:
    members = _members(x, lengths, to)
    return jnp.where(members, x[:, None], 0).sum(2) / members.sum(2)


def _adaptive_max(x: Array, lengths: Array, to: int) -> Array:
    return jnp.where(_members(x, lengths, to), x[:, None], -jnp.inf).max(2)


def _segment_median(x: Array, ids: Array, n: int) -> Array:
    """One sort by ids and values. No segment may be empty."""
    places = jnp.broadcast_to(jnp.arange(len(x))[:, None], x.shape)
    rows = jnp.broadcast_to(ids[:, None], x.shape), lax.stop_gradient(x), places
    order = lax.sort(rows, 0, num_keys=2)[2]
    sizes = jnp.bincount(ids, length=n)
    starts = sizes.cumsum() - sizes
    sides = (order[starts + (sizes - lower) // 2] for lower in (1, 0))
    return jnp.stack([jnp.take_along_axis(x, side, 0) for side in sides]).mean(0)


def _our_argmax(x: Array, **segments: Any) -> Array:
    return poolnn.segment_max_pool_with_argmax(x, **segments).values


def _with_lengths(op: str, ours: Callable[..., Array], by_hand: Callable[..., Array]) -> Case:
    return Case(f"{op} with lengths", call(ours, "lengths"), by_hand, _lengths)


def _with_logits(op: str, ours: Any, by_hand: Any, rest: Callable[[Case], list[Any]]) -> Case:
    def others(case: Case) -> list[Any]:
        shape = case.shape if op == "attentive statistics" else case.shape[:-1]
        return [normal(shape, case.dtype, seed=2), *rest(case)]

    pool = call(ours, "logits", "mask" if rest is padding_mask else "segment_ids")
    return Case(op, pool, by_hand, others, learned=2)


ATTENTION = _with_logits("attention", poolnn.global_avg_pool, _attention, padding_mask)
STATISTICS = _with_logits("attentive statistics", _our_statistics, _statistics, padding_mask)
LOGSUMEXP = Case(
    "log-sum-exp", call(poolnn.global_logsumexp_pool, "mask"), _logsumexp, padding_mask
)
SEGMENT_STD = segments("std", poolnn.segment_std_pool, _segment_std)
SEGMENT_ATTENTION = _with_logits(
    "segment attention", poolnn.segment_avg_pool, _segment_attention, segment_ids
)
SEGMENT_MEDIAN = segments("median", poolnn.segment_quantile_pool, _segment_median)
GLOBAL_QUANTILE = Case("global quantile", poolnn.global_quantile_pool, call(jnp.quantile, axis=1))
QUANTILE = Case("quantile", call(poolnn.quantile_pool, s=1), _quantile)
# A mode is a tie by its nature, and each side gives the gradient to another cell.
MODE = Case("mode", call(poolnn.mode_pool), _mode, agrees=values_agree, draw=_labels)
TOP_K = Case("top k", poolnn.global_top_k_pool, _top_k)
MAX_WITH_LENGTHS = _with_lengths("max", poolnn.adaptive_max_pool, _adaptive_max)

CASES = [
    ATTENTION.on((32, 384, 768)),
    STATISTICS.on((16, 300, 1536)),
    LOGSUMEXP.on((32, 1000, 128), t=0.5),
    *on_long_and_short_segments(
        segments("min", poolnn.segment_min_pool, jax.ops.segment_min),
        SEGMENT_STD,
        segments("last", poolnn.segment_last_pool, _segment_last),
        segments("argmax", _our_argmax, _segment_argmax),
        SEGMENT_ATTENTION,
        segments("log-sum-exp", poolnn.segment_logsumexp_pool, _segment_logsumexp),
    ),
    GLOBAL_QUANTILE.on((16, 1000, 128), q=0.9),
    QUANTILE.on((8, 128, 128, 3), k=5, q=0.3),
    QUANTILE.on((8, 4000, 1), k=101, q=0.25),
    *(MODE.on((8, 512, 512, 1), k=k) for k in (2, 8)),
    TOP_K.on((64, 300, 256), k=5),
    TOP_K.on((16, 20000, 8), k=100),
    _with_lengths("avg", poolnn.adaptive_avg_pool, _adaptive_avg).on((32, 500, 256), to=16),
    MAX_WITH_LENGTHS.on((32, 500, 256), to=16),
]

SEGMENT_MEDIANS = [
    SEGMENT_MEDIAN.on(shape, {"ids": ids}, n=n)
    for shape, ids, n in [
        ((40000, 48), "power law", 300),
        ((25000, 64), "sorted", 128),
        ((120000, 6), "even", 5000),
        ((700000, 1), "power law", 2000),
    ]
]

# Long 1-D medians and quantiles, against SciPy's filters.
_CENTRED = call(poolnn.quantile_pool, s=1, pad_mode="same", border="symmetric", axis=1)
FILTER = Case("quantile", _CENTRED, modes=("forward",), rivals=("SciPy",), must_agree=True)
FILTERS = [
    *(FILTER.on((1, 100_000), k=k, q=0.5) for k in (101, 501, 5001)),
    *(FILTER.on((1, 100_000), k=k, q=0.333) for k in (101, 5001)),
    FILTER.on((2, 40_000), k=301, q=0.5),
    FILTER.on((64, 4_000), k=101, q=0.5),
]
