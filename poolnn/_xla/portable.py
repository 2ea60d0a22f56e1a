"""The forms that converters to ONNX and TFLite know, and the switch that selects them.

Each function here stands in for one that is marked `@replaceable`, and can call its `general` form.
"""

import contextlib
from collections.abc import Iterator

from poolnn._xla import jax2onnx_plugin
from poolnn._xla.portability import switched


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
    with switched(True):
        yield


def portable_if_converting() -> contextlib.AbstractContextManager[None]:
    """For Keras's layers, whose export to ONNX calls jax2onnx out of the user's sight."""
    return portable() if jax2onnx_plugin.is_converting() else contextlib.nullcontext()
