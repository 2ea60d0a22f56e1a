"""Check that the contenders agree on a case, and then measure them."""

import math
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.cases import Case
from benchmarks.contenders import Pool, with_backward, with_flax, with_poolnn, with_torch
from benchmarks.timing import Runner, jax_runner, race, torch_runner

# On a GPU, each timed call walks through this many bytes of inputs: far more than its L2 cache.
GPU_INPUT_BYTES = 2**30
MOST_GPU_INPUTS = 32


@dataclass(frozen=True)
class Result:
    """Figures by contender. Times are in ms; `training` is forward with backward."""

    case: Case
    forward: dict[str, float]
    training: dict[str, float]
    compile_seconds: dict[str, float]
    saved_bytes: dict[str, int]


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def _inputs(case: Case) -> list[tuple[Array, Array]]:
    """Pairs of an input and a cotangent."""
    like = jax.ShapeDtypeStruct(case.stored_shape, case.dtype)
    count = math.ceil(GPU_INPUT_BYTES / (like.size * like.dtype.itemsize)) if on_gpu() else 1
    rng = np.random.default_rng(0)
    shapes = like.shape, jax.eval_shape(with_poolnn(case), like).shape
    x, cotangent = (jnp.asarray(rng.standard_normal(s, np.float32), case.dtype) for s in shapes)
    return [(x.copy(), cotangent.copy()) for _ in range(min(count, MOST_GPU_INPUTS))]


def _jax_runners(pool: Pool, inputs: list[Any]) -> tuple[Runner, Runner]:
    return jax_runner(pool, [pair[:1] for pair in inputs]), jax_runner(with_backward(pool), inputs)


def saved_bytes(pool: Pool, x: Array) -> int:
    """What a JAX function keeps for its gradient."""
    saved = jax.tree.leaves(jax.eval_shape(lambda x: jax.vjp(pool, x)[1], x))
    return sum(array.size * array.dtype.itemsize for array in saved)


def _torch_entry(case: Case, inputs: list[Any]) -> tuple[Runner, Runner, int]:
    import torch

    pool, saved = with_torch(case), {}
    tensors = [[torch.from_dlpack(array).clone() for array in pair] for pair in inputs]

    def step(x: Any, cotangent: Any) -> Any:
        x = x.detach().requires_grad_()
        y = pool(x)
        return y.detach(), torch.autograd.grad(y, x, cotangent)[0]

    def note(tensor: Any) -> Any:
        saved[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        step(*tensors[0])
    forward = torch_runner(pool, [pair[:1] for pair in tensors])
    return forward, torch_runner(step, tensors), sum(saved.values())


def _copy(byte_count: int, repeats: int) -> Runner:
    """Read half of the bytes and write the other half."""
    return jax_runner(jnp.negative, [(jnp.ones(byte_count // 8),) for _ in range(repeats)])


def _check_agreement(case: Case, runners: dict[str, Runner], count: int) -> None:
    def results(runner: Runner) -> list[np.ndarray]:
        arrays = jax.tree.leaves(runner.run()[0])[:count]
        return [
            np.asarray(a if isinstance(a, Array) else a.float().cpu(), np.float32) for a in arrays
        ]

    ours = results(runners["poolnn"])
    tolerance = 1e-4 if case.dtype == "float32" else 0.1
    for name, runner in runners.items():
        for mine, theirs in zip(ours, results(runner), strict=True):
            if not np.allclose(mine, theirs, tolerance, tolerance):
                raise RuntimeError(f"{name} disagrees with poolnn on {case}")


def measure(case: Case, rounds: int, torch: bool = True) -> Result:
    inputs = _inputs(case)
    forward, training, saved = {}, {}, {}
    for name, pool in (("poolnn", with_poolnn(case)), ("Flax", with_flax(case))):
        if pool:
            forward[name], training[name] = _jax_runners(pool, inputs)
            saved[name] = saved_bytes(pool, inputs[0][0])
    compile_seconds = {name: runner.compile_seconds for name, runner in training.items()}
    if torch:
        forward["PyTorch"], training["PyTorch"], saved["PyTorch"] = _torch_entry(case, inputs)
    _check_agreement(case, forward, 1)
    # PyTorch's unpooling gradient is wrong where overlapping windows repeat an index.
    _check_agreement(case, training, 1 if case.op == "unpool" and case.kernel > case.stride else 2)

    moved = sum(array.nbytes for array in inputs[0])
    forward["copy"], training["copy"] = _copy(moved, len(inputs)), _copy(2 * moved, len(inputs))
    return Result(case, race(forward, rounds), race(training, rounds), compile_seconds, saved)


def measure_growth(small: Case, large: Case, rounds: int) -> list[float]:
    """Large over small: forward time, training time, and the memory that training allocates."""
    pairs = zip(*(_jax_runners(with_poolnn(c), _inputs(c)) for c in (small, large)), strict=True)
    ratios = []
    for few, many in pairs:
        times = race({"small": few, "large": many}, rounds)
        ratios.append(times["large"] / times["small"])
    return [*ratios, many.memory_bytes / many.repeats / (few.memory_bytes / few.repeats)]


def measure_mnist(rounds: int) -> dict[str, float]:
    """The example's whole training step, with poolnn's pooling and with Flax's."""
    import mnist

    rng, size = np.random.default_rng(0), mnist.BATCH_SIZE * (8 if on_gpu() else 1)
    batch = jax.device_put((rng.random((size, 28, 28, 1), np.float32), rng.integers(0, 10, size)))
    models = {"poolnn": mnist.CNN(), "Flax": mnist.CNN(lambda x: nn.max_pool(x, (2, 2), (2, 2)))}
    runners = {
        name: jax_runner(mnist.train_step, [(mnist.create_state(model, 100), *batch)])
        for name, model in models.items()
    }
    ours, theirs = (runner.run()[0][1] for runner in runners.values())
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    return race(runners, rounds)
