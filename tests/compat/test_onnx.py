import importlib
import pkgutil
import re
import warnings

import jax
import numpy as np
import pytest

pytest.importorskip("onnx")

from onnx.backend.test.case import node as node_tests
from onnx.helper import get_attribute_value, make_attribute, make_node
from onnx.reference import ReferenceEvaluator

from poolnn.compat.onnx import run
from tests.support.helpers import grad_of_sum, like, normal

pytestmark = pytest.mark.usefixtures("strict")
X = normal(2, 3, 4, 5)

# onnx 1.24 divides this case's last windows by a count that includes the overhang. onnx 1.23,
# ONNX Runtime and PyTorch do not, so those windows are left to `test_overhang_never_counts`.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.mark.slow
def test_every_pooling_node_test_of_onnx(monkeypatch):
    def import_pooling(package):
        """Importing an operator's module builds its cases, and all of them would take long."""
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if re.search("pool|roi", module.name):
                importlib.import_module(module.name)

    monkeypatch.setattr(node_tests, "import_recursive", import_pooling)
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in node_tests.collect_testcases() if len(case.model.graph.node) == 1]
    nodes = [(case, case.model.graph.node[0]) for case in cases]
    pooling = [(c, n) for c, n in nodes if re.search("[pP]ool|Roi", n.op_type)]
    pooling = [(case, node) for case, node in pooling if case.name != "test_roialign_mode_max"]
    assert len(pooling) >= 50
    assert sum(node.op_type == "RoiAlign" for _, node in pooling) >= 2
    for case, node in pooling:
        attributes = {each.name: get_attribute_value(each) for each in node.attribute}
        for inputs, expected in case.data_sets:
            outputs = run(node.op_type, *inputs, **attributes)[: len(expected)]
            for got, want in zip(outputs, expected, strict=True):
                assert got.shape == want.shape, case.name
                if case.name == COUNTS_OVERHANG:
                    got, want = got[..., :-1, :-1, :-1], want[..., :-1, :-1, :-1]
                np.testing.assert_allclose(got, want, case.rtol, 1e-6, err_msg=case.name)


def test_overhang_never_counts():
    window = {"kernel_shape": [5] * 3, "dilations": [2] * 3, "strides": [3] * 3, "ceil_mode": 1}
    (y,) = run("AveragePool", np.ones((1, 1, 11, 11, 11), "float32"), **window, count_include_pad=1)
    np.testing.assert_allclose(y, np.ones((1, 1, 2, 2, 2)), rtol=1e-6)


def test_indices_are_flat_over_the_whole_tensor():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    search = jax.jit(lambda x: [run("MaxPool", x, **window, storage_order=n) for n in (0, 1)])
    (values, indices), (_, by_columns) = jax.device_get(search(X))
    np.testing.assert_array_equal(X.ravel()[indices], values)
    np.testing.assert_array_equal(X.swapaxes(2, 3).ravel()[by_columns], values)

    def round_trip(x):
        return run("MaxUnpool", *run("MaxPool", x, **window), np.array(X.shape), **window)[0]

    winners = np.isin(X, values)
    np.testing.assert_array_equal(jax.jit(round_trip)(X), X * winners)
    np.testing.assert_array_equal(grad_of_sum(round_trip, X), winners)


def test_global_lp():
    (y,) = run("GlobalLpPool", X, p=3)
    np.testing.assert_allclose(y, (abs(X) ** 3).sum((2, 3), keepdims=True) ** (1 / 3), rtol=1e-5)


def test_max_roi_pool():
    rois = np.float32([(1, 0, 0, 8, 2), (np.nan, 0, 0, 8, 2), (2, 0, 0, 8, 2)])
    pool = jax.jit(
        lambda *inputs: run("MaxRoiPool", *inputs, pooled_shape=[2, 1], spatial_scale=0.5)
    )
    (y,) = jax.device_get(pool(X, rois))
    np.testing.assert_array_equal(y[0], X[1, :, :2].max(-1, keepdims=True))
    assert y.shape == (3, 3, 2, 1) and not y[1:].any()


