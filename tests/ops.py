"""One call of each kind of lowering, for the tests that every op has to pass."""

import poolnn


def unpooled(x):
    return poolnn.max_unpool(*poolnn.max_pool_with_argmax(x, (2, 2)), x.shape[-3:-1])


OPS = {
    "max": lambda x: poolnn.max_pool(x, (3, 2), 2, "same"),
    "min, general": lambda x: poolnn.min_pool(x, (2, 3), 2, "same", implementation="reduce_window"),
    "masked avg": lambda x: poolnn.avg_pool(x, (3, 1), 1, "same", mask=x > -1),
    "lp": lambda x: poolnn.lp_pool(x, (3, 1), 2, "same", p=3),
    "global max": lambda x: poolnn.global_max_pool(x, spatial_dims=2),
    "adaptive max": lambda x: poolnn.adaptive_max_pool(x, (3, None)),
    "unpool": unpooled,
}
