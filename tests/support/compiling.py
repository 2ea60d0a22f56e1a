"""Compiling takes most of a test's time, so it is done hastily, and only once.

A test of what the compiler does is marked `optimized`, and gets the compiler that users get.
"""

import contextlib
import os
from unittest import mock

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache
from jax.interpreters import mlir

from tests.support.helpers import ROOT, USERS_XLA_FLAGS

# Each flag's usual value, and its hasty one.
FLAGS = {"backend_optimization_level": (3, 0), "llvm_disable_expensive_passes": ("false", "true")}
if jax.__version_info__ < (0, 11):  # Its older code generator takes a third of the time.
    FLAGS |= {
        "cpu_use_fusion_emitters": ("true", "false"),
        "cpu_parallel_codegen_split_count": (1, 1),  # The workers leave no core free for this.
    }

# This is part of the key of `jit`'s caches, so neither kind of test gets the other's programs.
_optimized = jax.make_user_context(False)


def let_flags_change():
    """Have XLA read its flags for each program, and not just once."""
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_flags_reset=true"


@contextlib.contextmanager
def optimized(wanted):
    """XLA keeps a flag's last value, so the usual ones have to be spelled out too."""
    flags = (f"--xla_{name}={values[not wanted]}" for name, values in FLAGS.items())
    with pytest.MonkeyPatch.context() as patch, _optimized(wanted):
        patch.setenv("XLA_FLAGS", " ".join([*flags, USERS_XLA_FLAGS, "--xla_flags_reset=true"]))
        yield


def keep_programs():
    """A program's key is its text, the compiler's version and options, so none goes stale."""
    folder = jax.config.jax_compilation_cache_dir or str(ROOT / ".jax_cache")
    jax.config.update("jax_compilation_cache_dir", folder)
    # Below this, keeping a program saves a later run too little for what it costs this one.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.04)


def use_kept_programs(wanted):
    jax.config.update("jax_enable_compilation_cache", wanted)
    compilation_cache.reset_cache()


@contextlib.contextmanager
def one_mlir_context():
    """JAX would make one for each program, and load every dialect into it."""
    start, shared = mlir.ModuleContext.__init__, mlir.make_ir_context()

    def start_in_shared(self, *, context=None, **others):
        start(self, context=context or shared, **others)

    with mock.patch.object(mlir.ModuleContext, "__init__", start_in_shared):
        yield
