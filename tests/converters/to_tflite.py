"""`jax2tf`, TensorFlow's converter and LiteRT."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from jax.experimental import jax2tf

import poolnn
from tests.converters import cases
from tests.support.helpers import normal, output_of, start_python

either_batch = pytest.mark.parametrize("any_batch", [False, True], ids=["fixed", "symbolic"])


def convert(function, shape, any_batch):
    """A name in `shape` stands for a symbolic size."""
    shape = ("b", *shape[1:]) if any_batch else shape
    converted = jax2tf.convert(function, polymorphic_shapes=[", ".join(map(str, shape))])
    like = tf.TensorSpec([None if isinstance(size, str) else size for size in shape])
    traced = tf.function(converted, input_signature=[like], autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [traced.get_concrete_function()], traced
    )
    interpreter = Interpreter(model_content=converter.convert())
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(x):
        interpreter.resize_tensor_input(given["index"], x.shape, strict=True)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return [node["op_name"] for node in interpreter._get_ops_details()], run


@either_batch
@pytest.mark.parametrize("name", cases.MAX_POOLS)
def test_max_pool_is_one_node(name, any_batch):
    assert cases.check(convert, cases.MAX_POOLS[name], cases.IMAGE, any_batch) == ["MAX_POOL_2D"]


@pytest.mark.parametrize("name", cases.AVERAGE_POOLS)
def test_average_is_one_node(name):
    assert cases.check(convert, cases.AVERAGE_POOLS[name], cases.IMAGE) == ["AVERAGE_POOL_2D"]


@either_batch
@pytest.mark.parametrize("name", cases.OTHERS)
def test_agrees(name, any_batch):
    cases.check(convert, *cases.OTHERS[name], any_batch)


@pytest.mark.parametrize("name", cases.FIXED_BATCH)
def test_agrees_for_a_fixed_batch(name):
    cases.check(convert, *cases.FIXED_BATCH[name])


@pytest.mark.parametrize("name", cases.BOXES)
def test_boxes(name):
    cases.check(convert, cases.BOXES[name], cases.IMAGE)


@either_batch
@pytest.mark.parametrize("name", cases.STATISTICS)
def test_statistics(name, any_batch):
    failing = (
        "long|segment" + "|lengths, (average|max|indices)|(masked )?top k|wide win" * any_batch
    )
    cases.check_or_fails(convert, name, any_batch, failing)


@pytest.mark.parametrize("seed", range(30))
def test_random_window(seed):
    cases.check(convert, cases.random_window(seed), cases.IMAGE)


def test_same_windows_that_stop_short():
    cases.check_same_windows_that_stop_short(convert)


def test_sums_of_large_integers():
    cases.check_sums_of_large_integers(convert)


@pytest.mark.parametrize(
    "pool",
    [
        poolnn.MaxPool2d(2),
        poolnn.MaxPool2d(2, 4, ceil_mode="cover_all"),
        poolnn.AvgPool2d(3, 2, padding=1),
    ],
    ids=repr,
)
def test_symbolic_height_and_width(pool):
    with poolnn.portable():
        _, run = convert(lambda x: pool(x), ("b", "h", "w", 3), any_batch=True)
    x = normal(*cases.IMAGE)
    np.testing.assert_allclose(run(x), pool(x), 1e-5, 1e-6, strict=True)


def test_manual():
    cases.check_manual("jax2tf")


def test_mnist():
    assert cases.check_mnist(convert).count("MAX_POOL_2D") == 2


def test_keras_on_tensorflow_is_refused():
    script = """
import pytest, poolnn.keras
with pytest.raises(ValueError) as caught:
    poolnn.keras.Pooling(poolnn.MaxPool2d(2))
print(caught.value)
"""
    out = output_of(start_python("-c", script, KERAS_BACKEND="tensorflow"))
    assert "backend must be 'jax', got 'tensorflow'" in out
