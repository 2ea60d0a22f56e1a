"""Each family against the few lines of JAX that it replaces, both behind an activation.

In a model, XLA fuses the arithmetic that comes before a pooling into it. A form that needs its
input written out wins on a finished array, and loses here.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

import poolnn
import poolnn.nnx
from benchmarks.case import Case, call, close_values, normal
from benchmarks.report import Groups, Result
from benchmarks.suites import boxes, peers, statistics, windows

MODES = ("forward", "training", "first call", "first step")
INTERFACES = ("function", "linen", "NNX")


def behind_activation(case: Case) -> Case:
    def behind(pool: Callable[..., Array]) -> Callable[..., Array]:
        return lambda x, *arrays, **options: pool(nn.leaky_relu(x), *arrays, **options)

    case = replace(case, pool=behind(case.pool), by_hand=behind(case.by_hand))
    return replace(case, modes=MODES, rivals=("JAX",), agrees=close_values)


def _through(interface: str, function: Any, layer: str, *array_names: str) -> Callable[..., Array]:
    """A pooling as the function, or as the layer of this name."""

    def pool(x: Array, **keywords: Any) -> Array:
        if function is poolnn.global_top_k_pool:  # Its `k` is no kernel.
            keywords["k"] = keywords.pop("kernel_size")
        if interface == "function":
            return function(x, **keywords)
        arrays = {name: keywords.pop(name) for name in array_names}
        module = poolnn if interface == "linen" else poolnn.nnx
        return getattr(module, layer)(**keywords)(x, **arrays)

    return call(pool, *array_names)


def _attention(x: Array, logits: Array, axis: int) -> Array:
    return jnp.einsum("bl,blc->bc", jax.nn.softmax(logits, axis), x)


def _masked_mean(x: Array, mask: Array, axis: int) -> Array:
    return jnp.mean(x, axis, where=mask[..., None])


def _gem(x: Array, axis: Any) -> Array:
    return (x.clip(min=1e-6) ** 3).mean(axis) ** (1 / 3)


def _norm(x: Array, axis: Any) -> Array:
    return jnp.sqrt((x * x).sum(axis))


def _top_k(x: Array, k: int, axis: int, order: str) -> Array:
    return lax.top_k(x.swapaxes(axis, -1), k)[0].swapaxes(axis, -1)


def _tiled_mean(x: Array, to: int) -> Array:
    batch, height, width, channels = x.shape
    return x.reshape(batch, to, height // to, to, width // to, channels).mean((2, 4))


def _logits(case: Case) -> list[Any]:
    return [normal(case.shape[:-1], case.dtype, seed=2)]


def _cases() -> list[Case]:
    interfaces = itertools.cycle(INTERFACES)

    def on(op: str, layer: str, by_hand: Any, *array_names: str, **fields: Any) -> Any:
        """Makes the cases of one op. Each takes the next interface."""

        def case(shape: Any, dtype: str = "float32", facts: Any = (), **options: Any) -> Case:
            interface = next(interfaces)
            pool = _through(interface, getattr(poolnn, op), layer, *array_names)
            made = Case(" ".join([op, *array_names[:1]]), pool, by_hand, dtype=dtype, **fields)
            return made.on(shape, {**dict(facts), interface: True}, **options)

        return case

    def by_segment(op: str, layer: str, by_hand: Any) -> Any:
        plain = functools.partial(peers.by_position, by_hand)
        return on(f"segment_{op}_pool", layer, plain, "segment_ids", others=peers.segment_ids)

    window_max = on("max_pool", "MaxPool", windows.MAX.by_hand)
    window_avg = on("avg_pool", "AvgPool", windows.AVG.by_hand)
    mean = on("global_avg_pool", "GlobalAvgPool", jnp.mean)
    most = on("global_max_pool", "GlobalMaxPool", jnp.max)
    deviation = on("global_std_pool", "GlobalStdPool", jnp.std)
    logsumexp = on("global_logsumexp_pool", "GlobalLogSumExpPool", jax.nn.logsumexp)
    average = "global_avg_pool", "GlobalAvgPool"
    masked = on(*average, _masked_mean, "mask", others=statistics.padding_mask)
    attention = on(*average, _attention, "logits", others=_logits, learned=2)
    top_k = on("global_top_k_pool", "GlobalTopKPool", _top_k)
    sums = by_segment("sum", "SegmentSumPool", jax.ops.segment_sum)
    means = by_segment("avg", "SegmentAvgPool", peers.segment_avg)
    maxima = by_segment("max", "SegmentMaxPool", jax.ops.segment_max)
    even, hubs, runs = ({"ids": kind} for kind in ("even", "power law", "sorted"))
    maps, tokens, half = (24, 56, 56, 72), (24, 256, 768), "bfloat16"
    return [
        window_max(maps, k=3, s=2, p=1),
        window_max(maps, half, k=2, s=2, p=0),
        window_max((4, 14, 14, 32), k=2, s=2, p=0),
        window_max((24, 40, 60, 60), k=3, s=2, p=1, channels_first=True),
        window_avg(maps, k=2, s=2, p=0),
        window_avg((24, 30, 30, 160), half, k=3, s=2, p=0),
        window_avg((16, 1500, 80), k=5, s=2, p=0),
        on("adaptive_avg_pool", "AdaptiveAvgPool", _tiled_mean)(maps, to=7),
        mean((48, 7, 7, 1280), axis=(1, 2)),
        mean(maps, axis=(1, 2)),
        mean(maps, half, axis=(1, 2)),
        mean(maps, axis=-1),
        mean((24, 72, 56, 56), axis=(2, 3)),
        mean((4, 7, 7, 64), axis=(1, 2)),
        on("global_sum_pool", "GlobalSumPool", jnp.sum)(tokens, axis=1),
        masked(tokens, axis=1),
        masked(tokens, half, axis=1),
        most(maps, axis=(1, 2)),
        most(maps, axis=-1),
        most(maps, half, axis=-1),
        most((24, 72, 56, 56), axis=(2, 3)),
        most((24, 72, 56, 56), axis=1),
        most((16, 1024, 320), half, axis=1),
        most((4, 50, 32), axis=1),
        on("global_min_pool", "GlobalMinPool", jnp.min)((600, 1000), axis=-1),
        deviation(tokens, axis=1),
        deviation(tokens, half, axis=1),
        deviation(maps, axis=(1, 2)),
        deviation(tokens, axis=-1),
        deviation((4, 50, 32), axis=1),
        logsumexp(tokens, axis=1),
        logsumexp(tokens, axis=-1),
        logsumexp((24, 28, 28, 80), half, axis=(1, 2)),
        attention(tokens, axis=1),
        attention(tokens, half, axis=1),
        on("global_gem_pool", "GlobalGeMPool", _gem)((48, 12, 12, 640), axis=(1, 2)),
        on("global_lp_pool", "GlobalLpPool", _norm)(tokens, axis=1),
        on("global_quantile_pool", "GlobalQuantilePool", jnp.quantile)((8, 600, 48), q=0.5, axis=1),
        top_k((24, 225_792), k=50, axis=1, order="value"),
        top_k((24, 256, 96), k=4, axis=1, order="value"),
        sums((60_000, 96), facts=hubs, n=9000),
        sums((60_000, 96), facts=even, n=9000),
        sums((200_000, 16), facts=hubs, n=30_000),
        sums((40_000, 128), half, hubs, n=5000),
        sums((2000, 32), facts=even, n=300),
        means((600_000, 3), facts=even, n=50_000),
        means((60_000, 64), facts=even, n=214_000),
        means((60_000, 64), facts=hubs, n=9000),
        means((30_000, 128), facts=runs, n=256),
        maxima((60_000, 64), facts=hubs, n=9000),
        maxima((30_000, 128), facts=runs, n=256),
        replace(boxes.ALIGN, by_hand=boxes.align_by_hand).on(
            (2, 50, 76, 128), {"boxes": 128, "clustered": True}, to=7, ratio=2
        ),
    ]


CASES = [behind_activation(case) for case in _cases()]


def is_precise_sum(case: Case) -> bool:
    """Whether a segment is long or its rows short. poolnn's sum then costs more, and is precise."""
    if not case.op.startswith(("segment_sum", "segment_avg")):
        return False
    return case.facts["ids"] != "even" or case.shape[-1] < 8


