"""The public names, as they follow `poolnn.` in a user's code."""

import inspect
import operator
import re

import numpy as np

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


# A value for each argument that has no default, for an input of shape (1, 4, 4, 2).
GIVEN = {"kernel_size": 2, "output_size": 2, "samples": 0.5, "num_segments": 2, "k": 2}
GIVEN |= {"segment_ids": np.zeros((1, 1, 4), int), "indices": np.zeros((1, 4, 4, 2), int)}
GIVEN |= {"boxes": np.ones((1, 1, 4)), "spatial_scales": [1]}


def called(function, **arrays):
    """Call a function, a class or a layer with those of these arguments that it takes."""
    names = inspect.signature(function).parameters
    return function(**{name: value for name, value in (GIVEN | arrays).items() if name in names})


def taken_by(function, keywords):
    names = inspect.signature(function).parameters
    return {name: value for name, value in keywords.items() if name in names}
