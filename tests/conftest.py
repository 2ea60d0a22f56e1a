import contextlib
import functools
import gc
import inspect
import os
import time
from fnmatch import fnmatchcase

import jax
import pytest
from hypothesis import HealthCheck, Phase, is_hypothesis_test, settings

import poolnn
from poolnn._xla import targets
from tests.support import compiling
from tests.support.forced import EMULATED_TPU, MANY_PASSES, limits_of
from tests.support.helpers import traced_for

os.environ["KERAS_BACKEND"] = "jax"

# Each example is a compilation, so there is no time to shrink.
settings.register_profile(
    "quick",
    max_examples=3,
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

# Tracing makes so many objects that the collector would take much of the time.
gc.disable()
# Noting each operation's line in the source takes a tenth of the time.
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_include_full_tracebacks_in_locations", False)

compiling.let_flags_change()
compiling.keep_programs()

# Forms that the CPU would not pick by itself, or only for windows too large to test quickly.
FORCED = {
    "accelerator": targets.ANY_DEVICE,
    "one_gpu": targets.ONE_GPU,
    "several_gpus": targets.SHARDED_GPU,
    "tpu": EMULATED_TPU,
    "several_cpus": targets.SHARDED_CPU,
    "many_passes": MANY_PASSES,
}


def pytest_addoption(parser):
    parser.addoption("--optimized", action="store_true", help="treat every test as marked so")
    parser.addoption("--search-seconds", type=float, help="end each property test after this time")


def pytest_runtest_setup(item):
    """Once its time is up, a search passes over its examples. So a test must draw none itself."""
    seconds = item.config.getoption("search_seconds")
    if seconds and is_hypothesis_test(getattr(item, "obj", None)):
        test, end = item.obj.hypothesis, time.monotonic() + seconds
        whole = inspect.unwrap(test.inner_test)

        @functools.wraps(whole)
        def until_the_end(*arguments, **keywords):
            if time.monotonic() < end:
                whole(*arguments, **keywords)

        test.inner_test = until_the_end


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if marker := item.get_closest_marker("slow_but_for"):
            case = item.callspec.id
            if not any(fnmatchcase(case, pattern) for pattern in marker.args):
                item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # What is imported stays, so the collector need not walk it.


@pytest.fixture(autouse=True, scope="module")
def programs_freed():
    """Files share few programs, and together they would take gigabytes."""
    yield
    jax.clear_caches()
    gc.collect()
    gc.freeze()


@pytest.fixture
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture(autouse=True)
def optimized_if_marked(request):
    marked = request.node.get_closest_marker("optimized") is not None
    with compiling.optimized(marked or request.config.getoption("optimized")):
        yield


@pytest.fixture
def compiled_afresh():
    """For a test that reads what the compiler writes while it runs."""
    compiling.use_kept_programs(False)
    yield
    compiling.use_kept_programs(True)


@pytest.fixture
def force(monkeypatch):
    """A function that makes the test's own `jit` programs lower for a target. None undoes it."""
    usual = targets.choose

    def force(target):
        stack.close()
        monkeypatch.setattr(targets, "choose", (lambda *_: target) if target else usual)
        stack.enter_context(limits_of(target))
        stack.enter_context(traced_for("tpu" if target and target.is_tpu else None))

    with contextlib.ExitStack() as stack:
        yield force


@pytest.fixture(params=[None, "reduce_window"])
def implementation(request, strict):
    return request.param


@pytest.fixture
def call(implementation):
    def bind(name, *args, **options):
        function = getattr(poolnn, name)
        return lambda x: function(x, *args, **options, implementation=implementation)

    return bind
