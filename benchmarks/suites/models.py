"""Whole training steps, with the pooling of `poolnn.compat.flax` and with that of `flax.linen`."""

import functools
import itertools
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mnist
import poolnn
from benchmarks.case import Case, values_agree


class Model(nn.Module):
    pooling: Any

    def max(self, x: Array, kernel: int, stride: int, padding: str = "SAME") -> Array:
        return self.pooling.max_pool(x, (kernel, kernel), (stride, stride), padding)

    def avg(self, x: Array, kernel: int, stride: int, padding: str = "SAME") -> Array:
        return self.pooling.avg_pool(x, (kernel, kernel), (stride, stride), padding)


def _conv(x: Array, features: int, kernel: int, stride: int = 1) -> Array:
    return nn.relu(nn.Conv(features, (kernel, kernel), stride)(x))


def _head(x: Array) -> Array:
    return nn.Dense(10)(x.mean((1, 2)))


class PoolsAlone(Model):
    """24 small poolings, no two alike, and nothing else to hide their cost."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = x[..., :1] * self.param("gain", nn.initializers.ones, (16,))
        windows = (2, 2, "VALID"), (3, 2, "VALID"), (3, 2, "SAME"), (3, 1, "SAME")
        layers = itertools.product((self.max, self.avg), windows, (32, 23, 14))
        return jnp.stack([(pool(x[:, :n, :n], *w) ** 2).sum() for pool, w, n in layers])


class VGG(Model):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        for features in (16, 32, 64, 128):
            x = self.max(_conv(_conv(x, features, 3), features, 3), 2, 2, "VALID")
        return _head(x)


class GoogLeNet(Model):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = self.max(_conv(x, 32, 5), 3, 2)
        for features in (16, 24, 32, 48):
            branches = [_conv(_conv(x, features, 1), features, kernel) for kernel in (3, 5)]
            branches += [_conv(x, features, 1), _conv(self.max(x, 3, 1), features, 1)]
            x = jnp.concatenate(branches, -1)
            if features == 24:
                x = self.max(x, 3, 2)
        return _head(x)


class PoolFormer(Model):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        for features in (32, 64, 128):
            x = nn.Conv(features, (3, 3), 2)(x)
            for _ in range(2):
                tokens = nn.GroupNorm(1)(x)
                x += self.pooling.avg_pool(tokens, (3, 3), (1, 1), "SAME", False) - tokens
                x += nn.Dense(features)(nn.gelu(nn.Dense(4 * features)(nn.GroupNorm(1)(x))))
        return _head(x)


def _descend(model: Model, images: Array, variables: Any) -> tuple[Array, Any]:
    """The loss, and the variables after a step of gradient descent."""

    def loss(variables: Any) -> Any:
        outputs: Any = model.apply(variables, images)
        return (outputs**2).mean()

    value, gradient = jax.value_and_grad(loss)(variables)
    return value, jax.tree.map(lambda old, slope: old - 0.01 * slope, variables, gradient)


def _step(name: str, train: Any, models: Any, others: Any) -> Case:
    """`train` takes one of `models`, poolnn's or Flax's. Its first result is the loss."""
    ours, flax = (functools.partial(train, model) for model in models)
    case = Case(name, ours, flax, others, modes=("forward",), rivals=("Flax",), must_agree=True)
    return replace(case, agrees=values_agree)


def _network(model: type[Model]) -> Case:
    init = functools.cache(lambda: jax.jit(model(nn).init)(jax.random.key(1), jnp.ones(IMAGE)))
    models = model(poolnn.compat.flax), model(nn)
    return _step(model.__name__, _descend, models, lambda case: [init()])


def _mnist(model: nn.Module, images: Array, state: Any, labels: Array) -> Any:
    return mnist.train_step(state.replace(apply_fn=model.apply), images, labels)[::-1]


def _state_and_labels(case: Case) -> list[Any]:
    return [mnist.create_state(mnist.CNN(), 100), np.arange(case.shape[0], dtype=np.int32) % 10]


IMAGE = (1, 32, 32, 3)
NETWORKS = [_network(model).on((32, 64, 64, 3)) for model in (VGG, GoogLeNet, PoolFormer)]
_CNNS = mnist.CNN(), mnist.CNN(lambda x: nn.max_pool(x, (2, 2), (2, 2)))
_MNIST = _step("the MNIST example", _mnist, _CNNS, _state_and_labels)
MNIST = [_MNIST.on((mnist.BATCH_SIZE, 28, 28, 1))]
# The wait for a first step: tracing, lowering and compiling it, with empty caches.
WAITS = [
    replace(network, shape=(8, *IMAGE[1:]), modes=("first call",))
    for network in (_network(PoolsAlone), *NETWORKS)
]
