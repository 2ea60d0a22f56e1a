"""Each layer's full docstring, made from that of its family, so that no rank needs a copy."""

import dataclasses
import inspect
import re
import textwrap

import flax.linen as nn

from poolnn._options.descriptions import section

_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def full_docstring(layer: type[nn.Module], family: str, rank: int | None, output: str) -> str:
    """`family` is the docstring of the layer of any rank, with an example in two dimensions."""
    options = [field.name for field in dataclasses.fields(layer) if field.name != "parent"]
    first, *others = list(inspect.signature(layer.__call__).parameters)[1:]
    lines = [
        f"{first}: `(*batch, *spatial, channels)` with channels last, the default, or",
        "    `(*batch, channels, *spatial)` with channels first.",
        f"result: {output}",
    ]
    shapes = textwrap.indent("\n".join(lines), "    ")
    if rank is not None:
        shapes = shapes.replace("*spatial", _AXES[rank])
        family = f"{layer.__doc__}\n\n{_in_rank(family, rank)}"
    parts = [family, section("Args", options), section("Call args", [first, *others])]
    return "\n\n".join([*parts, f"Shapes:\n{shapes}"])


def _in_rank(text: str, rank: int) -> str:
    """Rename the 2-D layers, and turn each pair of equal sizes into `rank` of them."""
    text = text.replace("2d(", f"{rank}d(")
    return re.sub(r"\b(\d+), \1\b", lambda pair: ", ".join([pair[1]] * rank), text)
