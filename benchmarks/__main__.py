"""Time poolnn, its rivals and a plain copy on this machine's CPU or GPU.

`make bench` runs this with the allocator settings that fair CPU times need.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import jax

from benchmarks import chart, report, rivals
from benchmarks.case import in_each_dtype, on_gpu
from benchmarks.race import Suite
from benchmarks.suites import (
    any_window,
    boxes,
    by_hand,
    cliffs,
    models,
    peers,
    statistics,
    variants,
    windows,
)


def all_suites() -> dict[str, Suite]:
    typed: Any = in_each_dtype if on_gpu() else list
    return {
        "main": Suite(typed(windows.MAIN), windows.groups),
        "other": Suite(typed(windows.OTHER), windows.groups),
        "by-hand": Suite(by_hand.CASES, by_hand.groups, ranked=True),
        "eager": Suite(by_hand.EAGER),
        "models": Suite(models.NETWORKS),
        "mnist": Suite(models.MNIST),
        "boxes": Suite(boxes.CASES, boxes.groups),
        "skewed-boxes": Suite(boxes.SKEWED, title="time over that of evenly spread boxes"),
        "peers": Suite(peers.CASES),
        "statistics": Suite(statistics.CASES),
        "segment-medians": Suite(statistics.SEGMENT_MEDIANS),
        "any-window": Suite(any_window.WINDOWS),
        "deviations": Suite(any_window.DEVIATIONS),
        "filters": Suite(statistics.FILTERS),
        "jvp": Suite(variants.JVP, title="time over a training step's"),
        "growth": Suite(variants.GROWTH, title="time over the small call's"),
        "changes": Suite(cliffs.CHANGES, cliffs.over_plain_call, "time over the plain call's"),
        "cliffs": Suite(list(cliffs.sample()), cliffs.over_copy, "time over the copy's"),
        "wait": Suite(models.WAITS),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, suites, packages = parser.add_argument, all_suites(), list(rivals.PACKAGES.values())
    add("--suites", nargs="+", choices=suites, default=list(suites))
    add("--only", default="", metavar="TEXT", help="cases whose name holds TEXT")
    add("--rivals", nargs="*", choices=packages, default=packages, help="besides Flax")
    add("--chart", type=Path, default="build/benchmark.png", help="default: %(default)s")
    given = parser.parse_args(arguments)

    others = rivals.available(given.rivals, on_gpu())
    device = jax.devices()[0].device_kind if on_gpu() else f"CPU, {os.cpu_count()} cores"
    print(f"{device}; {rivals.versions(others)}.\n{report.LEGEND}")
    start = time.monotonic()
    for name in given.suites:
        print(f"\n## {name}")
        if (results := suites[name].run(given.only, others)) and name == "main":
            chart.draw(results, given.chart)
            print(f"\nThe chart is in {given.chart}.\n{windows.saved_by_stem()}")
        print(f"\n{time.monotonic() - start:.0f} s have passed.")


if __name__ == "__main__":
    main()
