"""`portable()`, under which a function gives way to the form that converters know.

Converters to ONNX and TFLite know no `jit`, primitive, custom derivative or barrier. Each function
that needs another form names it with `@portable_form`, so no other code reads the switch.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import jax

from poolnn._geometry.sizes import is_fixed
from poolnn._xla import jax2onnx_plugin

P = ParamSpec("P")
Result = TypeVar("Result")

switch = jax.make_user_context(False)  # It is part of the key of JAX's caches.


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Trace pooling as the plain operations that converters to ONNX and TFLite know.

    Convert a model inside this context, and train it outside. For finite input the values are the
    same, up to rounding. The runtime decides what NaN does, and which element of a tie gets the
    gradient. A jitted function is traced again when it is first called in the context.

    >>> import jax
    >>> with poolnn.portable():
    ...     program = jax.make_jaxpr(poolnn.MaxPool2d(2))(jnp.ones((1, 4, 4, 3)))
    >>> [equation.primitive.name for equation in program.eqns]
    ['reduce_window_max']
    """
    with switch(True):
        yield


def portable_if_converting() -> contextlib.AbstractContextManager[None]:
    """For Keras's layers, whose export to ONNX calls jax2onnx out of the user's sight."""
    return portable() if jax2onnx_plugin.is_converting() else contextlib.nullcontext()


class _TwoForms(Generic[P, Result]):
    def __init__(self, general: Callable[P, Result], replacement: Callable[..., Result]) -> None:
        functools.update_wrapper(self, general)
        self.general, self._replacement = general, replacement

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> Result:
        return (self._replacement if switch.value else self.general)(*arguments, **keywords)


def portable_form(
    replacement: Callable[..., Any],
) -> Callable[[Callable[P, Result]], _TwoForms[P, Result]]:
    """Call `replacement` inside `portable()`. It can fall back on the function's `general` form."""
    return lambda general: _TwoForms(general, replacement)


def unchanged(first: Result, *_: object, **__: object) -> Result:
    """The portable form of a function that converters can do without."""
    return first


def jit(function: Callable[P, Result], static: str | Sequence[str] = ()) -> Callable[P, Result]:
    """`jax.jit`, which `portable()` leaves out of the program."""

    def inline(*arguments: P.args, **options: P.kwargs) -> Result:
        shapes = (getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(arguments))
        if jax2onnx_plugin.is_converting() and not is_fixed(*itertools.chain(*shapes)):
            jax2onnx_plugin.correct_sizes()
        return function(*arguments, **options)

    jitted = jax.jit(function, static_argnames=static)
    return lambda *arguments, **options: (inline if switch.value else jitted)(*arguments, **options)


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
