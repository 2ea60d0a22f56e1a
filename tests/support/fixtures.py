"""JAX's settings and the fixtures of all tests. `conftest.py` loads this as a plugin."""

import contextlib
import gc

import jax
import pytest

import poolnn
from poolnn._xla import targets
from tests.support import compiling
from tests.support.forced import limits_of
from tests.support.helpers import traced_for

# Noting each operation's line in the source takes a tenth of the time.
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_include_full_tracebacks_in_locations", False)

compiling.let_flags_change()
compiling.keep_programs()


def pytest_collection_finish():
    gc.freeze()  # What is imported stays, so the collector need not walk it.


@pytest.fixture(autouse=True, scope="module")
def programs_freed():
    """Files share few programs, and together they would take gigabytes."""
    with compiling.one_mlir_context():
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
