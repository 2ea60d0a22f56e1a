"""The switch that keeps poolnn's own `jit`, primitive and derivatives out of a traced program."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax

from poolnn._geometry.sizes import is_fixed
from poolnn._lowering import jax2onnx_plugin

Function = TypeVar("Function", bound=Callable[..., Any])

_portable = jax.make_user_context(False)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Trace pooling as the plain operations that converters to ONNX and TFLite know.

    Values are the same for input without NaN, up to rounding. Which cell gets a tie's gradient, and
    what NaN does, is up to the runtime. A jitted function is traced afresh on either side.

    >>> import jax
    >>> with poolnn.portable():
    ...     program = jax.make_jaxpr(poolnn.MaxPool2d(2))(jnp.ones((1, 4, 4, 3)))
    >>> [equation.primitive.name for equation in program.eqns]
    ['reduce_window_max']
    """
    with _portable(True):
        yield


def portable_if_converting() -> contextlib.AbstractContextManager[None]:
    """For Keras's layers, whose export to ONNX calls jax2onnx out of the user's sight."""
    return portable() if jax2onnx_plugin.is_converting() else contextlib.nullcontext()


def not_portable() -> contextlib.AbstractContextManager[Any]:
    """For lowering what was traced outside `portable`, wherever that happens."""
    outside: contextlib.AbstractContextManager[Any] = _portable(False)
    return outside


def is_portable() -> bool:
    return bool(_portable.value)


def is_for_onnx() -> bool:
    return is_portable() and jax2onnx_plugin.is_converting()


def jit_unless_portable(function: Function, **options: Any) -> Function:
    jitted = jax.jit(function, **options)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not is_portable():
            return jitted(*arguments, **keywords)
        shapes = (getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(arguments))
        if is_for_onnx() and not all(is_fixed(*shape) for shape in shapes):
            jax2onnx_plugin.correct_sizes()
        return function(*arguments, **keywords)

    return cast(Function, call)
