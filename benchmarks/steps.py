"""Whole training steps, with poolnn's pooling and with Flax's."""

import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

import poolnn
from benchmarks.measure import on_gpu
from benchmarks.models import Model, loss_and_gradient
from benchmarks.timing import Runner, jax_runner, race

# The examples are scripts, and not a package.
sys.path.append(str(Path(__file__).parent.parent / "examples"))

IMAGES = (32, 64, 64, 3)


def measure_step(model: type[Model], rounds: int) -> dict[str, float]:
    """A step of gradient descent, in ms."""
    batch, *sizes = IMAGES
    images = jax.random.normal(jax.random.key(0), (batch * (8 if on_gpu() else 1), *sizes))
    variables = jax.jit(model(nn).init)(jax.random.key(1), images[:1])

    def runner(pooling: Any) -> Runner:
        def step(variables: Any, images: Array) -> Any:
            loss, gradient = loss_and_gradient(model(pooling), variables, images)
            return jax.tree.map(lambda old, slope: old - 0.01 * slope, variables, gradient), loss

        return jax_runner(step, [(variables, images)])

    return _race({"poolnn": runner(poolnn.compat.flax), "Flax": runner(nn)}, rounds)


def measure_mnist(rounds: int) -> dict[str, float]:
    """The example's step, in ms."""
    import mnist

    rng, size = np.random.default_rng(0), mnist.BATCH_SIZE * (8 if on_gpu() else 1)
    batch = jax.device_put((rng.random((size, 28, 28, 1), np.float32), rng.integers(0, 10, size)))
    models = {"poolnn": mnist.CNN(), "Flax": mnist.CNN(lambda x: nn.max_pool(x, (2, 2), (2, 2)))}
    runners = {
        name: jax_runner(mnist.train_step, [(mnist.create_state(model, 100), *batch)])
        for name, model in models.items()
    }
    return _race(runners, rounds)


def mnist_losses(steps: int = 30) -> list[float]:
    """Train the example on noise in which a bright row tells the label."""
    import digits
    import mnist

    rng, count = np.random.default_rng(0), steps * mnist.BATCH_SIZE
    images, labels = rng.random((count, 28, 28, 1), np.float32) / 2, rng.integers(0, 10, count)
    images[np.arange(count), 4 + 2 * labels] = 1
    _, losses = next(mnist.train(mnist.CNN(), digits.Digits(images, labels), 1, progress=False))
    return losses


def _race(runners: dict[str, Runner], rounds: int) -> dict[str, float]:
    our_loss, their_loss = (runner.run()[0][1] for runner in runners.values())
    np.testing.assert_allclose(our_loss, their_loss, rtol=1e-3)
    return race(runners, rounds)
