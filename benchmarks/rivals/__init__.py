"""The libraries outside JAX. Each module's `entries` gives the ways in which it can run a case."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

PACKAGES = {"PyTorch": "torch", "oneDNN": "tensorflow", "ONNX Runtime": "onnxruntime"}
CPU_ONLY = ("oneDNN", "ONNX Runtime")


def is_installed(name: str) -> bool:
    return find_spec(PACKAGES[name]) is not None


def load(name: str) -> Any:
    return import_module(f"{__name__}.{PACKAGES[name]}")


def version(name: str) -> str:
    return f"{PACKAGES[name]} {import_module(PACKAGES[name]).__version__}"
