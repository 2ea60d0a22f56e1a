"""Every layer inside `poolnn.keras.Pooling`."""

import json

import jax
import keras

import poolnn
from poolnn.keras import Pooling
from tests.every_op.layers import built, calls_of, each_family, options_of, program


@each_family
def test_keras_stores_a_layer_and_passes_every_array_on(op):
    for call in calls_of(op):
        layer = built(getattr(poolnn, op.layers[0]), call)
        text = json.dumps(keras.saving.serialize_keras_object(Pooling(layer, name="pool")))
        loaded = keras.saving.deserialize_keras_object(json.loads(text))
        assert (loaded.layer, loaded.name) == (layer, "pool")
        assert program(call, loaded.call, options_of(layer)) == program(call, op.function), call


@each_family
def test_keras_knows_the_shape_and_dtype_for_any_batch(op):
    call = op.unusual_call
    first, keywords = call.arguments(call.x)
    layer = built(getattr(poolnn, op.layers[0]), call)
    arrays = {name: keywords[name] for name in keywords.keys() - options_of(layer) - {"mask"}}

    def symbolic(each):
        return (
            keras.Input(each.shape[1:], dtype=each.dtype.name) if hasattr(each, "shape") else each
        )

    result = jax.tree.leaves(
        Pooling(layer)(jax.tree.map(symbolic, first), **jax.tree.map(symbolic, arrays))
    )
    assert (result[0].shape, result[0].dtype) == ((None, *call.values.shape[1:]), "float32")
