"""poolnn against itself: on ten times the input or the window, and in forward mode."""

from dataclasses import replace

from benchmarks.case import Case
from benchmarks.suites import statistics
from benchmarks.suites.peers import BLUR, BORDERED_MAX
from benchmarks.suites.windows import AVG, MAIN, MAX, OTHER


def _inputs(f: int) -> list[Case]:
    return [
        *(op.on((8 * f, 112, 112, 64), k=3, s=2, p=1) for op in (MAX, AVG)),
        statistics.ATTENTION.on((4, 5000 * f, 64)),
        statistics.SEGMENT_STD.on((100000 * f, 16), {"ids": "even"}, n=10000 * f),
        statistics.SEGMENT_ATTENTION.on((100000 * f, 16), {"ids": "sorted"}, n=10000 * f),
        statistics.SEGMENT_MEDIAN.on((30000 * f, 8), {"ids": "even"}, n=1000 * f),
        statistics.GLOBAL_QUANTILE.on((4, 100000 * f, 1), q=0.9),
        statistics.TOP_K.on((4, 100000 * f, 1), k=100 * f),
        statistics.QUANTILE.on((1, 100000 * f, 1), k=501, q=0.5),
        statistics.MAX_WITH_LENGTHS.on((4, 5000 * f, 64), to=70 * f),
    ]


def _windows(f: int) -> list[Case]:
    sizes = [((8, 16384, 64), k) for k in (3, 25, 100)] + [((2, 256, 256, 32), k) for k in (3, 7)]
    return [op.on(shape, k=k * f, s=1, p=k * f // 2) for op in (MAX, AVG) for shape, k in sizes]


GROWTH = [
    small.versus({f"ten times the {name}": large})
    for name, sized in (("input", _inputs), ("window", _windows))
    for small, large in zip(sized(1), sized(10), strict=True)
]
_BLURS = [BLUR.on((16, 72, 72, 48), k=k) for k in (3, 5)]
_BORDERED = BORDERED_MAX.on((16, 72, 72, 48), k=3, s=2, border="reflect")
# `jax.jvp` moves as many bytes as a training step.
JVP = [
    replace(case, modes=("training",)).versus({"jvp": replace(case, modes=("jvp",))})
    for case in (*MAIN, *OTHER, *_BLURS, _BORDERED)
    if case.op != "unpool"
]
