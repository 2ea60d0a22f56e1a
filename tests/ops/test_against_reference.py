"""Random calls of every lowering, against the NumPy loops. `make test-deep` tries many more."""

import math
import random
import zlib

import jax
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import poolnn
from poolnn._ops import sliding_windows
from tests.support import reference
from tests.support.comparison import Case, blur_case, check, window_case
from tests.support.forced import FORCED
from tests.support.helpers import normal


def random_windows(rng, borders=(None,)):
    rank = rng.choice([1, 1, 2, 2, 2, 3, 4])
    widest = {1: 40, 2: 6, 3: 3, 4: 2}[rank]
    pad_mode = rng.choice(["valid", "valid", "valid", "same", "same_lower", "causal"])
    axes = []
    for _ in range(rank):
        k, d = rng.randint(1, widest), rng.choice([1, 1, 1, 2, 3])
        s, extent = rng.choice([1, 2, 3, k, rng.randint(1, k + 2)]), (k - 1) * d + 1
        most = (extent - 1) * (pad_mode == "valid") * rng.randint(0, 1)
        lo, hi = rng.randint(0, most), rng.randint(0, most)
        least = max(extent - lo - hi, 1) if pad_mode == "valid" else 1
        spare = (
            rng.choice([0, 1, widest]) if any(borders) else widest
        )  # Borders outgrow short axes.
        axes.append((least + rng.randint(0, spare), k, s, d, (lo, hi)))
    sizes, *window = zip(*axes, strict=True)
    shape = (rng.randint(1, 2), *sizes, rng.choice([1, 3, 8, 9]))
    ceil_mode = rng.choice([False, True, "cover_all"])
    return window_case(
        shape, *window, pad_mode, ceil_mode, rng.choice(borders), **_data_options(rng)
    )


def _data_options(rng):
    first, masked = rng.random() < 0.3, rng.random() < 0.3
    return {"channels_first": first, "masked": masked, "seed": rng.randrange(2**32)}


def whole_case(rng, adaptive):
    rank = rng.randint(1, 3)
    longest = {1: 90, 2: 12, 3: 5}[rank]
    sizes = [rng.choice([2, rng.randint(1, longest), rng.randint(1, longest)]) for _ in range(rank)]
    counts = [rng.choice([2, rng.randint(1, longest)]) if adaptive else 1 for _ in sizes]
    return Case(
        (2, *sizes, rng.choice([1, 8])),
        {"output_size": counts} if adaptive else {"keepdims": True},
        list(map(reference.adaptive_line, sizes, counts)),
        **_data_options(rng),
    )


def random_op(rng, op):
    if op == "avg":
        return {"count_include_pad": rng.random() < 0.5, "divisor": rng.choice([None, None, 5])}
    return {"p": rng.choice([0.5, 1, 1.5, 2, 3, math.inf])} if op == "lp" else {}


@pytest.fixture
def rngs(request, force, strict):
    """For a seed, a generator that no other test gets, and the keywords of a random lowering."""
    salt = zlib.crc32(request.node.name.encode())

    def start(seed):
        rng = random.Random(seed ^ salt)
        name = rng.choice(request.param)
        force(FORCED.get(name))
        return rng, {"implementation": name} if name == "reduce_window" else {}

    return start


def searched(*groups):
    """One search for each group of lowerings. The quick run makes one call of each."""
    by_group = pytest.mark.parametrize("rngs", groups, ids=lambda names: names[0], indirect=True)
    length = (
        settings(max_examples=1) if settings.get_current_profile_name() == "quick" else settings()
    )
    return lambda test: by_group(length(given(seed=st.integers(0, 2**32))(test)))


@searched(["default"], ["reduce_window", *FORCED])
def test_max_windows(rngs, seed):
    rng, lowering = rngs(seed)
    mode = rng.choice(["plane", "sample", "window"])
    check("max", "max_pool", random_windows(rng), mode, lowering)


@searched(["default"], ["reduce_window", *FORCED])
def test_other_windows(rngs, seed):
    rng, lowering = rngs(seed)
    op = rng.choice(["avg", "avg", "lp", "lp", "sum", "min"])
    check(op, f"{op}_pool", random_windows(rng), None, lowering, **random_op(rng, op))


BORDERS = ("zeros", "edge", "reflect", "symmetric", "wrap")


@searched(["default", "tpu", "one_gpu", "many_passes"])
def test_borders(rngs, seed):
    rng, lowering = rngs(seed)
    op = rng.choice(["max", "max", "max", "avg", "avg", "lp", "sum", "min"])
    mode = rng.choice(["plane", "sample", "window"]) if op == "max" else None
    case = random_windows(rng, BORDERS)
    check(op, f"{op}_pool", case, mode, lowering, **random_op(rng, op))


def random_rank(rng):
    method = rng.choice(["linear", "linear", "midpoint", "lower", "higher"])
    return {"q": rng.choice([0, 0.1, 0.5, 0.6, 0.75, 1, rng.random()]), "method": method}


@searched(["default", "accelerator", "one_gpu", "several_cpus"])
def test_order_statistics(rngs, seed):
    rng, _ = rngs(seed)
    op = rng.choice(["median", "quantile", "mode"])
    case = random_windows(rng, (None, None, *BORDERS))
    check(op, f"{op}_pool", case, **(random_rank(rng) if op == "quantile" else {}))


@searched(["default", "one_gpu", "several_cpus"], ["reduce_window", "accelerator"])
def test_deviations(rngs, seed):
    rng, lowering = rngs(seed)
    case = random_windows(rng, (None, None, *BORDERS))
    check("std", "std_pool", case, None, lowering, correction=rng.choice([0, 0, 1, 2.5]))


