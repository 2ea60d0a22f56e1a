"""Derivatives of every order, in both modes, from one backward rule."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import zero_from_primal


def differentiate(
    function: Callable[[Array, Any], tuple[Array, Any]],
    save: Callable[[Array, Array, Any], Any],
    backward: Callable[[Any, Array], Array],
) -> Callable[[Array, Any], tuple[Array, Any]]:
    """Give `function(x, given) -> (y, found)` derivatives of every order from one backward rule.

    `given` and `found` hold integers or nothing. The rule is `backward(save(x, y, found), dy)`. It
    becomes a `custom_vjp`, and forward mode is that rule transposed.
    """
    reverse = jax.custom_vjp(function)
    either = jax.custom_jvp(reverse)

    def forward(x: Array, given: Any) -> tuple[tuple[Array, Any], Any]:
        y, found = either(x, given)  # Not `function`: a higher derivative needs the rule again.
        return (y, found), save(x, y, found)

    reverse.defvjp(forward, lambda saved, cotangents: (backward(saved, cotangents[0]), None))

    @either.defjvp
    def jvp(primals: Any, tangents: Any) -> Any:
        x, given = primals
        y, pull, found = jax.vjp(lambda x: reverse(x, given), x, has_aux=True)

        # Without the checkpoint, reverse mode would keep every tap's mask, not just what was saved.
        @functools.partial(jax.checkpoint, prevent_cse=False)
        def push(pull: Any, tangent: Array) -> Any:
            return jax.linear_transpose(pull, like_y)((tangent,))[0]

        like_y = jax.eval_shape(lambda y: y, y)
        return (y, found), (push(pull, tangents[0]), zero_from_primal(found))

    return lambda x, given: (either if jnp.issubdtype(x.dtype, jnp.inexact) else function)(x, given)