def test_roi_align_has_the_defaults_of_opset_16_and_no_max():
    inputs = X, np.float32([(1, 1, 4, 3)]), np.int64([1])
    (y,) = jax.device_get(run("RoiAlign", *inputs))
    np.testing.assert_allclose(y[0], X[1, :, 1:3, 1:4].mean((1, 2), keepdims=True), 1e-5)
    with pytest.raises(ValueError, match="text and its runtime disagree"):
        run("RoiAlign", *inputs, mode=b"max")


def by_onnx(op_type, *inputs, **attributes):
    named = {f"input{index}": value for index, value in enumerate(inputs)}
    return ReferenceEvaluator(make_node(op_type, named, ["y"], **attributes)).run(None, named)[0]


@pytest.mark.parametrize(
    ("op_type", "node"),
    [
        ("MaxPool", {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ("MaxPool", {"dilations": [2, 1], "strides": [1, 3], "ceil_mode": 1}),
        ("AveragePool", {"auto_pad": "SAME_LOWER"}),
        ("AveragePool", {"pads": [1, 0, 0, 1], "count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
    ids=str,
)
def test_attributes_of_a_window(op_type, node):
    want = by_onnx(op_type, X, kernel_shape=[2, 3], **node)
    got = run(op_type, X, kernel_shape=[2, 3], **node)[0]
    np.testing.assert_allclose(got, want, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    ("auto_pad", "count"), [("NOTSET", 3), ("VALID", 2), ("SAME_UPPER", 3), ("SAME_LOWER", 3)]
)
def test_ceil_mode_adds_a_window_only_without_auto_pad(op_type, auto_pad, count):
    node = {"kernel_shape": [2], "strides": [2], "auto_pad": auto_pad, "ceil_mode": 1}
    assert jax.eval_shape(lambda x: run(op_type, x, **node), like(1, 1, 5))[0].shape == (
        1,
        1,
        count,
    )


@pytest.mark.parametrize("mode", ["half_pixel", "output_half_pixel"])
def test_attributes_of_roi_align(mode):
    node = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.5}
    node["coordinate_transformation_mode"] = mode
    inputs = X, np.float32([(1, 2, 8, 5)]), np.int64([1])
    (y,) = run("RoiAlign", *inputs, **node)
    np.testing.assert_allclose(y, by_onnx("RoiAlign", *inputs, **node), 1e-5, 1e-6, strict=True)


def test_global_max():
    np.testing.assert_array_equal(run("GlobalMaxPool", X)[0], X.max((2, 3), keepdims=True))


def test_unpooled_size_follows_from_the_window():
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 0]}
    (y,) = run("MaxUnpool", np.float32([[[5, 7]]]), np.int64([[[1, 3]]]), **window)
    assert y.tolist() == [[[0, 5, 0, 7]]]


@pytest.mark.parametrize(
    "spelling",
    [
        {"auto_pad": ""},
        {"auto_pad": b""},
        {"auto_pad": np.bytes_("NOTSET")},
        {"auto_pad": None, "ceil_mode": None, "strides": None},
        {"strides": [], "dilations": ()},
        {"kernel_shape": np.array([2, 3]), "pads": np.int32([1, 0, 0, 1])},
        {"kernel_shape": make_attribute("kernel_shape", [2, 3]).ints},
        {"ceil_mode": np.False_, "count_include_pad": np.array(0)},
    ],
    ids=lambda spelling: " ".join(spelling),
)
def test_other_spellings_of_a_node(spelling):
    node = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}
    (y,) = run("AveragePool", X, **node | spelling)
    np.testing.assert_allclose(y, by_onnx("AveragePool", X, **node), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("op_type", "shape"),
    [
        ("MaxPool", (2, 3, 5)),
        ("AveragePool", (2, 3, 4, 5)),
        ("LpPool", (2, 3, 5)),
        ("GlobalAveragePool", (2, 3, 4, 5)),
    ],
    ids=str,
)
def test_first_two_axes_are_batch_and_channels_under_vmap_too(op_type, shape):
    node = {} if "Global" in op_type else {"kernel_shape": [2] * (len(shape) - 2)}
    inputs = normal(2, *shape)
    want = np.stack([by_onnx(op_type, x, **node) for x in inputs])

    def pool(x):
        return run(op_type, x, **node)[0]

    first, got = jax.jit(lambda inputs: (pool(inputs[0]), jax.vmap(pool)(inputs)))(inputs)
    np.testing.assert_allclose(first, want[0], 1e-5, 1e-6)
    np.testing.assert_allclose(got, want, 1e-5, 1e-6, strict=True)


def test_indices_and_boxes_under_vmap():
    @jax.jit
    def outputs(x):
        window, rois = {"kernel_shape": [2, 2], "strides": [2, 2]}, np.float32([(1, 1, 1, 4, 3)])
        values, indices = run("MaxPool", x, **window)
        return (
            indices,
            *run("MaxUnpool", values, indices, np.array(X.shape), **window),
            *run("RoiAlign", x, rois[:, 1:], np.int64([1]), output_width=2, sampling_ratio=1),
            *run("MaxRoiPool", x, rois, pooled_shape=np.array([2, 1])),
        )

    for got, *want in zip(
        jax.vmap(outputs)(np.stack([X, -X])), outputs(X), outputs(-X), strict=True
    ):
        np.testing.assert_allclose(got, np.stack(want), 1e-5, 1e-6, strict=True)


def test_boxes_need_a_batch_of_images():
    with pytest.raises(ValueError, match=r"must be \(N, C, H, W\)"):
        run("RoiAlign", X[0], np.float32([(1, 1, 4, 3)]), np.int64([0]))


def test_symbolic_batch():
    any_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3, 4, 5"), "float32")

    @jax.jit
    def round_trip(x):
        return run("MaxUnpool", *run("MaxPool", x, kernel_shape=[2, 2]), kernel_shape=[2, 2])

    np.testing.assert_array_equal(jax.export.export(round_trip)(any_batch).call(X), round_trip(X))


@pytest.mark.parametrize(
    ("op_type", "attributes", "error", "word"),
    [
        ("Conv", {}, ValueError, "op_type"),
        ("MaxPool", {}, TypeError, "kernel_shape"),
        ("MaxPool", {"kernel_shape": [2]}, ValueError, "kernel_shape"),
        ("MaxPool", {"kernel_shape": [2, 2], "stride": [2, 2]}, TypeError, "'stride'"),
        ("MaxPool", {"kernel_shape": [2, 2], "pads": [1, 1]}, ValueError, "pads"),
        ("MaxPool", {"kernel_shape": [2, 2], "ceil_mode": 2}, ValueError, "ceil_mode"),
        ("MaxPool", {"kernel_shape": [2, 2], "ceil_mode": 1.0}, TypeError, "ceil_mode"),
        (
            "LpPool",
            {"kernel_shape": [2, 2], "pads": [1] * 4, "auto_pad": b"VALID"},
            ValueError,
            "pads",
        ),
        ("MaxUnpool", {"kernel_shape": [2, 2]}, TypeError, "inputs"),
    ],
)
def test_bad_node(op_type, attributes, error, word):
    with pytest.raises(error, match=word):
        run(op_type, X, **attributes)


def unpooled(shape):
    return run("MaxUnpool", X, np.zeros(X.shape, int), shape, kernel_shape=[2, 2])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: run("GlobalMaxPool", X[0, 0]), ValueError, r"\(N, C, D1"),
        (lambda: unpooled([2, 3, 8]), ValueError, "output_shape must have 4 sizes"),
        (lambda: unpooled([2, 4, 8, 8]), ValueError, r"starting with \(2, 3\)"),
        (lambda: jax.jit(unpooled)(np.array(X.shape)), TypeError, "known at trace time"),
        (lambda: run("MaxRoiPool", X, np.ones((1, 5)), pooled_shape=[2]), TypeError, "a height"),
        (lambda: run("MaxRoiPool", X, np.ones((1, 4)), pooled_shape=[2, 2]), ValueError, "rois"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("pads", [[0, 1], [1, 0], [2, 1]])
def test_unpooling_takes_off_each_sides_own_pad(pads):
    values, indices = np.float32([[[5, 6, 7]]]), np.int64([[[0, 2, 3]]])
    options = {"kernel_shape": [3], "strides": [2], "pads": pads}
    (result,) = run("MaxUnpool", values, indices, **options)
    assert result.ravel().tolist() == [5, 0, 6, 7, 0, 0, 0][: 7 - sum(pads)]
