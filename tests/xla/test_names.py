"""In a profile or an HLO dump, an op has its public name. `every_op/` checks each name."""

import jax

from tests.support.helpers import normal
from tests.support.public import resolved

X = normal(1, 4, 4, 2)


def test_output_lengths():
    lowered = jax.jit(lambda lengths: resolved("output_lengths")(lengths, 2)).lower(3)
    assert "output_lengths" in lowered.as_text(debug_info=True)


def test_the_name_reaches_the_compiled_forward_and_backward_pass():
    step = jax.value_and_grad(lambda x: resolved("avg_pool")(x, 2).prod())
    text = jax.jit(step).lower(X).compile().as_text()
    assert "/jvp(jit(avg_pool))" in text
    assert "/transpose(jvp(jit(avg_pool)))" in text
