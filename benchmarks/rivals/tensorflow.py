"""oneDNN, through TensorFlow's compiled functions.

Without AVX-512 it has no bfloat16 and is slow with channels first, which flatters poolnn.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.case import Case
from benchmarks.rivals import Entry
from benchmarks.timing import Runner


def entries(case: Case) -> Iterator[Entry]:
    if case.op not in ("max", "avg", "global max", "global avg"):
        return
    # TensorFlow pads an average, and hands oneDNN a padded max, only as "SAME". Every padded case
    # has as many windows that way, so it is the same work.
    if case.options.get("p"):
        case = case.on(case.shape, {"same": True}, **case.options)
    for axis in {case.channel_axis, 1}:
        # Without AVX-512, bfloat16 falls to TensorFlow's own kernels, which refuse channels first.
        with suppress(tf.errors.InvalidArgumentError):
            yield _entry(case, axis)


def _entry(case: Case, channel_axis: int) -> Entry:
    rank = len(case.shape) - 2

    def pool(x: Any) -> Any:
        if case.op.startswith("global"):
            reduce = tf.reduce_max if case.op.endswith("max") else tf.reduce_mean
            return reduce(x, np.delete(range(x.shape.rank), [0, channel_axis]), keepdims=True)
        layout = f"NC{'DHW'[-rank:]}" if channel_axis == 1 else f"N{'DHW'[-rank:]}C"
        window = case.options["k"], case.options["s"], "SAME" if case.options["p"] else "VALID"
        return getattr(tf.nn, f"{case.op}_pool{rank}d")(x, *window, layout)

    def step(cotangent: Any, x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = pool(x)
        return y, tape.gradient(y, x, cotangent)

    moved = (np.moveaxis(a, case.channel_axis, channel_axis) for a in case.like("training", True))
    cotangent, x = map(tf.constant, moved)
    runners = _runner(pool, x), _runner(step, cotangent, x)
    results = [np.moveaxis(a.numpy(), channel_axis, case.channel_axis) for a in runners[1].run()]
    return Entry(case, results, runners)


def _runner(function: Callable[..., Any], *tensors: Any) -> Runner:
    compiled = tf.function(function, autograph=False).get_concrete_function(*tensors)
    return Runner(lambda: compiled(*tensors))
