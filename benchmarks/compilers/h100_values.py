"""Compute the values of a function as it is compiled for an H100, on a machine without a GPU.

Call `on_h100` with `JAX_PLATFORMS=cpu`, in the environment that `make gpu-check` makes.

The real GPU compiler runs, and NumPy interprets its final HLO, so keep the arrays small. That shows
what the GPU's lowering and graph passes make of a function: rewrites, fusions, layouts and changes
of precision. It does not show code generation, the last bits of `exp` and its like, or the order of
atomics and of a reduction. It can only mimic a GPU's division and its fused multiply-adds. An
operation that the interpreter does not know, such as a call into cuBLAS, raises
`NotImplementedError`.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from benchmarks.compilers.h100 import lower_for_h100
from benchmarks.compilers.hlo.interpreter import interpret

# JAX would pass larger constants as hidden arguments, whose values no public API gives.
_CONSTANTS = "jax_embedded_constants_max_bytes"


def on_h100(function: Callable[..., object], *arrays: Any) -> list[Any]:
    """The values of `function(*arrays)`: with each step rounded, and as a GPU may round."""
    before = getattr(jax.config, _CONSTANTS)
    jax.config.update(_CONSTANTS, 2**31 - 1)
    try:
        lowered = lower_for_h100(jax.jit(function, keep_unused=True), *arrays)
    finally:
        jax.config.update(_CONSTANTS, before)
    with tempfile.TemporaryDirectory() as dump:  # `as_text` would leave large constants out.
        lowered.compile(compiler_options={"xla_dump_to": dump, "xla_dump_large_constants": True})
        hlo = next(Path(dump).glob("*after_optimizations.txt")).read_text()
    results = (interpret(hlo, arrays, rounds_as_gpu) for rounds_as_gpu in (False, True))
    return [jax.tree.unflatten(lowered.out_tree, each) for each in results]
