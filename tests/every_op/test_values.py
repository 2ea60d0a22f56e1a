"""Values, indices and both modes of differentiation, against the NumPy reference."""

import jax
import numpy as np
import pytest

from tests.support.each import each_call, in_turns
from tests.support.helpers import training_step

pytestmark = pytest.mark.usefixtures("strict")


def tied_and_spoiled(x):
    """Few distinct values, some NaN, and one plane that holds nothing else."""
    x = np.where(np.random.default_rng(0).random(x.shape) < 0.02, np.nan, np.round(x * 1.5))
    x[-1, ..., -1] = np.nan
    return x


def assert_outputs(outputs, expected):
    values, *indices = expected
    np.testing.assert_allclose(outputs[0], np.float32(values), 2e-5, 2e-5, strict=True)
    np.testing.assert_array_equal(np.array(outputs[1:]), indices)


@each_call()
def test_values_and_derivatives(call):
    """Forward mode is left out of an op's usual call, since its unusual one has it."""

    @jax.jit
    def run(x, direction):
        slopes = () if call is call.op.usual_call else jax.jvp(call, (x,), (direction,))[1:]
        return call.outputs(x), training_step(call)(x), slopes

    outputs, step, slopes = jax.device_get(run(call.x, call.direction))
    assert_outputs(outputs, call.right)
    call.assert_trains(*step)
    for slope in slopes:
        np.testing.assert_allclose(slope, call.slope, 1e-4, 1e-4)

    for x in (tied_and_spoiled(call.x), *[call.sparse] * (call is call.op.unusual_call)):
        outputs, (values, gradient), _ = jax.device_get(run(x, call.direction))
        assert_outputs(outputs, call.expected(x))
        np.testing.assert_allclose(values, outputs[0], 2e-5, 2e-5)
        assert not np.where(call.keywords(x).get("mask", True), 0, gradient).any()


@in_turns(0, quick=6)
def test_an_empty_batch(call):
    x = call.x[:0]

    @jax.jit
    def run(x):
        return *training_step(call)(x), jax.jvp(call, (x,), (x,))[1], *call.outputs(x)

    y, gradient, *others = run(x)
    assert gradient.shape == x.shape
    assert {each.shape for each in (y, *others)} == {(0, *call.values.shape[1:])}
