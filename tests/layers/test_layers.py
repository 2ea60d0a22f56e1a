import copy
import pickle
import re

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx

import poolnn
import poolnn.nnx
from tests.support.helpers import normal
from tests.support.public import function_of

X = normal(2, 6, 6, 3)
POOL = poolnn.MaxPool2d(3, 2, "same")
LAYERS = [
    POOL,
    poolnn.AvgPool([2, 3], padding=[[0, 1], 1], divisor=2),
    poolnn.LpPool1d(2, p=3),
    poolnn.MaxPoolWithArgmax3d(2, index_mode="window", data_format="DHWC"),
    poolnn.GlobalMaxPool2d(data_format="channels_first"),
    poolnn.GlobalAvgPool(keepdims=True),
    poolnn.AdaptiveMaxPool2d([4, None]),
    poolnn.AdaptiveAvgPool(None),
    poolnn.MedianPool([3, 2], 1, "causal", border="wrap", axis=[-1, 1]),
    poolnn.BlurPool2d([4, 3]),
    poolnn.GlobalGeMPool(np.array([1.5, 2, 3])),
    poolnn.GlobalStdPool(axis=(3, 0), keepdims=True),
]


class Net(nn.Module):
    given: nn.Module

    def setup(self):
        self.average = poolnn.GlobalAvgPool2d()

    @nn.compact
    def __call__(self, x):
        return self.average(poolnn.AvgPool2d(2, name="inline")(self.given(nn.Conv(4, 1)(x))))


def test_in_linen():
    net = Net(POOL)
    variables = net.init(jax.random.key(0), X)
    assert list(variables["params"]) == ["Conv_0"]
    conv = nn.Conv(4, 1).apply({"params": variables["params"]["Conv_0"]}, X)
    expected = poolnn.global_avg_pool(poolnn.avg_pool(poolnn.max_pool(conv, 3, 2, "same"), 2))
    np.testing.assert_allclose(net.apply(variables, X), expected)
    table = net.tabulate(jax.random.key(0), X, console_kwargs={"width": 200})
    assert all(name in table for name in ("MaxPool2d", "inline", "GlobalAvgPool2d"))


def test_in_every_sequential():
    expected = POOL(POOL(X))
    np.testing.assert_array_equal(nn.Sequential([POOL, POOL]).apply({}, X), expected)
    np.testing.assert_array_equal(nnx.Sequential(POOL, POOL)(X), expected)
    eqx = pytest.importorskip("equinox")
    ours = poolnn.AvgPool2d(3, 2, padding=1, count_include_pad=True, data_format="channels_first")
    in_equinox = eqx.nn.Sequential([eqx.nn.Lambda(ours)])
    theirs = jax.vmap(eqx.nn.AvgPool2d(3, 2, 1))(X)
    np.testing.assert_allclose(eqx.filter_jit(jax.vmap(in_equinox))(X), theirs, atol=1e-6)


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_is_a_value_whatever_holds_its_options(layer):
    rebuilt = eval(repr(layer), vars(poolnn).copy())
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), layer.clone(), rebuilt):
        assert (twin, hash(twin)) == (layer, hash(layer))
    assert layer != POOL.clone(stride=1)


def test_equal_layer_never_recompiles():
    traced = []
    run = jax.jit(lambda layer, x: traced.append(layer) or layer(x), static_argnums=0)
    run(poolnn.MaxPool2d([2, 2]), X)
    run(poolnn.MaxPool2d((2, 2)), X)
    assert len(traced) == 1


def test_fields_keep_what_was_given():
    layer = poolnn.MaxPool2d([2, 2], pad_mode="VALID", padding=[[0, 1], 1])
    assert (layer.kernel_size, layer.stride, layer.pad_mode) == ((2, 2), None, "VALID")
    assert layer.padding == ((0, 1), 1)
    assert poolnn.MaxPool2d(2).clone(kernel_size=3).output_shape(X.shape) == (2, 2, 2, 3)


def test_subclass_follows_flaxs_rules():
    class Scaled(poolnn.MaxPool2d):
        kernel_size: int = 3
        scale: np.ndarray = None

    layer = Scaled(2, scale=np.ones(2))
    assert repr(layer) == "Scaled(kernel_size=2, scale=array([1., 1.]))"


def test_repr_shows_only_what_was_set():
    assert repr(POOL) == "MaxPool2d(kernel_size=3, stride=2, pad_mode='same')"
    assert repr(poolnn.GlobalAvgPool2d(name="head")) == "GlobalAvgPool2d(name='head')"


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_output_shape(layer):
    assert layer.output_shape(X.shape) == jax.tree.leaves(jax.eval_shape(layer, X))[0].shape


def test_output_shape_passes_none_through():
    assert POOL.output_shape((None, None, 9, None)) == (None, None, 5, None)
    assert poolnn.AdaptiveMaxPool2d([4, None]).output_shape([1, None, None, 3]) == (1, 4, None, 3)
    assert poolnn.GlobalAvgPool2d().output_shape((None, None, None, 3)) == (None, 3)


@pytest.mark.parametrize(
    ("family", "name", "start", "options"),
    [
        ("GlobalGeMPool", "p", [2.0, 3.0, 4.0], {"eps": 0.5, "keepdims": True}),
        ("GlobalLogSumExpPool", "temperature", 2, {"average": True, "axis": 1}),
    ],
)
def test_a_learned_option_is_a_parameter_and_keeps_the_other_options(family, name, start, options):
    given, mask = options | {name: start, f"learn_{name}": True}, X < 1
    linen, pool = (getattr(module, family)(**given) for module in (poolnn, poolnn.nnx))
    net, function = nn.Sequential([linen]), getattr(poolnn, function_of(family))
    variables = jax.jit(net.init)(jax.random.key(0), X)
    np.testing.assert_array_equal(
        variables["params"]["layers_0"][name], np.float32(start), strict=True
    )

    @jax.jit
    def gradients(variables, pool, value):
        return (
            jax.grad(lambda variables: net.apply(variables, X, mask=mask).sum())(variables),
            nnx.grad(lambda pool: pool(X, mask=mask).sum())(pool),
            jax.grad(lambda value: function(X, **options, **{name: value}, mask=mask).sum())(value),
        )

    by_linen, by_nnx, expected = gradients(variables, pool, np.float32(start))
    assert list(by_nnx) == [name]
    for got in (by_linen["params"]["layers_0"][name], by_nnx[name].get_value()):
        np.testing.assert_allclose(got, expected, 1e-5)


def test_only_a_learned_p_needs_a_module():
    assert poolnn.GlobalGeMPool().init(jax.random.key(0), X) == {}
    with pytest.raises(ValueError, match=r"learn_p must be False in a bare call.*poolnn.nnx"):
        poolnn.GlobalGeMPool(learn_p=True)(X)


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        (POOL, "stride", 1),
        (poolnn.RoIAlign(7), "aligned", False),
        (poolnn.MaxUnpool2d(), "data_format", "NCHW"),
        (poolnn.nnx.GlobalGeMPool2d(), "p", 2.0),
        (poolnn.nnx.GlobalGeMPool2d(learn_p=True), "keepdims", True),
    ],
)
def test_setting_an_option_is_refused_since_jit_would_keep_the_old_one(layer, name, value):
    with pytest.raises(AttributeError, match=re.escape(f"clone({name}={value!r})")):
        setattr(nnx.Sequential(layer).layers[0], name, value)
