"""Race long 1-D medians and quantiles against SciPy's filters."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

import poolnn
from benchmarks import report
from benchmarks.timing import Runner, jax_runner, race

# Rows, their length, the window and the quantile. SciPy does not interpolate, so at 0.333 it has
# half of poolnn's work.
CASES = [
    *((1, 100_000, window, 0.5) for window in (101, 501, 5001)),
    *((1, 100_000, window, 0.333) for window in (101, 5001)),
    (2, 40_000, 301, 0.5),
    (64, 4_000, 101, 0.5),
]


def measure(rows: int, length: int, window: int, q: float, rounds: int) -> dict[str, float]:
    from scipy import ndimage

    x = np.random.default_rng(0).standard_normal((rows, length), np.float32)
    options: Any = {"q": q, "border": "symmetric", "axis": 1}
    ours: Any = functools.partial(
        poolnn.quantile_pool, kernel_size=window, stride=1, pad_mode="same", **options
    )

    def theirs() -> list[Any]:  # Its fast algorithm takes only one row.
        return [ndimage.rank_filter(row, int(q * (window - 1)), window) for row in x]

    np.testing.assert_array_equal(ours(x, method="lower"), theirs())
    return race(
        {"poolnn": jax_runner(ours, [(jnp.asarray(x),)]), "SciPy": Runner(theirs, 1)}, rounds
    )


def print_table(only: str, rounds: int) -> None:
    print(report.header("case", "poolnn", "SciPy", "over SciPy's"))
    for rows, length, window, q in CASES:
        if only in (name := f"quantile k={window} q={q}, {rows}×{length}"):
            times = measure(rows, length, window, q, rounds)
            ratio = report.pair([times["poolnn"] / times["SciPy"]], "×")
            print(report.row(name, *map(report.number, times.values()), ratio), flush=True)
