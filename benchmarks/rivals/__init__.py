"""The libraries outside JAX. Each one's module has `entries`, the ways in which it runs a case."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any, NamedTuple

import poolnn
from benchmarks.case import Case
from benchmarks.timing import Runner

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

PACKAGES = {
    "PyTorch": "torch",
    "oneDNN": "tensorflow",
    "ONNX Runtime": "onnxruntime",
    "SciPy": "scipy",
}
CPU_ONLY = ("oneDNN", "ONNX Runtime")


class Entry(NamedTuple):
    """One way to run a case. Changing the layout is not timed."""

    case: Case  # as it is run, which may be with other padding
    results: Sequence[Any]  # the output and any gradients, in the case's layout
    runners: Sequence[Runner]  # forward, and then with backward if it has one


def available(packages: Sequence[str], is_gpu: bool, say: Any = print) -> list[str]:
    """The rivals from these packages that can run here. Each of the others gets a line."""
    names = []
    for name in (name for name, package in PACKAGES.items() if package in packages):
        if is_gpu and name in CPU_ONLY:
            say(f"{name} is skipped: it is a rival on the CPU only.")
        elif not find_spec(PACKAGES[name]):
            say(f"{name} is skipped: {PACKAGES[name]} is not installed.")
        else:
            names.append(name)
    return names


def versions(names: Iterable[str]) -> str:
    """No rival is imported for this, so that a broken one cannot stop `device_run`."""
    known = metadata.packages_distributions()
    packages = ["jax", "flax", *(known[PACKAGES[name]][0] for name in names)]
    listed = (f"{package} {metadata.version(package)}" for package in packages)
    return ", ".join([f"poolnn {poolnn.__version__}", *listed])


def entries(name: str, case: Case) -> list[Entry]:
    try:
        return list(import_module(f"{__name__}.{PACKAGES[name]}").entries(case))
    except ModuleNotFoundError as error:
        print(f"{name} is skipped: {error.name} is not installed.")
        return []