def groups(result: Result) -> Groups:
    speedups = result.speedups()
    kind = "precise sums by index" if is_precise_sum(result.case) else "the others"
    waits = [("the wait for a first call and a first step", speedups[2:])]
    return [("all", speedups[:2]), (kind, speedups[:2]), *waits]


def _eager(name: str, ours: Callable[..., Any], plain: Callable[..., Any]) -> Case:
    case = Case(name, ours, plain, modes=("eager",), rivals=("JAX",))
    return case.on((1, 8, 8, 4))


_FLAX = functools.partial(nn.max_pool, window_shape=(2, 2), strides=(2, 2))
_MEAN = functools.partial(jnp.mean, axis=(1, 2))
# What a call costs outside `jit`, where the time goes into Python.
EAGER = [
    _eager("max_pool", functools.partial(poolnn.max_pool, kernel_size=2), _FLAX),
    _eager("MaxPool2d in linen", poolnn.MaxPool2d(2), _FLAX),
    _eager("MaxPool2d in NNX", poolnn.nnx.MaxPool2d(2), _FLAX),
    _eager("global_avg_pool", poolnn.global_avg_pool, _MEAN),
    _eager("GlobalAvgPool2d in linen", poolnn.GlobalAvgPool2d(), _MEAN),
    _eager("GlobalAvgPool2d in NNX", poolnn.nnx.GlobalAvgPool2d(), _MEAN),
]
