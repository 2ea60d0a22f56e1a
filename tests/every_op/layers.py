"""Build an op's layers, and compare what they compute without running it."""

import functools
import re
from dataclasses import replace

import jax

from tests.support.calls import Takes
from tests.support.each import each_op
from tests.support.helpers import like
from tests.support.public import parameters, taken_by

each_family = each_op(lambda op: op.layer)


def calls_of(op):
    """Between them, these change every option."""
    general = taken_by(op.function, {"implementation": "reduce_window"})
    by_axis = replace(op.usual_call, layout="axis") if Takes.AXES in op.takes else op.usual_call
    return [op.unusual_call, by_axis.but(**general, **op.instead), *op.form_calls]


def built(family, call):
    return family(**taken_by(family, call.arguments(call.x)[1]))


def program(call, pool, options=frozenset()):
    """The jitted function that `pool` calls, which is one object for equal options.

    `pool` gets the call's arguments, but for the `options` that it was built with.
    """

    def run(x):
        first, keywords = call.arguments(x)
        return pool(first, **{name: keywords[name] for name in keywords.keys() - options})

    equations = jax.make_jaxpr(run)(like(*call.shape)).eqns
    found = [each for each in equations if each.params.get("name") == call.op.name]
    assert len(found) == 1, "Profiles and HLO dumps show an op under its public name."
    jaxpr = found[0].params["jaxpr"]
    # A layer for boxes traces anew, under its own name. Their programs' text shows every option.
    return as_text(jaxpr) if "boxes" in call.options else jaxpr


@functools.cache
def as_text(jaxpr):
    return re.sub(" at 0x[0-9a-f]+", "", str(jaxpr))


def options_of(layer):
    return {*parameters(type(layer)), "spatial_dims"}


def with_every_option(op, module):
    """Its layer of any rank and, if there is one, that of two axes."""
    return [built(getattr(module, name), op.unusual_call) for name in op.layers[::2]]
