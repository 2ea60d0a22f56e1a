"""Check poolnn and its rivals on a case, and then time them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax

from benchmarks import report, rivals, timing
from benchmarks.case import Case, on_gpu
from benchmarks.report import Result
from benchmarks.rivals import Entry


def contenders(cases: Iterable[Case], outside: Sequence[str]) -> list[str]:
    """Of the rivals outside JAX, only those in `outside` take part."""
    named = dict.fromkeys(name for case in cases for name in (*case.rivals, *case.variants))
    return ["poolnn", *(n for n in named if n in outside or n not in rivals.PACKAGES)]


def _in_jax(case: Case, is_checked: bool = True) -> Entry:
    runners = [timing.jax_runner(case, mode) for mode in case.modes]
    results = []
    for mode, runner in zip(case.modes, runners, strict=True):
        if is_checked and mode in ("forward", "training"):
            values, *gradients = jax.tree.leaves(runner.run()[0])
            results += gradients if mode == "training" else [values]
    return Entry(case, results, runners)


def _entries(name: str, case: Case) -> list[Entry]:
    """The ways in which a contender can run the case."""
    if name in rivals.PACKAGES:
        return rivals.entries(name, case)
    if name in case.variants:
        return [_in_jax(case.variants[name], is_checked=False)]
    if name == "copy":
        return [Entry(case, [], [timing.copy_runner(case, mode) for mode in case.modes])]
    if name == "poolnn":
        return [_in_jax(case)]
    return [_in_jax(case.without_poolnn())] if case.by_hand else []


def race(case: Case, outside: Sequence[str] = (), rounds: int = 5) -> Result:
    """A contender's time in each mode is that of its fastest way."""
    ways = [(name, way) for name in contenders([case], outside) for way in _entries(name, case)]
    ours, checked = ways[0][1].results, [(name, way) for name, way in ways if way.results]
    disagreeing = {name for name, way in checked if not case.agrees(way.case, way.results, ours)}
    if "poolnn" in disagreeing or (disagreeing and case.must_agree):
        raise RuntimeError(f"poolnn disagrees with its reference on {case}")

    times: dict[str, list[float]] = {}
    for mode in range(len(case.modes)):
        able = [(name, way.runners[mode]) for name, way in ways if mode < len(way.runners)]
        measured = timing.measure([runner for _, runner in able], rounds)
        for name in dict(able):
            own = (time for (whose, _), time in zip(able, measured, strict=True) if whose == name)
            times.setdefault(name, []).append(min(own))
    return Result(case, times, disagreeing)


class Suite(NamedTuple):
    """Cases, and the rows of the summary to which each result adds its ratios."""

    cases: Sequence[Case]
    groups: Callable[[Result], report.Groups] = Result.by_contender
    title: str = "time over poolnn's"
    ranked: bool = False  # whether the rows wait for the end, to list the worst first

    def run(self, only: str, outside: Sequence[str]) -> list[Result]:
        """Race the cases whose name holds `only`, with a batch that keeps this device busy."""
        names, results = contenders(self.cases, outside), []
        print(report.header("case", *names))
        for case in (case.with_batch(8 if on_gpu() else 1) for case in self.cases):
            if only in str(case):
                results.append(race(case, outside))
                if not self.ranked:
                    print(results[-1].row(names[1:]))
        if self.ranked:
            for result in sorted(results, key=lambda result: min(result.speedups()[:2])):
                print(result.row(names[1:]))
        print(report.summary(self.title, map(self.groups, results)))
        return results
