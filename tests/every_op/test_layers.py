"""A layer computes what its function does, in linen and in NNX."""

import copy
import pickle
import re
from dataclasses import replace

import pytest

import poolnn
from tests.every_op.layers import (
    built,
    calls_of,
    each_family,
    options_of,
    program,
    with_every_option,
)
from tests.support.calls import Takes
from tests.support.each import each_op


@each_op(lambda op: not op.layer)
def test_a_function_without_a_layer_has_its_name_too(op):
    assert len(program(op.usual_call, op.function).out_avals) == len(op.usual_call.right)


@each_family
def test_every_option_reaches_the_function(op, module):
    for call in calls_of(op):
        expected = program(call, op.function)
        layer = built(getattr(module, op.layers[0]), call)
        assert program(call, layer, options_of(layer)) == expected, call


@each_op(lambda op: op.layer and op.layer.endswith("*"))
def test_a_layer_pools_as_many_axes_as_its_name_says(op, module):
    alike = {name: max(each) for name, each in op.usual.items() if isinstance(each, tuple)}
    indices = {"indices": lambda x, _: x.astype(int)} if "indices" in op.usual else {}
    for rank, name in enumerate(op.layers[1:], 1):
        call = replace(op.usual_call, shape=(2, *[6] * rank, 2)).but(**alike, **indices)
        expected = program(call, op.function)
        layer = built(getattr(module, name), call)
        assert program(call, layer, options_of(layer)) == expected, name
        with pytest.raises(ValueError, match=f"{name}: .*{rank}-D"):
            layer.clone(data_format="NLC" if rank > 1 else "NHWC")


@each_op(lambda op: op.layer and Takes.AXES in op.takes and op.name != "max_unpool")
def test_output_shape(op, module):
    for call in (op.usual_call, op.unusual_call):
        shape = call.arguments(call.x)[0].shape
        assert built(getattr(module, op.layers[0]), call).output_shape(shape) == call.values.shape


@each_family
def test_a_linen_layer_is_a_value(op):
    for layer in with_every_option(op, poolnn):
        printed, stored = eval(repr(layer), vars(poolnn).copy()), pickle.dumps(layer)
        for twin in (pickle.loads(stored), copy.deepcopy(layer), layer.clone(), printed):
            assert (twin, hash(twin)) == (layer, hash(layer))
        assert layer != layer.clone(data_format=None)
        assert not re.search(rb"flax|jax|poolnn\._", stored)


@each_op(lambda op: op.layer and op.layer.endswith("*") and "stride" in op.unusual)
def test_windows_over_a_sequence_know_their_output_lengths(op, module):
    layer = getattr(module, op.layers[1])(kernel_size=3, stride=2, padding=1)
    assert layer.output_lengths([6, 7]).tolist() == [3, 4]
