"""What a contender brings to a race, and the two contenders that run on JAX."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import poolnn
from benchmarks.cases import Case
from benchmarks.timing import Runner, jax_runner

Pool: TypeAlias = Callable[[Any], Any]
Inputs: TypeAlias = list[tuple[Array, Array]]  # Pairs of an input and a cotangent.


class Entry(NamedTuple):
    """One way to run a case. `results` are the output and any gradient, stored as `case` says."""

    case: Case
    results: Sequence[Any]
    forward: Runner
    training: Runner | None = None
    saved_bytes: int | None = None


def in_each_layout(case: Case, inputs: Inputs) -> Iterator[tuple[Case, Inputs]]:
    """A rival may choose its layout, unless the case is about channels first."""
    yield case, inputs
    if not case.channels_first:
        moved = jax.tree.map(lambda array: jnp.moveaxis(array, -1, 1), inputs)
        yield replace(case, channels_first=True), jax.block_until_ready(moved)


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
        "avg": {**window, "count_include_pad": True},  # As Flax and PyTorch do.
        "global": {"keepdims": True, **layout},
        "adaptive": {"output_size": case.kernel, **layout},
    }[case.op.split()[0]]
    return functools.partial(getattr(poolnn, f"{case.op.replace(' ', '_')}_pool"), **options)


def with_flax(case: Case) -> Pool | None:
    """None where Flax has no way."""
    if case.op.startswith("global"):
        reduce = jnp.max if case.op.endswith("max") else jnp.mean
        return lambda x: reduce(x, case.pooled_dims, keepdims=True)
    if case.op not in ("max", "avg"):
        return None
    sizes = case.kernel, case.stride, (case.padding, case.padding)
    window = [(size,) * case.rank for size in sizes]
    pool = getattr(nn, f"{case.op}_pool")

    def channels_as_batch(x: Array) -> Array:
        y = pool(x.reshape(-1, *x.shape[2:], 1), *window)
        return y.reshape(*x.shape[:2], *y.shape[1:-1])

    return channels_as_batch if case.channels_first else lambda x: pool(x, *window)


def with_backward(pool: Pool) -> Callable[[Array, Array], tuple[Array, Array]]:
    def step(x: Array, cotangent: Array) -> tuple[Array, Array]:
        y, pull = jax.vjp(pool, x)
        return y, pull(cotangent)[0]

    return step


def saved_bytes(pool: Pool, x: Array) -> int:
    """What a JAX function keeps for its gradient."""
    saved = jax.tree.leaves(jax.eval_shape(lambda x: jax.vjp(pool, x)[1], x))
    return sum(array.size * array.dtype.itemsize for array in saved)


def jax_entry(case: Case, pool: Pool, inputs: Inputs) -> Entry:
    forward = jax_runner(pool, [pair[:1] for pair in inputs])
    training = jax_runner(with_backward(pool), inputs)
    results = forward.run()[0], training.run()[0][1]
    return Entry(case, results, forward, training, saved_bytes(pool, inputs[0][0]))
