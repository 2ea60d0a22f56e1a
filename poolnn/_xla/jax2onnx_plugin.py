"""What jax2onnx gets wrong about symbolic sizes and opsets, as a plugin for it.

Its own pooling nodes claim that a symbolic axis keeps its size, it cannot pad by a symbolic amount,
and it rounds a negative quotient of sizes the wrong way. Nothing here imports jax2onnx before it
is converting. The plugin changes only the objects of the conversion that holds its equations.
"""

import ast
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.sizes import is_fixed, may_be_empty
from poolnn._xla.jax_compat import opaque

_NAME = "poolnn_onnx"
# Only a plugin is given a conversion's context. An equation that returns this makes no node.
_UNUSED = np.zeros((), np.int32)
# The ONNX operators for operations that JAX writes in a symbolic size. Mod rounds down.
_OPERATORS: dict[object, str] = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", "mod": "Mod"}
# The dtypes of the results that do not have that of their node's first input.
_TYPE = {"Constant": "INT64", "Shape": "INT64", "Where": "INT64", "Greater": "BOOL", "Less": "BOOL"}


def is_converting() -> bool:
    """Whether jax2onnx is tracing, which it does with its own functions in place of Flax's."""
    return getattr(nn.max_pool, "__module__", "").startswith("jax2onnx.")


def correct_sizes() -> None:
    """Have jax2onnx compute symbolic sizes as JAX does, in the model that it is tracing."""
    _bind(lambda graph, unused: unused, (), _UNUSED)


def correct_means() -> None:
    """Have the `jnp.mean` that was just traced suit the opset."""
    _equation()(_UNUSED, lower=_move_axes_to_attributes, shape=())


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
        room = graph.node("Add", graph.node("Sub", stride, kernel), graph.node("Shape", x))
        return graph.node("Slice", y, graph([0] * len(shape)), graph.node("Div", room, stride))

    return lax.transpose(_bind(emit, shape, x), (0, *range(2, x.ndim), 1))


def _bind(emit: Callable[..., Any], shape: tuple[int, ...], *arrays: ArrayLike) -> Array:
    def lower(context: Any, *inputs: Any) -> Any:
        _take_over_sizes(context)
        return emit(context.dim_expr_lowerer, *inputs)

    return _equation()(*arrays, lower=lower, shape=shape)


@functools.cache
def _equation() -> Callable[..., Array]:
    """An equation that `lower` turns into nodes. Its result has `shape`."""
    from jax2onnx.plugins import plugin_system  # type: ignore[import-not-found]

    @plugin_system.register_primitive(jaxpr_primitive=_NAME)
    class Plugin(plugin_system.PrimitiveLeafPlugin):
        def lower(self, context: Any, equation: Any) -> None:
            (result,), inputs = equation.outvars, map(context.get_value_for_var, equation.invars)
            value = equation.params["lower"](context, *inputs)
            context.bind_value_for_var(result, _with_shape(value, result.aval.shape))

    return opaque(_NAME)


def _take_over_sizes(context: Any) -> None:
    """Compute the sizes of this graph and of the main one from here on, and mend all others.

    Earlier sizes are nodes already, and each body of a loop or function has a context of its own,
    out of reach. So those are mended when the model is complete, before it is optimized.
    """
    if not all(hasattr(context, name) for name in ("dim_expr_lowerer", "_lowering_record_owner")):
        raise ValueError(
            "poolnn cannot correct how this version of jax2onnx computes symbolic sizes. "
            "Give every axis a fixed size, or use jax2onnx 0.20."
        )
    main = context._lowering_record_owner
    if not isinstance(main.dim_expr_lowerer, _Graph):
        build = main.builder.to_ir_model

        def mend_and_build(**options: Any) -> Any:
            for graph in (main.builder.graph, *main.ir_functions):
                _round_quotients_down(graph)
            return build(**options)

        main.builder.to_ir_model = mend_and_build
    for each in (main, context):
        if not isinstance(each.dim_expr_lowerer, _Graph):
            _refuse_confused_sizes(each.dim_expr_lowerer.compute_cache)
            each.dim_expr_lowerer = _Graph(each)


