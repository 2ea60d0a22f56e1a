"""The run on the default device, its workers, and the checks of values. No time is asserted."""

import functools
import os
import time
from contextlib import closing

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from benchmarks import cases, device_run, gpu_check, h100_values, rivals
from benchmarks.trials import Trial
from benchmarks.worker import JobError, Worker

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """`main` would leave this set for the tests that follow."""
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def test_run_checks_trains_and_races_and_goes_on_after_a_failure(tmp_path, monkeypatch, capsys):
    pytest.importorskip("optax")
    too_wide, small = cases.Case("max", (2, 4, 3), 9), cases.Case("max", (2, 6, 6, 3), 2, 2)
    monkeypatch.setattr(cases, "MAIN", [too_wide, small])
    monkeypatch.setattr(cases, "DTYPES", ["bfloat16"])
    monkeypatch.setattr(device_run, "TRIALS", ["max k2 s2"])
    monkeypatch.setattr(rivals, "is_installed", lambda name: False)
    assert device_run.main(["--out", str(tmp_path), "--rounds", "1", "--workers", "1"]) == 1
    text = (tmp_path / "results.md").read_text("utf-8")
    assert text == capsys.readouterr().out
    assert "| the MNIST example | ok | the loss goes from " in text
    assert "| max k2 s2 | ok |" in text
    assert "bfloat16 | FAILED | ValueError: " in text
    assert "| Flax, max pooling | " in text
    assert "\n3 passed, 1 failed, 0 not reached" in text
    assert "Traceback" in (tmp_path / "errors.txt").read_text("utf-8")


def test_run_that_passes_exits_with_0(tmp_path):
    assert device_run.main(["--out", str(tmp_path), "--only", "global first, bfloat16"]) == 0


def test_checks_past_the_deadline_are_listed_and_not_run(tmp_path):
    log = device_run.Log(tmp_path)
    device_run.run_checks(dict.fromkeys("abc", os.abort), 2, log, deadline=time.monotonic())
    assert log.counts == {"not reached": 3}


@pytest.mark.parametrize(
    ("job", "seconds", "fault"),
    [
        (functools.partial(os._exit, 7), 100, "died with status 7"),
        (functools.partial(time.sleep, 1000), 0.1, "ran out of time"),
        (functools.partial(int, "x"), 100, "ValueError: invalid literal"),
    ],
)
def test_worker_reports_a_fault_and_takes_the_next_job(job, seconds, fault):
    with closing(Worker()) as worker:
        with pytest.raises(JobError, match=fault):
            worker.call(job, seconds)
        assert worker.call(functools.partial(int, "3"), 100) == 3


def test_trial_names_what_is_wrong():
    right = np.float32([1, np.nan, np.inf])
    trial = Trial(dict, [], {"y": right})
    assert trial.faults({"y": right}) == []
    assert trial.faults({"y": right[:2]}) == ["y is float32[2], not float32[3]"]
    assert trial.faults({"y": right - 2**-24}) == [
        "y has 1 of 3 wrong, first 0.99999994 for 1 at [0]"
    ]


@pytest.fixture
def this_compiler(monkeypatch):
    """Interpret the program of this device's compiler, since the H100's is an extra."""
    monkeypatch.setattr(h100_values, "lower_for_h100", lambda jitted, *a: jitted.lower(*a))


def test_gpu_check_passes_right_values_and_fails_wrong_ones(this_compiler, monkeypatch, capsys):
    assert gpu_check.check_values(["max k3 s2 p1", "segment sum", "RoIPool, bfloat16"])
    monkeypatch.setattr(poolnn, "max_pool", poolnn.min_pool)
    assert not gpu_check.check_values(["max k2 s2"])
    assert "| max k2 s2 | inference has " in capsys.readouterr().out


def test_interpreter_divides_exactly_or_approximately(this_compiler):
    program = h100_values.on_h100(jnp.divide, 41.0, 41.0)
    assert program() == 1
    assert program(approximate_division=True) == np.float32(1 - 2**-24)


@pytest.mark.parametrize("is_wide", [False, True])
def test_interpreter_follows_branches_float64_and_large_constants(this_compiler, is_wide):
    table = np.sqrt(np.arange(1000, dtype="float32"))

    def function(unused, x, ids, is_wide):
        def wide():
            with jax.enable_x64():
                return jax.ops.segment_sum(x.astype("float64"), ids, 2).astype("float32")

        return jax.lax.cond(is_wide, wide, lambda: jax.ops.segment_sum(x, ids, 2)), x * table

    x = np.float32([2**24, *[1] * 998, 0])
    sums, products = h100_values.on_h100(function, 0, x, np.zeros(1000, "int32"), is_wide)()
    assert sums.tolist() == [2**24 + 998 * is_wide, 0]
    np.testing.assert_array_equal(products, x * table)
