"""SciPy's rank filter, on one row at a time, which its fast algorithm needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks.case import Case
from benchmarks.rivals import Entry
from benchmarks.timing import Runner


def entries(case: Case) -> Iterator[Entry]:
    x, k = np.asarray(case.draw(case.shape)), case.options["k"]
    rank, fraction = divmod(case.options["q"] * (k - 1), 1)

    def quantile(row: np.ndarray) -> Any:
        low = ndimage.rank_filter(row, int(rank), k)
        if not fraction:
            return low
        return low + fraction * (ndimage.rank_filter(row, int(rank) + 1, k) - low)

    runner = Runner(lambda: list(map(quantile, x)))
    yield Entry(case, [runner.run()], [runner])
