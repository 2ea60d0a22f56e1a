import inspect

import jax
import numpy as np
import pytest
from flax.linen import pooling as theirs

from poolnn.compat import flax as ours
from tests.support.helpers import normal, training_step
from tests.support.pairs import pairs

NAMES = ["max_pool", "min_pool", "avg_pool"]


@pytest.mark.parametrize("name", NAMES)
def test_signature(name):
    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return [(p.name, p.default, p.kind) for p in signature.parameters.values()]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize(
    ("name", "padding"),
    [
        ("max_pool", "VALID"),
        ("max_pool", "pairs"),
        ("min_pool", "SAME_LOWER"),
        ("avg_pool", "SAME"),
        ("avg_pool", "pairs"),
    ],
)
def test_random_call_equals_flax(name, padding):
    rng = np.random.default_rng(list((name + padding).encode()))
    rank = int(rng.integers(1, 4))
    window = tuple(rng.integers(1, 6 - rank, rank).tolist())
    strides = tuple(rng.integers(1, 4, rank).tolist()) if rng.random() < 0.7 else None
    if padding == "pairs":
        padding = [tuple(rng.integers(0, k, 2).tolist()) for k in window]
    more = [bool(rng.integers(2))] if name == "avg_pool" else []
    x = rng.integers(-9, 9, (2, *rng.integers(4, 9, rank), 3)).astype("float32")

    def step(module):
        return training_step(lambda x: getattr(module, name)(x, window, strides, padding, *more))

    for got, want in zip(*jax.jit(lambda x: (step(ours)(x), step(theirs)(x)))(x), strict=True):
        np.testing.assert_allclose(got, want, 1e-5, 1e-5, strict=True)


def test_errors_use_flaxs_names():
    with pytest.raises(ValueError, match=r"compat\.flax\.max_pool: strides .*window_shape"):
        ours.max_pool(np.ones((1, 4, 4, 1)), (2, 2), (1,))
    with pytest.raises(TypeError, match="window_shape must be a tuple"):
        ours.max_pool(np.ones((1, 4, 4, 1)), 2)


@pytest.mark.parametrize("flag", [0, 1, None, "yes", np.int32(0)])
def test_count_include_pad_is_taken_by_its_truth(flag):
    call = np.array([[[2.0], [4.0]]], "float32"), (2,), None, "SAME", flag
    np.testing.assert_array_equal(ours.avg_pool(*call), theirs.avg_pool(*call))


PAIRS = [(1, 0), (1, 1)]
SPELLINGS = {
    "NumPy padding": lambda: ((2, 3), None, np.array(PAIRS)),
    "an array for each pair": lambda: ((2, 3), None, list(np.array(PAIRS, "uint8"))),
    "an iterator of pairs": lambda: ((2, 3), None, zip((1, 1), (0, 1), strict=True)),
    "ranges": lambda: ((2, 3), None, [range(2), range(1, 3)]),
    "lower case": lambda: ((2, 3), None, "same"),
    "NumPy string": lambda: ((2, 3), None, np.str_("SAME")),
    "NumPy ints": lambda: (tuple(np.array([2, 3])), tuple(np.int32([2, 1]))),
    "empty strides": lambda: ((2, 3), []),
    "strides of 0": lambda: ((2, 3), 0),
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_takes_what_flax_takes(spelling):
    x = normal(2, 5, 6, 3)
    got, want = (module.max_pool(x, *spelling()) for module in (ours, theirs))
    np.testing.assert_array_equal(got, want, strict=True)


def test_traced_padding_is_refused():
    with pytest.raises(TypeError, match=r"compat\.flax\.max_pool: padding must"):
        jax.jit(lambda p: ours.max_pool(np.ones((1, 4, 1)), (2,), None, p))(np.array([[1, 1]]))


@pairs(name=NAMES, mapped=[False, True], batch=[(), (2,), (2, 3)])
def test_window_alone_says_which_axes_are_pooled(name, mapped, batch):
    x = normal(*(4,) * mapped, *batch, 5, 6, 3)

    def result(module, x):
        def pool(x):
            return getattr(module, name)(x, (3, 3), (2, 2), "SAME")

        return (jax.vmap(pool) if mapped else pool)(x)

    got, want = jax.jit(lambda x: (result(ours, x), result(theirs, x)))(x)
    np.testing.assert_allclose(got, want, 1e-5, 1e-6, strict=True)
