"""Time poolnn, its rivals and a plain copy on this machine's CPU or GPU.

`make bench` runs this with the allocator settings that fair CPU times need.
"""

import argparse
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jax

from benchmarks import cases, cliffs, forward_mode, long_filters, race_peers, report, rivals
from benchmarks.box_contests import BOX_CONTESTS
from benchmarks.contests import CONTESTS, Contest
from benchmarks.measure import measure, measure_growth, on_gpu
from benchmarks.models import MODELS, NETWORKS
from benchmarks.statistic_contests import GROWING, STATISTIC_CONTESTS
from benchmarks.steps import measure_mnist, measure_step
from benchmarks.wait import measure_wait

SUITES = (
    "main",
    "other",
    "peers",
    "statistics",
    "filters",
    "boxes",
    "jvp",
    "cliffs",
    "changes",
    "growth",
    "models",
    "mnist",
    "wait",
)


def for_device(chosen: list[cases.Case]) -> list[cases.Case]:
    return cases.in_each_dtype(chosen, 8) if on_gpu() else chosen


def available(wanted: list[str]) -> list[str]:
    """The wanted rivals that can run here. Each of the others gets a line."""
    names = []
    for name, package in rivals.PACKAGES.items():
        if package not in wanted:
            continue
        if on_gpu() and name in rivals.CPU_ONLY:
            print(f"{name} is skipped: it is a rival on the CPU only.")
        elif not rivals.is_installed(name):
            print(f"{name} is skipped: {package} is not installed.")
        else:
            names.append(name)
    return names


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose name holds TEXT")
    parser.add_argument("--rounds", type=int, default=9)
    packages = list(rivals.PACKAGES.values())
    parser.add_argument(
        "--rivals", nargs="*", choices=packages, default=packages, help="besides Flax"
    )
    parser.add_argument("--no-torch", action="store_true", help="leave PyTorch out")
    parser.add_argument("--chart", type=Path, default=Path("build/benchmark.png"))
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")

    others = available([p for p in options.rivals if not (options.no_torch and p == "torch")])
    device = jax.devices()[0].device_kind if on_gpu() else f"CPU, {os.cpu_count()} cores"
    versions = [f"{name} {version(name)}" for name in ("jax", "flax")]
    title = f"{device}; {', '.join([*versions, *map(rivals.version, others)])}"
    print(f"{title}. Times are in ms, and each pair is forward / forward with backward.")
    print(f"{report.MARK} marks a rival whose results differ from the reference's.")

    for suite, listed in (("main", cases.MAIN), ("other", cases.OTHER)):
        chosen = [case for case in for_device(listed) if options.only in str(case)]
        if suite not in options.suites or not chosen:
            continue
        names, results = ["Flax", *others], []
        print(f"\n## {suite}\n\n{report.times_header(names)}")
        for case in chosen:
            results.append(measure(case, options.rounds, others))
            print(report.times_row(results[-1], names), flush=True)
        print(f"\n{report.summary(results)}")
        if suite == "main":
            report.chart(results, title, options.chart)
            print(f"\n{report.costs(results)}\n\nThe chart is in {options.chart}.")

    races: dict[str, Sequence[Contest]] = {
        "peers": CONTESTS,
        "statistics": STATISTIC_CONTESTS,
        "boxes": BOX_CONTESTS,
    }
    for suite, contests in races.items():
        if suite in options.suites:
            print(f"\n## {suite}\n")
            sized = (contest.with_batch(8 if on_gpu() else 1) for contest in contests)
            named = [contest for contest in sized if options.only in str(contest)]
            race_peers.print_table(named, options.rounds, "PyTorch" in others)

    tables = {
        "filters": long_filters.print_table,
        "jvp": forward_mode.print_table,
        "cliffs": cliffs.print_table,
        "changes": cliffs.print_changes,
    }
    for suite, print_table in tables.items():
        if suite in options.suites:
            print(f"\n## {suite}\n")
            print_table(options.only, options.rounds)

    if "growth" in options.suites:
        print(f"\n## growth\n\n{report.header('from', 'to', 'time', 'memory')}")
        for pair in cases.GROWTH:
            small, large = (case.with_batch(8 if on_gpu() else 1) for case in pair)
            if options.only in str(small):
                *times, memory = measure_growth(small, large, options.rounds)
                ratios = report.pair(times, "×"), report.pair([memory], "×")
                print(report.row(small, large, *ratios), flush=True)
        race_peers.print_growth([c for c in GROWING if options.only in str(c[0])], options.rounds)

    if "models" in options.suites:
        print(f"\n## models\n\n{report.STEP_HEADER}")
        for name, model in NETWORKS.items():
            if options.only in name:
                print(report.step_row(name, measure_step(model, options.rounds)), flush=True)

    if "mnist" in options.suites:
        print(f"\n## mnist\n\n{report.STEP_HEADER}")
        print(report.step_row("the MNIST example", measure_mnist(options.rounds)))

    if "wait" in options.suites:
        print(f"\n## wait\n\nIn seconds, to trace / lower / compile.\n\n{report.WAIT_HEADER}")
        for name, model in MODELS.items():
            if options.only in name:
                print(report.wait_row(name, measure_wait(model, options.rounds)), flush=True)


if __name__ == "__main__":
    main()
