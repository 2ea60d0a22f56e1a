"""An NNX encoder-decoder that unpools by argmax, as SegNet does. It finds discs in noise."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

import poolnn


class SegNet(nnx.Module):
    def __init__(self, rngs: nnx.Rngs, width: int = 8):
        self.encoder = nnx.List([nnx.Conv(n, width, (3, 3), rngs=rngs) for n in (1, width)])
        self.decoder = nnx.List([nnx.Conv(width, width, (3, 3), rngs=rngs) for _ in range(2)])
        self.head = nnx.Conv(width, 1, (3, 3), rngs=rngs)
        self.pool = poolnn.nnx.MaxPoolWithArgmax2d(2, ceil_mode=True)
        self.unpool = poolnn.nnx.MaxUnpool2d()

    def __call__(self, images: ArrayLike) -> Array:
        x, stages = jnp.asarray(images), []
        for conv in self.encoder:
            features = nnx.relu(conv(x))
            x, indices = self.pool(features)
            # Sizes 13 and 14 both pool to 7, so the decoder must be told.
            stages.append((indices, features.shape))
        for conv, (indices, shape) in zip(self.decoder, reversed(stages), strict=True):
            x = nnx.relu(conv(self.unpool(x, indices, shape)))
        return self.head(x)[..., 0]


def discs(rng: np.random.Generator, count: int, side: int = 25) -> tuple[np.ndarray, np.ndarray]:
    """Noisy images of one disc each, and the pixels that the disc covers."""
    row, column = rng.uniform(5, side - 5, (2, count, 1, 1))
    rows, columns = np.ogrid[:side, :side]
    inside = np.hypot(rows - row, columns - column) < rng.uniform(5, 9, (count, 1, 1))
    return (inside + rng.normal(0, 0.7, inside.shape))[..., None].astype(np.float32), inside


@nnx.jit
def train_step(
    model: SegNet, optimizer: nnx.Optimizer, images: np.ndarray, inside: np.ndarray
) -> None:
    def loss(model: SegNet) -> Array:
        return optax.sigmoid_binary_cross_entropy(model(images), inside).mean()

    optimizer.update(model, nnx.grad(loss)(model))


def main() -> float:
    rng, model = np.random.default_rng(0), SegNet(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)
    for _ in range(100):
        train_step(model, optimizer, *discs(rng, 16))
    images, inside = discs(rng, 64)
    accuracy = float(np.mean((jax.jit(SegNet.__call__)(model, images) > 0) == inside))
    print(f"pixel accuracy: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
