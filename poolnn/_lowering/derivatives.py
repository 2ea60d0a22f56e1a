"""Derivatives of every order, in both modes, from one backward rule."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import zero_from_primal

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

        # Without the checkpoint, reverse mode would keep every tap's mask, not just what was saved.
        @functools.partial(jax.checkpoint, prevent_cse=False)
        def push(pull: Any, tangent: Array) -> Any:
            return jax.linear_transpose(pull, y)((tangent,))[0]

        return (y, found), (push(pull, tangents[0]), zero_from_primal(found))

    def call(x: Array, given: Any) -> tuple[Array, Any]:
        if given is not None:  # In `shard_map`, the gradient varies wherever `given` does.
            x = lax.pcast(x, tuple(_varying(given) - _varying(x)), to="varying")
        return (either if jnp.issubdtype(x.dtype, jnp.inexact) else function)(x, given)

    return call


def _varying(array: Array) -> frozenset[Any]:
    return jax.typeof(array).manual_axis_type.varying
