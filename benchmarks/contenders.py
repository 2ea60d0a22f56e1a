"""Each library's way to compute a case, in the case's memory layout."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import poolnn
from benchmarks.cases import Case

Pool = Callable[[Any], Any]


def with_poolnn(case: Case) -> Pool:
    layout: Any = {"data_format": "channels_first" if case.channels_first else "channels_last"}
    window = {"kernel_size": case.kernel, "stride": case.stride, "padding": case.padding, **layout}
    if case.op == "unpool":
        size = case.shape[1:-1]
        return lambda x: poolnn.max_unpool(
            *poolnn.max_pool_with_argmax(x, **window), size, **layout
        )
    options = {
        "max": window,
        "avg": {**window, "count_include_pad": True},  # The default of both rivals.
        "global": {"keepdims": True, **layout},
        "adaptive": {"output_size": case.kernel, **layout},
    }[case.op.split()[0]]
    return functools.partial(getattr(poolnn, f"{case.op.replace(' ', '_')}_pool"), **options)


def with_flax(case: Case) -> Pool | None:
    """None where Flax has no way."""
    if case.op.startswith("global"):
        reduce = jnp.max if case.op.endswith("max") else jnp.mean
        return lambda x: reduce(x, range(1, case.rank + 1), keepdims=True)
    if case.op not in ("max", "avg"):
        return None
    sizes = case.kernel, case.stride, (case.padding, case.padding)
    window = [(size,) * case.rank for size in sizes]
    pool = getattr(nn, f"{case.op}_pool")

    def channels_as_batch(x: Array) -> Array:
        y = pool(x.reshape(-1, *x.shape[2:], 1), *window)
        return y.reshape(*x.shape[:2], *y.shape[1:-1])

    return channels_as_batch if case.channels_first else lambda x: pool(x, *window)


def with_torch(case: Case) -> Pool:
    """Tensors are stored as the JAX arrays are, and viewed in PyTorch's order of axes."""
    from torch.nn import functional

    # PyTorch's 1-D ops would copy a channels-last input first, so one row of 2-D is faster.
    flat = case.rank == 1
    rank = max(case.rank, 2)
    sizes = zip((case.kernel, case.stride, case.padding), (1, 1, 0), strict=True)
    window = [(neutral, size) if flat else size for size, neutral in sizes]

    def pool(x: Any) -> Any:
        if case.op == "unpool":
            values, indices = functional.max_pool2d(x, *window, return_indices=True)
            return functional.max_unpool2d(values, indices, *window, x.shape[2:])
        if case.op in ("max", "avg"):
            return getattr(functional, f"{case.op}_pool{rank}d")(x, *window)
        return getattr(functional, f"adaptive_{case.op.split()[1]}_pool{rank}d")(x, window[0])

    def stored(x: Any) -> Any:
        dim = 2 if case.channels_first else 1
        x = x.unsqueeze(dim) if flat else x
        y = pool(x) if case.channels_first else pool(x.movedim(-1, 1)).movedim(1, -1)
        return y.squeeze(dim) if flat else y

    return stored


def with_backward(pool: Pool) -> Callable[[Array, Array], tuple[Array, Array]]:
    def step(x: Array, cotangent: Array) -> tuple[Array, Array]:
        y, pull = jax.vjp(pool, x)
        return y, pull(cotangent)[0]

    return step
