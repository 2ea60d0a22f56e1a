"""Every family that is bound by memory, crossed with dtypes, layouts, options and modes."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import poolnn

DTYPES = ("float32", "bfloat16", "float16")
MODES = ("forward", "training", "jvp")
MASKS = ("shared mask", "channel mask")
BORDERS = ("zeros", "edge", "reflect", "wrap")
WINDOW_OPTIONS = (*MASKS, *BORDERS, "dilation")
# Batch, height, width and channels of 16 to 18 MB in float32. In 16 bits the batch is doubled.
SHAPES = ((16, 72, 72, 48), (10, 57, 57, 128), (8, 150, 110, 32))
LAYOUTS = ("channels last", "channels first", "one channel", "no channel axis")


class Family(NamedTuple):
    pool: Callable[..., Any]
    options: tuple[str, ...] = ()


def _windows(pool: Callable[..., Any], kernel: int, stride: int, *more: str, **keys: Any) -> Family:
    padding = (kernel - 1) // 2
    options = WINDOW_OPTIONS if padding else (*MASKS, "dilation")
    window = functools.partial(pool, kernel_size=kernel, stride=stride, padding=padding, **keys)
    return Family(window, (*options, *more))


def _sized(pool: Callable[..., Any], *options: str, **keys: Any) -> Family:
    return Family(functools.partial(pool, **keys), options)


FAMILIES = {
    "max k2 s2": _windows(poolnn.max_pool, 2, 2, "indices"),
    "max k3 s2": _windows(poolnn.max_pool, 3, 2, "indices"),
    "max k3 s1": _windows(poolnn.max_pool, 3, 1, "indices"),
    "min k3 s2": _windows(poolnn.min_pool, 3, 2),
    "avg k2 s2": _windows(poolnn.avg_pool, 2, 2),
    "avg k3 s2": _windows(poolnn.avg_pool, 3, 2),
    "avg k3 s1": _windows(poolnn.avg_pool, 3, 1),
    "L2 k2 s2": _windows(poolnn.lp_pool, 2, 2, p=2),
    "L3 k3 s2": _windows(poolnn.lp_pool, 3, 2, p=3),
    "blur": _sized(poolnn.blur_pool, "zeros", "edge", "wrap"),
    "adaptive avg": _sized(poolnn.adaptive_avg_pool, *MASKS, output_size=7),
    "adaptive max": _sized(poolnn.adaptive_max_pool, *MASKS, "indices", output_size=7),
    "fractional": _sized(poolnn.fractional_max_pool, "indices", kernel_size=2, output_size=40),
    "unpool": _sized(poolnn.max_unpool),
    "global avg": _sized(poolnn.global_avg_pool, *MASKS),
    "global max": _sized(poolnn.global_max_pool, *MASKS),
    "global L2": _sized(poolnn.global_lp_pool, *MASKS),
    "deviation": _sized(poolnn.global_std_pool, *MASKS),
    "weighted avg": _sized(poolnn.global_avg_pool, *MASKS),
    "last token": _sized(poolnn.global_last_pool, *MASKS),
    "segment avg": _sized(poolnn.segment_avg_pool, num_segments=24),
    "segment max": _sized(poolnn.segment_max_pool, num_segments=24),
    "attention": _sized(poolnn.global_avg_pool, *MASKS, "channel logits"),
    "attentive deviation": _sized(poolnn.global_std_pool, *MASKS, "channel logits"),
    "log-sum-exp": _sized(poolnn.global_logsumexp_pool, *MASKS, temperature=0.5),
}


class Combination(NamedTuple):
    family: str
    dtype: str = "float32"
    layout: str = "channels last"
    option: str = "plain"
    program: str = "jit"
    mode: str = "forward"
    shape: tuple[int, ...] = SHAPES[0]

    def __str__(self) -> str:
        return ", ".join([*self[:-1], "×".join(map(str, self._stored(self.shape)))])

    def _stored(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Without channels, each of them is an example of its own. Segments have one long axis."""
        batch, *sizes, channels = shape
        sizes = [sizes[0] * sizes[1]] if self.family.startswith("segment") else sizes
        return {
            "channels last": (batch, *sizes, channels),
            "channels first": (batch, channels, *sizes),
            "one channel": (batch * channels, *sizes, 1),
            "no channel axis": (batch * channels, *sizes),
        }[self.layout]

    def _pooling(self, x: Array) -> tuple[Callable[..., Any], dict[str, Any]]:
        """The call with its fixed options, and the arrays that it takes besides `x`."""
        rng, first = np.random.default_rng(0), 1 + (self.layout == "channels first")
        dims = (first,) if self.family.startswith("segment") else (first, first + 1)
        cells = (len(x), *(x.shape[dim] for dim in dims))
        pool = FAMILIES[self.family].pool
        assert isinstance(pool, functools.partial)
        keys: dict[str, Any] = {"axis": dims}
        if self.layout != "no channel axis":
            keys = {"data_format": "channels_first" if first == 2 else "channels_last"}
        arrays: dict[str, Any] = {}
        if self.option in MASKS:
            arrays["mask"] = rng.random(cells if self.option == "shared mask" else x.shape) < 0.8
        elif self.option in BORDERS:
            keys["border"] = self.option
        elif self.option == "dilation":
            keys["dilation"] = 2
        elif self.option == "indices":
            with_indices = getattr(poolnn, f"{pool.func.__name__}_with_argmax")
            pool = functools.partial(with_indices, **pool.keywords)
        if self.family == "weighted avg":
            arrays["weights"] = rng.random(cells, np.float32)
        elif self.family.startswith("attenti"):
            shape = x.shape if self.option == "channel logits" else cells
            arrays["logits"] = _normal(shape, self.dtype)[::-1]
        elif self.family == "fractional":
            planes = (size for dim, size in enumerate(x.shape) if dim not in dims)
            arrays["samples"] = rng.random((*planes, 2), np.float32)
        elif self.family.startswith("segment"):
            arrays["segment_ids"] = np.sort(rng.integers(0, 24, cells, np.int32))
        elif self.family == "unpool":
            arrays["indices"] = poolnn.max_pool_with_argmax(x, 2, **keys).indices
            keys["output_size"] = cells[1:]
        return functools.partial(pool, **keys), jax.device_put(arrays)

    def call(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """The function to time, and its arguments."""
        x = _normal(self._stored(self.shape), self.dtype)
        pool, arrays = self._pooling(x)
        x = _normal(arrays["indices"].shape, self.dtype) if "indices" in arrays else x

        def forward(x: Array, arrays: dict[str, Array]) -> tuple[Array, list[Array]]:
            values, *indices = jax.tree.leaves(pool(x, **arrays))
            return values, indices

        def training(x: Array, arrays: dict[str, Array], cotangent: Array) -> Any:
            y, pull, indices = jax.vjp(lambda x: forward(x, arrays), x, has_aux=True)
            return y, indices, pull(cotangent)

        def jvp(x: Array, arrays: dict[str, Array], tangent: Array) -> Any:
            return jax.jvp(lambda x: forward(x, arrays), (x,), (tangent,), has_aux=True)

        y = jax.eval_shape(forward, x, arrays)[0]
        steps: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {
            "forward": (forward, (x, arrays)),
            "training": (training, (x, arrays, _normal(y.shape, self.dtype))),
            "jvp": (jvp, (x, arrays, x.copy())),
        }
        step, arguments = steps[self.mode]
        if self.program == "export":
            step = jax.export.export(jax.jit(step))(*arguments).call
        return step, arguments


@functools.lru_cache(maxsize=8)
def _normal(shape: tuple[int, ...], dtype: str) -> Array:
    return jnp.asarray(np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype))


def in_dtype(shape: tuple[int, ...], dtype: str) -> tuple[int, ...]:
    """A shape with as many bytes as `shape` has in float32."""
    return (shape[0] * 4 // jnp.dtype(dtype).itemsize, *shape[1:])


def sample(seed: int = 0) -> Iterator[Combination]:
    """For each family, every layout in every mode, with the other choices dealt out among them.

    So each family meets each dtype, option, program and shape too.
    """
    rng = random.Random(seed)
    places = list(itertools.product(LAYOUTS, MODES))

    def dealt(choices: tuple[Any, ...]) -> list[Any]:
        return rng.sample(
            list(itertools.islice(itertools.cycle(choices), len(places))), len(places)
        )

    for name, family in FAMILIES.items():
        choices = DTYPES, ("plain", *family.options), ("jit", "jit", "export"), SHAPES
        for (layout, mode), *chosen in zip(places, *map(dealt, choices), strict=True):
            dtype, option, program, shape = chosen
            yield Combination(name, dtype, layout, option, program, mode, in_dtype(shape, dtype))
