"""Check a contender's results against the tests' plain loops.

The loops are slow, but pooling mixes neither samples nor channels. So they take the first channel
of the first sample, and the last of the last.
"""

import functools
from typing import Any

import numpy as np
from jax import Array

from benchmarks.cases import Case
from benchmarks.contenders import Entry
from tests.support import reference


class Reference:
    """The right results for an input and a cotangent, both stored as `case` says."""

    def __init__(self, case: Case, x: Array, cotangent: Array) -> None:
        planes = _planes(case, x), _planes(case, cotangent)
        self._results = functools.cache(lambda same: _results(case, same, *planes))
        self._tolerance = 1e-4 if case.dtype == "float32" else 0.02

    def agrees_with(self, entry: Entry) -> bool:
        pairs = zip(entry.results, self._results(entry.case.same), strict=False)
        return all(
            np.allclose(_planes(entry.case, got), right, self._tolerance, self._tolerance)
            for got, right in pairs
        )


def _planes(case: Case, array: Any) -> np.ndarray:
    """The planes are cut out first, so that a GPU need not send the whole array."""
    planes = (array[n, n] if case.channels_first else array[n, ..., n] for n in (0, -1))
    return np.array([plane.tolist() for plane in planes], float)[..., None]


def _results(case: Case, same: bool, x: np.ndarray, cotangent: np.ndarray) -> list[np.ndarray]:
    def line(size: int) -> Any:
        if case.op.startswith(("global", "adaptive")):
            return reference.adaptive_line(size, case.kernel)
        padding = (case.padding,) * 2, "same" if same else "valid"
        return reference.window_line(size, case.kernel, case.stride, 1, *padding)

    op = "max" if case.op == "unpool" else case.op.split()[-1]
    pooled = reference.pool(op, x, list(map(line, x.shape[1:-1])), count_include_pad=not same)
    if case.op != "unpool":
        return [pooled.values, pooled.vjp(x.shape, cotangent)]
    has_won = pooled.vjp(x.shape, np.ones_like(pooled.values)) > 0
    return [x * has_won, cotangent * has_won]
