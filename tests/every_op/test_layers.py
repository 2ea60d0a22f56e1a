"""A layer computes what its function does, in linen, NNX and Keras, and is kept whole."""

import copy
import functools
import json
import pickle
import re
from dataclasses import replace

import jax
import keras
import pytest
from flax import nnx
from jax.extend.core import jaxpr_as_fun

import poolnn
from poolnn.keras import Pooling
from tests.support.calls import Takes
from tests.support.each import each_op
from tests.support.helpers import like
from tests.support.public import parameters, taken_by

each_family = each_op(lambda op: op.layer)


def calls_of(op):
    """Between them, these change every option."""
    general = (
        {"implementation": "reduce_window"} if "implementation" in parameters(op.function) else {}
    )
    by_axis = replace(op.usual_call, layout="axis") if Takes.AXES in op.takes else op.usual_call
    return [op.unusual_call, by_axis.but(**general, **op.instead), *op.form_calls]


def built(family, call):
    return family(**taken_by(family, call.arguments(call.x)[1]))


def program(call, pool, options=frozenset()):
    """The jitted function that `pool` calls, which most ops trace only once for equal options.

    `pool` gets the call's arguments, but for the `options` that it was built with.
    """

    def run(x):
        first, keywords = call.arguments(x)
        return pool(first, **{name: keywords[name] for name in keywords.keys() - options})

    equations = jax.make_jaxpr(run)(like(*call.shape)).eqns
    found = [each for each in equations if each.params.get("name") == call.op.name]
    assert len(found) == 1, "Profiles and HLO dumps show an op under its public name."
    return found[0].params["jaxpr"]


@functools.cache
def as_text(jaxpr):
    return jax.jit(jaxpr_as_fun(jaxpr)).lower(*jaxpr.in_avals).as_text()


def is_same(one, other):
    return one is other or as_text(one) == as_text(other)


def options_of(layer):
    return {*parameters(type(layer)), "spatial_dims"}


@each_op(lambda op: not op.layer)
def test_a_function_without_a_layer_has_its_name_too(op):
    assert len(program(op.usual_call, op.function).out_avals) == 2


@each_family
def test_every_option_reaches_the_function(op):
    for call in calls_of(op):
        expected = program(call, op.function)
        for module in (poolnn, poolnn.nnx):
            layer = built(getattr(module, op.layers[0]), call)
            assert is_same(program(call, layer, options_of(layer)), expected), (call, module)


@each_op(lambda op: op.layer and op.layer.endswith("*"))
def test_a_layer_pools_as_many_axes_as_its_name_says(op):
    alike = {name: max(each) for name, each in op.usual.items() if isinstance(each, tuple)}
    indices = {"indices": lambda x, _: x.astype(int)} if "indices" in op.usual else {}
    for rank, name in enumerate(op.layers[1:], 1):
        call = replace(op.usual_call, shape=(2, *[6] * rank, 2)).but(**alike, **indices)
        expected = program(call, op.function)
        for module in (poolnn, poolnn.nnx):
            layer = built(getattr(module, name), call)
            assert is_same(program(call, layer, options_of(layer)), expected), (name, module)
            with pytest.raises(ValueError, match=f"{name}: .*{rank}-D"):
                layer.clone(data_format="NLC" if rank > 1 else "NHWC")


@each_op(lambda op: op.layer and Takes.AXES in op.takes and op.name != "max_unpool")
def test_output_shape(op):
    for call in (op.usual_call, op.unusual_call):
        shape = call.arguments(call.x)[0].shape
        for module in (poolnn, poolnn.nnx):
            assert (
                built(getattr(module, op.layers[0]), call).output_shape(shape) == call.values.shape
            )


def with_every_option(op, module):
    """Its layer of any rank and, if there is one, that of two axes."""
    return [built(getattr(module, name), op.unusual_call) for name in op.layers[::2]]


@each_family
def test_a_linen_layer_is_a_value(op):
    for layer in with_every_option(op, poolnn):
        printed, stored = eval(repr(layer), vars(poolnn).copy()), pickle.dumps(layer)
        for twin in (pickle.loads(stored), copy.deepcopy(layer), layer.clone(), printed):
            assert (twin, hash(twin)) == (layer, hash(layer))
        assert layer != layer.clone(data_format=None)
        assert not re.search(rb"flax|jax|poolnn\._", stored)


@each_family
def test_an_nnx_layer_survives_any_copy(op):
    expected = program(op.unusual_call, op.function)
    for layer in with_every_option(op, poolnn.nnx):
        stored = pickle.dumps(layer)
        twin = nnx.merge(*nnx.split(nnx.clone(pickle.loads(stored).clone())))
        assert (type(twin), nnx.graphdef(twin)) == (type(layer), nnx.graphdef(layer))
        assert is_same(program(op.unusual_call, twin, options_of(layer)), expected)
        assert not re.search(rb"flax|jax|_pytree|poolnn\._", stored)


@each_family
def test_keras_stores_a_layer_and_passes_every_array_on(op):
    for call in calls_of(op):
        layer = built(getattr(poolnn, op.layers[0]), call)
        text = json.dumps(keras.saving.serialize_keras_object(Pooling(layer, name="pool")))
        loaded = keras.saving.deserialize_keras_object(json.loads(text))
        assert (loaded.layer, loaded.name) == (layer, "pool")
        assert is_same(program(call, loaded.call, options_of(layer)), program(call, op.function)), (
            call
        )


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
