"""Tests that need their own JAX processes. Their bodies are in `devices/`."""

import json
import socket

import numpy as np
import pytest

from tests.support.helpers import output_of, start_python


@pytest.mark.parametrize("chosen", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_sharding_on_four_devices(chosen):
    run = start_python("-m", "pytest", "-qm", chosen, "tests/xla/devices/sharding.py", devices=4)
    assert " passed" in output_of(run)


@pytest.mark.slow
def test_training_step_across_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    runs = [start_python("tests/xla/devices/two_processes.py", port, rank) for rank in range(2)]
    try:
        first, second = (json.loads(output_of(run).splitlines()[-1]) for run in runs)
    finally:
        for run in runs:
            run.kill()
    assert first["together"] == second["together"]
    np.testing.assert_allclose(first["together"], first["alone"], rtol=1e-5)
