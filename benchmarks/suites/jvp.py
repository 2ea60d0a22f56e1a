"""`jax.jvp` beside a training step, which moves as many bytes."""

from dataclasses import replace

from benchmarks import report
from benchmarks.race import Options, race_all
from benchmarks.suites.peers import BLUR, BORDERED_MAX
from benchmarks.suites.windows import MAIN, OTHER

CASES = [
    *(case for case in MAIN + OTHER if case.op != "unpool"),
    *(BLUR.on((16, 72, 72, 48), k=k) for k in (3, 5)),
    BORDERED_MAX.on((16, 72, 72, 48), k=3, s=2, border="reflect"),
]


def run(options: Options) -> None:
    cases = [
        replace(case, modes=("training",)).versus({"jvp": replace(case, modes=("jvp",))})
        for case in CASES
    ]
    groups = (("jvp", result.speedups("jvp")) for result in race_all(cases, options))
    print(report.summary("time over a training step's", groups))
