"""What NNX layers owe beyond `test_layers.py`."""

import itertools
import pickle
import re

from flax import nnx

import poolnn
from tests.every_op.layers import each_family, options_of, program, with_every_option
from tests.support.public import LINEN


@each_family
def test_an_nnx_layer_survives_any_copy(op):
    expected = program(op.unusual_call, op.function)
    for layer in with_every_option(op, poolnn.nnx):
        stored = pickle.dumps(layer)
        twin = nnx.merge(*nnx.split(nnx.clone(pickle.loads(stored).clone())))
        assert (type(twin), nnx.graphdef(twin)) == (type(layer), nnx.graphdef(layer))
        assert program(op.unusual_call, twin, options_of(layer)) == expected
        assert not re.search(rb"flax|jax|_pytree|poolnn\._", stored)


def test_every_layer_is_there():
    assert sorted(poolnn.nnx.__all__) == sorted(LINEN)
    assert all(issubclass(getattr(poolnn.nnx, name), nnx.Module) for name in LINEN)


def test_a_layer_has_the_methods_of_its_linen_namesake():
    for name, method in itertools.product(LINEN, ["output_shape", "output_lengths"]):
        has = [hasattr(getattr(module, name), method) for module in (poolnn, poolnn.nnx)]
        assert has[0] == has[1], (name, method)
