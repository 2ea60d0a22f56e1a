"""Every family behind arithmetic that `jit` fuses into it, and the same input written out.

The tests run these on this machine's compiler, and `make gpu-check` on a GPU's.
"""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from tests.support import catalogue
from tests.support.helpers import normal

SHAPE = 2, 100, 8
TOLERANCE = 2e-4

# Each has only one way to round, so NumPy finds the same values.
PRODUCERS = {
    "x * s": lambda x: x * np.float32(31.7),
    "(x + b) * s": lambda x: (x + np.float32(0.3)) * np.float32(0.3),
    "x * x": lambda x: x * x,
}


def skewed_input():
    """Channels that are constant, huge, a few ulp apart, of both signs, and long-tailed."""
    rng, cells = np.random.default_rng(0), SHAPE[:2]
    channels = [np.full(cells, 0.7), np.full(cells, 3.3e5), *(1 + rng.random((2, *cells))) * 1e9]
    channels += [1 + rng.integers(0, 4, cells) * 2**-22, rng.standard_normal(cells) / 30]
    channels += [rng.pareto(1, cells), rng.integers(0, 3, cells) * 0.1]
    return np.stack(channels, -1).astype("float32")


OTHER = normal(*SHAPE, seed=3)


def _in_shape(call, array):
    return array.reshape(2, *{1: [100], 2: [10, 10], 3: [4, 5, 5]}[call.rank], -1)


def _before_x(call):
    return lambda x: call.outputs(_in_shape(call, x), beside=_in_shape(call, OTHER))


def _before(option, call):
    return lambda x: call.but(**{option: lambda *_: _in_shape(call, x)}).outputs(
        _in_shape(call, OTHER)
    )


def _calls():
    for op in catalogue.OPS:
        for call in (op.unusual_call, *op.form_calls):
            call = replace(call, layout="channels_last")
            yield call.name, _before_x(call)
            for option in sorted(call.options.keys() & {"weights", "logits"}):
                yield f"{call.name}, its {option}", _before(option, call)
        if op.of_int8 == "float32":  # These do arithmetic, which a mask's `where` might shield.
            yield op.name, _before_x(op.usual_call)


# Each gives the op's outputs for the array that the arithmetic produces.
CALLS = dict(_calls())


def results(name, producer, first, second, third):
    """The values and both derivatives. Each has an input of its own, so they share no work."""

    def values(x):
        return CALLS[name](x)[0]

    y, pull = jax.vjp(values, producer(second))
    plain = CALLS[name](producer(first))
    return dict(zip(("inference", "indices"), plain, strict=False)) | {
        "training": y,
        "gradient": pull(jnp.ones_like(y))[0],
        "tangent": jax.jvp(values, (producer(third),), (OTHER,))[1],
    }


@functools.cache
def _on_finished_arrays(name):
    return jax.jit(functools.partial(results, name, lambda x: x))


def case(name, producer):
    """A function, its arguments, and what it gives if the producer's result is written out."""
    x, produce = skewed_input(), PRODUCERS[producer]
    x = np.abs(x) if name.endswith("its weights") else x
    expected = jax.device_get(_on_finished_arrays(name)(*[produce(x)] * 3))
    return functools.partial(results, name, produce), [x] * 3, expected
