"""What every op refuses, under its own name."""

import inspect
import re

import jax
import numpy as np
import pytest

from tests.support.calls import Takes
from tests.support.each import each_op
from tests.support.public import taken_by


class Nonsense:
    pass


@each_op()
def test_each_argument_is_checked(op):
    first, *names = inspect.signature(op.function).parameters
    for name in (first, *names):
        call = next((each for each in op.form_calls if name in each.options), op.usual_call)
        x, keywords = call.arguments(call.x)
        given = {first: x} | keywords | ({"samples": None} if name == "key" else {})
        with pytest.raises(TypeError, match=rf"^{op.name}: .*\b{name}\b"):
            op.function(**given | {name: Nonsense()})
    with pytest.raises(TypeError, match=rf"{op.name}\(\) .* 'nonsense'"):
        op.function(x, **keywords, nonsense=1)


@each_op(lambda op: op.layer)
def test_each_option_of_a_layer_is_checked_when_it_is_built(op, module):
    _, keywords = op.usual_call.arguments(op.usual_call.x)
    family = getattr(module, op.layers[0])
    for name in inspect.signature(family).parameters.keys() - {"name", "parent"}:
        with pytest.raises(TypeError, match=rf"^{op.layers[0]}: .*\b{name}\b"):
            family(**taken_by(family, keywords) | {name: Nonsense()})


@each_op()
def test_integers_that_jax_would_wrap_are_refused(op):
    with pytest.raises(ValueError, match=r"must hold numbers that fit int32.*jax_enable_x64"):
        op.usual_call(np.full(op.usual_call.shape, 2**31))


@each_op(lambda op: Takes.MASK in op.takes)
def test_an_additive_mask_is_refused(op):
    call = op.usual_call
    with pytest.raises(TypeError, match="an additive mask means the opposite"):
        call.but(mask=np.where(call.x > 0, 0, -np.inf))(call.x)
    with pytest.raises(ValueError, match=r"mask must hold no negative.*got -1\b.*mask == 0"):
        call.but(mask=np.where(call.x > 0, 0, -1))(call.x)


@each_op(lambda op: Takes.AXES in op.takes and "segment_ids" not in op.usual)
def test_neither_a_missing_batch_nor_the_rank_under_vmap_is_guessed(op):
    """Segments have rules of their own, which `test_label_maps.py` checks."""
    call = op.usual_call

    def without_rank(x):
        keywords = call.keywords(x).items()
        return op.function(x, **{n: max(v) if isinstance(v, tuple) else v for n, v in keywords})

    both_readings = re.escape(str(call.shape[1:])) + r'.*data_format="HWC".*axis=\(1, 2\)'
    with pytest.raises(ValueError, match=both_readings):
        call(call.x[0])
    with pytest.raises(ValueError, match="spatial_dims must be given when vmap maps"):
        jax.vmap(without_rank)(call.x)
