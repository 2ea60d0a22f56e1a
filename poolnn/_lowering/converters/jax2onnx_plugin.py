"""What jax2onnx gets wrong about symbolic sizes, as a plugin for it.

Its own pooling nodes claim that a symbolic axis keeps its size, it cannot pad by a symbolic amount,
and it rounds a negative quotient of sizes the wrong way. Nothing here imports jax2onnx before it
is converting.
"""

import ast
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.sizes import is_fixed, may_be_empty
from poolnn._lowering.jax_compat import opaque

_NAME = "poolnn_onnx"
# The ONNX operator for each operation that JAX writes in a symbolic size. Mod rounds down.
_OPERATORS: dict[object, str] = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    ast.Pow: "Pow",
    "max": "Max",
    "min": "Min",
    "mod": "Mod",
}


def is_converting() -> bool:
    """Whether jax2onnx is tracing, which it does with its own functions in place of Flax's."""
    return getattr(nn.max_pool, "__module__", "").startswith("jax2onnx.")


def correct_sizes() -> None:
    """Have jax2onnx compute symbolic sizes as JAX does, for the rest of the process.

    It has no hook for this, and a pooled size may be read anywhere, even in the body of a loop.
    """
    from jax2onnx.converter import ir_context  # type: ignore[import-not-found]

    if not hasattr(ir_context, "LowerDimExpr"):
        raise ValueError(
            "poolnn cannot correct how this version of jax2onnx computes symbolic sizes. "
            "Give every axis a fixed size, or use jax2onnx 0.17."
        )
    ir_context.LowerDimExpr = _Graph


def pad(x: Array, fill: ArrayLike, amounts: Sequence[tuple[int, int]]) -> Array:
    """Pad each axis before and after, or crop where an amount is negative."""
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True))

    def emit(graph: _Graph, x: Any, fill: Any) -> Any:
        return graph.node("Pad", x, graph([*itertools.chain(*zip(*amounts, strict=True))]), fill)

    return _bind(emit, shape, x, jnp.asarray(fill, x.dtype))


def pool(operator: str, x: Array, counts: Sequence[int], **attributes: Any) -> Array:
    """One pooling node with `counts` windows on each axis, between a batch and the channels."""
    x = lax.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))
    shape = (*x.shape[:2], *counts)

    def emit(graph: _Graph, x: Any) -> Any:
        y = graph.node(operator, x, **attributes)
        if attributes["auto_pad"] != "VALID" or not any(map(may_be_empty, counts)):
            return y
        # ONNX Runtime finds one window in an input that is a little too short for any. The sizes
        # come from `x`, since the body of an ONNX function cannot see those of the model's input.
        kernel, stride = (graph([1, 1, *attributes[name]]) for name in ("kernel_shape", "strides"))
        room = graph.node("Add", graph.node("Sub", stride, kernel), graph.integers("Shape", x))
        return graph.node("Slice", y, graph([0] * len(shape)), graph.node("Div", room, stride))

    return lax.transpose(_bind(emit, shape, x), (0, *range(2, x.ndim), 1))


def _bind(emit: Callable[..., Any], shape: tuple[int, ...], *arrays: Array) -> Array:
    correct_sizes()
    return _equation()(*arrays, emit=emit, shape=shape)


@functools.cache
def _equation() -> Callable[..., Array]:
    """An equation that `emit` turns into nodes. Its result has `shape`."""
    from jax2onnx.plugins import plugin_system  # type: ignore[import-not-found]

    @plugin_system.register_primitive(jaxpr_primitive=_NAME)
    class Plugin(plugin_system.PrimitiveLeafPlugin):
        def lower(self, context: Any, equation: Any) -> None:
            (result,), inputs = equation.outvars, map(context.get_value_for_var, equation.invars)
            value = equation.params["emit"](context.dim_expr_lowerer, *inputs)
            context.bind_value_for_var(result, _with_shape(value, result.aval.shape))

    return opaque(_NAME)


def _with_shape(value: Any, shape: Sequence[int]) -> Any:
    import onnx_ir  # type: ignore[import-not-found]

    value.shape = onnx_ir.Shape([size if is_fixed(size) else str(size) for size in shape])
    return value


class _Graph:
    """Adds nodes to an ONNX graph. jax2onnx calls it for a vector of sizes, in place of its own."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._sizes: dict[str, Any] = {}

    def __call__(self, sizes: Sequence[int]) -> Any:
        texts = (str(size).replace("^", "**") for size in sizes)
        values = [self._size(ast.parse(text, mode="eval").body) for text in texts]
        return _with_shape(self.node("Concat", *values, axis=0), [len(values)])

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        """A node whose result has the dtype of its first input."""
        value = self._added(operator, *inputs, **attributes)
        value.type = inputs[0].type
        return value

    def integers(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        """A node whose result holds sizes."""
        import onnx_ir

        value = self._added(operator, *inputs, **attributes)
        value.dtype = onnx_ir.DataType.INT64
        return value

    def _added(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        name = self._context.fresh_name(f"poolnn_{operator}")
        return getattr(self._context.builder, operator)(*inputs, _outputs=[name], **attributes)

    def _size(self, expression: ast.expr) -> Any:
        key = ast.dump(expression)
        if key not in self._sizes:
            self._sizes[key] = _with_shape(self._computed(expression), [1])
        return self._sizes[key]

    def _computed(self, expression: ast.expr) -> Any:
        match expression:
            case ast.Constant(number):
                return self.integers("Constant", value_ints=[number])
            case ast.Name(name) if origin := self._context.get_symbolic_dim_origin(name):
                return self.integers("Shape", origin.value, start=origin.axis, end=origin.axis + 1)
            case ast.UnaryOp(ast.USub(), operand):
                return self.node("Neg", self._size(operand))
            case ast.BinOp(left, operator, right):
                return self.node(_OPERATORS[type(operator)], self._size(left), self._size(right))
            case ast.Call(ast.Name("floordiv"), operands):
                # Div rounds towards 0, so JAX's `-(-n // 2)` would be one too few for an odd `n`.
                dividend, divisor = map(self._size, operands)
                multiple = self.node("Sub", dividend, self.node("Mod", dividend, divisor))
                return self.node("Div", multiple, divisor)
            case ast.Call(ast.Name(name), operands):
                return self.node(_OPERATORS[name], *map(self._size, operands))
        raise ValueError(
            f"poolnn cannot compute the size {ast.unparse(expression)} in this part of the ONNX "
            "graph. If that is the body of an onnx_function, convert it without the decorator."
        )
