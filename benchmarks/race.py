"""Check poolnn and its rivals on a case, and then time them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from benchmarks import report, rivals, timing
from benchmarks.case import Case, on_gpu
from benchmarks.report import Result
from benchmarks.rivals import Entry


class Options(NamedTuple):
    """What the command line asks of a suite. `rivals` are those outside JAX."""

    only: str = ""
    rounds: int = 1
    rivals: Sequence[str] = ()
    chart: Path = Path("build/benchmark.png")

    def chosen(self, cases: Iterable[Case]) -> list[Case]:
        """The cases to run, with a batch that keeps this device busy."""
        sized = (case.with_batch(8 if on_gpu() else 1) for case in cases)
        return [case for case in sized if self.only in str(case)]

    def contenders(self, cases: Iterable[Case]) -> list[str]:
        named = dict.fromkeys(name for case in cases for name in (*case.rivals, *case.variants))
        return ["poolnn", *(n for n in named if n in self.rivals or n not in rivals.PACKAGES)]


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


def race(case: Case, options: Options) -> Result:
    """A contender's time in each mode is that of its fastest way."""
    ways = [(name, way) for name in options.contenders([case]) for way in _entries(name, case)]
    ours, checked = ways[0][1].results, [(name, way) for name, way in ways if way.results]
    disagreeing = {name for name, way in checked if not case.agrees(way.case, way.results, ours)}
    if "poolnn" in disagreeing:
        raise RuntimeError(f"poolnn disagrees with the reference on {case}")

    times: dict[str, list[float]] = {}
    for mode in range(len(case.modes)):
        able = [(name, way.runners[mode]) for name, way in ways if mode < len(way.runners)]
        measured = timing.measure([runner for _, runner in able], options.rounds)
        for name in dict(able):
            own = (time for (whose, _), time in zip(able, measured, strict=True) if whose == name)
            times.setdefault(name, []).append(min(own))
    memory = {name: way.runners[-1].memory_bytes for name, way in ways}
    return Result(case, times, memory, disagreeing)


def race_all(cases: Sequence[Case], options: Options, must_agree: bool = False) -> list[Result]:
    """Race the chosen cases, and print a row for each."""
    names, results = options.contenders(cases), []
    print(report.header("case", *names))
    for case in options.chosen(cases):
        results.append(race(case, options))
        print(results[-1].row(names[1:]))
        if must_agree and results[-1].disagreeing:
            raise RuntimeError(f"poolnn disagrees with its rival on {case}")
    return results
