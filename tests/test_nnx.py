"""Layers in NNX models, and `poolnn.nnx`."""

import copy
import inspect
import pickle
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import poolnn
import poolnn.nnx
from tests.support.helpers import normal

X = normal(2, 6, 6, 3)
POOL = poolnn.MaxPool2d(3, 2, "same")


def test_in_nnx():
    class Model(nnx.Module):
        def __init__(self):
            self.scale, self.pool = nnx.Param(2.0), POOL

        def __call__(self, x):
            return self.pool(x * self.scale).sum()

    model = nnx.merge(*nnx.split(Model()))
    grads = nnx.jit(nnx.grad(lambda model: model(X)))(model)
    np.testing.assert_allclose(grads["scale"].get_value(), POOL(X).sum(), rtol=1e-5)


def test_a_p_that_is_not_learned_is_no_state():
    fixed = poolnn.nnx.GlobalGeMPool([2, 3, 4], keepdims=True)
    assert not nnx.state(fixed)
    assert nnx.eval_shape(lambda pool: pool(X), fixed).shape == (2, 1, 1, 3)


def test_nnx_gem_is_cloned_with_the_p_that_it_has_learned():
    pool = poolnn.nnx.GlobalGeMPool2d(learn_p=True)
    pool.p = nnx.Param(np.float32(2))
    clone = pool.clone(keepdims=True)
    expected = poolnn.global_gem_pool(X, 2, keepdims=True)
    np.testing.assert_allclose(nnx.jit(lambda pool: pool(X))(clone), expected, rtol=1e-5)
    assert clone.p is not pool.p


def test_a_learned_p_need_not_be_known_or_above_0():
    abstract = nnx.eval_shape(lambda: poolnn.nnx.GlobalGeMPool2d(learn_p=True))
    assert abstract.output_shape(X.shape) == (2, 3)
    pool = poolnn.nnx.GlobalGeMPool2d(learn_p=True)
    pool.p[...] -= 4
    assert np.isnan(pool(X)).all()


def test_options_are_attributes_that_are_checked_shown_and_frozen():
    pool = poolnn.nnx.MaxPool1d([3], 2, padding=1)
    assert (pool.kernel_size, pool.stride, pool.border) == ((3,), 2, None)
    assert pool.output_shape((None, 9, 4)) == (None, 5, 4)
    assert pool.output_lengths([9, 2]).tolist() == [5, 1]
    model = nnx.Sequential(pool)
    assert "stride=2" in re.sub(r"\x1b\[[\d;]*m", "", repr(model))
    assert "MaxPool1d" in nnx.tabulate(model, X[0], console_kwargs={"width": 200})
    with pytest.raises(AttributeError, match=r"MaxPool1d: stride .* layer.clone\(stride=1\)"):
        pool.stride = 1
    with pytest.raises(ValueError, match="MaxPool1d: padding must"):
        pool.clone(padding=3)
    with pytest.raises(AttributeError):
        poolnn.nnx.GlobalGeMPool(learn_p=True).learn_p = False


def test_a_replaced_layer_takes_effect_under_jit_and_an_equal_one_does_not_retrace():
    traced = []
    run = nnx.jit(lambda pool: traced.append(pool) or pool(X))
    pools = [poolnn.nnx.MaxPool2d(size) for size in ([2, 2], (2, 2), 3)]
    assert [run(pool).shape[1] for pool in pools] == [3, 3, 2]
    assert len(traced) == 2


def test_a_subclass_may_add_state():
    class Scaled(poolnn.nnx.AvgPool2d):
        def __init__(self, scale):
            super().__init__(2)
            self.scale = nnx.Param(scale)

        def __call__(self, x):
            return super().__call__(x) * self.scale

    assert list(inspect.signature(Scaled).parameters) == ["scale"]
    np.testing.assert_allclose(nnx.clone(Scaled(2.0))(X), 2 * poolnn.avg_pool(X, 2))


WIDE = normal(2, 23, 8)


def fractional(**options):
    return poolnn.nnx.FractionalMaxPool1d(2, 9, **options)


