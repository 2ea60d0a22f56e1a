"""oneDNN, through TensorFlow's compiled functions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.cases import Case
from benchmarks.contenders import Entry, Inputs, Pool, in_each_layout
from benchmarks.timing import Runner


def entries(case: Case, inputs: Inputs) -> Iterator[Entry]:
    if case.op not in ("max", "avg", "global max", "global avg"):
        return
    # TensorFlow pads an average, and hands oneDNN a padded max, only as "SAME". That is the same
    # work wherever it gives as many windows.
    padded = replace(case, same=case.padding > 0)
    if padded.pooled_sizes != case.pooled_sizes:
        return
    for each in in_each_layout(padded, inputs):
        # Without AVX-512, bfloat16 falls to TensorFlow's own kernels, which refuse channels first.
        with suppress(tf.errors.InvalidArgumentError):
            yield _entry(*each)


def _entry(case: Case, inputs: Inputs) -> Entry:
    pool = _pool(case)

    def step(x: Any, cotangent: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = pool(x)
        return y, tape.gradient(y, x, cotangent)

    x, cotangent = (tf.constant(np.asarray(array)) for array in inputs[0])
    training = _runner(step, x, cotangent)
    return Entry(case, [tensor.numpy() for tensor in training.run()], _runner(pool, x), training)


def _pool(case: Case) -> Pool:
    if case.op.startswith("global"):
        reduce = tf.reduce_max if case.op.endswith("max") else tf.reduce_mean
        return lambda x: reduce(x, case.pooled_dims, keepdims=True)
    spatial = "DHW"[-case.rank :]
    layout = f"NC{spatial}" if case.channels_first else f"N{spatial}C"
    pool = getattr(tf.nn, f"{case.op}_pool{case.rank}d")
    return lambda x: pool(x, case.kernel, case.stride, "SAME" if case.same else "VALID", layout)


def _runner(function: Callable[..., Any], *tensors: Any) -> Runner:
    compiled = tf.function(function, autograph=False).get_concrete_function(*tensors)
    return Runner(lambda: compiled(*tensors), repeats=1)
