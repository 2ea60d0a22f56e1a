"""Pool a batch of sequences of different lengths, each exactly as it would pool alone."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import poolnn

STAGES = (
    poolnn.MaxPool1d(3, stride=2, padding=1),
    poolnn.AvgPool1d(2, ceil_mode=True),
    poolnn.LpPool1d(3, stride=1, padding=1),
)


def within(lengths: Array, x: Array) -> Array:
    return jnp.arange(x.shape[1])[None, :] < lengths[:, None]


@jax.jit
def encode(x: Array, lengths: Array) -> Array:
    """One vector for each sequence of `x`, which is `(batch, longest, channels)`."""
    for stage in STAGES:
        x, lengths = stage(x, mask=within(lengths, x)), stage.output_lengths(lengths)
    return poolnn.global_avg_pool(x, mask=within(lengths, x))


def main() -> float:
    lengths = np.array([50, 23, 4])
    batch = np.random.default_rng(0).standard_normal((3, 50, 4), np.float32)
    batch[np.arange(50) >= lengths[:, None]] = np.nan  # What lies past the end must not matter.

    alone = [encode(batch[[i], :length], lengths[[i]]) for i, length in enumerate(lengths)]
    difference = float(np.abs(encode(batch, lengths) - np.concatenate(alone)).max())
    print(f"largest difference between batched and alone: {difference:.1e}")
    return difference


if __name__ == "__main__":
    main()
