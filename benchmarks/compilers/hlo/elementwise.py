"""The operations that work on each element alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.compilers.hlo.text import Array, Op


def convert(x: Array, dtype: np.dtype[Any]) -> Array:
    """A float saturates as an integer, and NaN becomes 0."""
    if x.dtype.kind in "biu" or dtype.kind not in "iu":
        return x.astype(dtype)
    wide, limits = np.nan_to_num(x.astype(float)), np.iinfo(dtype)
    return np.where(wide >= limits.max, limits.max, wide.clip(min=limits.min).astype(dtype))


def compare(op: Op, a: Array, b: Array) -> Any:
    if op.attributes.get("type") == "TOTALORDER":
        a, b = (x.view(f"i{x.itemsize}") for x in (a, b))
        a, b = (np.where(x < 0, x ^ np.iinfo(x.dtype).max, x) for x in (a, b))
    return getattr(a, f"__{op.attributes['direction'].lower()}__")(b)


def _divide(a: Array, b: Array) -> Any:
    return np.where(b == 0, ~(a * 0), (a - np.fmod(a, b)) // b) if a.dtype.kind in "iu" else a / b


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs, "add": np.add, "and": np.bitwise_and, "ceil": np.ceil, "cosine": np.cos,
    "divide": _divide, "exponential": np.exp, "exponential-minus-one": np.expm1, "floor": np.floor,
    "is-finite": np.isfinite, "log": np.log, "log-plus-one": np.log1p, "maximum": np.maximum,
    "minimum": np.minimum, "multiply": np.multiply, "negate": np.negative, "not": np.invert,
    "or": np.bitwise_or, "power": np.power, "round-nearest-even": np.rint, "select": np.where,
    "shift-left": np.left_shift, "sign": np.sign, "sine": np.sin, "sqrt": np.sqrt,
    "subtract": np.subtract, "xor": np.bitwise_xor,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "popcnt": lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")),
    "remainder": lambda a, b: np.where((b == 0) & (a.dtype.kind in "iu"), a, np.fmod(a, b)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "shift-right-arithmetic": lambda a, b: a.view(f"i{a.itemsize}") >> b.view(f"i{a.itemsize}"),
    "shift-right-logical": lambda a, b: a.view(f"u{a.itemsize}") >> b.view(f"u{a.itemsize}"),
}  # fmt: skip
