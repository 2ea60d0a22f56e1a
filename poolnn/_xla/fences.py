"""Make XLA compute an array once, before anything reads it.

Under `jit`, XLA repeats the arithmetic that produces an array in every loop that reads it. That
costs time, and each loop may round in its own way, so results depend on these work-arounds too.
"""

import functools
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from poolnn._geometry.plan import Plan
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.jax_compat import not_inlined
from poolnn._xla.portable import portable_form, unchanged
from poolnn._xla.primitive import Deferred
from poolnn._xla.targets import Target

Tree = TypeVar("Tree")


@portable_form(unchanged)
def barrier(arrays: Tree) -> Tree:
    return lax.optimization_barrier(arrays)


def fence(state: Tree, target: Target, gathered: bool = False) -> Tree:
    """Make XLA finish one pass before the next.

    Symptom: a pass is fused into the next, and so redone for each of its taps. Every platform, JAX
    0.10 to 0.12. A barrier stops that, but JAX 0.10's CPU compiler drops barriers. So one CPU gets
    a call that is not inlined. Such a call would stop halos, so several CPUs get a dummy `reduce`,
    unless the pass's taps are `gathered`: a `reduce` would write each of those out.
    """
    if target.is_one_cpu:
        return jax.tree.map(lambda array: not_inlined(lax.optimization_barrier, array), state)
    if target.is_cpu and jax.__version_info__ < (0, 11) and not gathered:
        state = jax.tree.map(_reduced, state)
    return jax.tree.map(barrier, state)


def _reduced(x: Array) -> Array:
    """`x`, as the result of a `reduce` over two copies of its bits. LLVM computes only one."""
    if jnp.iscomplexobj(x) or x.dtype == bool:
        return x
    bits = x.view(f"u{x.itemsize}")
    # XLA would fold constant zeros away, so these are 0 and 1, shifted.
    zeros = lax.broadcasted_iota(bits.dtype, (2, *x.shape), 0) >> 1
    return lax.reduce_or(bits[None] ^ zeros, [0]).view(x.dtype)


def _rounded(x: Array) -> Array:
    """Converters know no barrier. A dummy select at least stops XLA's fused multiply-add."""
    return lax.select(x == x, x, -x) if jnp.issubdtype(x.dtype, jnp.floating) else x


@portable_form(_rounded)
def written_out(x: Array) -> Array:
    """`x` with one value for each element, for ops that compare an element with itself.

    Symptom: one loop rounds `x * s`, and the next fuses it with a subtraction. The element less its
    own maximum is then not 0, which an exponential or a root turns into a wild result. Seen on a
    CPU, JAX 0.10 to 0.12. An `x` that lies in memory anyway costs nothing, and tangents stay fused.
    """
    value = functools.partial(Deferred(_written_out), plan=Plan(axes=()))
    return with_jvp(value, lambda x, _, tangent: (written_out(x), tangent))(x, None)


def _written_out(x: Array, *, plan: Plan, target: Target) -> Array:
    return fence(x, target)
