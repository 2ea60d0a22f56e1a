"""Small whole networks, which take their pooling from `flax.linen` or `poolnn.compat.flax`."""

import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class Model(nn.Module):
    pooling: Any

    def max(self, x: Array, kernel: int, stride: int, padding: str = "SAME") -> Array:
        return self.pooling.max_pool(x, (kernel, kernel), (stride, stride), padding)

    def avg(self, x: Array, kernel: int, stride: int, padding: str = "SAME") -> Array:
        return self.pooling.avg_pool(x, (kernel, kernel), (stride, stride), padding)


def loss_and_gradient(model: Model, variables: Any, images: Array) -> Any:
    def loss(variables: Any) -> Any:
        outputs: Any = model.apply(variables, images)
        return (outputs**2).mean()

    return jax.value_and_grad(loss)(variables)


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
                x += self.avg(tokens, 3, 1) - tokens
                x += nn.Dense(features)(nn.gelu(nn.Dense(4 * features)(nn.GroupNorm(1)(x))))
        return _head(x)


NETWORKS = {"VGG": VGG, "GoogLeNet": GoogLeNet, "PoolFormer": PoolFormer}
MODELS = {"24 small poolings alone": PoolsAlone, **NETWORKS}
