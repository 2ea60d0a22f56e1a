"""Derivatives of every order, in both modes, from one backward rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import zero_from_primal

from poolnn._xla.jax_compat import Arrays, Identity, Mapped, MaybeArrays
from poolnn._xla.portable import portable_form, unchanged
from poolnn._xla.primitive import vary_together

Given = TypeVar("Given")  # Masks or indices, or None. They get no derivative.
Found = TypeVar("Found")  # A second result, such as winners. It gets no derivative.
Moving = TypeVar("Moving")  # An array, or several, with derivatives.
Saved = TypeVar("Saved")
Function: TypeAlias = Callable[[Array, Given], tuple[Array, Found]]


@portable_form(unchanged)
def differentiate(
    function: Function[Given, Found],
    forward: Callable[[Array, Given], tuple[tuple[Array, Found], Saved]],
    backward: Callable[[Saved, Array], Array],
    linear: bool = False,
) -> Function[Given, Found]:
    """Make `forward` and `backward` a `custom_vjp` of `function`, and transpose it into a JVP.

    Where `backward` calls a deferred function, that transpose is the hand-written one.

    `forward` must compute with differentiable functions, such as the one returned here, because a
    higher derivative goes through it. A `linear` function stays open to `jax.linear_transpose`.
    """
    reverse = jax.custom_vjp(function)
    reverse.defvjp(forward, lambda saved, cotangents: (backward(saved, cotangents[0]), None))
    either = jax.custom_jvp(function if linear else reverse)

    @either.defjvp
    def jvp(primals: tuple[Array, Given], tangents: tuple[Array, object]) -> Any:
        x, given = primals
        y, pull, found = jax.vjp(lambda x: reverse(x, given), x, has_aux=True)
        (tangent,) = jax.linear_transpose(pull, y)((tangents[0],))
        return (y, found), (tangent, zero_from_primal(found))

    return _if_inexact(either, function)


def _if_inexact(derived: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
    """`derived`, but `plain` for integers and booleans, which have no derivative."""

    def call(x: Array, given: object) -> Any:
        # In `shard_map`, the gradient varies wherever `given` does.
        x = vary_together(x, *jax.tree.leaves(given))[0]
        return (derived if jnp.issubdtype(x.dtype, jnp.inexact) else plain)(x, given)

    return call


def searching(
    search: Function[Given, Array], to_winners: Callable[[Array, Array, Given], Array]
) -> Function[Given, Array]:
    """`search`, which gives values that are each one cell of the input, and the cells that won.

    `to_winners(cotangent, winner, given)` sends each cotangent to the cell that was found.
    """

    def forward(x: Array, given: Given) -> tuple[tuple[Array, Array], tuple[Array, Given]]:
        y, winner = found(x, given)
        return (y, winner), (winner, given)

    found = differentiate(search, forward, lambda saved, sent: to_winners(sent, *saved))
    return found


def selection(
    values: Callable[[Array, Given], Array], searched: Callable[[Array, Given], Sequence[Array]]
) -> Callable[[Array, Given], Array]:
    """`values`, whose derivative is that of the first result of `searched`, which costs more."""

    def jvp(x: Array, given: Given, tangent: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda x: searched(x, given)[0], (x,), (tangent,))

    return _if_inexact(with_jvp(values, jvp), values)


@portable_form(unchanged)
def with_jvp(
    function: Callable[[Moving, Given], Array],
    jvp: Callable[[Moving, Given, Moving], tuple[Array, Array]],
) -> Callable[[Moving, Given], Array]:
    """`function`, whose result and tangent in a derivative are `jvp(x, given, tangent)`."""
    derived = jax.custom_jvp(function)
    derived.defjvp(lambda primals, tangents: jvp(primals[0], primals[1], tangents[0]))
    return derived


def stationary(x: Array) -> Array:
    """`x`, for a result whose slope in it is 0 for every input, as a variance's is in its mean.

    Reverse mode sends `x` no gradient, which spares two passes. Forward mode keeps its tangent, or
    the rounding of the other tangents would not cancel. A second derivative needs the true
    dependence on the input, so only the first is cut off.
    """
    identity = with_jvp(lambda x, _: x, lambda x, _, tangent: (x, _Untransposed().bind(tangent)[0]))
    return identity(x, None)


@dataclass(frozen=True)
class _Untransposed(Identity):
    """The identity, with a transpose of 0."""

    def batch(self, mapped: Mapped) -> tuple[Arrays, int | None]:
        return self.bind(*mapped.arrays), mapped.dims[0]

    def transpose(self, cotangent: Array, others: MaybeArrays) -> None:
        return None
