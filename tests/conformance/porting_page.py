"""The tables of `docs/porting.md`, and the file that holds what their left columns computed."""

import json
import re
from pathlib import Path

import numpy as np

TEXT = (Path(__file__).parents[2] / "docs/porting.md").read_text()
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^##|\Z)", TEXT, re.MULTILINE | re.DOTALL))
RECORDING = Path(__file__).with_name("porting.json")
# Each library draws these windows from its own generator. `models.jsonl` gives both the samples.
RANDOM = "FractionalMaxPool2d(k, size)(x)"


def rows(heading):
    """The pairs of their code and ours. A row may show several calls side by side."""
    found = []
    for line in re.findall(r"^\| (.*) \|$", SECTIONS[heading], re.MULTILINE)[1:]:
        theirs, ours = (re.findall("`([^`]+)`", cell.split(";")[0]) for cell in line.split(" | "))
        assert theirs, line
        found += zip(theirs, ours, strict=True)
    return [row for row in found if row[0] != RANDOM]


def names_in(code):
    return compile(code, "row", "eval").co_names


def pack(value):
    """For `json`. The shortest digits that give the same float32 back keep the file small."""
    array = np.asarray(value)
    dtype = "float32" if array.dtype.kind == "f" else "int32"
    number = float if dtype == "float32" else int
    data = [number(str(element)) for element in array.astype(dtype).ravel()]
    return {"shape": array.shape, "dtype": dtype, "data": data}


def _unpack(entry):
    if "dtype" not in entry:
        return entry
    return np.array(entry["data"], entry["dtype"]).reshape(entry["shape"])


def recorded():
    """For each library an entry with its `versions` and `inputs`, and then one for each call."""
    return json.loads(RECORDING.read_text(), object_hook=_unpack)
