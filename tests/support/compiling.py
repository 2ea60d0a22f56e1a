"""Compiling takes most of a test's time, so it is done hastily, and only once.

A test of what the compiler does is marked `optimized`, and gets the compiler that users get.
"""

import contextlib
import os
from unittest import mock

import jax
from jax.experimental.compilation_cache import compilation_cache

from tests.support.helpers import ROOT, USERS_XLA_FLAGS

# Each flag's usual value, and its hasty one.
FLAGS = {"backend_optimization_level": (3, 0), "llvm_disable_expensive_passes": ("false", "true")}
if jax.__version_info__ < (0, 11):  # Its older code generator takes a third of the time.
    FLAGS |= {
        "cpu_use_fusion_emitters": ("true", "false"),
        "cpu_parallel_codegen_split_count": (32, 1),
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
    flags = " ".join([*flags, USERS_XLA_FLAGS, "--xla_flags_reset=true"])
    with mock.patch.dict(os.environ, XLA_FLAGS=flags), _optimized(wanted):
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
