"""Attention, segment statistics, order statistics and lengths, in poolnn and by hand in JAX.

`rivals/statistics.py` has the same in PyTorch.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import poolnn
from benchmarks.contests import Contest

SEGMENT_OPS = ("min", "std", "last", "argmax", "attention", "log-sum-exp")


@dataclass(frozen=True)
class StatisticContest(Contest):
    """The arrays after `x` are any logits, and then a mask, ids or lengths."""

    @property
    def group(self) -> str:
        return "statistics"

    @property
    def learned(self) -> int:
        return 2 if "attenti" in self.op else 1

    def input(self, normal: np.ndarray) -> np.ndarray:
        """A mode gets labels, as floats so that they have a gradient."""
        return (np.abs(normal) * 6).round() if self.op == "mode" else normal

    def others(self) -> list[Any]:
        rng, (batch, length, *_) = np.random.default_rng(1), self.shape
        cells = self.shape if self.op == "attentive statistics" else self.shape[:-1]
        logits = [rng.standard_normal(cells, np.float32).astype(self.dtype)] * (self.learned - 1)
        if self.op.startswith("segment"):
            return [*logits, *super().others()]
        lengths = rng.integers(length // 2, length + 1, batch, np.int32)
        if self.op.startswith("adaptive"):
            return [lengths]
        is_masked = self.op in ("attention", "attentive statistics", "log-sum-exp")
        return logits + [np.arange(length) < lengths[:, None]] * is_masked

    def function(self, ours: bool) -> Callable[..., Array]:
        options = {name: value for name, value in self.options.items() if name != "sorted"}
        return functools.partial(_FUNCTIONS[self.op][not ours], **options)


def _our_statistics(x: Array, logits: Array, mask: Array) -> Array:
    pools = poolnn.global_avg_pool, poolnn.global_std_pool
    return jnp.concatenate([pool(x, logits=logits, mask=mask) for pool in pools], -1)


def _in_float32(function: Callable[..., Array]) -> Callable[..., Array]:
    def wide(array: Array) -> Array:
        return array.astype(np.float32) if jnp.issubdtype(array.dtype, jnp.floating) else array

    return lambda *arrays, **options: function(*map(wide, arrays), **options).astype(
        arrays[0].dtype
    )


def _attention(x: Array, logits: Array, mask: Array) -> Array:
    return (jax.nn.softmax(jnp.where(mask, logits, -jnp.inf))[..., None] * x).sum(1)


def _statistics(x: Array, logits: Array, mask: Array) -> Array:
    weights = jax.nn.softmax(jnp.where(mask[..., None], logits, -jnp.inf), 1)
    mean = (weights * x).sum(1)
    variance = (weights * (x - mean[:, None]) ** 2).sum(1)
    return jnp.concatenate([mean, jnp.sqrt(variance.clip(min=1e-12))], -1)


def _logsumexp(x: Array, mask: Array, t: float) -> Array:
    return t * jax.nn.logsumexp(jnp.where(mask[..., None], x / t, -jnp.inf), 1)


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


def _segment_attention(x: Array, logits: Array, ids: Array, n: int) -> Array:
    weights = jnp.exp(logits - jax.ops.segment_max(lax.stop_gradient(logits), ids, n)[ids])
    shares = weights / jax.ops.segment_sum(weights, ids, n)[ids]
    return jax.ops.segment_sum(shares[:, None] * x, ids, n)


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


def _adaptive_avg(x: Array, lengths: Array, to: int) -> Array:
    members = _members(x, lengths, to)
    return jnp.where(members, x[:, None], 0).sum(2) / members.sum(2)


def _adaptive_max(x: Array, lengths: Array, to: int) -> Array:
    return jnp.where(_members(x, lengths, to), x[:, None], -jnp.inf).max(2)


def _by_ids(pool: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, ids, n: jax.tree.leaves(pool(x, ids, n))[0]


def _by_lengths(pool: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, lengths, to: pool(x, to, lengths=lengths)


_FUNCTIONS: dict[str, list[Any]] = {
    "attention": [
        lambda x, logits, mask: poolnn.global_avg_pool(x, logits=logits, mask=mask),
        _in_float32(_attention),
    ],
    "attentive statistics": [_our_statistics, _in_float32(_statistics)],
    "log-sum-exp": [
        lambda x, mask, t: poolnn.global_logsumexp_pool(x, temperature=t, mask=mask),
        _in_float32(_logsumexp),
    ],
    "segment min": [_by_ids(poolnn.segment_min_pool), _by_ids(jax.ops.segment_min)],
    "segment std": [_by_ids(poolnn.segment_std_pool), _in_float32(_segment_std)],
    "segment last": [_by_ids(poolnn.segment_last_pool), _segment_last],
    "segment argmax": [_by_ids(poolnn.segment_max_pool_with_argmax), _segment_argmax],
    "segment attention": [
        lambda x, logits, ids, n: poolnn.segment_avg_pool(x, ids, n, logits=logits),
        _in_float32(_segment_attention),
    ],
    "segment log-sum-exp": [
        _by_ids(poolnn.segment_logsumexp_pool),
        _in_float32(_segment_logsumexp),
    ],
    "global quantile": [poolnn.global_quantile_pool, lambda x, q: jnp.quantile(x, q, 1)],
    "quantile": [lambda x, k, q: poolnn.quantile_pool(x, k, 1, q=q), _quantile],
    "mode": [lambda x, k: poolnn.mode_pool(x, k), _mode],
    "top k": [poolnn.global_top_k_pool, _top_k],
    "adaptive avg": [_by_lengths(poolnn.adaptive_avg_pool), _in_float32(_adaptive_avg)],
    "adaptive max": [_by_lengths(poolnn.adaptive_max_pool), _adaptive_max],
}

_CASES: list[tuple[str, tuple[int, ...], dict[str, Any]]] = [
    ("attention", (32, 384, 768), {}),
    ("attentive statistics", (16, 300, 1536), {}),
    ("log-sum-exp", (32, 1000, 128), {"t": 0.5}),
    *(
        (f"segment {op}", shape, options)
        for op in SEGMENT_OPS
        for shape, options in [
            ((50000, 128), {"n": 512, "sorted": True}),
            ((200000, 16), {"n": 10000, "sorted": False}),
        ]
    ),
    ("global quantile", (16, 1000, 128), {"q": 0.9}),
    ("quantile", (8, 128, 128, 3), {"k": 5, "q": 0.3}),
    ("quantile", (8, 4000, 1), {"k": 101, "q": 0.25}),
    ("mode", (8, 512, 512, 1), {"k": 2}),
    ("mode", (8, 512, 512, 1), {"k": 8}),
    ("top k", (64, 300, 256), {"k": 5}),
    ("top k", (16, 20000, 8), {"k": 100}),
    ("adaptive avg", (32, 500, 256), {"to": 16}),
    ("adaptive max", (32, 500, 256), {"to": 16}),
]
STATISTIC_CONTESTS = [
    StatisticContest(op, shape, "torch", options) for op, shape, options in _CASES
]

# Each second call is ten times the size of the first.
GROWING: list[tuple[Any, Any]] = [
    tuple(
        StatisticContest(op, shape, "torch", options) for op, shape, options in map(case, (1, 10))
    )
    for case in (
        lambda f: ("attention", (4, 5000 * f, 64), {}),
        lambda f: ("segment std", (100000 * f, 16), {"n": 10000 * f, "sorted": False}),
        lambda f: ("segment attention", (100000 * f, 16), {"n": 10000 * f, "sorted": True}),
        lambda f: ("global quantile", (4, 100000 * f, 1), {"q": 0.9}),
        lambda f: ("top k", (4, 100000 * f, 1), {"k": 100 * f}),
        lambda f: ("quantile", (1, 100000 * f, 1), {"k": 501, "q": 0.5}),
        lambda f: ("adaptive max", (4, 5000 * f, 64), {"to": 70 * f}),
    )
]