@pytest.mark.parametrize("streams", [{"default": 1}, {"default": 0, "pooling": 1}], ids=str)
def test_fractional_draws_from_its_own_stream(streams):
    rngs = nnx.Rngs(**streams)
    pool, twin = fractional(rngs=rngs), nnx.Rngs(1).default.fork()
    run = nnx.jit(lambda pool: pool(WIDE))
    results = [pool(WIDE), run(pool), run(pool)]
    for result in results:
        np.testing.assert_array_equal(result, poolnn.fractional_max_pool(WIDE, 2, 9, key=twin()))
    assert not np.array_equal(*results[1:])
    assert rngs.default.count[...] == ("pooling" not in streams)


def test_fractional_is_fixed_in_evaluation():
    model = nnx.Sequential(fractional(rngs=nnx.Rngs(0)))
    fixed = poolnn.fractional_max_pool(WIDE, 2, 9, samples=0.5)
    np.testing.assert_array_equal(nnx.view(model, deterministic=True)(WIDE), fixed)
    model.eval()
    np.testing.assert_array_equal(nnx.jit(lambda model: model(WIDE))(model), fixed)
    np.testing.assert_array_equal(model.layers[0].clone()(WIDE), fixed)
    assert model.layers[0].rngs.count[...] == 0
    model.train()
    assert not np.array_equal(model(WIDE), fixed)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("given", [{"samples": 0.1}, {"key": np.uint32([0, 7])}], ids=str)
def test_a_key_or_samples_come_first(given, deterministic):
    pool = fractional(rngs=nnx.Rngs(0))
    pool.deterministic = deterministic
    expected = poolnn.fractional_max_pool(WIDE, 2, 9, **given)
    np.testing.assert_array_equal(pool(WIDE, **given), expected)
    assert pool.rngs.count[...] == 0


def test_a_fractional_clone_has_a_copy_of_the_stream():
    pool = fractional(rngs=nnx.Rngs(0).default)
    np.testing.assert_array_equal(pool.clone()(WIDE), pool(WIDE))
    assert not np.array_equal(pool.clone(rngs=nnx.Rngs(5))(WIDE), pool(WIDE))


def test_the_calls_stream_comes_before_the_layers_own():
    pool = fractional(rngs=nnx.Rngs(0))
    expected = poolnn.fractional_max_pool(WIDE, 2, 9, key=nnx.Rngs(3)())
    np.testing.assert_array_equal(pool(WIDE, rngs=nnx.Rngs(3)), expected)
    assert pool.rngs.count[...] == 0


def test_fractional_without_a_stream():
    expected = poolnn.fractional_max_pool(WIDE, 2, 9, key=nnx.Rngs(3)())
    np.testing.assert_array_equal(nnx.Sequential(fractional())(WIDE, rngs=nnx.Rngs(3)), expected)
    with pytest.raises(ValueError, match=r"rngs=nnx.Rngs\(0\), or call model.eval"):
        fractional()(WIDE)
    with pytest.raises(TypeError, match=r"(?s)rngs must be an nnx\.Rngs.*key=key"):
        fractional(rngs=jax.random.key(0))


def test_view_info_describes_fractional_pooling():
    info = nnx.view_info(nnx.Sequential(fractional(rngs=nnx.Rngs(0))))
    assert re.search(r"deterministic: .*\n +If True, the windows are fixed", info)


@pytest.mark.parametrize(
    ("base", "options"),
    [
        (poolnn.nnx.AvgPool1d, {"kernel_size": 2}),
        (poolnn.nnx.GlobalGeMPool1d, {"learn_p": True}),
        (poolnn.nnx.FractionalMaxPool1d, {"kernel_size": 2, "output_size": 5, "rngs": nnx.Rngs(0)}),
    ],
    ids=["plain", "learning", "random"],
)
def test_a_subclass_with_a_constructor_of_its_own_is_cloned(base, options):
    class Scaled(base):
        def __init__(self, scale):
            super().__init__(**options)
            self.scale = nnx.Param(scale)

    pool = Scaled(2.0)
    twin = pool.clone(data_format="NCL")
    assert (type(twin), twin.data_format, pool.data_format) == (Scaled, "NCL", None)
    assert twin.scale is not pool.scale
    assert twin.scale.get_value() == 2
    assert twin(WIDE).shape == base(**options, data_format="NCL")(WIDE).shape
    with pytest.raises(TypeError, match=r"Scaled\(\) got an unexpected keyword"):
        pool.clone(strides=1)


