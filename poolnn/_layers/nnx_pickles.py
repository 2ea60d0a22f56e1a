"""The state of NNX layers as a pickle holds it: NumPy's arrays, and none of Flax's objects.

What a user has made their own, such as a variable of another type or with metadata, has no such
form, and is left for Flax to pickle.
"""

import weakref
from collections import deque
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

# Layers that share a variable get the same holder, which a pickle then stores only once. A list
# would do as a holder, but it has no weak references.
_holders: weakref.WeakValueDictionary[int, deque[Any]] = weakref.WeakValueDictionary()


def stored_param(param: Any) -> object:
    is_plain = type(param) is nnx.Param and param.get_metadata() == nnx.Param(0.0).get_metadata()
    if not (is_plain and isinstance(param.get_value(), jax.Array | np.ndarray | np.generic)):
        return param
    return _held(param, {"value": np.asarray(param.get_value())})


def stored_stream(stream: Any) -> object:
    key = stream.key.get_value() if type(stream) is nnx.RngStream else None
    if not isinstance(key, jax.Array):  # such as a shape, from `nnx.eval_shape`
        return stream
    data, count = np.asarray(jax.random.key_data(key)), np.asarray(stream.count.get_value())
    fields = {"key": data, "impl": jax.random.key_impl(key), "count": count, "tag": stream.tag}
    return _held(stream, fields)


def _held(original: object, fields: dict[str, object]) -> deque[Any]:
    holder = _holders.setdefault(id(original), deque(maxlen=1))
    holder.append(fields)
    return holder


def restored(stored: object) -> object:
    """Undo `stored_param` or `stored_stream`. Anything else is returned as it is."""
    if not isinstance(stored, deque):
        return stored
    if isinstance(fields := stored[0], dict):  # The first layer that shares it makes it.
        is_stream = "key" in fields
        stored[0] = _stream(**fields) if is_stream else nnx.Param(jnp.asarray(fields["value"]))
    return stored[0]


def _stream(key: np.ndarray, impl: str, count: np.ndarray, tag: str) -> nnx.RngStream:
    stream = nnx.RngStream(jax.random.wrap_key_data(jnp.asarray(key), impl=impl), tag=tag)
    stream.count.set_value(jnp.asarray(count))
    return stream
