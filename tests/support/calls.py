"""One call of each kind of lowering, for the tests that every op has to pass."""

import numpy as np

import poolnn


def unpooled(x):
    return poolnn.max_unpool(*poolnn.max_pool_with_argmax(x, (2, 2)), x.shape, spatial_dims=2)


def _ids(x):
    return np.resize([2, -1, 0, 2], (1,) * (x.ndim - 2) + x.shape[-2:-1])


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
    "segment max": lambda x: poolnn.segment_max_pool(x, (x > 0).astype(int) * 2, 3),
    "segment avg": lambda x: poolnn.segment_avg_pool(x, _ids(x), 3),
}
