"""Work-arounds that only gain time or memory. Every result is the same without them.

Each gives its symptom and where it was seen. "JAX 0.10 to 0.12" means every version tried. Measure
on the oldest and the newest JAX before you remove one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._xla.dtypes import is_narrow, lowest, no_cell
from poolnn._xla.fences import barrier, fence
from poolnn._xla.portable import portable_form, unchanged
from poolnn._xla.targets import Target

Tree = TypeVar("Tree")

UNROLLED_SIZE = 300  # The most instructions into which LLVM unrolls a whole loop.


def searched_once(values: Array, winner: Array) -> tuple[Array, Array]:
    """Tie the winners to the forward pass.

    Symptom: the search is fused into the backward pass as well, which then keeps and reads the
    whole input. GPU and CPU, JAX 0.10 to 0.12.
    """
    return barrier((values, winner))


def in_one_loop(search: Callable[[Any], Any], target: Target, gathered: bool) -> Any:
    """`search(0)`, with its maxima and its winners computed in one loop.

    Symptom: XLA would compute them in two loops, and search the input twice. A dummy `reduce` over
    two copies of both forces one loop, and LLVM drops the second copy. CPU, JAX 0.10 to 0.12.

    The copies come from mapping `search` over two zeros. It must add its zero to any indices that
    it gathers with, or XLA would write the gathered taps out before it copies them.
    """
    if not target.is_cpu:
        return search(0)

    def either(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, Array]:
        return lax.max(a[0], b[0]), lax.min(a[1], b[1])

    # `padded_in_loop` needs zeros that XLA cannot fold away.
    zeros = np.zeros(2, np.int32) if gathered else lax.iota(np.int32, 2) >> 1
    values, winner = twins = jax.vmap(search)(zeros)
    # As floats, narrow values would be written wide, and converted by another loop.
    bits = values.view(np.uint16) if is_narrow(values) else values
    neutral = lowest(bits.dtype), no_cell(winner.dtype)
    bits, winner = lax.reduce((bits, winner), neutral, either, [0])
    if is_narrow(values):
        bits = in_vectors(bits, [1], target).view(values.dtype)
    return twins._make([bits, winner])


def padded_in_loop(
    x: Array, fill: Array, dim: int, before: int, after: int, zero: Array | int
) -> Array:
    """`x` padded along `dim`, within the loop that reads it.

    Symptom: XLA writes a `pad` out if it has two readers. Padding the bits leaves it one, the cast
    back. The `zero` of `in_one_loop` gives each copy a `pad` of its own. CPU, JAX 0.10 to 0.12.
    """
    if before == after == 0:
        return x
    other = np.dtype(f"{'i' if x.dtype.kind == 'u' else 'u'}{x.itemsize}")
    amounts = [(before, after, 0) if d == dim else (0, 0, 0) for d in range(x.ndim)]
    bits = x.view(other) ^ jnp.asarray(zero).astype(other)
    return lax.pad(bits, fill.view(other), amounts).view(x.dtype)


def padded_by_copies(x: Array, fill: Array, dim: int, before: int, after: int) -> Array:
    """`x` padded along `dim`, as a `concatenate` with sides whose contents XLA cannot see.

    Symptom: a `pad` of short rows moves 8 or 16 bits at a time. CPU, JAX 0.10 to 0.12.
    """

    def side(length: int) -> list[Array]:
        shape = (*x.shape[:dim], length, *x.shape[dim + 1 :])
        return [barrier(lax.full_like(x, fill, shape=shape))] if length > 0 else []

    kept = lax.slice_in_dim(x, max(-before, 0), x.shape[dim] + min(after, 0), axis=dim)
    return lax.concatenate([*side(before), kept, *side(after)], dim)


def in_vectors(state: Tree, taps: Iterable[int], target: Target) -> Tree:
    """`state`, computed with vector instructions even if it has few channels.

    Symptom: LLVM unrolls a short loop over channels in full, and then cannot vectorize it. So this
    lengthens the loop's body with a dummy test that every channel passes. Once the loop is
    vectorized, the test is constant and vanishes. CPU, JAX 0.10 to 0.12.
    """
    (first, *others), tree = jax.tree.flatten(state)
    channels = first.shape[-1]
    if not target.is_one_cpu or channels < 8:
        return state
    missing = UNROLLED_SIZE // channels - 2 * math.prod(taps)
    if missing <= 0:
        return state
    distance = lax.broadcasted_iota(np.int32, first.shape, first.ndim - 1).astype(np.float32)
    for _ in range(missing // 2):
        distance = lax.abs(distance - 1)
    first = lax.select(distance <= channels, first, lax.full_like(first, 0))
    return jax.tree.unflatten(tree, [first, *others])


def without_shared_taps(spread: Callable[[Any], Any], routed: Any, target: Target) -> Any:
    """`spread(routed)`, run once for the cotangents, and once on a copy for the winners.

    Symptom: the results get a loop each, and every tap that the two loops share is written out in
    full. CPU, JAX 0.10 to 0.12.
    """
    result = spread(routed)
    if not target.is_cpu:
        return result
    unshared = routed._replace(winner=fence(routed.winner, target))
    return result._replace(winner=spread(unshared).winner)


def merged_once(merged: Any, target: Target) -> Any:
    """The result of gathered taps, divided by a 1 that XLA cannot see. XLA repeats no division.

    Symptom: if two operations read the result, each merges the taps again, so every gathered tap is
    written out. A `fence` would stop that too, but also the fusion into a single reader. CPU, JAX
    0.10 to 0.12, but JAX 0.10 repeats a division as well.
    """
    is_float = isinstance(merged, Array) and jnp.issubdtype(merged.dtype, jnp.floating)
    if not (target.is_one_cpu and is_float):
        return merged
    return merged / lax.optimization_barrier(jnp.ones((), merged.dtype))


def on_all_cores(integers: Array, target: Target) -> Array:
    """`integers`, by way of a dummy sort, so that all cores share the work of a loop's body.

    Symptom: every loop is taken for a tiny one, and becomes one kernel for one core, unless it
    sorts. CPU, JAX 0.12.
    """
    if not target.is_one_cpu or jax.__version_info__ < (0, 11):
        return integers
    first = integers.ravel()[0]
    return integers + (lax.sort(jnp.stack([first, first + 1]))[0] - first)


@portable_form(unchanged)
def as_gather_index(index: Array) -> Array:
    """`index`, with a dummy `iota` added and subtracted if XLA would take it for a constant.

    Symptom: a gather from a filled array, such as the cotangent of a sum, is worked out while
    compiling, which takes seconds for each tap. GPU, JAX 0.10 to 0.12.
    """
    index = index.astype(np.uint32)  # XLA then clamps it only from above.
    if sum(size != 1 for size in index.shape) > 1:
        return index
    steps = lax.iota(index.dtype, index.size).reshape(index.shape)
    return index - np.arange(index.size, dtype=index.dtype).reshape(index.shape) + steps


def first_indexed(pooled: int, target: Target) -> int:
    """The axis from which a gather's flat index runs: the first `pooled` one, or the batch's.

    Symptom: unless the indexed axis is the first, XLA moves it to the front and copies the result
    back. CPU, JAX 0.10 to 0.12. An index over the batch cannot be sharded, so it needs one device.
    """
    return 0 if target.is_one_cpu else pooled


def not_below(x: Array, y: Array) -> Array:
    """`x >= y`, where NaN is above every number.

    Symptom: `x != x` is hoisted, and tests the whole padded input in a kernel of its own. GPU, JAX
    0.10 to 0.12.
    """
    return lax.bitwise_or(lax.ge(x, y), lax.bitwise_not(lax.ge(x, lowest(x.dtype))))


def above(x: Array, y: Array) -> Array:
    """`~not_below(y, x)`, in a form that takes a CPU one instruction less."""
    return lax.bitwise_and(lax.bitwise_not(lax.ge(y, x)), lax.ge(y, lowest(y.dtype)))
