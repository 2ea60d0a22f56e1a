"""In a model an op's input comes out of other arithmetic, which `jit` fuses into it."""

import jax
import numpy as np
import pytest

from tests.support import fused


def cases():
    """An op that subtracts meets every producer, since a product may fuse with the subtraction.

    The others take the producers in turn.
    """
    for index, name in enumerate(fused.CALLS):
        subtracts = any(word in name for word in ("std", "logsumexp", "its ", "attention"))
        for turn, producer in enumerate(fused.PRODUCERS):
            if subtracts or turn == index % len(fused.PRODUCERS):
                yield name, producer


@pytest.mark.optimized
@pytest.mark.slow_but_for("max_pool, unusual-*", "segment_logsumexp_pool-x [*] x")
@pytest.mark.parametrize(("name", "producer"), list(cases()))
def test_results_are_those_of_the_input_written_out(name, producer):
    function, arrays, expected = fused.case(name, producer)
    for part, got in jax.jit(function)(*arrays).items():
        assert np.isfinite(got).all(), part
        np.testing.assert_allclose(got, expected[part], *[fused.TOLERANCE] * 2, err_msg=part)
