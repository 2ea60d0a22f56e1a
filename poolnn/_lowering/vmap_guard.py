"""Errors that depend on whether `vmap` maps an array.

A function cannot see a `vmap` through a `jit` or a `scan`, but a primitive can: it meets its
batching rule before it is run or lowered. So each of these is an identity that may raise.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from poolnn._lowering.portability import is_portable


def refuse_if_mapped(x: Array, message: str) -> Array:
    """Return `x`, or raise a `ValueError` once a `vmap` maps it."""
    if _may_be_mapped_later(x):
        guarded: Array = _unmapped.bind(x, message=message)
        return guarded
    if _is_mapped_now(x):
        raise ValueError(message)
    return x


def refuse_unless_mapped(x: Array, message: str) -> Array:
    """Return `x`, or raise a `ValueError` once it is clear that no `vmap` maps it."""
    if _may_be_mapped_later(x):
        guarded: Array = _mapped.bind(x, x, message=message)
        return guarded
    if not _is_mapped_now(x):
        raise ValueError(message)
    return x


def _may_be_mapped_later(x: Array) -> bool:
    # A converter knows no primitive of poolnn's, so a portable call has to decide at once.
    return isinstance(x, jax.core.Tracer) and not is_portable()


def _refuse(*_: Any, message: str) -> NoReturn:
    raise ValueError(message)


# `x -> x`, which vanishes when it is lowered. A tangent may be mapped, as by `jacfwd`.
_unmapped = Primitive("poolnn_unmapped")


def _batch_unmapped(_: Any, arrays: Sequence[Array], dims: Sequence[Any], message: str) -> Any:
    if dims[0] is not None:
        raise ValueError(message)
    return _unmapped.bind(*arrays, message=message), None


_unmapped.def_impl(lambda x, message: x)
_unmapped.def_abstract_eval(lambda x, message: x)
batching.fancy_primitive_batchers[_unmapped] = _batch_unmapped
ad.primitive_jvps[_unmapped] = lambda xs, ts, message: (_unmapped.bind(*xs, message=message), *ts)
ad.primitive_transposes[_unmapped] = lambda cotangent, x, message: [cotangent]
mlir.register_lowering(_unmapped, lambda context, x, message: [x])


# `(x, witness) -> x`, which vanishes when the witness is mapped.
_mapped = Primitive("poolnn_mapped")


def _batch_mapped(_: Any, arrays: Sequence[Array], dims: Sequence[Any], message: str) -> Any:
    return (_mapped.bind(*arrays, message=message) if dims[1] is None else arrays[0]), dims[0]


def _jvp_mapped(primals: Sequence[Array], tangents: Sequence[Any], message: str) -> Any:
    # The tangent is guarded too, since an average's gradient never reads its input. An empty
    # witness leaves that gradient nothing to save.
    witness = lax.broadcast(primals[1], (0,))
    x, tangent = primals[0], tangents[0]
    if not isinstance(tangent, ad.Zero):
        tangent = _mapped.bind(tangent, witness, message=message)
    return _mapped.bind(x, witness, message=message), tangent


def _transpose_mapped(cotangent: Any, x: Any, witness: Any, message: str) -> list[Any]:
    cotangent = ad.instantiate_zeros(cotangent)
    witness = cotangent if ad.is_undefined_primal(witness) else witness
    return [_mapped.bind(cotangent, witness, message=message), None]


_mapped.def_impl(_refuse)
_mapped.def_abstract_eval(lambda x, witness, message: x)
batching.fancy_primitive_batchers[_mapped] = _batch_mapped
ad.primitive_jvps[_mapped] = _jvp_mapped
ad.primitive_transposes[_mapped] = _transpose_mapped
mlir.register_lowering(_mapped, _refuse)


class _Answer(Exception):
    """Carries the probe's answer out, before an equation is recorded for it."""


_probe = Primitive("poolnn_probe")


def _is_mapped_now(x: Array) -> bool:
    """Whether a `vmap` maps `x`, with no `jit` or `scan` between the two."""
    try:
        return isinstance(x, jax.core.Tracer) and _probe.bind(x)
    except _Answer as answer:
        return bool(answer.args[0])


def _answer(is_mapped: bool) -> NoReturn:
    raise _Answer(is_mapped)


_probe.def_impl(lambda x: _answer(False))
_probe.def_abstract_eval(lambda x: _answer(False))
batching.fancy_primitive_batchers[_probe] = lambda _, xs, dims: _answer(
    dims[0] is not None or _is_mapped_now(*xs)
)
ad.primitive_jvps[_probe] = lambda xs, _: _answer(_is_mapped_now(*xs))
