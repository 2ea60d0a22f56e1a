"""Turn functions into calls that can be timed, and time them in alternating rounds."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from benchmarks.case import Case, on_gpu

TURN_SECONDS = 0.025  # A turn repeats a call for at least so long.
SLOW_TURN_SECONDS = 0.3  # A call that takes longer gets fewer turns, but at least two.
# On a GPU, each timed call walks through this many bytes of inputs: far more than its L2 cache.
GPU_INPUT_BYTES = 2**30
MOST_GPU_INPUTS = 16  # Each one is another copy of the pooling to compile.
WAITS = {"first call": "forward", "first step": "training"}  # What each of these modes compiles.


class Runner(NamedTuple):
    """`run` does the work once for each of `repeats` inputs, and returns when it is done."""

    run: Callable[[], Any]
    repeats: int = 1
    prepare: Callable[[], Any] = lambda: None  # runs before each call, and is not timed


def byte_count(arrays: Any) -> int:
    return sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(arrays))


def _repeats(case: Case) -> int:
    """A whole model's step, which has no mode "training", is long enough by itself.

    So is a step of boxes, each copy of which would take seconds to compile.
    """
    if not on_gpu() or "training" not in case.modes or "boxes" in case.facts:
        return 1
    return min(math.ceil(GPU_INPUT_BYTES / byte_count(case.like()[0])), MOST_GPU_INPUTS)


def device_inputs(case: Case, mode: str) -> list[Any]:
    """The case's arguments, once for each repeat."""
    first = jax.device_put(case.like(mode, draws=True))
    copies = (jax.tree.map(jnp.copy, first) for _ in range(_repeats(case) - 1))
    return jax.block_until_ready([first, *copies])


def jax_runner(case: Case, mode: str) -> Runner:
    """All inputs go through one program, so that no launch gap lies between them."""
    work = WAITS.get(mode, mode)
    function, inputs = case.function(work), device_inputs(case, work)
    if mode == "eager":
        return Runner(lambda: jax.block_until_ready(function(*inputs[0])))
    jitted = jax.jit(lambda inputs: [function(*each) for each in inputs])
    if mode in WAITS:
        first = inputs[:1]
        return Runner(lambda: jitted.lower(first).compile(), prepare=jax.clear_caches)
    program: Any = jitted.lower(inputs).compile()
    return Runner(lambda: jax.block_until_ready(program(inputs)), len(inputs))


def copy_runner(case: Case, mode: str) -> Runner:
    """Read half of the bytes that the case's arguments and results hold, and write half."""
    arguments = case.like(mode)
    moved = byte_count([arguments, jax.eval_shape(case.function(mode), *arguments)])
    return jax_runner(Case("copy", jnp.negative, shape=(moved // 8,), modes=case.modes), "forward")


def _turn(runner: Runner) -> float:
    time.sleep(0.02)  # Let the last contender's threads stop spinning.
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        runner.prepare()
        start = time.perf_counter()
        runner.run()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times) / runner.repeats


def measure(runners: list[Runner], rounds: int) -> list[float]:
    """Each runner's median time in ms. A shared machine drifts, so the runners take turns.

    Of two middle times the lower counts, which leaves out a first call with cold caches.
    """
    turns: list[list[float]] = [[] for _ in runners]
    for _ in range(rounds):
        for runner, times in zip(runners, turns, strict=True):
            if len(times) < 2 or sum(times) < SLOW_TURN_SECONDS * rounds:
                times.append(_turn(runner))
    return [1e3 * statistics.median_low(times) for times in turns]
