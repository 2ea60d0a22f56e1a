"""One call of each kind of lowering, for the tests that every op has to pass."""

import jax.numpy as jnp
import numpy as np

import poolnn


def unpooled(x):
    return poolnn.max_unpool(*poolnn.max_pool_with_argmax(x, (2, 2)), x.shape, spatial_dims=2)


def _ids(x):
    return np.resize([2, -1, 0, 2], (1,) * (x.ndim - 2) + x.shape[-2:-1])


def _labels(x):
    return np.resize([2, -1, 0, 2, 1], (1,) * (x.ndim - 3) + x.shape[-3:-1])


def _lengths(x):
    return np.full((1,) * (x.ndim - 2), 3)


def _longer(x):
    """The last pooled axis, 20 times as long, in copies whose values lie apart."""
    return jnp.concatenate([jnp.tanh(x) / 10 + (7 * n % 20 - 10) / 5 for n in range(20)], -2)


OPS = {
    "max": lambda x: poolnn.max_pool(x, (3, 2), 2, "same"),
    "min, general": lambda x: poolnn.min_pool(x, (2, 3), 2, "same", implementation="reduce_window"),
    "masked avg": lambda x: poolnn.avg_pool(x, (3, 1), 1, "same", mask=x > -1),
    "lp": lambda x: poolnn.lp_pool(x, (3, 1), 2, "same", p=3),
    "global max": lambda x: poolnn.global_max_pool(x, spatial_dims=2),
    "adaptive max": lambda x: poolnn.adaptive_max_pool(x, (3, None)),
    "unpool": unpooled,
    "max, border": lambda x: poolnn.max_pool(x, (3, 1), 2, "same", border="reflect"),
    "max, zeros": lambda x: poolnn.max_pool(x, 2, 1, "causal", border="zeros", axis=-2),
    "blur": lambda x: poolnn.blur_pool(x, (3, 2)),
    "median": lambda x: poolnn.median_pool(x, (3, 1), 2, "same", mask=x > -1),
    "gathered median": lambda x: poolnn.median_pool(
        x, (1, 3), 2, "same", dilation=30, border="wrap"
    ),
    "fractional": lambda x: poolnn.fractional_max_pool(x, (2, 1), (2, 3), samples=0.6),
    "GeM": lambda x: poolnn.global_gem_pool(x, 2.5, mask=x < 2, spatial_dims=2),
    "deviation": lambda x: poolnn.global_std_pool(x, weights=x * x, spatial_dims=2),
    "last": lambda x: poolnn.global_last_pool(x, mask=x > 0, spatial_dims=2),
    "segment max": lambda x: poolnn.segment_max_pool(x, (x > 0).astype(int) * 2, 3, spatial_dims=1),
    "segment avg": lambda x: poolnn.segment_avg_pool(x, _ids(x), 3),
    "segment label map": lambda x: poolnn.segment_avg_pool(
        x, _labels(x), 3, mask=(x > -1).astype(int), spatial_dims=2
    )[..., None, :, :],
    "attention": lambda x: poolnn.global_avg_pool(x, logits=x * x, mask=x > -1, spatial_dims=2),
    "log-sum-exp": lambda x: poolnn.global_logsumexp_pool(
        x, temperature=0.7, average=True, mask=x > 0, spatial_dims=2
    ),
    "segment attention": lambda x: poolnn.segment_std_pool(
        x, _ids(x), 3, logits=x / 2, mask=x > -1
    ),
    "segment deviation": lambda x: poolnn.segment_std_pool(x, _ids(x), 3, correction=1),
    "segment log-sum-exp": lambda x: poolnn.segment_logsumexp_pool(x, _ids(x), 3, temperature=2),
    "segment min": lambda x: poolnn.segment_min_pool(x, _ids(x), 3, mask=x > 0),
    "segment argmax": lambda x: poolnn.segment_max_pool_with_argmax(x, _ids(x), 3).values,
    "segment last": lambda x: poolnn.segment_last_pool(x, _ids(x), 3, mask=x > 0),
    "quantile": lambda x: poolnn.quantile_pool(x, (3, 2), 2, "same", q=0.3, mask=x > -1),
    "long quantile": lambda x: poolnn.quantile_pool(_longer(x), (1, 70), 1, "same", q=0.3)[
        ..., ::9, :
    ],
    "global quantile": lambda x: poolnn.global_quantile_pool(
        _longer(x), 0.3, mask=_longer(x) > -1, spatial_dims=2
    ),
    "mode": lambda x: poolnn.mode_pool(x, (2, 2)),
    "gathered mode": lambda x: poolnn.mode_pool(x, (5, 6), 2, "same"),
    "top k": lambda x: poolnn.global_top_k_pool(_longer(x), 2, mask=_longer(x) > 0, axis=-2),
    "lengths avg": lambda x: poolnn.adaptive_avg_pool(x, 2, lengths=_lengths(x), spatial_dims=1),
    "lengths max": lambda x: poolnn.adaptive_max_pool(
        x, 4, lengths=_lengths(x), mask=x > -1, spatial_dims=1
    ),
}
