import functools
import gc
import inspect
import os
import sys
import time
from fnmatch import fnmatchcase

import pytest
from hypothesis import HealthCheck, Phase, is_hypothesis_test, settings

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


def pytest_addoption(parser):
    parser.addoption("--optimized", action="store_true", help="treat every test as marked so")
    parser.addoption("--search-seconds", type=float, help="end each property test after this time")


def pytest_sessionstart(session):
    """The process that only hands out the tests needs no JAX, and its workers wait for it."""
    plugins = session.config.pluginmanager
    if not plugins.has_plugin("dsession"):
        plugins.import_plugin("tests.support.fixtures")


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


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keras would load these if it found them, which doubles the time that its import takes."""
    with pytest.MonkeyPatch.context() as patch:
        for package in {"IPython", "sklearn"} - sys.modules.keys():
            patch.setitem(sys.modules, package, None)
        return (yield)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    # These take longest. At the end, they would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_devices.py")
    for item in items:
        if marker := item.get_closest_marker("slow_but_for"):
            case = item.callspec.id
            if not any(fnmatchcase(case, pattern) for pattern in marker.args):
                item.add_marker("slow")
