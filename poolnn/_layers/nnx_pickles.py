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

# Layers that share a parameter get the same holder, which a pickle then stores only once. A list
# would do as a holder, but it has no weak references.
_holders: weakref.WeakValueDictionary[int, deque[Any]] = weakref.WeakValueDictionary()


def stored_param(param: Any) -> object:
    is_plain = type(param) is nnx.Param and param.get_metadata() == nnx.Param(0.0).get_metadata()
    if not (is_plain and isinstance(param.get_value(), jax.Array | np.ndarray | np.generic)):
        return param
    holder = _holders.setdefault(id(param), deque(maxlen=1))
    holder.append(np.asarray(param.get_value()))
    return holder


def restored_param(stored: object) -> object:
    if not isinstance(stored, deque):
        return stored
    if not isinstance(stored[0], nnx.Param):  # The first layer that shares it makes it.
        stored[0] = nnx.Param(jnp.asarray(stored[0]))
    return stored[0]


def stored_stream(stream: Any) -> object:
    if type(stream) is not nnx.RngStream or not isinstance(
        key := stream.key.get_value(), jax.Array
    ):
        return stream
    return {
        "key": np.asarray(jax.random.key_data(key)),
        "impl": jax.random.key_impl(key),
        "count": np.asarray(stream.count.get_value()),
        "tag": stream.tag,
    }


def restored_stream(stored: object) -> object:
    if not isinstance(stored, dict):
        return stored
    key = jax.random.wrap_key_data(stored["key"], impl=stored["impl"])
    stream = nnx.RngStream(key, tag=stored["tag"])
    stream.count.set_value(jnp.asarray(stored["count"]))
    return stream
