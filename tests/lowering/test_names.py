"""In a profile or an HLO dump, each op appears under its public name."""

import jax
import pytest

from tests.support.helpers import normal
from tests.support.public import LINEN, POOLINGS, called, function_of, resolved

X = normal(1, 4, 4, 2)


def program(pool):
    def run(x):
        return called(pool, x=x, values=x, features=[x])

    return jax.jit(run).lower(X).as_text(debug_info=True)


@pytest.mark.parametrize("name", sorted({*POOLINGS} - {"output_lengths"}))
def test_function(name):
    assert f"call @{name}(" in program(resolved(name))


@pytest.mark.parametrize("name", [name for name in LINEN if not name.endswith("d")])
def test_layer(name):
    assert f"call @{function_of(name)}(" in program(called(resolved(f"nnx.{name}")))


def test_output_lengths():
    lowered = jax.jit(lambda lengths: resolved("output_lengths")(lengths, 2)).lower(3)
    assert "output_lengths" in lowered.as_text(debug_info=True)


def test_the_name_reaches_the_compiled_forward_and_backward_pass():
    step = jax.value_and_grad(lambda x: resolved("avg_pool")(x, 2).prod())
    text = jax.jit(step).lower(X).compile().as_text()
    assert "/jvp(jit(avg_pool))" in text
    assert "/transpose(jvp(jit(avg_pool)))" in text
