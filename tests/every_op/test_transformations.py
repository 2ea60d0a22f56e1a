"""Every op under JAX's transformations, and exported."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.experimental import checkify

from tests.support.each import in_turns
from tests.support.helpers import like, training_step

pytestmark = pytest.mark.usefixtures("strict")


@in_turns(1)
def test_vmap_over_an_inner_axis(call):
    mapped = jax.vmap(training_step(call), in_axes=1)
    call.assert_trains(*jax.jit(mapped)(call.x.swapaxes(0, 1)))


@in_turns(2)
def test_checkpoint_in_a_scan(call):
    def scanned(x):
        return lax.map(jax.checkpoint(call), x[:, None])[:, 0]

    call.assert_trains(*jax.jit(training_step(scanned))(call.x))


@in_turns(3)
def test_second_derivatives_in_every_order(call):
    def loss(x):
        return (call(x) ** 3).sum()

    def by_forward_mode(function):
        return lambda x: jax.jvp(function, (x,), (v,))[1]

    def by_reverse_mode(function):
        return lambda x: jnp.vdot(jax.grad(function)(x), v)

    modes = by_forward_mode, by_reverse_mode
    x, v, h = call.x.astype(float), call.direction.astype(float), 1e-5
    behind, here, ahead = (call.expected(x + step * v)[0] ** 3 for step in (-h, 0, h))
    with jax.enable_x64():
        got = jax.jit(lambda x: [outer(inner(loss))(x) for outer in modes for inner in modes])(x)
    np.testing.assert_allclose(np.array(got), (ahead - 2 * here + behind).sum() / h**2, 1e-4, 1e-2)


@in_turns(4)
def test_export_for_any_platform_and_batch(call):
    (batch,) = export.symbolic_shape("batch")
    convert = export.export(jax.jit(training_step(call)), platforms=["cpu", "cuda", "tpu"])
    stored = convert(like(batch, *call.shape[1:])).serialize()
    call.assert_trains(*export.deserialize(stored).call(call.x))


@in_turns(5, lambda call: call is call.op.usual_call, quick=40)  # Each step compiles by itself.
def test_a_numpy_array_without_jit(call):
    with jax.disable_jit():
        call.assert_trains(*training_step(call)(call.x))


@in_turns(6)
def test_no_false_alarm_from_index_checks(call):
    error, step = jax.jit(checkify.checkify(training_step(call), checkify.index_checks))(call.x)
    assert error.get() is None
    call.assert_trains(*step)