def test_a_shallow_copy_shares_the_parameter():
    pool = poolnn.nnx.GlobalGeMPool2d(learn_p=True)
    assert copy.copy(pool).p is pool.p
    assert copy.deepcopy(pool).p is not pool.p


def test_a_clone_may_start_and_stop_learning():
    learned = poolnn.nnx.GlobalGeMPool2d(2.5).clone(learn_p=True)
    assert list(nnx.state(learned)) == ["p"]
    fixed = learned.clone(learn_p=False)
    assert nnx.graphdef(fixed) == nnx.graphdef(poolnn.nnx.GlobalGeMPool2d(2.5))


def test_a_layer_prints_only_the_options_that_are_not_defaults():
    def shown(layer):
        return re.findall(r"^  (\w+)=", re.sub(r"\x1b\[[\d;]*m", "", str(layer)), re.MULTILINE)

    assert shown(poolnn.nnx.MaxPool2d(3, 2)) == ["kernel_size", "stride"]
    assert shown(poolnn.nnx.GlobalGeMPool(learn_p=True)) == ["p", "learn_p"]
    assert shown(fractional()) == ["kernel_size", "output_size"]
    assert shown(fractional(rngs=nnx.Rngs(0)))[2:] == ["rngs"]
    assert repr(poolnn.nnx.GlobalAvgPool2d()).count("=") == 0


@pytest.mark.parametrize(
    ("family", "name"), [("GlobalGeMPool2d", "p"), ("GlobalLogSumExpPool2d", "temperature")]
)
def test_a_learned_option_may_start_from_an_array_that_is_made_under_jit(family, name):
    def built(module, learns=True):
        return getattr(module, family)(**{name: jnp.full(3, 2.0), f"learn_{name}": learns})

    class Head(nn.Module):
        @nn.compact
        def __call__(self, x):
            return built(poolnn)(x)

    variables = jax.jit(Head().init)(jax.random.key(0), X)
    assert variables["params"][f"{family}_0"][name].tolist() == [2, 2, 2]
    want = built(poolnn, learns=False)(X)
    np.testing.assert_allclose(nn.jit(Head)().apply(variables, X), want, 1e-5)
    np.testing.assert_allclose(nnx.jit(lambda: built(poolnn.nnx))()(X), want, 1e-5)
    with pytest.raises(TypeError, match="make it with NumPy or as a list"):
        jax.jit(lambda: built(poolnn, learns=False)(X))()


@pytest.mark.parametrize("array", [np.array, jnp.array, lambda row: list(np.float32(row))])
def test_an_array_as_an_option_is_kept_as_plain_numbers(array):
    def layers(module, given):
        return module.MultiScaleRoIAlign(2, given), module.GlobalGeMPool(given)

    plain = [0.5, 0.25]
    for got, want in zip(layers(poolnn, array(plain)), layers(poolnn, plain), strict=True):
        assert (got, hash(got), pickle.dumps(got)) == (want, hash(want), pickle.dumps(want))
    got, want = layers(poolnn.nnx, array(plain)), layers(poolnn.nnx, plain)
    assert nnx.graphdef(got) == nnx.graphdef(want)
    pooled = nnx.eval_shape(lambda pool: pool([X, X[:, ::2, ::2]], np.ones((2, 1, 4))), got[0])
    assert pooled.shape == (2, 1, 2, 2, 3)


@pytest.mark.parametrize("module", [poolnn, poolnn.nnx], ids=["linen", "nnx"])
def test_a_call_is_named_after_its_class_and_pickles(module):
    call = module.MaxPool.__call__
    assert call.__qualname__ == "MaxPool.__call__"
    assert pickle.loads(pickle.dumps(call)) is call
