"""Masks of integers. `test_values.py` has a boolean one for every op that takes any."""

import jax
import numpy as np
import pytest

from tests.support.each import in_turns
from tests.support.helpers import training_step

pytestmark = pytest.mark.usefixtures("strict")


@in_turns(8, lambda call: "mask" in call.options)
def test_a_negative_entry_of_a_traced_mask_counts_and_holds_nan(call):
    x = np.round(call.x * 3)
    signed = np.resize(np.int8([2, 0, 1, 1, 1]), (*call.shape[:-1], 1))
    signed.flat[8] = -1

    arrays = call.keywords(x)  # The weights and logits stay those of the input without NaN.

    def under(mask):
        return call.but(**arrays | {"mask": mask})

    step = jax.jit(lambda x, mask: training_step(under(mask))(x))
    holding_nan = np.where(signed < 0, np.nan, x)
    values, gradient = step(x, signed)
    expected, *indices = under(signed != 0).expected(holding_nan)
    np.testing.assert_allclose(values, expected, 2e-5, 2e-5)
    np.testing.assert_allclose(gradient, step(holding_nan, signed != 0)[1], 2e-5, 2e-5)

    found = jax.jit(lambda x, mask: under(mask).outputs(x))(x.astype("int32"), signed)
    if found[0].dtype == "int32":  # It cannot hold NaN, so there the entry does not count.
        expected, *indices = under(signed > 0).expected(x)
    for got, want in zip(found, (expected, *indices), strict=True):
        np.testing.assert_allclose(got, want, 2e-5, 2e-5)
