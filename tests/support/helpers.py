import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

ROOT = Path(__file__).parents[2]
USERS_XLA_FLAGS = os.environ.get("XLA_FLAGS", "")  # before the tests add theirs
# For a test of memory, since buffers are assigned before LLVM runs.
WITHOUT_LLVMS_PASSES = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
}


def row(values, dtype="float32"):
    """One sequence with one channel."""
    return np.array(values, jnp.dtype(dtype)).reshape(1, -1, 1)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def like(*shape):
    return jax.ShapeDtypeStruct(shape, "float32")


def assert_row(array, expected):
    np.testing.assert_allclose(np.asarray(array, float).ravel(), expected, rtol=1e-6)


def grad_of_sum(function, x):
    gradient = jax.jit(jax.grad(lambda x: function(x).sum()))(x)
    return jax.device_get(gradient)


def training_step(function):
    def step(x):
        y, pull = jax.vjp(function, x)
        return y, pull(y)[0]

    return step


def lowered(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text()


def traced_for(platform):
    """A context that names the platform of what is traced in it, as a mesh of real devices does."""
    device = platform and jax.sharding.AbstractDevice("any", None, platform)
    return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device))


def scratch(function, *arguments):
    program = jax.jit(function).lower(*arguments).compile(WITHOUT_LLVMS_PASSES)
    return program.memory_analysis().temp_size_in_bytes


def equations(function, *arguments):
    """Every operation in the traced program, nested ones included."""

    def walk(jaxpr):
        for equation in jaxpr.eqns:
            yield equation
            for inner in jaxprs_in_params(equation.params):
                yield from walk(inner)

    return list(walk(jax.make_jaxpr(function)(*arguments).jaxpr))


def primitives(function, *arguments):
    return [equation.primitive.name for equation in equations(function, *arguments)]


def start_python(*arguments, devices=1, **variables):
    """Start Python on simulated CPU devices, whose number is fixed once JAX starts."""
    env = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)}
    env["XLA_FLAGS"] = USERS_XLA_FLAGS
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | env | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        out, err = process.communicate(timeout=280)
    finally:
        process.kill()
    assert process.returncode == 0, out + err
    return out
