"""Read the computations and instructions of a program's HLO text."""

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

_INSTRUCTION = re.compile(r"\s*(ROOT )?%(\S+) = (.+?) ([a-z][a-z0-9-]*)\((.*?)\)(?:, (.*))?")
_NOTES = re.compile(r"/\*.*?\*/|, (?:metadata|backend_config)=.*")
_ARRAY = re.compile(r"(\w+)\[([\d,]*)\](?:\{([\d,]*))?")
_DTYPES = {"pred": "bool", "bf16": "bfloat16"}
_KINDS = {"f": "float", "s": "int", "u": "uint"}


@dataclass(frozen=True)
class Op:
    """One instruction. The dtype, shape and layout of a tuple are those of its first array."""

    name: str
    opcode: str
    inside: str  # of its parentheses
    operands: list[str]
    attributes: dict[str, str]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    major_to_minor: list[int]
    is_root: bool = False

    def ints(self, attribute: str) -> list[int]:
        return integers(self.attributes.get(attribute, ""))


def integers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


def _array(result: str, index: int = 0) -> tuple[np.dtype[Any], tuple[int, ...], list[int]]:
    kind, dims, layout = [*_ARRAY.findall(result), ("pred", "", "")][index]
    dtype = jnp.dtype(_DTYPES.get(kind) or _KINDS[kind[0]] + kind[1:])
    return dtype, tuple(integers(dims)), integers(layout)[::-1]


def parse(hlo: str) -> dict[str, dict[str, Op]]:
    """Each computation's instructions, in order. The entry is named ENTRY."""
    computations: dict[str, dict[str, Op]] = {}
    results: dict[str, str] = {}
    for line in _NOTES.sub("", hlo).splitlines():
        if line.startswith(("%", "ENTRY ")):
            ops = computations[line.split()[0]] = {}
        elif match := _INSTRUCTION.fullmatch(line):
            root, name, result, opcode, inside, rest = match.groups("")
            # A dump writes an element of a tuple as `%name#index`, with no instruction of its own.
            for whole, index in re.findall(r"%([\w.-]+)#(\d+)", inside):
                part, array = f"{whole}#{index}", _array(results[whole], int(index))
                ops[part] = Op(part, "get-tuple-element", "", [whole], {"index": index}, *array)
            attributes = dict(re.findall(r"(\w+)=(\{.*?\}|[^,]*)", rest))
            operands, results[name] = re.findall(r"%([\w.#-]+)", inside), result
            ops[name] = Op(name, opcode, inside, operands, attributes, *_array(result), bool(root))
    return computations


def constant(op: Op) -> Array:
    text = re.sub(r"\(0x\w+\)", "", op.inside).replace("true", "1").replace("false", "0")
    number = int if op.dtype.kind in "biu" else float
    values = [number(word) for word in re.findall(r"[^\s{}(),]+", text)]
    return np.array(values, op.dtype).reshape(op.shape)
