"""The catalogue is complete, so nothing public escapes the tests beside this file."""

import inspect

import poolnn
from tests.support.calls import Takes
from tests.support.catalogue import CALLS, OPS
from tests.support.each import each_op
from tests.support.public import LINEN, POOLINGS

# `test_layers.py` and `test_fill.py` change these for every op that has them.
SHARED = {"data_format", "spatial_dims", "axis", "implementation", "fill_value"}


def test_every_public_op_has_a_row():
    assert sorted(op.name for op in OPS) == sorted({*POOLINGS} - {"output_lengths"})


def test_every_public_layer_is_in_a_row():
    classes = [name for name in poolnn.__all__ if inspect.isclass(getattr(poolnn, name))]
    listed = sorted(layer for op in OPS for layer in op.layers)
    assert listed == sorted({*classes} - {"MaxWithIndices"}) == sorted(LINEN)


@each_op()
def test_some_call_changes_each_option_and_the_row_says_what_it_takes(op):
    _, *parameters = inspect.signature(op.function).parameters.values()
    given = [op.instead, *(call.options for call in CALLS.values() if call.op is op)]
    for each in parameters:
        values = [options[each.name] for options in given if each.name in options]
        assert each.name in SHARED or {*map(repr, values)} - {repr(each.default)}, each.name
    names = {each.name for each in parameters}
    assert ("mask" in names, "axis" in names) == (Takes.MASK in op.takes, Takes.AXES in op.takes)
