"""The wait for a model's first training step."""

import statistics
import time
from typing import NamedTuple

import flax.linen as nn
import jax

import poolnn
from benchmarks.models import Model, loss_and_gradient

IMAGES = jax.ShapeDtypeStruct((8, 32, 32, 3), "float32")


class Wait(NamedTuple):
    """In seconds."""

    trace: float
    lower: float
    compile: float


def _wait(model: Model) -> Wait:
    variables = jax.eval_shape(model.init, jax.random.key(0), IMAGES)
    step = jax.jit(lambda variables, images: loss_and_gradient(model, variables, images))
    jax.clear_caches()
    start = time.perf_counter()
    traced = step.trace(variables, IMAGES)
    traced_at = time.perf_counter()
    lowered = traced.lower()
    lowered_at = time.perf_counter()
    lowered.compile()
    return Wait(traced_at - start, lowered_at - traced_at, time.perf_counter() - lowered_at)


def measure_wait(model: type[Model], rounds: int) -> dict[str, Wait]:
    """The median of each stage with empty caches, with poolnn's pooling and with Flax's."""
    models = {"poolnn": model(poolnn.compat.flax), "Flax": model(nn)}
    waits = [{name: _wait(each) for name, each in models.items()} for _ in range(rounds)]
    stages = {name: zip(*(each[name] for each in waits), strict=True) for name in models}
    return {name: Wait(*map(statistics.median, times)) for name, times in stages.items()}
