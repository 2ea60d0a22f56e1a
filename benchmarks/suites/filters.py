"""Long 1-D medians and quantiles, against SciPy's filters."""

import poolnn
from benchmarks.case import Case, call
from benchmarks.race import Options, race_all

_OURS = call(poolnn.quantile_pool, s=1, pad_mode="same", border="symmetric", axis=1)
FILTER = Case("quantile", _OURS, modes=("forward",), rivals=("SciPy",))
CASES = [
    *(FILTER.on((1, 100_000), k=k, q=0.5) for k in (101, 501, 5001)),
    *(FILTER.on((1, 100_000), k=k, q=0.333) for k in (101, 5001)),
    FILTER.on((2, 40_000), k=301, q=0.5),
    FILTER.on((64, 4_000), k=101, q=0.5),
]


def run(options: Options) -> None:
    race_all(CASES, options, must_agree=True)
