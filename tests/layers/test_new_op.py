"""An op that is written here, as a function alone, gets its layers in each framework."""

import inspect

import pytest
from jax import Array
from jax.typing import ArrayLike

import poolnn
from poolnn._layers.base import Pools
from poolnn._layers.linen import Layer
from poolnn._layers.nnx import NNXLayer
from poolnn._ops.pooling import Pooling
from poolnn._options.chain import checked_by, run
from poolnn._options.regions import GlobalRegions
from tests.support.helpers import assert_row, row


def gained(regions, gain):
    factor = regions.layout.check.positive("gain", gain, finite=True)

    def op(x, mask, plan, offset):
        return factor * x.sum(plan.dims) + offset

    return Pooling("gain_pool", regions, op)


@checked_by(GlobalRegions.parse, gained, keepdims=False)
def global_gain_pool(
    x: ArrayLike, gain: float = 1.0, *, offset: ArrayLike = 0.0, data_format: str | None = None
) -> Array:
    """Take a multiple of the sum.

    Args:
        x: The input.
        gain: What the sum is
            multiplied by.
        offset: What is added to it.
        data_format: The layout of the input.
    """
    return run(global_gain_pool, locals())


class GainPool(Pools, Layer, of=global_gain_pool):
    """`global_gain_pool` as a layer."""


class NNXGainPool(Pools, NNXLayer, of=GainPool):
    """`GainPool` for NNX."""


X = row([1.0, 2.0])


@pytest.mark.parametrize("family", [GainPool, NNXGainPool])
def test_an_option_reaches_the_constructor_and_an_array_the_call(family):
    assert_row(family(2)(X), [6])
    assert_row(family().clone(gain=3)(X, offset=1), global_gain_pool(X, 3, offset=1).ravel())
    assert inspect.signature(family).parameters["gain"].default == 1
    assert "gain: What the sum is\n        multiplied by.\n    data_format" in family.__doc__
    assert "Call args:\n    x: The input.\n    offset: What" in family.__doc__
    with pytest.raises(ValueError, match=f"{family.__name__}: gain must be above 0"):
        family(0)


def test_both_reach_keras(monkeypatch):
    keras = pytest.importorskip("keras")
    from poolnn.keras import Pooling

    monkeypatch.setattr(poolnn, "GainPool", GainPool, raising=False)
    pool = Pooling.from_config(Pooling(NNXGainPool(2)).get_config())
    x, offset = keras.Input((None, 1)), keras.Input((1,))
    model = keras.Model([x, offset], pool(x, offset=offset))
    assert model.output_shape == (None, 1)
    assert_row(model([X, X[:, 0]]), [7])
