import gc
import os
from dataclasses import replace

import jax
import pytest
from hypothesis import HealthCheck, Phase, settings

from poolnn._lowering import targets

os.environ["KERAS_BACKEND"] = "jax"

# Each example is a compilation, so there is no time to shrink. For a longer search:
# pytest --hypothesis-profile=thorough
settings.register_profile(
    "quick",
    max_examples=5,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=60, derandomize=False
)
settings.load_profile("quick")

# Tracing makes so many objects that the collector, at its default pace, takes much of the time.
gc.set_threshold(200_000)

# Forms that the CPU would not pick by itself, or only for windows too large to test quickly.
FORCED = {
    "accelerator": targets.ACCELERATOR,
    "one_gpu": targets.ONE_GPU,
    "several_gpus": targets.SHARDED_GPU,
    "tpu": targets.off_tpu(targets.SHARDED_TPU),
    "several_cpus": targets.SHARDED_CPU,
    "many_passes": replace(targets.ONE_CPU, max_taps=3),
}


@pytest.fixture
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def unoptimized():
    """Compile faster, for tests of meaning on inputs too small to gain from machine code."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def force(monkeypatch):
    """A function that makes the test's own `jit` programs lower for the given target."""

    def force(target):
        monkeypatch.setattr(targets, "choose", lambda *_: target)
        monkeypatch.setattr(targets, "TPU_IS_POSSIBLE", target.native)

    return force


@pytest.fixture(params=["default", "reduce_window", *FORCED])
def lowering(request, force, strict):
    """The keywords that select each lowering in turn."""
    if request.param in FORCED:
        force(FORCED[request.param])
    return {"implementation": "reduce_window"} if request.param == "reduce_window" else {}


@pytest.fixture(params=[None, "reduce_window"])
def implementation(request, strict):
    return request.param