def _refuse_confused_sizes(cache: Iterable[object]) -> None:
    """jax2onnx caches both `N^2` and `2*N` as `(N, 2)`, and no node shows which one was meant."""
    keys = "\n".join(map(str, cache))
    for size, number in re.findall(r"^\((.+), (\d+)\)$", keys, re.MULTILINE):
        power, multiple = f"{size}^{number}", f"{number}*{size}"
        as_factor = rf"\b{re.escape(power)}\b"
        as_term = rf"(^|\+ ){re.escape(multiple)}($| )"
        if all(re.search(pattern, keys, re.MULTILINE) for pattern in (as_factor, as_term)):
            raise ValueError(
                f"jax2onnx has confused the sizes {power} and {multiple} before the first pooling. "
                "Give each axis of the input a name of its own, or a fixed size."
            )


def _round_quotients_down(graph: Any) -> None:
    """Take the remainder off the dividend wherever jax2onnx has divided sizes."""
    import onnx_ir  # type: ignore[import-not-found]

    def before(node: Any, operator: str, *inputs: Any) -> Any:
        (quotient,) = node.outputs
        name = f"{quotient.name}_{operator}"
        value = onnx_ir.Value(name=name, type=quotient.type, shape=quotient.shape)
        node.prepend(onnx_ir.node(operator, inputs, outputs=[value], name=name))
        return value

    for node in list(graph.all_nodes()):
        if node.op_type == "Div" and "dimexpr_div" in node.outputs[0].name:
            remainder = before(node, "Mod", *node.inputs)
            node.replace_input_with(0, before(node, "Sub", node.inputs[0], remainder))


def _move_axes_to_attributes(context: Any, unused: Any) -> Any:
    """jax2onnx gives ReduceMean its axes as an input, which it takes only from opset 18 on."""
    import onnx_ir

    for node in context.builder.graph if context.builder.opset < 18 else ():
        if node.op_type == "ReduceMean" and len(node.inputs) == 2:
            axes = onnx_ir.convenience.get_const_tensor(node.inputs[1]).numpy().tolist()
            node.attributes["axes"] = onnx_ir.AttrInt64s("axes", axes)
            node.resize_inputs(1)
    return unused


def _with_shape(value: Any, shape: Sequence[int]) -> Any:
    import onnx_ir

    value.shape = onnx_ir.Shape([size if is_fixed(size) else str(size) for size in shape])
    return value


class _Graph:
    """Adds nodes to an ONNX graph. jax2onnx calls it for a vector of sizes, in place of its own.

    Each node has a form that every opset from 11 on accepts.
    """

    def __init__(self, context: Any) -> None:
        self._context = context
        self._sizes: dict[str, Any] = {}

    def __call__(self, sizes: Sequence[int]) -> Any:
        texts = (str(size).replace("^", "**") for size in sizes)
        values = [self._size(ast.parse(text, mode="eval").body) for text in texts]
        return _with_shape(self.node("Concat", *values, axis=0), [len(values)])

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        import onnx_ir

        if (opset := self._context.builder.opset) < 11:
            raise ValueError(f"poolnn needs opset 11 or later for symbolic sizes, got {opset}.")
        name = self._context.fresh_name(f"poolnn_{operator}")
        value = getattr(self._context.builder, operator)(*inputs, _outputs=[name], **attributes)
        dtype = _TYPE.get(operator)
        value.type = onnx_ir.TensorType(onnx_ir.DataType[dtype]) if dtype else inputs[0].type
        return value

    def _size(self, expression: ast.expr) -> Any:
        key = ast.dump(expression)
        if key not in self._sizes:
            self._sizes[key] = _with_shape(self._computed(expression), [1])
        return self._sizes[key]

    def _computed(self, expression: ast.expr) -> Any:
        import onnx_ir

        match expression:
            case ast.Constant(number):
                return self.node("Constant", value=onnx_ir.tensor(np.array([number], np.int64)))
            case ast.Name(name) if origin := self._context.get_symbolic_dim_origin(name):
                # Shape takes no `start` before opset 15.
                shape = self.node("Shape", origin.value)
                return self.node("Gather", shape, self._size(ast.Constant(origin.axis)))
            case ast.UnaryOp(ast.USub(), operand):
                return self.node("Neg", self._size(operand))
            # Pow, Max and Min take no integers before opset 12.
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))):
                multiply = functools.partial(self.node, "Mul")
                return functools.reduce(multiply, [self._size(base)] * power)
            case ast.Call(ast.Name("max" | "min" as name), operands):
                first, second = map(self._size, operands)
                wins = self.node("Greater" if name == "max" else "Less", first, second)
                return self.node("Where", wins, first, second)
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
