"""The run on the default device. No time is asserted."""

import functools
import os
import time
from contextlib import closing

import pytest

from benchmarks import device_run
from benchmarks.suites import windows
from benchmarks.worker import Worker

pytestmark = pytest.mark.slow


def test_run_reports_a_failure_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # `main` would leave it set.
    too_wide, small = (windows.MAX.on((2, 4, 3), k=k, s=2, p=0) for k in (9, 2))
    monkeypatch.setattr(windows, "MAIN", [too_wide, small])
    monkeypatch.setattr(device_run, "in_each_dtype", list)
    hubs = device_run.SKEWED[0].on((12, 4), {"ids": "power law"}, n=3)
    monkeypatch.setattr(device_run, "SKEWED", [hubs])
    monkeypatch.setattr(device_run.rivals, "available", lambda *_: [])
    assert device_run.main(["--out", str(tmp_path), "--only", "2×4"]) == 1
    text = (tmp_path / "results.md").read_text("utf-8")
    assert f"| {too_wide} | FAILED: ValueError: " in text
    assert "\n2 passed, 1 failed, 0 not reached" in text
    assert "Traceback" in (tmp_path / "errors.txt").read_text("utf-8")


def test_worker_outlives_a_crash_and_a_hang():
    with closing(Worker()) as worker:
        with pytest.raises(ChildProcessError, match="died with status 7"):
            worker.call(functools.partial(os._exit, 7), 100)
        with pytest.raises(ChildProcessError, match="ran out of time"):
            worker.call(functools.partial(time.sleep, 1000), 0.1)
        assert worker.call(functools.partial(int, "3"), 100) == 3
