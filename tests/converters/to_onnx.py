"""jax2onnx and ONNX Runtime."""

import os
from contextlib import nullcontext

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import jax2onnx
import numpy as np
import onnxruntime
import pytest

import poolnn
from tests.converters import cases
from tests.helpers import normal

either_batch = pytest.mark.parametrize("any_batch", [False, True], ids=["fixed", "symbolic"])


def convert(function, shape, any_batch):
    model = jax2onnx.to_onnx(function, [("B", *shape[1:]) if any_batch else shape])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    nodes = [node.op_type for node in model.graph.node]
    return nodes, lambda x: session.run(None, {model.graph.input[0].name: x})[0]


@either_batch
@pytest.mark.parametrize("name", cases.MAX_POOLS)
def test_max_pool_is_one_node(name, any_batch):
    nodes = cases.check(convert, cases.MAX_POOLS[name], cases.IMAGE, any_batch)
    assert nodes == ["Transpose", "MaxPool", "Transpose"]


@either_batch
@pytest.mark.parametrize("name", cases.AVERAGE_POOLS)
def test_average_is_one_node(name, any_batch):
    nodes = cases.check(convert, cases.AVERAGE_POOLS[name], cases.IMAGE, any_batch)
    assert nodes == ["Transpose", "AveragePool", "Transpose"]


@either_batch
@pytest.mark.parametrize("name", cases.OTHERS)
def test_agrees(name, any_batch):
    cases.check(convert, *cases.OTHERS[name], any_batch)


@pytest.mark.parametrize("name", cases.FIXED_BATCH)
def test_agrees_for_a_fixed_batch(name):
    cases.check(convert, *cases.FIXED_BATCH[name])


@either_batch
@pytest.mark.parametrize("name", ["SegmentSumPool", "SegmentAvgPool", "SegmentMaxPool"])
def test_segments(name, any_batch):
    layer, ids = getattr(poolnn, name)(4), np.array([[0, 0, 3, -1, 1, 1, 0, 3, 9]])
    cases.check(convert, lambda x: layer(x, ids), cases.SEQUENCE, any_batch)


@either_batch
@pytest.mark.parametrize("name", cases.BOXES)
def test_boxes(name, any_batch):
    cases.check(convert, cases.BOXES[name], cases.IMAGE, any_batch)


@pytest.mark.parametrize(
    ("layer", "misjudged"),
    [
        (poolnn.MaxPool2d(3, 2, padding=1), True),
        (poolnn.MaxPool2d(3, 1, "same"), False),
        (poolnn.AvgPool2d(3, 2, "same"), True),
        (poolnn.GlobalAvgPool2d(), False),
    ],
    ids=repr,
)
def test_symbolic_height_and_width(layer, misjudged):
    with poolnn.portable(), pytest.warns(match="keep that size") if misjudged else nullcontext():
        _, run = convert(lambda x: layer(x), ("B", "H", "W", 3), any_batch=True)
    x = normal(*cases.IMAGE)
    np.testing.assert_allclose(run(x), layer(x), 1e-5, 1e-6, strict=True)


def test_manual():
    cases.check_manual("jax2onnx")


def test_mnist():
    assert cases.check_mnist(convert).count("MaxPool") == 2
