"""Derivatives of every order, in both modes, from one backward rule."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import zero_from_primal

from poolnn._lowering.deferred import vary_together
from poolnn._lowering.portability import is_portable

# `(x, given) -> (y, found)`. `given` and `found` are masks or indices, or None.
Function: TypeAlias = Callable[[Array, Any], tuple[Array, Any]]


def differentiate(
    function: Function,
    forward: Callable[[Array, Any], tuple[tuple[Array, Any], Any]],
    backward: Callable[[Any, Array], Array],
    linear: bool = False,
) -> Function:
    """Make `forward` and `backward` a `custom_vjp` of `function`, and transpose it into a JVP.

    `forward` must compute with differentiable functions, such as the one returned here, because a
    higher derivative goes through it. A `linear` function stays open to `jax.linear_transpose`.
    """
    reverse = jax.custom_vjp(function)
    reverse.defvjp(forward, lambda saved, cotangents: (backward(saved, cotangents[0]), None))
    either = jax.custom_jvp(function if linear else reverse)

    @either.defjvp
    def jvp(primals: Any, tangents: Any) -> Any:
        x, given = primals
        y, pull, found = jax.vjp(lambda x: reverse(x, given), x, has_aux=True)
        (tangent,) = jax.linear_transpose(pull, y)((tangents[0],))
        return (y, found), (tangent, zero_from_primal(found))

    def call(x: Array, given: Any) -> tuple[Array, Any]:
        if is_portable():
            return function(x, given)
        if given is not None:  # In `shard_map`, the gradient varies wherever `given` does.
            x, _ = vary_together(x, given)
        return (either if jnp.issubdtype(x.dtype, jnp.inexact) else function)(x, given)

    return call


def with_transpose(
    function: Callable[[Array, Any], Array], transpose: Callable[[Array, Any], Array]
) -> Callable[[Array, Any], Array]:
    """`differentiate` for a `function(x, given)` that is linear in `x`."""

    def call(x: Array, given: Any) -> Array:
        return differentiate(
            lambda x, given: (function(x, given), None),
            lambda x, given: ((call(x, given), None), given),
            lambda given, cotangent: transpose(cotangent, given),
            linear=True,
        )(x, given)[0]

    return call
