"""Sums that stay precise however many terms they have.

Each addition in float32 may lose 6e-8 of the total so far, and a total of ones stops growing at
2**24. So no more than `LONGEST_CHAIN` terms are added one after another, except in float64.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.export import is_symbolic_dim

from poolnn._xla.targets import Target

Result = TypeVar("Result")

LONGEST_CHAIN = 150  # It loses less than 9e-6 of its terms' magnitudes.

_DOUBLED = {np.dtype("f4"): np.dtype("f8"), np.dtype("c8"): np.dtype("c16")}
_HALVED = {double: single for single, double in _DOUBLED.items()}


def may_drift(terms: int, dtype: np.dtype, target: Target) -> bool:
    """Whether a chain of so many `terms` is too long, and something can be done about it."""
    is_long = is_symbolic_dim(terms) or terms > LONGEST_CHAIN
    return is_long and dtype in _DOUBLED and target.has_float64


def in_double(function: Callable[..., Result], *arrays: object, **options: object) -> Result:
    """Call `function` with the `arrays` in double precision, and round its results again.

    JAX can neither transpose what this traces, nor lower a symbolic size that it uses as a value.
    """

    with jax.enable_x64(True):
        return _converted(function(*_converted(arrays, _DOUBLED), **options), _HALVED)


def _converted(tree: Result, dtypes: dict[np.dtype, np.dtype]) -> Result:
    return jax.tree.map(lambda array: array.astype(dtypes.get(array.dtype, array.dtype)), tree)
