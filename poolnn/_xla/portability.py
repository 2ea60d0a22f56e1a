"""The switch that `portable()` sets, and the functions that it replaces.

Their replacements are all in `converters/`, so no other code reads the switch.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Generic, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
Result = TypeVar("Result")

_switch = jax.make_user_context(False)  # It is part of the key of JAX's caches.


def switched(on: bool) -> contextlib.AbstractContextManager[object]:
    context: contextlib.AbstractContextManager[object] = _switch(on)
    return context


class replaceable(Generic[P, Result]):
    """Marks a function that converters need in another form."""

    def __init__(self, general: Callable[P, Result]) -> None:
        functools.update_wrapper(self, general)
        self.general = self._portable = general

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> Result:
        return (self._portable if _switch.value else self.general)(*arguments, **keywords)

    def when_portable(self, replacement: Callable[..., Result]) -> Callable[..., Result]:
        self._portable = replacement
        return replacement


def jit(function: Callable[P, Result], static: str | Sequence[str] = ()) -> Callable[P, Result]:
    """`jax.jit`, which `portable()` leaves out of the program."""
    return functools.partial(call_jitted, jax.jit(function, static_argnames=static), function)


def jit_by_name(
    function: Callable[P, Result], static: str | Sequence[str]
) -> Callable[[str], Callable[P, Result]]:
    """`jit(function)` under any name, which is what profiles and HLO dumps then call it."""

    @functools.cache
    def named(name: str) -> Callable[P, Result]:
        renamed = functools.wraps(function)(lambda *args, **keywords: function(*args, **keywords))
        renamed.__name__ = renamed.__qualname__ = name
        return jit(renamed, static)

    return named


@replaceable
def call_jitted(
    jitted: Callable[..., Result], function: Callable[..., Result], /, *args: object, **kw: object
) -> Result:
    return jitted(*args, **kw)
