"""What Pyright, and so VS Code, shows. `make editor-check` installs it and runs this file."""

import json
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT
from tests.support.public import FUNCTIONS, LAYERS, declared, parameters, resolved

CALLABLES = [
    *FUNCTIONS,
    *(f"{name}.{method}" for name in LAYERS for method in ("__init__", "__call__")),
]


def diagnostics(folder, lines):
    (folder / "user.py").write_text("\n".join(["import poolnn", *lines]))
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    command = ["pyright", "--outputjson", "--pythonpath", sys.executable]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return json.loads(report.stdout)["generalDiagnostics"]


@pytest.fixture(scope="module")
def types(tmp_path_factory):
    lines = (f"reveal_type(poolnn.{name})" for name in CALLABLES)
    messages = (each["message"] for each in diagnostics(tmp_path_factory.mktemp("user"), lines))
    return {
        n: text.partition('" is "')[2][:-1] for n, text in zip(CALLABLES, messages, strict=True)
    }


@pytest.mark.parametrize("name", CALLABLES)
def test_the_real_parameters(name, types):
    assert [*declared(types[name]).items()] == [*parameters(resolved(name)).items()]


@pytest.mark.parametrize("name", ["max_pool", "AvgPool2d.__init__", "nnx.LpPool1d.__init__"])
def test_the_valid_strings(name, types):
    assert all(repr(text) in types[name] for text in ("causal", "cover_all", "wrap", "NCHW"))


def test_only_mistakes_are_flagged(tmp_path):
    right = [
        "import flax.linen, flax.nnx",
        "linen: flax.linen.Module = poolnn.MaxPool2d(3, 2, 'SAME', name='pool').clone(stride=1)",
        "nnx: flax.nnx.Module = poolnn.nnx.FractionalMaxPool2d(2, 5, rngs=flax.nnx.Rngs(0))",
        "values, indices = poolnn.nnx.MaxPoolWithArgmax1d(2)(1.0)",
    ]
    wrong = [
        "poolnn.MaxPool2d(2, pad_mode='sane')",
        "poolnn.nnx.AvgPool(2, border='mirror')",
        "poolnn.max_pool(1.0, 2, strides=2)",
        "poolnn.GlobalAvgPool2d(True)",
    ]
    flagged = {each["range"]["start"]["line"] for each in diagnostics(tmp_path, right + wrong)}
    assert flagged == {1 + len(right) + index for index in range(len(wrong))}
