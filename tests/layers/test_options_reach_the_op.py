"""A layer with every option changed gives what its function gives."""

import jax
import numpy as np
import pytest

import poolnn
import poolnn.nnx
from tests.support.helpers import normal

X = normal(2, 3, 7, 6)
LAYOUT = {"data_format": "channels_first"}
WINDOW = {"kernel_size": (2, 3), "stride": (3, 2), "padding": 1, "dilation": (2, 1), **LAYOUT}
WINDOW |= {"ceil_mode": True, "border": "wrap"}
WHOLE = {"keepdims": True, "axis": (1, 3)}
FAMILIES = {
    "MaxPool": ("max_pool", WINDOW),
    "MinPool": ("min_pool", WINDOW),
    "SumPool": ("sum_pool", WINDOW),
    "MedianPool": ("median_pool", WINDOW),
    "AvgPool": ("avg_pool", WINDOW | {"count_include_pad": True, "border": None}),
    "LpPool": ("lp_pool", WINDOW | {"p": 3}),
    "MaxPoolWithArgmax": ("max_pool_with_argmax", WINDOW | {"index_mode": "window"}),
    "BlurPool": ("blur_pool", {"kernel_size": (2, 4), "stride": 3, "border": "edge", **LAYOUT}),
    "AdaptiveMaxPool": ("adaptive_max_pool", {"output_size": (3, 4), **LAYOUT}),
    "AdaptiveAvgPool": ("adaptive_avg_pool", {"output_size": (3, 4), **LAYOUT}),
    "GlobalLpPool": ("global_lp_pool", WHOLE | {"p": 3}),
    "GlobalStdPool": ("global_std_pool", WHOLE | {"correction": 2}),
    "GlobalGeMPool": ("global_gem_pool", WHOLE | {"p": 2.5, "eps": 0.5}),
    **{
        f"Global{n}Pool": (f"global_{n.lower()}_pool", WHOLE)
        for n in ["Max", "Min", "Sum", "Avg", "First", "Last"]
    },
}


@pytest.mark.parametrize("family", FAMILIES)
def test_layer_traces_the_program_of_its_function(family):
    function, options = FAMILIES[family]
    given = {} if family == "BlurPool" else {"mask": X > 0}
    layer, function = getattr(poolnn, family)(**options), getattr(poolnn, function)
    by_layer = jax.jit(lambda x: layer(x, **given)).lower(X)
    assert (
        by_layer.as_text() == jax.jit(lambda x: function(x, **options, **given)).lower(X).as_text()
    )


def test_a_learned_exponent_keeps_the_other_options():
    options, mask = FAMILIES["GlobalGeMPool"][1], X < 1
    expected = poolnn.global_gem_pool(X, **options, mask=mask)
    linen = poolnn.GlobalGeMPool(**options, learn_p=True)
    results = (
        linen.apply({"params": {"p": np.float32(2.5)}}, X, mask=mask),
        poolnn.nnx.GlobalGeMPool(**options, learn_p=True)(X, mask=mask),
    )
    for result in results:
        np.testing.assert_allclose(result, expected, rtol=1e-5)
