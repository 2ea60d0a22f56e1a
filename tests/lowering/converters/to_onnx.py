"""jax2onnx and ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import flax.linen as nn
import jax
import jax2onnx
import numpy as np
import onnxruntime
import pytest

import poolnn
from tests.lowering.converters import cases
from tests.support.helpers import normal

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


@either_batch
@pytest.mark.parametrize("name", cases.STATISTICS)
def test_statistics(name, any_batch):
    failing = "long quantile|long mode" + "|lengths, (average|max|indices)" * any_batch
    cases.check_or_fails(convert, name, any_batch, failing)


@pytest.mark.parametrize("seed", range(30))
def test_random_window(seed):
    cases.check(convert, cases.random_window(seed), cases.IMAGE)


def test_same_windows_that_stop_short():
    cases.check_same_windows_that_stop_short(convert)


def test_sums_of_large_integers():
    cases.check_sums_of_large_integers(convert)


def check_any_size(model):
    with poolnn.portable():
        nodes, run = convert(lambda x: model(x), ("B", "H", "W", 3), any_batch=True)
    for size in [(9, 8), (12, 11), (10, 13)]:
        x = normal(2, *size, 3) - 0.5
        np.testing.assert_allclose(run(x), jax.jit(model)(x), 1e-4, 1e-5, strict=True)
    return nodes


ANY_SIZE = {
    "tiling": poolnn.MaxPool2d(2),
    "padded max": poolnn.MaxPool2d(3, 2, padding=1),
    "max that keeps the size": poolnn.MaxPool2d(3, 1, "same"),
    "same max": poolnn.MaxPool2d(3, 2, "same"),
    "same average": poolnn.AvgPool2d(3, 2, "same"),
    "max that may stop short": poolnn.MaxPool2d(1, 3, "same"),
    "average that may stop short": poolnn.AvgPool2d((2, 1), (1, 3), "same"),
    "same_lower average": poolnn.AvgPool2d(4, 3, "same_lower"),
    "ceil mode": poolnn.AvgPool2d(3, 2, padding=1, ceil_mode=True),
    "1-D": poolnn.MaxPool1d(3, 2),
    "dilated": poolnn.MaxPool2d(2, 2, "same", dilation=2),
    "sum": lambda x: poolnn.sum_pool(x, 3, 2, "same"),
    "Lp": poolnn.LpPool2d(2),
    "masked": cases.masked(poolnn.AvgPool2d(2)),
    "rows": poolnn.AdaptiveAvgPool2d((None, 1)),
    "global": poolnn.GlobalAvgPool2d(keepdims=True),
}


@pytest.mark.parametrize("pool", ANY_SIZE.values(), ids=ANY_SIZE)
def test_symbolic_height_and_width_are_right_before_and_after(pool):
    check_any_size(lambda x: pool(x) + pool(x).mean((1, 2), keepdims=True) + x.mean())


def test_symbolic_height_and_width_keep_the_pooling_nodes():
    nodes = check_any_size(lambda x: poolnn.avg_pool(poolnn.max_pool(x, 2), 3, 2, "same"))
    assert nodes.count("MaxPool") == nodes.count("AveragePool") == 1


AFTER_A_CONVOLUTION = {
    "added": lambda x, y: y + poolnn.max_pool(x, 3, 2, "same"),
    "mean": lambda x, y: poolnn.max_pool(y, 2).mean((1, 2)),
    "deviation": lambda x, y: poolnn.global_std_pool(y),
    "boxes in a loop": lambda x, y: poolnn.roi_max_pool(
        y, np.float32([[(0, 0, 4, 6)]]) + 0 * y[:, :1, :1, 0], 2
    ),
}


@pytest.mark.parametrize("head", AFTER_A_CONVOLUTION.values(), ids=AFTER_A_CONVOLUTION)
def test_sizes_that_round_up(head):
    convolution = nn.Conv(3, (3, 3), 2)
    variables = convolution.init(jax.random.key(0), normal(*cases.IMAGE))
    check_any_size(lambda x: head(x, convolution.apply(variables, x)))


def test_input_that_is_shorter_than_the_window_gives_no_windows():
    with poolnn.portable():
        _, run = convert(lambda x: poolnn.max_pool(x, 3, 2), ("B", "N", 3), any_batch=True)
    assert run(normal(2, 2, 3)).shape == (2, 0, 3)


@pytest.mark.parametrize(("kernel", "shape"), [(8, cases.IMAGE), (3, ("B", "H", "W", 3))])
def test_median_that_needs_a_loop_is_refused(kernel, shape):
    with poolnn.portable(), pytest.raises(ValueError, match="median_pool: for jax2onnx"):
        convert(lambda x: poolnn.median_pool(x, kernel), shape, any_batch=True)


@pytest.mark.parametrize("length", [6, None])
def test_keras_exports_a_masked_model_outside_portable(length, tmp_path):
    keras, wrapper = map(pytest.importorskip, ["keras", "poolnn.keras"])
    layers = poolnn.MaxPool1d(2), poolnn.AvgPool1d(2, 1, "causal"), poolnn.GlobalMaxPool1d()
    pools = map(wrapper.Pooling, layers)
    model = keras.Sequential([keras.Input((length, 1)), keras.layers.Masking(), *pools])
    x = np.float32([[-5, 1, 3, 2, 9, 0], [1, 2, 3, 4, 5, 6]])[..., None]
    assert model(x).ravel().tolist() == [2, 5]
    model.export(tmp_path / "model.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: x})[0], [[2], [5]])


def test_manual():
    cases.check_manual("jax2onnx")


def test_mnist():
    assert cases.check_mnist(convert).count("MaxPool") == 2
