"""Time poolnn, its rivals and a plain copy on this machine's CPU or GPU.

`make bench` runs this with the allocator settings that fair CPU times need.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

import jax

from benchmarks import report, rivals
from benchmarks.case import on_gpu
from benchmarks.race import Options
from benchmarks.suites import (
    boxes,
    cliffs,
    filters,
    growth,
    jvp,
    models,
    peers,
    statistics,
    windows,
)

SUITES: dict[str, Callable[[Options], object]] = {
    "main": windows.run_main,
    "other": windows.run,
    "models": models.run_networks,
    "mnist": models.run_mnist,
    "boxes": boxes.run,
    "peers": peers.run,
    "statistics": statistics.run,
    "filters": filters.run,
    "jvp": jvp.run,
    "growth": growth.run,
    "changes": cliffs.run_changes,
    "cliffs": cliffs.run,
    "wait": models.run_wait,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, packages = parser.add_argument, list(rivals.PACKAGES.values())
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    add("--only", default="", metavar="TEXT", help="cases whose name holds TEXT")
    add("--rounds", type=int, default=5, help="default: %(default)s")
    add("--rivals", nargs="*", choices=packages, default=packages, help="besides Flax")
    add("--chart", type=Path, default=Options().chart, help="default: %(default)s")
    given = parser.parse_args(arguments)
    if given.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {given.rounds}")

    others = rivals.available(given.rivals, on_gpu())
    device = jax.devices()[0].device_kind if on_gpu() else f"CPU, {os.cpu_count()} cores"
    print(f"{device}; {rivals.versions(others)}.\n{report.LEGEND}")
    start = time.monotonic()
    for name in given.suites:
        print(f"\n## {name}")
        SUITES[name](Options(given.only, given.rounds, others, given.chart))
        print(f"\n{time.monotonic() - start:.0f} s have passed.")


if __name__ == "__main__":
    main()
