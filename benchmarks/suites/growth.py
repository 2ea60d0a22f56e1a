"""How time and memory grow with ten times the input, or with a window ten times as wide."""

from benchmarks import report
from benchmarks.case import Case
from benchmarks.race import Options, race_all
from benchmarks.suites import statistics
from benchmarks.suites.windows import AVG, MAX


def _inputs(f: int) -> list[Case]:
    return [
        *(op.on((8 * f, 112, 112, 64), k=3, s=2, p=1) for op in (MAX, AVG)),
        statistics.ATTENTION.on((4, 5000 * f, 64)),
        statistics.SEGMENT_STD.on((100000 * f, 16), {"sorted": False}, n=10000 * f),
        statistics.SEGMENT_ATTENTION.on((100000 * f, 16), {"sorted": True}, n=10000 * f),
        statistics.GLOBAL_QUANTILE.on((4, 100000 * f, 1), q=0.9),
        statistics.TOP_K.on((4, 100000 * f, 1), k=100 * f),
        statistics.QUANTILE.on((1, 100000 * f, 1), k=501, q=0.5),
        statistics.MAX_WITH_LENGTHS.on((4, 5000 * f, 64), to=70 * f),
    ]


def _windows(f: int) -> list[Case]:
    sizes = [((8, 16384, 64), k) for k in (3, 25, 100)] + [((2, 256, 256, 32), k) for k in (3, 7)]
    return [op.on(shape, k=k * f, s=1, p=k * f // 2) for op in (MAX, AVG) for shape, k in sizes]


def run(options: Options) -> None:
    for name, sized in (("ten times the input", _inputs), ("ten times the window", _windows)):
        cases = [
            small.versus({name: large}) for small, large in zip(sized(1), sized(10), strict=True)
        ]
        results = race_all(cases, options)
        times = [("time", result.speedups(name)) for result in results]
        memory = [("memory", [r.memory_bytes[name] / r.memory_bytes["poolnn"]]) for r in results]
        print(report.summary(name, times + memory))
