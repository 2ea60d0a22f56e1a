"""Check, train and race poolnn on the default device, within a fixed time.

This installs nothing and uses no network. The exit status is 1 if anything fails or is not reached.
"""

import argparse
import functools
import os
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax

import poolnn
from benchmarks import cases, report, rivals
from benchmarks.measure import Result, measure, on_gpu
from benchmarks.steps import mnist_losses
from benchmarks.trials import TRIALS
from benchmarks.worker import JobError, Worker

PARTS = ("values", "mnist", "race")
MNIST = "the MNIST example"
LONGEST_JOB_SECONDS = 120
CHECKS_SHARE = 0.5  # of the time, so that slow checks still leave some for the race


class Verdict(NamedTuple):
    passed: bool
    detail: str = ""


def describe_device() -> tuple[str, bool]:
    device = jax.devices()[0]
    return device.device_kind, on_gpu()


def check_values(name: str) -> Verdict:
    trial = TRIALS[name]()
    faults = trial.faults(jax.jit(trial.function)(*trial.arrays))
    return Verdict(not faults, "; ".join(faults))


def check_training() -> Verdict:
    losses = mnist_losses()
    detail = f"the loss goes from {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} steps"
    return Verdict(losses[-1] < losses[0] / 2, detail)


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
            self.write(report.row(name, "NOT REACHED", "no time was left"), "not reached")
            return None
        try:
            return worker.call(job, seconds)
        except JobError as error:
            with self._lock, self.errors.open("a", encoding="utf-8") as file:
                print(f"{name}: {error}\n", file=file)
            self.write(report.row(name, "FAILED", str(error).splitlines()[0]), "failed")
            return None


def run_checks(
    checks: dict[str, Callable[[], Verdict]], workers: int, log: Log, deadline: float
) -> None:
    """A check's time is that of its compilation, so several run at once."""
    log.write(f"\n## checks\n\n{report.header('call', 'check', 'detail')}")
    waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    for name in [*checks, *[None] * workers]:
        waiting.put(name)

    def work(worker: Worker) -> None:
        with closing(worker):
            while name := waiting.get():
                if verdict := log.attempt(worker, name, checks[name], deadline):
                    word, outcome = ("ok", "passed") if verdict.passed else ("FAILED", "failed")
                    log.write(report.row(name, word, verdict.detail), outcome)

    with ThreadPoolExecutor(workers) as threads:
        list(threads.map(work, [Worker() for _ in range(workers)]))


def run_race(chosen: Sequence[cases.Case], rounds: int, log: Log, deadline: float) -> None:
    others = ["PyTorch"] * rivals.is_installed("PyTorch")
    log.write("\n## race\n\nTimes are in ms, and each pair is forward / forward with backward.")
    log.write(f"{report.MARK} marks a rival whose results differ from the reference's.")
    if not others:
        log.write("PyTorch is skipped: torch is not installed.")
    log.write(f"\n{report.times_header(['Flax', *others])}")
    results: list[Result] = []
    with closing(Worker()) as worker:
        for case in chosen:
            job = functools.partial(measure, case, rounds)
            result = log.attempt(worker, str(case), functools.partial(job, others), deadline)
            if not result and others and time.monotonic() < deadline:
                result = log.attempt(worker, f"{case}, without PyTorch", job, deadline)
            if result:
                results.append(result)
                log.write(report.times_row(result, ["Flax", *others]), "passed")
    for dtype in cases.DTYPES:
        if of_dtype := [result for result in results if result.case.dtype == dtype]:
            log.write(f"\nIn {dtype}:\n\n{report.summary(of_dtype)}")


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device_run", description=__doc__)
    add, folder = parser.add_argument, Path("build/device-run")
    add("--out", type=Path, default=folder, metavar="DIR", help=f"default: {folder}")
    add("--seconds", type=int, default=500, help="the time limit; default: %(default)s")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--only", default="", metavar="TEXT", help="calls and cases whose name holds TEXT")
    add("--rounds", type=int, default=3, help="of each race; default: %(default)s")
    workers = min(max((os.cpu_count() or 1) // 2, 1), 8)
    add("--workers", type=int, default=workers, help="checks at once; default: %(default)s")
    options = parser.parse_args(arguments)
    for name in ("seconds", "rounds", "workers"):
        if getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1, got {getattr(options, name)}")
    return options


def main(arguments: list[str] | None = None) -> int:
    options, start = parse(arguments), time.monotonic()
    log, deadline = Log(options.out), start + options.seconds
    # The workers, and PyTorch in them, share the GPU. This process never starts a backend.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with closing(Worker()) as worker:
        if not (described := log.attempt(worker, "finding the device", describe_device, deadline)):
            return 1
    device, is_gpu = described
    packages = ["jax", "flax", *["torch"] * rivals.is_installed("PyTorch")]
    versions = [f"poolnn {poolnn.__version__}", *(f"{name} {version(name)}" for name in packages)]
    log.write(f"{device}; {', '.join(versions)}")
    if not is_gpu:
        log.write("JAX uses no GPU, so this is a rehearsal. `make bench` gives fair CPU times.")

    checks: dict[str, Callable[[], Verdict]] = {}
    if "mnist" in options.parts:
        checks[MNIST] = check_training
    if "values" in options.parts:
        checks |= {name: functools.partial(check_values, name) for name in TRIALS}
    checks = {name: check for name, check in checks.items() if options.only in name}
    raced = cases.in_each_dtype(cases.MAIN, 8 if is_gpu else 1) if "race" in options.parts else []
    raced = [case for case in raced if options.only in str(case)]

    if checks:
        share = CHECKS_SHARE if raced else 1
        run_checks(checks, options.workers, log, start + share * options.seconds)
    if raced:
        run_race(raced, options.rounds, log, deadline)
    if not (checks or raced):
        log.write(f"No call or case has {options.only!r} in its name.", "failed")
    if log.errors.exists():
        log.write(f"\nThe whole errors are in {log.errors}.")
    counts = ", ".join(f"{log.counts[each]} {each}" for each in ("passed", "failed", "not reached"))
    log.write(f"\n{counts}, in {time.monotonic() - start:.0f} s on {device}.")
    return int(log.counts["passed"] < log.counts.total())


if __name__ == "__main__":
    sys.exit(main())
