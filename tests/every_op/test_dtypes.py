"""The dtype of each op's result, and its values in dtypes other than float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support.calls import Takes
from tests.support.each import each_op, in_turns


def result_for(op, dtype):
    return jax.eval_shape(op.usual_call.outputs, jax.ShapeDtypeStruct(op.usual_call.shape, dtype))


@each_op()
def test_dtype_of_the_result(op):
    for dtype, expected in {"int8": op.of_int8, "bfloat16": "bfloat16"}.items():
        values, *indices = result_for(op, dtype)
        assert values.dtype == expected
        assert all(each.dtype == "int32" for each in indices)
    if Takes.COMPLEX in op.takes:
        assert result_for(op, "complex64")[0].dtype == "complex64"
    else:
        with pytest.raises(TypeError, match=f"{op.name}: .* real dtype.*complex64"):
            result_for(op, "complex64")


@in_turns(7)
def test_values_of_integers_and_halves(call):
    x = np.round(call.x * 4)
    inputs = [x.astype(dtype) for dtype in ("int8", jnp.bfloat16)]
    whole, half = jax.jit(lambda inputs: list(map(call, inputs)))(inputs)
    expected = call.expected(x)[0]
    np.testing.assert_allclose(whole, expected, 2e-5, 2e-5)
    np.testing.assert_allclose(np.asarray(half, float), expected, 2**-8, 2e-5)
