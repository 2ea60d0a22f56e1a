"""Run a program's instructions one after another."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.compilers.hlo import elementwise, movement, reductions
from benchmarks.compilers.hlo.text import Array, Op, constant, integers, parse


def interpret(hlo: str, arguments: Sequence[Array], rounds_as_gpu: bool) -> list[Array]:
    """The program's results, as a flat list.

    A GPU's float32 division is up to 2 ulp off. `rounds_as_gpu` mimics it as `a * (1 / b)`, which
    errs by as much, but not always for the same operands. It also adds to a float32 product without
    rounding it first, wherever code generation may fuse the two.
    """
    with np.errstate(all="ignore"):
        return list(_Interpreter(parse(hlo), rounds_as_gpu).merge("ENTRY", *arguments))


def _with_exact_product(ops: Any, names: list[str], values: dict[str, Any]) -> list[Array]:
    """The terms of a sum. The first that is a product is in float64, which holds it exactly."""
    terms = [values[name] for name in names]
    for index, op in enumerate(map(ops.get, names)):
        if op.opcode == "multiply":
            a, b = (values[name].astype(float) for name in op.operands)
            return [*terms[:index], a * b, *terms[index + 1 :]]
    return terms


@dataclass(frozen=True)
class _Interpreter:
    computations: dict[str, dict[str, Op]]
    rounds_as_gpu: bool

    def call(self, computation: str, *arguments: Any) -> Any:
        ops = self.computations[computation]
        values: dict[str, Any] = {}
        for name, op in ops.items():
            operands = [values[operand] for operand in op.operands]
            if self.rounds_as_gpu and op.opcode in ("add", "subtract") and op.dtype == np.float32:
                operands = _with_exact_product(ops, op.operands, values)
            is_given = op.opcode == "parameter"
            value = arguments[int(op.inside)] if is_given else self.apply(op, ops, *operands)
            values[name] = value if isinstance(value, tuple) else np.asarray(value)
        return next(values[name] for name, op in ops.items() if op.is_root)

    def merge(self, computation: str, *arguments: Array) -> tuple[Array, ...]:
        """Call a computation of scalars on whole arrays."""
        result = self.call(computation, *arguments)
        return result if isinstance(result, tuple) else (result,)

    def apply(self, op: Op, ops: dict[str, Op], *operands: Any) -> Any:
        x: Any = operands[0] if operands else None
        attributes = op.attributes
        match op.opcode:
            case "divide" if self.rounds_as_gpu and op.dtype == np.float32:
                return x * (np.float32(1) / operands[1])
            case opcode if opcode in elementwise.FUNCTIONS:
                return np.asarray(elementwise.FUNCTIONS[opcode](*operands)).astype(op.dtype)
            case opcode if opcode in reductions.FUNCTIONS:
                merge = functools.partial(self.merge, attributes["to_apply"])
                results = reductions.FUNCTIONS[opcode](op, merge, *operands)
                return tuple(results) if len(results) > 1 else results[0]
            case "fusion" | "call" | "async-start" | "fusion-start":
                return self.call(attributes.get("calls") or attributes["to_apply"], *operands)
            case "while":
                while self.call(attributes["condition"], x):
                    x = self.call(attributes["body"], x)
                return x
            case "conditional":
                keys = "true_computation", "false_computation", "branch_computations"
                listed = re.findall(r"%[\w.-]+", " ".join(attributes.get(key, "") for key in keys))
                index = int(~x if x.dtype == bool else x if 0 <= x < len(listed) else -1)
                return self.call(listed[index], operands[1:][index])
            case "tuple":
                return operands
            case "get-tuple-element":
                return x[int(attributes["index"])]
            case "constant":
                return constant(op)
            case "iota":
                (dim,) = op.ints("iota_dimension")
                steps = np.arange(op.shape[dim]).astype(op.dtype)
                return movement.broadcast(steps, [dim], op.shape)
            case "copy" | "opt-barrier" | "async-done" | "fusion-done":
                return x
            case "convert":
                return elementwise.convert(x, op.dtype)
            case "compare":
                return elementwise.compare(op, *operands)
            case "bitcast":
                return movement.bitcast(op, ops[op.operands[0]], x)
            case "bitcast-convert" if x.itemsize == op.dtype.itemsize:
                return x.view(op.dtype)
            case "broadcast":
                return movement.broadcast(x, op.ints("dimensions"), op.shape) if op.shape else x
            case "reshape":
                return x.reshape(op.shape)
            case "transpose":
                return x.transpose(op.ints("dimensions"))
            case "reverse":
                return np.flip(x, tuple(op.ints("dimensions")))
            case "concatenate":
                return np.concatenate(operands, op.ints("dimensions")[0])
            case "pad":
                padding = list(map(integers, attributes["padding"].split("x")))
                return movement.pad(x, operands[1], padding)
            case "slice":
                return x[tuple(slice(*integers(each)) for each in attributes["slice"].split(","))]
            case "dynamic-slice":
                return x[movement.clamped(x, operands[1:], op.shape)]
            case "dynamic-update-slice":
                updated = x.copy()
                updated[movement.clamped(x, operands[2:], operands[1].shape)] = operands[1]
                return updated
            case "gather":
                return movement.gather(op, *operands)
        known_as = attributes.get("custom_call_target", f"%{op.name}")
        raise NotImplementedError(f"The interpreter does not know {op.opcode} ({known_as}).")