@searched(["default", "one_gpu"])
def test_the_windows_themselves(rngs, seed, monkeypatch):
    rng, _ = rngs(seed)
    monkeypatch.setattr(sliding_windows, "MAX_SLICES", rng.choice([0, 12, 128]))
    case, fill = random_windows(rng, (None, None, *BORDERS)), rng.choice([0, -2])
    x = np.arange(1, math.prod(case.shape) + 1, dtype="float32").reshape(case.shape)
    right = reference.windows(x, case.lines, fill)
    cotangent = np.round(normal(*right.shape) * 9)

    @jax.jit
    def run(x, cotangent):
        y, pull = jax.vjp(lambda x: poolnn.sliding_windows(x, **case.options, fill_value=fill), x)
        return y, pull(cotangent)[0]

    values, gradient = run(x, cotangent)
    np.testing.assert_array_equal(values, right, strict=True)
    sums = np.bincount(right.clip(min=0).astype(int).ravel(), cotangent.ravel(), x.size + 1)
    np.testing.assert_array_equal(np.ravel(gradient), sums[1:])


@searched(["default", "accelerator"], ["one_gpu", "tpu"])
def test_segment_quantiles(rngs, seed):
    """Most cells lie in one segment, and the others in a few short runs or anywhere."""
    rng, _ = rngs(seed)
    size, count = rng.choice([1, 9, 40, 700]), rng.choice([1, 3, 20])
    ids = [min(int(rng.paretovariate(0.8)), count + 1) - 1 for _ in range(size)]
    ids = np.int32(sorted(ids) if rng.random() < 0.5 else ids)
    options = {"segment_ids": ids[None], "num_segments": count, "spatial_dims": 1}
    lines = [reference.segment_line(ids, count)]
    case = Case((2, size, rng.choice([1, 8])), options, lines, **_data_options(rng))
    case.levels = rng.choice([3, 1000])
    check("quantile", "segment_quantile_pool", case, **random_rank(rng))


@searched(["default", "one_gpu", "several_cpus"])
def test_long_quantiles(rngs, seed):
    """The windows overlap so much that they take the wavelet matrix, some in several blocks."""
    rng, _ = rngs(seed)
    stride, dilation = rng.choice([(1, 1), (1, 1), (2, 1), (1, 2), (2, 2), (2, 3)])
    kernel = rng.randint(64, 80) * stride
    extent = (kernel - 1) * dilation + 1
    padding = rng.choice([(0, 0), (rng.randrange(extent), rng.randrange(extent))])
    shape = (rng.randint(1, 2), extent * rng.choice([3, 3, 15]), rng.randint(1, 2))
    window = [kernel], [stride], [dilation], [padding], "valid", rng.choice([False, "cover_all"])
    case = window_case(shape, *window, rng.choice((None, None, *BORDERS)), **_data_options(rng))
    case.levels = rng.choice([3, 1000])
    check("quantile", "quantile_pool", case, **random_rank(rng))


@searched(["default", "one_gpu", "tpu"])
def test_global_quantile(rngs, seed):
    rng, _ = rngs(seed)
    case = whole_case(rng, adaptive=False)
    case.levels = rng.choice([3, 1000])
    check("quantile", "global_quantile_pool", case, **random_rank(rng))


@searched(["default", "tpu", "accelerator"])
def test_blur(rngs, seed):
    rng, _ = rngs(seed)
    rank = rng.choice([1, 2, 2, 3])
    kernel = [rng.randint(1, {1: 36, 2: 7, 3: 3}[rank]) for _ in range(rank)]
    padding = rng.choice([None, [(rng.randrange(k), rng.randrange(k)) for k in kernel]])
    sizes = [rng.randint(1, 8) + k * bool(padding) for k in kernel]
    shape, stride = (2, *sizes, rng.choice([1, 8])), [rng.randint(1, 3) for _ in kernel]
    options = _data_options(rng) | {"masked": False}
    check(
        "blur",
        "blur_pool",
        blur_case(shape, kernel, stride, padding, rng.choice(BORDERS), **options),
    )


@searched(["default", "tpu"])
def test_adaptive(rngs, seed):
    rng, _ = rngs(seed)
    op = rng.choice(["max", "avg"])
    mode = rng.choice(["plane", "sample"]) if op == "max" else None
    check(op, f"adaptive_{op}_pool", whole_case(rng, adaptive=True), mode)


@searched(["default", "tpu"])
def test_global(rngs, seed):
    rng, _ = rngs(seed)
    op = rng.choice(["max", "min", "sum", "avg", "lp"])
    options = random_op(rng, op) if op == "lp" else {}
    check(op, f"global_{op}_pool", whole_case(rng, adaptive=False), **options)


# Large enough for XLA's vector loops and threads, and for winners of more than one byte.
@pytest.mark.slow_but_for("None-shape0-*-max", "None-shape2-*-avg")
@pytest.mark.optimized
@pytest.mark.parametrize("op", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding"),
    [
        ((2, 25, 24, 64), 3, 2, 1),
        ((2, 32, 32, 40), 2, 2, 0),
        ((1, 9000, 1), 5, 3, 2),
        ((1, 19, 18, 8), 17, 5, 8),
    ],
)
def test_large(implementation, op, shape, kernel, stride, padding):
    window = ([size] * (len(shape) - 2) for size in (kernel, stride, 1, (padding, padding)))
    case = window_case(shape, *window, seed=kernel)
    mode = "plane" if op == "max" else None
    check(op, f"{op}_pool", case, mode, {"implementation": implementation})
