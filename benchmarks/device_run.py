"""Check, train and race poolnn on the default device, within a fixed time.

This installs nothing and uses no network. The exit status is 1 if anything fails or is not reached.
Beside results.md, errors.txt holds the whole text of any errors.
"""

import argparse
import functools
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import report, rivals
from benchmarks.case import DTYPES, Case, close_values, in_each_dtype, on_gpu
from benchmarks.race import contenders, race
from benchmarks.suites import boxes, peers, values, windows
from benchmarks.worker import Worker

RACE_ROUNDS = 3
LONGEST_JOB_SECONDS = 120
CHECKS_SHARE = 0.5  # of the time, so that slow checks still leave some for the race

# Real graphs have hubs, and a detector's boxes cluster on objects. Both make atomics collide.
_HUBS, _CLUSTERED = {"ids": "power law"}, {"boxes": 256, "clustered": True}
SKEWED = [
    *(
        replace(op, agrees=close_values).on((60_000, 96), _HUBS, n=9000)
        for op in (peers.SEGMENT_SUM, peers.SEGMENT_AVG, peers.SEGMENT_MAX)
    ),
    *(boxes.ALIGN.on(boxes.STRIDE_8, _CLUSTERED, to=7, ratio=ratio) for ratio in (2, None)),
    boxes.MAX.on(boxes.STRIDE_8, _CLUSTERED, to=7),
]


def describe_device() -> tuple[str, bool]:
    return jax.devices()[0].device_kind, on_gpu()


def check_values(name: str) -> str:
    trial = values.TRIALS[name]()
    faults = trial.faults(jax.jit(trial.function)(*trial.arrays))
    assert not faults, faults
    return "ok"


def check_training(steps: int = 30) -> str:
    """Train the example on noise in which a bright row tells the label."""
    import digits
    import mnist

    rng, count = np.random.default_rng(0), steps * mnist.BATCH_SIZE
    images, labels = rng.random((count, 28, 28, 1), np.float32) / 2, rng.integers(0, 10, count)
    images[np.arange(count), 4 + 2 * labels] = 1
    _, losses = next(mnist.train(mnist.CNN(), digits.Digits(images, labels), 1, progress=False))
    detail = f"the loss goes from {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} steps"
    assert losses[-1] < losses[0] / 2, detail
    return f"ok: {detail}"


class Log:
    """Writes each line at once, to the screen and to `results.md`, and counts the outcomes."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.results, self.errors = folder / "results.md", folder / "errors.txt"
        self.results.write_text("")
        self.errors.unlink(missing_ok=True)
        self.counts: Counter[str] = Counter()
        self._lock = threading.RLock()

    def write(self, text: str, outcome: str | None = None) -> None:
        with self._lock, self.results.open("a", encoding="utf-8") as file:
            print(text, file=file)
            print(text, flush=True)
            self.counts.update([outcome] if outcome else [])

    def attempt(self, worker: Worker, name: str, job: Callable[[], Any], deadline: float) -> Any:
        """The job's result. If there is none, a row says why."""
        seconds = min(deadline - time.monotonic(), LONGEST_JOB_SECONDS)
        if seconds <= 0:
            self.write(report.row(name, "NOT REACHED"), "not reached")
            return None
        try:
            return worker.call(job, seconds)
        except ChildProcessError as error:
            with self._lock, self.errors.open("a", encoding="utf-8") as file:
                print(f"{name}: {error}\n", file=file)
            self.write(report.row(name, f"FAILED: {str(error).splitlines()[0]}"), "failed")
            return None


def run_checks(checks: dict[str, Any], workers: int, log: Log, deadline: float) -> None:
    """A check's time is that of its compilation, so several run at once."""
    log.write(f"\n## checks\n{report.header('call', 'check')}")
    waiting = iter(checks)  # Each worker takes the next name when it is free.

    def work(worker: Worker) -> None:
        with closing(worker):
            for name in waiting:
                if verdict := log.attempt(worker, name, checks[name], deadline):
                    log.write(report.row(name, verdict), "passed")

    with ThreadPoolExecutor(workers) as threads:
        list(threads.map(work, [Worker() for _ in range(workers)]))


def run_race(cases: Sequence[Case], others: list[str], log: Log, deadline: float) -> None:
    names, results = contenders(cases, others), []
    log.write(f"\n## race\n\n{report.LEGEND}\n{report.header('case', *names)}")
    with closing(Worker()) as worker:
        for case in cases:
            job = functools.partial(race, case, others, RACE_ROUNDS)
            result = log.attempt(worker, str(case), job, deadline)
            if not result and others and time.monotonic() < deadline:
                job = functools.partial(race, case, [], RACE_ROUNDS)
                result = log.attempt(worker, f"{case}, without PyTorch", job, deadline)
            if result:
                results.append(result)
                log.write(result.row(names[1:]), "passed")
    for dtype in DTYPES:
        own = (each for each in results if each.case.dtype == dtype and not each.case.facts)
        title = f"time over poolnn's for windows, in {dtype}"
        log.write(report.summary(title, map(windows.groups, own)))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device_run", description=__doc__)
    add, workers = parser.add_argument, min(max((os.cpu_count() or 1) // 2, 1), 8)
    add("--out", type=Path, default="build/device-run", metavar="DIR", help="default: %(default)s")
    add("--seconds", type=int, default=500, help="the time limit; default: %(default)s")
    add("--only", default="", metavar="TEXT", help="calls and cases whose name holds TEXT")
    add("--workers", type=int, default=workers, help="checks at once; default: %(default)s")
    options, start = parser.parse_args(arguments), time.monotonic()
    if min(options.seconds, options.workers) < 1:
        parser.error("--seconds and --workers must be at least 1")

    log, deadline = Log(options.out), start + options.seconds
    # The workers, and PyTorch in them, share the GPU. This process never starts a backend.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with closing(Worker()) as worker:
        if not (described := log.attempt(worker, "finding the device", describe_device, deadline)):
            return 1
    device, is_gpu = described
    others = rivals.available(["torch"], is_gpu, log.write)
    log.write(f"{device}; {rivals.versions(others)}")
    if not is_gpu:
        log.write("JAX uses no GPU, so this is a rehearsal. `make bench` gives fair CPU times.")

    checks: dict[str, Any] = {"the MNIST example": check_training}
    checks |= {name: functools.partial(check_values, name) for name in values.TRIALS}
    checks = {name: check for name, check in checks.items() if options.only in name}
    cases = sorted(
        [*in_each_dtype(windows.MAIN), *SKEWED], key=lambda case: case.dtype != "float32"
    )
    sized = (case.with_batch(8 if is_gpu else 1) for case in cases)
    raced = [case for case in sized if options.only in str(case)]

    share = CHECKS_SHARE if raced else 1
    run_checks(checks, options.workers, log, start + share * options.seconds)
    run_race(raced, others, log, deadline)
    if not (checks or raced):
        log.write(f"No call or case has {options.only!r} in its name.", "failed")
    counts = ", ".join(f"{log.counts[each]} {each}" for each in ("passed", "failed", "not reached"))
    log.write(f"\n{counts}, in {time.monotonic() - start:.0f} s on {device}.")
    return int(log.counts["passed"] < log.counts.total())


if __name__ == "__main__":
    sys.exit(main())
