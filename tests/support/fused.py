"""Every family behind arithmetic that `jit` fuses into it, and the same input written out.

The tests run these on this machine's compiler, and `make gpu-check` on a GPU's.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import poolnn
from tests.support.helpers import normal

SHAPE = 2, 100, 8
TOLERANCE = 2e-4

# Each has only one way to round, so NumPy finds the same values.
PRODUCERS = {
    "x * s": lambda x: x * np.float32(31.7),
    "(x + b) * s": lambda x: (x + np.float32(0.3)) * np.float32(0.3),
    "x * x": lambda x: x * x,
}


def skewed_input():
    """Channels that are constant, huge, a few ulp apart, of both signs, and long-tailed."""
    rng, cells = np.random.default_rng(0), SHAPE[:2]
    channels = [np.full(cells, 0.7), np.full(cells, 3.3e5), *(1 + rng.random((2, *cells))) * 1e9]
    channels += [1 + rng.integers(0, 4, cells) * 2**-22, rng.standard_normal(cells) / 30]
    channels += [rng.pareto(1, cells), rng.integers(0, 3, cells) * 0.1]
    return np.stack(channels, -1).astype("float32")


OTHER, MASK = normal(*SHAPE, seed=3), normal(*SHAPE[:2], seed=4) > -1
IDS = (np.random.default_rng(0).zipf(1.6, SHAPE[:2]).clip(max=6) - 1).astype("int32")
SPANS = np.float32([[(3, 40.5), (0, 9), (60, 99)]] * 2)
BOXES = np.float32([[(1, 2, 8.5, 7), (0, 0, 3, 9)]] * 2)


def _image(x):
    return x.reshape(2, 10, 10, -1)


def _unpooled(x):
    return poolnn.max_unpool(x, np.arange(x.size, dtype="int32").reshape(x.shape) % 70, 70)


def _call(name, *arguments, **options):
    return lambda x: getattr(poolnn, name)(x, *arguments, **options)


def _weighted(name, option, *arguments):
    """Here the arithmetic comes before the weights or the logits."""
    return lambda x: getattr(poolnn, name)(OTHER, *arguments, **{option: x})


# Each function's name, and then perhaps what sets the call apart.
CALLS = {
    **{f"{op}_pool": _call(f"{op}_pool", 3, 2, "same") for op in ("max", "min", "sum", "avg")},
    "max_pool, long": _call("max_pool", 19, 1, "same", mask=MASK),
    "max_pool, as on a TPU": _call("max_pool", 3, 2, implementation="reduce_window"),
    "max_pool_with_argmax": _call("max_pool_with_argmax", 3, 2),
    "max_unpool": _unpooled,
    "lp_pool": _call("lp_pool", 3, 2, p=7),
    "blur_pool": _call("blur_pool"),
    "median_pool": _call("median_pool", 5, 1, "same"),
    "median_pool, large": _call("median_pool", 60, 9),
    "quantile_pool": _call("quantile_pool", 70, 1, "same", q=0.3),
    "mode_pool": _call("mode_pool", 4),
    "adaptive_avg_pool": _call("adaptive_avg_pool", 7),
    "adaptive_max_pool": _call("adaptive_max_pool", 7, lengths=np.int32([91, 5])),
    "adaptive_max_pool_with_argmax": _call("adaptive_max_pool_with_argmax", 7),
    **{
        name: _call(name, 2, 40, samples=0.3)
        for name in ("fractional_max_pool", "fractional_max_pool_with_argmax")
    },
    **{
        f"{kind}_{op}_pool": _call(f"{kind}_{op}_pool", *ids)
        for kind, ids in [("global", ()), ("segment", (IDS, 5))]
        for op in ("max", "min", "sum", "avg", "first", "last", "std", "logsumexp")
    },
    **{
        f"{kind}_{op}_pool, its {option}": _weighted(f"{kind}_{op}_pool", option, *ids)
        for kind, ids in [("global", ()), ("segment", (IDS, 5))]
        for op, option in [("avg", "logits"), ("std", "logits"), ("avg", "weights")]
    },
    "segment_max_pool_with_argmax": _call("segment_max_pool_with_argmax", IDS, 5),
    "global_std_pool, masked": _call("global_std_pool", mask=MASK, correction=1),
    "global_std_pool, weighted": _call("global_std_pool", weights=np.abs(OTHER)),
    "global_logsumexp_pool, mean": _call("global_logsumexp_pool", temperature=3, average=True),
    "global_lp_pool": _call("global_lp_pool", p=3),
    "global_gem_pool": _call("global_gem_pool", 2.5),
    "global_quantile_pool": _call("global_quantile_pool", 0.3, mask=MASK),
    "global_top_k_pool": _call("global_top_k_pool", 3, order="value"),
    "roi_align": _call("roi_align", SPANS, 3),
    "multiscale_roi_align": lambda x: poolnn.multiscale_roi_align(
        [x, x[:, ::2]], SPANS, 3, (1, 0.5), sampling_ratio=2, canonical_size=20, canonical_level=1
    ),
    "roi_max_pool": lambda x: poolnn.roi_max_pool(_image(x), BOXES, 2),
}


def results(name, producer, first, second, third):
    """The values and both derivatives. Each has an input of its own, so they share no work."""

    def values(x):
        return jax.tree.leaves(CALLS[name](x))[0]

    y, pull = jax.vjp(values, producer(second))
    plain = jax.tree.leaves(CALLS[name](producer(first)))
    return dict(zip(("inference", "indices"), plain, strict=False)) | {
        "training": y,
        "gradient": pull(jnp.ones_like(y))[0],
        "tangent": jax.jvp(values, (producer(third),), (OTHER,))[1],
    }


@functools.cache
def _on_finished_arrays(name):
    return jax.jit(functools.partial(results, name, lambda x: x))


def case(name, producer):
    """A function, its arguments, and what it gives if the producer's result is written out."""
    x, produce = skewed_input(), PRODUCERS[producer]
    expected = jax.device_get(_on_finished_arrays(name)(*[produce(x)] * 3))
    return functools.partial(results, name, produce), [x] * 3, expected
