"""`fill_value`, for every op that takes a mask. `tests/ops/test_fill.py` has its corners."""

import copy
import pickle

import jax
import numpy as np
import pytest

import poolnn
from tests.every_op.layers import built, options_of
from tests.support.calls import Takes
from tests.support.each import each_op, in_turns
from tests.support.helpers import training_step

pytestmark = pytest.mark.usefixtures("strict")


def takes_mask(op):
    return Takes.MASK in op.takes


@in_turns(9, lambda call: takes_mask(call.op) and call.options.get("border") != "zeros", quick=10)
def test_it_replaces_the_outputs_that_no_element_reaches(call):
    """The cotangent is the result, so it is NaN just there."""
    mask = np.random.default_rng(0).random(call.shape) < 0.2
    mask[0, ..., 0] = False
    call = call.but(**call.keywords(call.x) | {"mask": mask})
    is_empty = ~np.isnan(call.expected(np.full(call.shape, np.nan))[0])
    assert 0 < is_empty.mean() < 1

    filling = call.but(fill_value=np.nan)
    (values, *indices), (_, gradient) = jax.jit(
        lambda x: (filling.outputs(x), training_step(filling)(x))
    )(call.x)
    np.testing.assert_allclose(values, np.where(is_empty, np.nan, call.values), 2e-5, 2e-5)
    np.testing.assert_array_equal(indices, call.right[1:])
    call.assert_trains(call.values, gradient)


@each_op(takes_mask)
def test_a_fill_that_the_result_cannot_hold_is_refused(op):
    fill = 1e39 if op.of_int8 == "float32" else 0.5
    call, x = op.usual_call.but(fill_value=fill), jax.ShapeDtypeStruct(op.usual_call.shape, "int8")
    with pytest.raises(ValueError, match=f"{op.name}: fill_value must fit .* {op.of_int8}, got"):
        jax.eval_shape(call, x)


@each_op(lambda op: op.layer and takes_mask(op))
def test_a_layer_passes_it_on_and_is_a_value_with_nan(op, module):
    family = getattr(module, op.layers[0])
    fills = float("nan"), np.float32("nan"), 1e39
    first, second, huge = (built(family, op.usual_call.but(fill_value=each)) for each in fills)
    first, second = copy.deepcopy(first), copy.deepcopy(pickle.loads(pickle.dumps(second)))
    if module is not poolnn:
        from flax.nnx import graphdef

        first, second = graphdef(first), graphdef(second)
    assert (first, hash(first)) == (second, hash(second))

    x, keywords = op.usual_call.arguments(op.usual_call.x)
    arrays = {name: keywords[name] for name in keywords.keys() - options_of(huge)}
    with pytest.raises(ValueError, match=f"{op.layers[0]}: fill_value must fit"):
        jax.eval_shape(lambda x: huge(x, **arrays), x)
