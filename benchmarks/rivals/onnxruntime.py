"""ONNX Runtime, which has only the forward pass, and only float32."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from benchmarks.case import Case
from benchmarks.rivals import Entry
from benchmarks.timing import Runner

_OPS = {
    "max": "MaxPool",
    "avg": "AveragePool",
    "global max": "GlobalMaxPool",
    "global avg": "GlobalAveragePool",
}
# Between convolutions it keeps 2-D images in blocks of 8 or 16 channels, with ops of their own.
_BLOCKED = "com.microsoft.nchwc"


def entries(case: Case) -> Iterator[Entry]:
    if case.op not in _OPS or case.dtype != "float32":
        return
    x = np.ascontiguousarray(np.moveaxis(case.draw(case.shape), case.channel_axis, 1))
    op, window = _OPS[case.op], _window(case, x.ndim - 2)
    run = _bound(op, "", x, **window)
    yield Entry(case, [np.moveaxis(run(), 1, case.channel_axis)], [Runner(run)])

    if x.ndim == 4 and x.shape[1] % 16 == 0 and case.channel_axis == -1:
        run = _bound(op, _BLOCKED, _bound("ReorderInput", _BLOCKED, x)(), **window)
        y = _bound("ReorderOutput", _BLOCKED, run(), channels=x.shape[1])()
        yield Entry(case, [np.moveaxis(y, 1, -1)], [Runner(run)])


def _window(case: Case, rank: int) -> dict[str, Any]:
    if case.op.startswith("global"):
        return {}
    kernel, stride, padding = ([case.options[key]] * rank for key in "ksp")
    counting = {"count_include_pad": 1} if case.op == "avg" else {}
    return {"kernel_shape": kernel, "strides": stride, "pads": 2 * padding, **counting}


def _bound(op: str, domain: str, x: np.ndarray, **attributes: Any) -> Callable[[], np.ndarray]:
    """A call that runs one node on `x`, and neither copies nor allocates."""
    node = helper.make_node(op, ["x"], ["y"], domain=domain, **attributes)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    # From opset 19 on, an average has a slower kernel.
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_BLOCKED, 1)]
    graph = helper.make_graph([node], op, ends[0], ends[1])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    # Or its idle threads would spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    y: np.ndarray = session.run(None, {"x": x})[0]
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(y))

    def run() -> np.ndarray:
        session.run_with_iobinding(binding)
        return y

    return run
