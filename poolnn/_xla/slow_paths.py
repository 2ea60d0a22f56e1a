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
    """`search(0)`, which writes maxima and winners from one loop: two copies pass a `reduce`.

    Symptom: each result gets a loop of its own, so the input is read and searched twice. Only the
    results of one `reduce` share a loop. The second copy is never computed. XLA fuses no gather
    into a broadcast, so a search that gathers must add the 0 to its indices, which copies them
    instead. For `padded_in_loop`, the 0 has to be one that XLA cannot see. CPU, JAX 0.10 to 0.12.
    """
    if not target.is_cpu:
        return search(0)

    def either(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, Array]:
        return lax.max(a[0], b[0]), lax.min(a[1], b[1])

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
    """`x` padded along `dim`, by way of its bits, which are joined with `in_one_loop`'s `zero`.

    Symptom: a `pad` is written out if two operations read it, or one reads it for two results.
    CPU, JAX 0.10 to 0.12.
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
    """Keep a short loop over channels a loop, by a long test that every channel passes.

    Symptom: LLVM unrolls such a loop before it would vectorize it, and the result stays scalar. It
    spares one with a long body. Once vectorized, the test is constant and vanishes. CPU, JAX 0.10
    to 0.12.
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
    result: Tree = jax.tree.unflatten(tree, [first, *others])
    return result


def without_shared_taps(spread: Callable[[Any], Any], routed: Any, target: Target) -> Any:
    """`spread(routed)`, with its two results computed from winners that look unrelated.

    Symptom: the results get a loop each, and every tap that the two loops share is written out in
    full. CPU, JAX 0.10 to 0.12.
    """
    result = spread(routed)
    if not target.is_cpu:
        return result
    unshared = routed._replace(winner=fence(routed.winner, target))
    return result._replace(winner=spread(unshared).winner)


def on_all_cores(integers: Array, target: Target) -> Array:
    """`integers`, by way of a sort, for the body of a loop whose work all cores should share.

    Symptom: every loop is taken for a tiny one, and becomes one kernel for one core, unless it
    sorts. CPU, JAX 0.12.
    """
    if not target.is_one_cpu or jax.__version_info__ < (0, 11):
        return integers
    first = integers.ravel()[0]
    return integers + (lax.sort(jnp.stack([first, first + 1]))[0] - first)


@portable_form(unchanged)
def as_gather_index(index: Array) -> Array:
    """Add and subtract an `iota`, if the indices follow just one axis and so are a constant.

    Symptom: a gather from a filled array, such as the cotangent of a sum, is worked out while
    compiling, which takes seconds for each tap. GPU, JAX 0.10 to 0.12.
    """
    index = index.astype(np.uint32)  # Half as much to clamp.
    if sum(size != 1 for size in index.shape) > 1:
        return index
    steps = lax.iota(index.dtype, index.size).reshape(index.shape)
    return index - np.arange(index.size, dtype=index.dtype).reshape(index.shape) + steps


def first_indexed(pooled: int, target: Target) -> int:
    """The first of the axes that a gather indexes as one, if the first that it must is `pooled`.

    Symptom: unless the indexed axis is the first, it is moved to the front and the result is copied
    back. CPU, JAX 0.10 to 0.12. Merged batch axes cannot be sharded.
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
