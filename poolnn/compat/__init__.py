"""Drop-ins that take other libraries' arguments.

>>> poolnn.compat.flax.max_pool(jnp.ones((1, 8, 8, 3)), (2, 2), strides=(2, 2)).shape
(1, 4, 4, 3)
"""

from poolnn.compat import flax, onnx

__all__ = ["flax", "onnx"]
