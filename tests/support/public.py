"""The public names, as they follow `poolnn.` in a user's code."""

import inspect
import operator
import re

import poolnn

LINEN = [name for name in poolnn.__all__ if re.match("[A-Z].*(Pool|Unpool|Align)", name)]
LAYERS = [*LINEN, *(f"nnx.{name}" for name in LINEN)]
POOLINGS = [n for n in poolnn.__all__ if inspect.isfunction(getattr(poolnn, n)) and n != "portable"]
FUNCTIONS = [
    *POOLINGS,
    "portable",
    *(f"compat.flax.{name}" for name in poolnn.compat.flax.__all__),
    "compat.onnx.run",
    *(f"plot.{name}" for name in poolnn.plot.__all__),
]


def resolved(name):
    return operator.attrgetter(name)(poolnn)


def function_of(layer):
    """The name of the function that the layer of this name computes."""
    family = layer.removeprefix("nnx.").replace("MultiScale", "Multiscale")
    return "_".join(re.findall("GeM|RoI|LogSumExp|K|[A-Z][a-z]+", family)).lower()


def declared(text):
    """The parameters in the text of a signature, as `{name: (kind, default)}`."""
    names = {}
    exec(f"from __future__ import annotations\ndef function{text}: pass", names)
    return parameters(names["function"])


def parameters(function):
    found = {n: (p.kind, p.default) for n, p in inspect.signature(function).parameters.items()}
    found.pop("self", None)
    if "parent" in found:  # Its default is private to Flax.
        found["parent"] = found["parent"][0], ...
    return found


def taken_by(function, keywords):
    names = inspect.signature(function).parameters
    return {name: value for name, value in keywords.items() if name in names}
