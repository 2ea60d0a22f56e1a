"""The poolings that Flax lacks: poolnn's call, and the same as people write it by hand in JAX."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import poolnn


@dataclass(frozen=True)
class Contest:
    """A call `(x, *others)` on channels last. `peer` names the package that people take it from."""

    op: str
    shape: tuple[int, ...]
    peer: str
    options: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in self.options.items())
        notes = [self.dtype] * (self.dtype != "float32")
        return ", ".join([f"{self.op} {options}".strip(), "×".join(map(str, self.shape)), *notes])

    def with_batch(self, factor: int) -> "Contest":
        return replace(self, shape=(self.shape[0] * factor, *self.shape[1:]))

    @property
    def group(self) -> str:
        """Leads are averaged within each group."""
        return "segments" if self.peer == "jax" else "all but segments"

    @property
    def learned(self) -> int:
        """How many of the arrays get a gradient."""
        return 2 if self.op == "learned GeM" else 1

    def agrees(self, ours: Any, theirs: Any) -> bool:
        return bool(np.isclose(ours, theirs, 1e-3, 1e-4).mean() > 0.9999)

    def input(self, normal: np.ndarray) -> np.ndarray:
        return normal

    def others(self) -> list[Any]:
        rng = np.random.default_rng(1)
        if self.op.startswith("segment"):
            ids = rng.integers(0, self.options["n"], self.shape[0], np.int32)
            return [np.sort(ids) if self.options["sorted"] else ids]
        if self.op == "fractional":  # These eighths leave no start to a float's rounding.
            return [
                (rng.integers(0, 4, (self.shape[0], self.shape[-1], 2)) / 4 + 1 / 8).astype("f4")
            ]
        return [np.float32(3.2)] * (self.op == "learned GeM")

    def function(self, ours: bool) -> Callable[..., Array]:
        return functools.partial(_FUNCTIONS[self.op][not ours], **self.options)

    def step(self, ours: bool) -> Callable[..., Any]:
        """`(cotangent, x, *others)` to the result and the gradients."""

        def run(cotangent: Array, *arrays: Array) -> Any:
            learned, fixed = arrays[: self.learned], arrays[self.learned :]
            y, pull = jax.vjp(lambda *learned: self.function(ours)(*learned, *fixed), *learned)
            return y, *pull(cotangent)

        return run

    def like(self) -> list[Any]:
        """The shapes of `step`'s arguments."""
        others = (jax.ShapeDtypeStruct(array.shape, array.dtype) for array in self.others())
        arrays = [jax.ShapeDtypeStruct(self.shape, self.dtype), *others]
        return [jax.eval_shape(self.function(True), *arrays), *arrays]


def _spatial(x: Array) -> tuple[int, ...]:
    return tuple(range(1, x.ndim - 1))


def _padded(x: Array, k: int, mode: str) -> Array:
    return jnp.pad(x, [(0, 0), *[(k // 2, k // 2)] * (x.ndim - 2), (0, 0)], mode)


def _blur(x: Array, k: int) -> Array:
    taps = np.array([math.comb(k - 1, tap) for tap in range(k)]) / 2 ** (k - 1)
    kernel = jnp.tile(jnp.asarray(np.outer(taps, taps)[..., None, None], x.dtype), x.shape[-1])
    numbers, padded = ("NHWC", "HWIO", "NHWC"), _padded(x, k, "reflect")
    return lax.conv_general_dilated(
        padded, kernel, (2, 2), "VALID", None, None, numbers, x.shape[-1]
    )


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
    return ((x.astype(jnp.float32).clip(min=1e-6) ** p).mean(_spatial(x)) ** (1 / p)).astype(
        x.dtype
    )


def _segment_avg(x: Array, ids: Array, n: int) -> Array:
    sizes = jax.ops.segment_sum(jnp.ones((len(x), 1), x.dtype), ids, n)
    return jax.ops.segment_sum(x, ids, n) / sizes.clip(min=1)


def _by_ids(*pools: Any) -> list[Callable[..., Array]]:
    return [lambda x, ids, n, sorted, pool=pool: pool(x, ids, n) for pool in pools]


def _bordered(ours: Any, flax: Any) -> list[Callable[..., Array]]:
    return [
        lambda x, k, s, border: ours(x, k, s, padding=k // 2, border=border),
        lambda x, k, s, border: flax(_padded(x, k, border), *((n,) * (x.ndim - 2) for n in (k, s))),
    ]


_FUNCTIONS: dict[str, list[Any]] = {
    "max": _bordered(poolnn.max_pool, nn.max_pool),
    "avg": _bordered(poolnn.avg_pool, nn.avg_pool),
    "blur": [lambda x, k: poolnn.blur_pool(x, k), _blur],
    "median": [lambda x, k: poolnn.median_pool(x, k, 1, "same", border="reflect"), _median],
    "fractional": [
        lambda x, u, k, to: poolnn.fractional_max_pool(x, k, to, samples=u),
        _fractional,
    ],
    "GeM": [poolnn.global_gem_pool, _gem],
    "learned GeM": [poolnn.global_gem_pool, _gem],
    "deviation": [poolnn.global_std_pool, lambda x: x.std(_spatial(x))],
    "segment sum": _by_ids(poolnn.segment_sum_pool, jax.ops.segment_sum),
    "segment avg": _by_ids(poolnn.segment_avg_pool, _segment_avg),
    "segment max": _by_ids(poolnn.segment_max_pool, jax.ops.segment_max),
}

CONTESTS = [
    Contest("blur", (32, 56, 56, 128), "timm", {"k": 3}),
    Contest("blur", (16, 112, 112, 64), "timm", {"k": 5}),
    Contest("blur", (64, 14, 14, 512), "timm", {"k": 3}),
    Contest("median", (8, 256, 256, 3), "kornia", {"k": 3}),
    Contest("median", (8, 256, 256, 3), "kornia", {"k": 5}),
    Contest("median", (4, 64, 64, 32), "kornia", {"k": 7}),
    Contest("fractional", (32, 56, 56, 64), "torch", {"k": 2, "to": 40}),
    Contest("fractional", (32, 64, 64, 32), "torch", {"k": 3, "to": 26}),
    Contest("GeM", (64, 12, 12, 1024), "torch"),
    Contest("learned GeM", (64, 12, 12, 1024), "torch"),
    Contest("deviation", (32, 300, 1536), "torch"),
    Contest("deviation", (32, 28, 28, 256), "torch"),
    Contest("max", (32, 56, 56, 64), "torch", {"k": 3, "s": 2, "border": "reflect"}),
    Contest("avg", (32, 56, 56, 64), "torch", {"k": 3, "s": 1, "border": "wrap"}),
    Contest("avg", (32, 720, 64), "torch", {"k": 25, "s": 1, "border": "edge"}),
    *(
        Contest(f"segment {op}", shape, "jax", options)
        for op in ("sum", "avg", "max")
        for shape, options in [
            ((50000, 128), {"n": 512, "sorted": True}),
            ((200000, 16), {"n": 10000, "sorted": False}),
        ]
    ),
]
