"""Errors that depend on whether `vmap` maps an array.

A function cannot see a `vmap` through a `jit` or a `scan`, but an equation can: it meets its
batching rule before it is run or lowered. So each of these is an identity that may raise.
"""

import functools
from dataclasses import dataclass

import jax
from jax import Array, lax
from jax.core import ShapedArray

from poolnn._xla.jax_compat import Arrays, Equation, Identity, Mapped, MaybeArrays, Placement
from poolnn._xla.portable import portable_form


def _refuse_at_once(x: Array, message: str, if_mapped: bool) -> Array:
    """A converter would not know the equation, so check now. A `jit` may then hide the `vmap`."""
    if _is_mapped_now(x) == if_mapped:
        raise ValueError(message)
    return x


@portable_form(functools.partial(_refuse_at_once, if_mapped=True))
def refuse_if_mapped(x: Array, message: str) -> Array:
    """Return `x`, or raise a `ValueError` once a `vmap` maps it."""
    return _Unmapped(message).bind(x)[0] if isinstance(x, jax.core.Tracer) else x


@portable_form(functools.partial(_refuse_at_once, if_mapped=False))
def refuse_unless_mapped(x: Array, message: str) -> Array:
    """Return `x`, or raise a `ValueError` once it is clear that no `vmap` maps it."""
    if not isinstance(x, jax.core.Tracer):
        raise ValueError(message)
    return _AwaitsMap(message).bind(x, x)[0]


@dataclass(frozen=True)
class _Unmapped(Identity):
    """Raises if a `vmap` maps `x`. Its tangent is not guarded, since `jacfwd` maps that."""

    message: str

    def __str__(self) -> str:
        return "check_axes"

    def batch(self, mapped: Mapped) -> tuple[Arrays, int | None]:
        raise ValueError(self.message)

    def transpose(self, cotangent: Array, others: MaybeArrays) -> Array:
        return cotangent


class _AwaitsMap(_Unmapped):
    """`(x, witness) -> x`, which raises when it is run, unless a `vmap` has mapped the witness."""

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        raise ValueError(self.message)

    def batch(self, mapped: Mapped) -> tuple[Arrays, int | None]:
        arrays, dims = mapped.arrays, mapped.dims
        return self.bind(*arrays) if dims[1] is None else arrays[:1], dims[0]

    def jvp(self, primals: Arrays, tangents: MaybeArrays) -> tuple[Arrays, MaybeArrays]:
        # Guard the tangent too, or an average's gradient, which never reads `x`, would not raise.
        # The witness is emptied, so that the gradient saves no data.
        witness = lax.broadcast(primals[1], (0,))
        guarded = [None] if tangents[0] is None else self.bind(tangents[0], witness)
        return self.bind(primals[0], witness), guarded

    def transpose(self, cotangent: Array, others: MaybeArrays) -> Array:
        return self.bind(cotangent, cotangent if others[0] is None else others[0])[0]


def _is_mapped_now(x: Array) -> bool:
    """Whether a `vmap` maps `x`, with no `jit` or `scan` between the two."""
    try:
        return isinstance(x, jax.core.Tracer) and bool(_Probe().bind(x))
    except _Answer as answer:
        return bool(answer.args[0])


class _Answer(Exception):
    """Carries the probe's answer out, before an equation is recorded for it."""


class _Probe(Equation):
    def result_types(self, *arrays: ShapedArray) -> list[ShapedArray]:
        raise _Answer(False)

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        raise _Answer(False)

    def batch(self, mapped: Mapped) -> tuple[Arrays, int | None]:
        raise _Answer(True)

    def jvp(self, primals: Arrays, tangents: MaybeArrays) -> tuple[Arrays, MaybeArrays]:
        raise _Answer(_is_mapped_now(*primals))
