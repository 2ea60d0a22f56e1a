"""Compare one call with the NumPy loops: values, indices and both modes of derivative."""

import math
from dataclasses import dataclass, field

import jax
import numpy as np

import poolnn
from tests.support import reference


@dataclass
class Case:
    shape: tuple
    options: dict
    lines: list = field(repr=False)
    channels_first: bool = False
    masked: bool = False
    seed: int = 0
    levels: int = 3  # The input holds multiples of 1/4, up to so many on either side of 0.


def window_case(
    shape, kernel, stride, dilation, padding, pad_mode="valid", ceil_mode=False, border=None, **rest
):
    axes = zip(shape[1:-1], kernel, stride, dilation, padding, strict=True)
    lines = [reference.window_line(*axis, pad_mode, ceil_mode, border) for axis in axes]
    options = {"kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    options |= {"pad_mode": pad_mode, "ceil_mode": ceil_mode, "border": border}
    return Case(shape, options, lines, **rest)


def blur_case(shape, kernel, stride, padding, border, **rest):
    amounts = padding or [((k - 1) // 2, k // 2) for k in kernel]
    case = window_case(shape, kernel, stride, [1] * len(kernel), amounts, border=border, **rest)
    case.options = {"kernel_size": kernel, "stride": stride, "padding": padding, "border": border}
    return case


def adaptive_case(shape, counts, **rest):
    lines = list(map(reference.adaptive_line, shape[1:-1], counts))
    return Case(shape, {"output_size": counts}, lines, **rest)


def check(op, function, case, index_mode=None, lowering=None, forward_mode=True, **op_options):
    rng = np.random.default_rng(case.seed)
    # Few distinct values make ties, and quarters make sums exact.
    x = (rng.integers(-case.levels, case.levels + 1, case.shape) / 4).astype("float32")
    if op != "lp":
        special = rng.random(case.shape) < rng.choice([0, 0.05, 0.9]) * 3 / case.levels
        pick = rng.choice([np.nan, np.inf, -np.inf], case.shape, p=rng.dirichlet([0.3] * 3))
        x[special] = pick[special]
    mask = rng.random(case.shape) < 0.5 if case.masked else None
    if case.masked:
        x[~mask & (rng.random(case.shape) < 0.5)] = np.nan
    want = reference.pool(op, x, case.lines, mask, **op_options)
    tangent = rng.integers(-4, 5, x.shape).astype("float32")
    cotangent = rng.integers(-4, 5, want.values.shape).astype("float32")
    if op != "lp":
        cotangent.flat[rng.integers(cotangent.size)] = rng.choice([np.nan, np.inf])
    if op == "std":  # Its slopes have both signs, so an infinity may meet its opposite.
        cotangent[np.isinf(cotangent)] = np.nan

    def there(array):
        return np.moveaxis(array, -1, 1) if case.channels_first else array

    options = case.options | op_options | (lowering or {})
    options["data_format"] = "channels_first" if case.channels_first else "channels_last"

    @jax.jit
    def run(x, mask, tangent, cotangent):
        def pool(x, suffix="", **more):
            more |= {"mask": mask} if case.masked else {}
            return getattr(poolnn, function + suffix)(x, **options, **more)

        y, pull = jax.vjp(pool, x)
        found = pool(x, "_with_argmax", index_mode=index_mode) if index_mode else None
        slopes = jax.jvp(pool, (x,), (tangent,))[1:] if forward_mode else ()
        return pool(x), y, pull(cotangent)[0], *slopes, found

    *got, found = jax.device_get(run(*jax.tree.map(there, (x, mask, tangent, cotangent))))
    expected = want.values, want.values, want.vjp(x.shape, cotangent), want.jvp(tangent)
    tolerance = 0 if op in ("max", "min", "sum", "median", "mode") else 2e-5
    for name, a, b in zip(("inference", "training", "vjp", "jvp"), got, expected, strict=False):
        b = there(b).astype("float32")
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        np.testing.assert_allclose(a, b, 0, tolerance * scale, err_msg=name, strict=True)
    if index_mode:
        indices = want.indices[index_mode]
        if index_mode == "sample" and case.channels_first:
            starts = np.arange(x.shape[-1]) * math.prod(x.shape[1:-1])
            indices = np.where(indices < 0, -1, want.indices["plane"] + starts)
        np.testing.assert_array_equal(found.values, there(want.values))
        np.testing.assert_array_equal(found.indices, there(indices).astype("int32"), strict=True)
