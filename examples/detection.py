"""Name the digit in each given box, as the second stage of Faster R-CNN names its proposals.

MNIST digits of different sizes lie on a canvas. A backbone makes a pyramid of two maps, and
`MultiScaleRoIAlign` cuts each box out of the map that suits its size.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax import Array

import digits
import poolnn

CANVAS, SIDES, MOST_DIGITS = 80, (16, 40), 4
WIDTH, BATCH_SIZE, STEPS = 24, 8, 600


class Scenes(NamedTuple):
    """Each canvas has room for `MOST_DIGITS`. A spare box is NaN, and its label is -1."""

    images: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


class Detector(nn.Module):
    @nn.compact
    def __call__(self, images: Array, boxes: Array) -> Array:
        fine = poolnn.MaxPool2d(2)(nn.relu(nn.Conv(WIDTH, (5, 5))(images)))
        coarse = poolnn.MaxPool2d(2)(nn.relu(nn.Conv(WIDTH, (3, 3))(fine)))
        smooth = nn.Conv(WIDTH, (3, 3))
        pyramid = [nn.relu(smooth(x)) for x in (fine, coarse)]
        # Boxes from 28 pixels on are read at level 2, which has a stride of 4.
        pool = poolnn.MultiScaleRoIAlign(5, (1 / 2, 1 / 4), canonical_size=28, canonical_level=2)
        crops = pool(pyramid, boxes)  # (batch, boxes, 5, 5, WIDTH)
        return nn.Dense(10)(nn.relu(nn.Dense(128)(crops.reshape(*boxes.shape[:2], -1))))


def scenes(rng: np.random.Generator, data: digits.Digits, count: int) -> Scenes:
    """Scatter digits on `count` canvases, and leave out each that would cover another."""
    images = np.zeros((count, CANVAS, CANVAS, 1), np.float32)
    boxes = np.full((count, MOST_DIGITS, 4), np.nan, np.float32)
    labels = np.full((count, MOST_DIGITS), -1)
    for canvas, slot in np.ndindex(labels.shape):
        side, digit = rng.integers(*SIDES, endpoint=True), rng.integers(len(data.labels))
        x, y = rng.integers(0, CANVAS - side, 2, endpoint=True)
        spot, nearest = images[canvas, y : y + side, x : x + side], np.arange(side) * 28 // side
        if not spot.any():
            spot[:] = data.images[digit][np.ix_(nearest, nearest)]
            boxes[canvas, slot], labels[canvas, slot] = (
                (x, y, x + side, y + side),
                data.labels[digit],
            )
    return Scenes(images, boxes, labels)


@jax.jit
def train_step(state: TrainState, batch: Scenes) -> TrainState:
    def loss(variables: optax.Params) -> Array:
        logits = state.apply_fn(variables, batch.images, batch.boxes)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels.clip(min=0))
        return losses.mean(where=batch.labels >= 0)

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


def main(steps: int = STEPS) -> float:
    rng, model, (training, held_out) = np.random.default_rng(0), Detector(), digits.bundled()
    test = scenes(rng, held_out, 300)
    variables = jax.jit(model.init)(jax.random.key(0), test.images[:1], test.boxes[:1])
    rate = optax.warmup_cosine_decay_schedule(1e-3, 5e-3, steps // 10, steps)
    state = TrainState.create(apply_fn=model.apply, params=variables, tx=optax.adam(rate))
    for _ in range(steps):
        state = train_step(state, scenes(rng, training, BATCH_SIZE))
    logits = jax.jit(model.apply)(state.params, test.images, test.boxes)
    accuracy = float(np.mean(np.argmax(logits, -1) == test.labels, where=test.labels >= 0))
    print(f"accuracy on {np.sum(test.labels >= 0)} boxes of held-out digits: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
