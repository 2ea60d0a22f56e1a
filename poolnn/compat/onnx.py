"""ONNX's pooling operators. This module does not import `onnx`.

>>> poolnn.compat.onnx.run("GlobalMaxPool", jnp.ones((1, 3, 8, 8)))[0].shape
(1, 3, 1, 1)
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import IndexMode
from poolnn._geometry.sizes import ravel, unravel
from poolnn._ops.average import average
from poolnn._ops.boxes.options import BoxRegions
from poolnn._ops.boxes.table import BoxPooling
from poolnn._ops.lp.api import norm
from poolnn._ops.max.api import maximum
from poolnn._ops.max.with_argmax import argmax
from poolnn._ops.unpool.api import Unpooling
from poolnn._options.arrays import as_array, as_real, index_dtype
from poolnn._options.check import Check, is_int, is_sequence
from poolnn._options.layout import Layout
from poolnn._options.regions import GlobalRegions
from poolnn._options.window import WindowRegions
from poolnn.compat._arguments import as_python

__all__ = ["run"]

_Attributes = dict[str, Any]


def _is_stated(value: object) -> bool:
    """Exporters write an empty string or list for a default, and `make_node` takes None for one."""
    return not isinstance(value, str | tuple | list | None) or bool(value)


def _switch(check: Check, attributes: _Attributes, name: str) -> bool:
    value = attributes.get(name, 0)
    if not (is_int(value) or isinstance(value, bool)):
        raise check.bad_type(name, "be 0 or 1", value)
    if value not in (0, 1):
        raise check.bad_value(name, "be 0 or 1", value)
    return bool(value)


def _word(check: Check, attributes: _Attributes, name: str, *choices: str) -> str:
    """The first of the `choices` is the default."""
    return check.choice(name, attributes.get(name, choices[0]), choices)


def _window(layout: Layout, attributes: _Attributes) -> WindowRegions:
    check = layout.check
    if not is_sequence(attributes.get("kernel_shape")):
        raise check.bad_type("kernel_shape", "be a list of ints", attributes.get("kernel_shape"))
    sizes = {
        name: check.size(name, attributes.get(name, 1))
        for name in ("kernel_shape", "strides", "dilations")
    }
    kernel, stride, dilation = sizes.values()
    rank = len(kernel)
    pads = attributes.get("pads", [0] * 2 * rank)
    if not is_sequence(pads) or len(pads) != 2 * rank:
        raise check.bad_value("pads", f"list {rank} starts and then {rank} ends", pads)
    auto_pad = _word(check, attributes, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    is_explicit = auto_pad == "NOTSET"
    if any(pads) and not is_explicit:
        raise check.bad_value("pads", f"be absent with auto_pad={auto_pad!r}", pads)
    return WindowRegions.parse(
        layout.with_sizes(**sizes),
        kernel,
        stride,
        "valid" if is_explicit else auto_pad,
        padding=list(zip(pads[:rank], pads[rank:], strict=True)),
        dilation=dilation,
        # ONNX's sizes for every `auto_pad` come out the same with `ceil_mode` as without.
        ceil_mode=_switch(check, attributes, "ceil_mode") and is_explicit,
    )


def _max_pool(layout: Layout, attributes: _Attributes, x: Array) -> tuple[Array, ...]:
    values, indices = argmax(_window(layout, attributes), "plane")(x)
    spatial, found = x.shape[2:], indices >= 0
    indices = indices.astype(index_dtype(layout.check, "the input", x.shape))
    if _switch(layout.check, attributes, "storage_order"):
        indices = ravel(unravel(indices, spatial)[::-1], spatial[::-1])
    planes = jnp.arange(x.shape[0] * x.shape[1], dtype=indices.dtype) * math.prod(spatial)
    planes = planes.reshape(x.shape[:2] + (1,) * len(spatial))
    return values, jnp.where(found, planes + indices, -1)


def _max_unpool(
    layout: Layout,
    attributes: _Attributes,
    x: Array,
    indices: ArrayLike,
    output_shape: object = None,
) -> Array:
    check = layout.check
    window = _window(layout, attributes)
    if output_shape is None:
        axes = zip(x.shape[2:], window.rules(x.ndim - 2), strict=True)
        sizes = [(n - 1) * axis.stride + axis.kernel - sum(axis.padding) for n, axis in axes]
    elif isinstance(output_shape, jax.core.Tracer):
        raise check.bad_type("output_shape", "be known at trace time", output_shape)
    else:
        sizes = np.asarray(output_shape).tolist()
        if np.shape(sizes) != (x.ndim,) or tuple(sizes[:2]) != x.shape[:2]:
            rule = f"have {x.ndim} sizes, starting with {x.shape[:2]}"
            raise check.bad_value("output_shape", rule, sizes)
        sizes = sizes[2:]
    return Unpooling(layout, IndexMode.TENSOR)(x, indices, sizes)


def _average_pool(layout: Layout, attributes: _Attributes, x: Array) -> Array:
    include_pad = _switch(layout.check, attributes, "count_include_pad")
    return average(_window(layout, attributes), include_pad)(x)


def _lp_pool(layout: Layout, attributes: _Attributes, x: Array) -> Array:
    return norm(_window(layout, attributes), attributes.get("p", 2))(x)


def _global(op: Callable[..., Any], layout: Layout, attributes: _Attributes, x: Array) -> Any:
    return op(GlobalRegions.parse(layout, keepdims=True), **attributes)(x)


def _boxes(layout: Layout, attributes: _Attributes, x: Array, size: object) -> BoxRegions:
    if x.ndim != 4:
        raise layout.check.bad_value("the shape of the input", "be (N, C, H, W)", x.shape)
    scale = attributes.get("spatial_scale", 1.0)
    return BoxRegions.parse(Layout.parse(layout.check.owner, "NCHW"), size, scale)


def _roi_align(
    layout: Layout, attributes: _Attributes, x: Array, rois: ArrayLike, batch_indices: ArrayLike
) -> Array:
    check = layout.check
    if _word(check, attributes, "mode", "avg", "max") == "max":
        hint = (
            "ONNX's text and its runtime disagree on 'max': one takes the largest sample, and the "
            "other the largest of the weighted cells around the samples."
        )
        raise check.bad_value("mode", "be 'avg'", "max", hint)
    shift = _word(check, attributes, _SHIFT, "half_pixel", "output_half_pixel")
    size = [check.size(name, attributes.get(name, 1)) for name in _GRID]
    regions = _boxes(layout, attributes, x, size).with_ratio(attributes.get("sampling_ratio"))
    return BoxPooling(regions, aligned=shift == "half_pixel")(x, rois, batch_indices)


def _max_roi_pool(layout: Layout, attributes: _Attributes, x: Array, rois: ArrayLike) -> Array:
    check, size = layout.check, attributes.get("pooled_shape")
    if not is_sequence(size) or len(size) != 2:
        raise check.bad_type("pooled_shape", "list a height and a width", size)
    rois = as_real(check, "rois", rois)
    if rois.shape[1:] != (5,):
        raise check.bad_value("the shape of rois", "be (num_rois, 5)", rois.shape)
    images = jnp.where(rois[:, 0] >= 0, rois[:, 0], -1).astype(np.int32)  # NaN would become 0.
    regions = _boxes(layout, attributes, x, check.size("pooled_shape", size))
    return BoxPooling(replace(regions, is_max=True))(x, rois[:, 1:], images)


_SHIFT, _GRID = "coordinate_transformation_mode", ("output_height", "output_width")
_WINDOW = ("kernel_shape", "strides", "pads", "auto_pad", "dilations", "ceil_mode")

# Each operator's function, its possible numbers of inputs, and its attributes.
_OPERATORS: dict[str, tuple[Callable[..., object], tuple[int, ...], tuple[str, ...]]] = {
    "MaxPool": (_max_pool, (1,), (*_WINDOW, "storage_order")),
    "AveragePool": (_average_pool, (1,), (*_WINDOW, "count_include_pad")),
    "LpPool": (_lp_pool, (1,), (*_WINDOW, "p")),
    "MaxUnpool": (_max_unpool, (2, 3), ("kernel_shape", "strides", "pads")),
    "GlobalMaxPool": (partial(_global, maximum), (1,), ()),
    "GlobalAveragePool": (partial(_global, average), (1,), ()),
    "GlobalLpPool": (partial(_global, partial(norm, p=2)), (1,), ("p",)),
    "RoiAlign": (_roi_align, (3,), (_SHIFT, "mode", *_GRID, "sampling_ratio", "spatial_scale")),
    "MaxRoiPool": (_max_roi_pool, (2,), ("pooled_shape", "spatial_scale")),
}


def run(op_type: str, *inputs: ArrayLike | None, **attributes: Any) -> tuple[Array, ...]:
    """Run one ONNX pooling node, and return all its outputs. It is differentiable.

    >>> x = jnp.array([[[1.0, 3.0, 4.0, 2.0]]])  # batch, channels, length
    >>> values, indices = poolnn.compat.onnx.run("MaxPool", x, kernel_shape=[2], strides=[2])
    >>> values.tolist(), indices.tolist()
    ([[[3.0, 4.0]]], [[[1, 2]]])

    Args:
        op_type: "MaxPool", "AveragePool", "LpPool", "MaxUnpool", "GlobalMaxPool",
            "GlobalAveragePool", "GlobalLpPool", "RoiAlign" (as of opset 16) or "MaxRoiPool".
        *inputs: The node's inputs. MaxUnpool's `output_shape` must not be traced.
        **attributes: The node's attributes, as `onnx.helper.get_attribute_value` gives them.
            Arrays may stand for lists, and one that is empty or None has its default.
    """
    op_type = Check("compat.onnx.run").choice("op_type", op_type, _OPERATORS)
    function, input_counts, known = _OPERATORS[op_type]
    check = Check(f"ONNX {op_type}")
    if len(inputs) not in input_counts:
        rule = f"be {' or '.join(map(str, input_counts))}"
        raise check.bad_type("the number of inputs", rule, len(inputs))
    if unknown := [name for name in attributes if name not in known]:
        raise check.bad_type("attributes", f"be among {list(known)}", unknown)
    attributes = {name: as_python(value) for name, value in attributes.items()}
    attributes = {name: value for name, value in attributes.items() if _is_stated(value)}
    x = as_array(check, "the input", inputs[0])
    if x.ndim < 3:
        raise check.bad_value("the shape of the input", "be (N, C, D1, ...)", x.shape)
    # An ONNX input always has a batch axis, so its shape gives the pooled axes, even under `vmap`.
    layout = Layout.parse(check.owner, "channels_first", named_rank=x.ndim - 2)
    layout = replace(layout, rank_source="the input's shape")
    return tuple(jax.tree.leaves(function(layout, attributes, x, *inputs[1:])))
