"""Every op in the form that converters get. `make convert-check` tries the converters."""

import jax
import numpy as np
import pytest

import poolnn
from tests.support.each import each_call, in_turns
from tests.support.helpers import equations, training_step

pytestmark = pytest.mark.usefixtures("strict")
JAXS_OWN = {None, "_where", "_pad", "clip", "round", "remainder", "floor_divide", "_take"}
JAXS_OWN |= {"take_along_axis", "sort", "argsort", "argmax", "divmod", "_roll_static"}


def assert_nothing_of_poolnns_own(pool, x):
    _, *program = equations(pool, x)  # The first is the test's own `jit`.
    found = {each.primitive.name for each in program}
    assert not found & {"poolnn", "cond", "optimization_barrier", "reduce", "reduce_window"}
    assert not any("custom" in primitive for primitive in found)
    assert {each.params.get("name") for each in program} <= JAXS_OWN


@each_call()
def test_outputs(call):
    pool = jax.jit(call.outputs)
    for x in (call.x, call.sparse) if call is call.op.unusual_call else (call.x,):
        with poolnn.portable():
            outputs = pool(x)
        for got, want in zip(outputs, call.expected(x), strict=True):
            np.testing.assert_allclose(got, want, 2e-5, 2e-5)
    with poolnn.portable():
        assert_nothing_of_poolnns_own(pool, call.x)  # It has been traced already.


@in_turns(0, lambda call: "boxes" not in call.options, quick=11)  # Their loops have no gradient.
def test_derivatives(call):
    with poolnn.portable():
        run = jax.jit(lambda x: (training_step(call)(x), jax.jvp(call, (x,), (call.direction,))[1]))
        step, slope = run(call.x)
    call.assert_trains(*step)
    np.testing.assert_allclose(slope, call.slope, 1e-4, 1e-4)
