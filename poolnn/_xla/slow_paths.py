"""Code that is here only because of what XLA does. The algorithm is right without it.

Each entry gives its symptom and where it was seen. "JAX 0.10 to 0.12" means every version tried.
Measure on the oldest and the newest JAX before you remove one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from poolnn._geometry.sizes import is_fixed
from poolnn._xla.dtypes import is_narrow, lowest, nan_where, no_cell
from poolnn._xla.jax_compat import not_inlined
from poolnn._xla.portability import replaceable
from poolnn._xla.targets import Quirk, Target

Tree = TypeVar("Tree")

UNROLLED_SIZE = 300  # The most instructions into which LLVM unrolls a whole loop.
LIBRARY_SIZE = 2**15  # The cells of an array that surely goes to a library, even in several shards.


@replaceable
def barrier(arrays: Tree) -> Tree:
    return lax.optimization_barrier(arrays)


def fence(state: Tree, target: Target, gathered: bool = False) -> Tree:
    """Make XLA finish one pass before the next.

    Symptom: a pass is fused into the next, and so redone for each of its taps. A barrier stops that
    on every platform, JAX 0.10 to 0.12, but for JAX 0.10's CPU compiler, which drops barriers
    before it fuses. That one stops at a call, which a sharded array's halos do not survive, or at a
    `reduce`. A pass whose taps are `gathered` gets no `reduce`, which would write each one out.
    """
    if Quirk.DROPS_BARRIERS in target.quirks:
        return jax.tree.map(lambda array: not_inlined(lax.optimization_barrier, array), state)
    if target.branchless and jax.__version_info__ < (0, 11) and not gathered:
        state = jax.tree.map(_reduced, state)
    return jax.tree.map(barrier, state)


def _reduced(x: Array) -> Array:
    """`x`, as the result of a `reduce` over two copies of its bits. LLVM computes only one."""
    if jnp.iscomplexobj(x) or x.dtype == bool:
        return x
    bits = x.view(f"u{x.itemsize}")
    zeros = lax.broadcasted_iota(bits.dtype, (2, *x.shape), 0) >> 1  # XLA cannot tell.
    return lax.reduce_or(bits[None] ^ zeros, [0]).view(x.dtype)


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
    if Quirk.LOOP_FOR_EACH_RESULT not in target.quirks:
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


def strided(x: Array, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Array:
    """`lax.slice`, with no stride on an axis of which it keeps just one cell.

    Symptom: if that axis is sharded, the result is wrong or compiling fails. JAX 0.10 to 0.12.
    """
    stop, step = list(stop), list(step)
    for dim, first in enumerate(start):
        if is_fixed(stop[dim] - first, step[dim]) and 0 < stop[dim] - first <= step[dim]:
            stop[dim], step[dim] = first + 1, 1
    return lax.slice(x, start, stop, step)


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
    if Quirk.UNROLLS_SHORT_LOOPS not in target.quirks or channels < 8:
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
    if Quirk.WRITES_SHARED_TAPS not in target.quirks:
        return result
    unshared = routed._replace(winner=fence(routed.winner, target))
    return result._replace(winner=spread(unshared).winner)


def merged_once(merged: Tree, target: Target) -> Tree:
    """Divide the result of gathered taps by a 1 that XLA cannot see, since it repeats no division.

    Symptom: if two operations read the result, each merges the taps again. A gather is never
    repeated, so every tap is written out in full. A `fence` would stop that too, but also the
    fusion into a single reader. CPU, JAX 0.10 to 0.12, but JAX 0.10 repeats a division as well.
    """
    if not (isinstance(merged, Array) and jnp.issubdtype(merged.dtype, jnp.floating)):
        return merged
    if Quirk.MERGES_FOR_EACH_READER not in target.quirks:
        return merged
    return cast(Tree, merged / lax.optimization_barrier(jnp.ones((), merged.dtype)))


def on_all_cores(integers: Array, target: Target) -> Array:
    """`integers`, by way of a sort, for the body of a loop whose work all cores should share.

    Symptom: every loop is taken for a tiny one, and becomes one kernel for one core, unless it
    sorts. CPU, JAX 0.12.
    """
    if Quirk.RUNS_LOOPS_ON_ONE_CORE not in target.quirks or jax.__version_info__ < (0, 11):
        return integers
    first = integers.ravel()[0]
    return integers + (lax.sort(jnp.stack([first, first + 1]))[0] - first)


def looked_up(table: Array, target: Target) -> Array:
    """Compute a table of indices once.

    Symptom: its arithmetic is fused into the gather, and redone for every row. CPU, JAX 0.10 to
    0.12.
    """
    is_computed = isinstance(table, Array) and Quirk.RECOMPUTES_TABLES in target.quirks
    return lax.optimization_barrier(table) if is_computed else table


@replaceable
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
    return 0 if Quirk.MOVES_GATHERED_AXIS in target.quirks else pooled


@replaceable
def max_with_nan(x: Array, dims: Sequence[int]) -> Array:
    """`x.max(dims)`, and NaN where there is one.

    Symptom: a large `reduce` by plain `max` goes to a library that drops NaN, and on JAX 0.10 so
    does a `reduce_window`. It is so much faster that it pays to look for NaN separately. CPU, JAX
    0.10 to 0.12.
    """

    def plain(x: Array) -> Array:
        return lax.reduce_max(x, dims)

    def checked(x: Array) -> Array:
        return nan_where(jnp.isnan(x).any(dims), plain(x))

    if not jnp.issubdtype(x.dtype, jnp.floating):
        return plain(x)
    result: Array = lax.platform_dependent(x, cpu=checked, default=plain)
    return result


def padded_beforehand(
    scatter: Callable[..., Array], x: Array, padding: Sequence[tuple[int, int]]
) -> Array:
    """`scatter(x, padding)`, a `select_and_scatter`, on a copy that is padded with `-inf`.

    Symptom: with padding of its own it may visit a window's cells out of order, so that a later one
    wins a tie. CPU, JAX 0.10 to 0.12. JAX avoids that padding on a GPU too.
    """
    padded = lax.pad(x, lowest(x.dtype), [(before, after, 0) for before, after in padding])
    result = scatter(padded, ((0, 0),) * x.ndim)
    return lax.pad(result, lowest(x.dtype), [(-before, -after, 0) for before, after in padding])


def not_below(x: Array, y: Array) -> Array:
    """`x >= y`, where NaN is above every number.

    Symptom: `x != x` is hoisted, and tests the whole padded input in a kernel of its own. GPU, JAX
    0.10 to 0.12.
    """
    return lax.bitwise_or(lax.ge(x, y), lax.bitwise_not(lax.ge(x, lowest(x.dtype))))


def above(x: Array, y: Array) -> Array:
    """`~not_below(y, x)`, in a form that takes a CPU one instruction less."""
    return lax.bitwise_and(lax.bitwise_not(lax.ge(y, x)), lax.ge(y, lowest(y.dtype)))


def sum_in_short_chains(x: Array, dims: Sequence[int]) -> Array:
    """`x.sum(dims)`, in a form that XLA adds up as a tree.

    Symptom: a library adds a large real array precisely, but only along neighbouring axes, and only
    if it takes in none of the arithmetic that comes before. A call keeps that out. Any other array
    is cut into blocks of 32 cells on each axis, and a block is one chain. CPU, JAX 0.10 to 0.12.
    """
    is_large = math.prod(filter(is_fixed, x.shape)) >= LIBRARY_SIZE and x.dtype == np.float32
    has_gap = any(x.shape[dim] != 1 for dim in range(dims[0], dims[-1]) if dim not in dims)
    if len(dims) > 1 and (has_gap or not is_large):
        return sum_in_short_chains(sum_in_short_chains(x, dims[-1:]), dims[:-1])
    return not_inlined(lambda x: lax.reduce_sum(x, dims), x)


def within_32_bits(indices: Array, size: int) -> Array:
    """`indices`, with -1 for each that is not below `size`.

    Symptom: a gather cuts a wild 64-bit index down to 32 bits, and so into range. JAX 0.10 to 0.12.
    """
    if indices.itemsize <= 4:
        return indices
    return jnp.where((indices >= 0) & (indices < size), indices, -1)
