"""jax2onnx and ONNX Runtime."""

import contextlib
import functools
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import flax.linen as nn
import jax
import jax2onnx
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

import poolnn
from poolnn._xla.jax_compat import opaque
from tests.converters import cases
from tests.support.helpers import normal

either_batch = pytest.mark.parametrize("any_batch", [False, True], ids=["fixed", "symbolic"])


def convert(function, shape, any_batch, opset=None):
    options = {} if opset is None else {"opset": opset}
    model = jax2onnx.to_onnx(function, [("B", *shape[1:]) if any_batch else shape], **options)
    if opset is not None:
        onnx.checker.check_model(model, full_check=True)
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
def test_a_map_of_labels(any_batch):
    layer = poolnn.SegmentStdPool(3, spatial_dims=2)
    cases.check(
        convert, lambda x: layer(x, (x[..., 0] * -2).astype("int32")), cases.IMAGE, any_batch
    )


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


def check_any_size(model, opset=None):
    with poolnn.portable():
        nodes, run = convert(lambda x: model(x), ("B", "H", "W", 3), True, opset)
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


def half_height(x):
    """jax2onnx alone makes this one too low for an odd height."""
    return x.max() + -(-x.shape[1] // 2)


def peak(x):
    return poolnn.global_max_pool(x).sum()


def in_loop(step):
    return lambda x: lax.scan(lambda total, _: (total + step(x), None), 0.0, length=2)[0]


def in_branch(step):
    return lambda x: lax.cond(x.max() > 0, step, lambda x: x.min(), x)


@jax2onnx.onnx_function
def half_height_function(x):
    return half_height(x)


@jax2onnx.onnx_function
def peak_function(x):
    return peak(x)


# jax2onnx replaces an onnx_function by its name, so each is looked up at the call.
PLACES = {
    "main graph": (half_height, peak),
    "size in a loop": (in_loop(half_height), peak),
    "size in a branch": (in_branch(half_height), peak),
    "size in a function": (lambda x: half_height_function(x), peak),
    "pool in a loop": (half_height, in_loop(peak)),
    "pool in a function": (half_height, lambda x: peak_function(x)),
}


@pytest.mark.parametrize("order", [1, -1], ids=["size first", "pool first"])
@pytest.mark.parametrize("parts", PLACES.values(), ids=PLACES)
def test_sizes_round_up_anywhere_in_a_model_that_pools(parts, order):
    first, second = parts[::order]
    check_any_size(lambda x: first(x) + second(x))


def test_square_and_double_of_a_size_are_told_apart_or_refused():
    def both(x):
        return x.max() + x.shape[1] ** 2 - (x.min() + 2 * x.shape[1])

    def square_and_others(x):
        return x.max() + x.shape[1] ** 2 + 2 * x.shape[1] * x.shape[2] + 2 * x.shape[1] ** 2

    check_any_size(lambda x: square_and_others(x) + peak(x) + both(x))
    with pytest.raises(ValueError, match=r"confused the sizes H\^2 and 2\*H"):
        check_any_size(lambda x: both(x) + peak(x))


@pytest.mark.parametrize("opset", [11, 12, 13, 14, 15, 17, 18, 21, 23])
def test_own_nodes_suit_the_opset(opset):
    def model(x):
        y = poolnn.max_pool(poolnn.max_pool(x, 3, 2), 4, 3, "same_lower")
        y = poolnn.avg_pool(y, 3, 2, "same")
        return poolnn.global_avg_pool(y, keepdims=True) + jax.core.min_dim(x.shape[1] ** 2, 99)

    nodes = check_any_size(model, opset)
    assert {"MaxPool", "AveragePool", "ReduceMean", "Pad", "Slice", "Mod", "Where"} <= set(nodes)


@either_batch
def test_global_average_suits_opset_13(any_batch):
    def model(x):
        return poolnn.global_avg_pool(poolnn.max_pool(x, 2)) + in_loop(total_of_averages)(x)

    def total_of_averages(x):
        return poolnn.global_avg_pool(x, data_format="NCHW").max()

    cases.check(functools.partial(convert, opset=13), model, cases.IMAGE, any_batch)


def test_opset_before_11_is_refused_for_symbolic_sizes():
    with pytest.raises(ValueError, match="opset 11 or later for symbolic sizes, got 10"):
        check_any_size(poolnn.MaxPool2d(2), opset=10)


def converter_attributes():
    """Each function and class in jax2onnx's converter, and the methods of those classes."""
    modules = [each for name, each in sys.modules.items() if name.startswith("jax2onnx.converter")]
    classes = [each for m in modules for each in vars(m).values() if isinstance(each, type)]
    return {
        (owner, name): each
        for owner in modules + classes
        for name, each in vars(owner).items()
        if callable(each)
    }


def model_without_pooling():
    return jax2onnx.to_onnx(lambda x: half_height(x) + in_loop(half_height)(x), [("B", "H")])


@pytest.fixture(scope="module", autouse=True)
def check_untouched():
    """Compares with jax2onnx as it was before the first test here, whichever tests are chosen."""
    model, attributes = model_without_pooling(), converter_attributes()
    assert b"poolnn" not in model.SerializeToString()

    def check():
        assert attributes.items() <= converter_attributes().items()
        assert model_without_pooling() == model

    return check


ENDINGS = {
    "converts": (lambda y: y, None),
    "fails in tracing": (lambda y: y[0, 0, 0, 0, 0], IndexError),
    "fails in lowering": (lambda y: opaque("unknown")(y, shape=y.shape), NotImplementedError),
}


@pytest.mark.parametrize(("ending", "error"), ENDINGS.values(), ids=ENDINGS)
def test_conversion_changes_no_other(ending, error, check_untouched):
    with poolnn.portable():
        with pytest.raises(error) if error else contextlib.nullcontext():
            convert(lambda x: ending(poolnn.max_pool(x, 2)), ("B", "H", "W", 3), any_batch=True)
        check_untouched()
    check_untouched()


def test_input_that_is_shorter_than_the_window_gives_no_windows():
    with poolnn.portable():
        _, run = convert(lambda x: poolnn.max_pool(x, 3, 2), ("B", "N", 3), any_batch=True)
    assert run(normal(2, 2, 3)).shape == (2, 0, 3)


@pytest.mark.parametrize(("kernel", "shape"), [(8, cases.IMAGE), (3, ("B", "H", "W", 3))])
def test_median_that_needs_a_loop_is_refused(kernel, shape):
    with poolnn.portable(), pytest.raises(ValueError, match="median_pool: for jax2onnx"):
        convert(lambda x: poolnn.median_pool(x, kernel), shape, any_batch=True)


@pytest.mark.parametrize("length", [6, None])
def test_keras_exports_a_masked_model_outside_portable(length, tmp_path, check_untouched):
    keras, wrapper = map(pytest.importorskip, ["keras", "poolnn.keras"])
    layers = poolnn.MaxPool1d(2), poolnn.AvgPool1d(2, 1, "causal"), poolnn.GlobalMaxPool1d()
    pools = map(wrapper.Pooling, layers)
    model = keras.Sequential([keras.Input((length, 1)), keras.layers.Masking(), *pools])
    x = np.float32([[-5, 1, 3, 2, 9, 0], [1, 2, 3, 4, 5, 6]])[..., None]
    assert model(x).ravel().tolist() == [2, 5]
    model.export(tmp_path / "model.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: x})[0], [[2], [5]])
    check_untouched()


def test_manual():
    cases.check_manual("jax2onnx")


def test_mnist():
    assert cases.check_mnist(convert).count("MaxPool") == 2
