"""A float32 sum errs by at most 1e-5 of its terms' magnitudes, however many there are."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from poolnn._xla import targets
from tests.support.each import in_turns
from tests.support.helpers import normal, training_step

# The compiler chooses the order of a `reduce`. That of a scatter or a loop is poolnn's own.
optimized = pytest.mark.optimized

TENTH = float(np.float32(0.1))
TARGETS = {"one_cpu": None, "several_cpus": targets.SHARDED_CPU, "one_gpu": targets.ONE_GPU}
TARGETS["other"] = targets.ANY_DEVICE


@pytest.fixture
def on_target(force, target):
    if TARGETS[target]:
        force(TARGETS[target])


def tenths(*shape):
    return np.full(shape, TENTH, "float32")


def dwarfed(shape, axes):
    """A 1, and then terms that are each too small to change it: the worst case for a chain."""
    x = np.full(shape, 5.9e-8, "float32")
    x[tuple(0 if dim in axes else slice(None) for dim in range(x.ndim))] = 1
    return x


def close(actual, expected):
    assert actual.dtype.itemsize == (8 if np.iscomplexobj(actual) else 4)
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), rtol=1e-5)


def pulled(function, x, *others):
    """The gradient, if every output's is a tenth."""

    def gradient(x, *others):
        y, pull = jax.vjp(lambda x: function(x, *others), x)
        return pull(jnp.full_like(y, TENTH))[0]

    return jax.device_get(jax.jit(gradient)(x, *others))


def for_mps(function, *arrays):
    return jax.jit(function).trace(*arrays).lower(lowering_platforms=("mps",)).as_text()


def pushed(function, x, tangent):
    return jax.jit(lambda x, tangent: jax.jvp(function, (x,), (tangent,))[1])(x, tangent)


@pytest.mark.slow
@optimized
def test_totals_do_not_stall_at_the_end_of_float32s_whole_numbers():
    ones = jnp.ones((1, 30_000_000, 1))
    close(poolnn.global_lp_pool(ones), 30_000_000**0.5)
    ones = ones[0, :20_000_000]
    assert poolnn.segment_avg_pool(ones, jnp.zeros(len(ones), int), 1).item() == 1


@pytest.mark.slow_but_for("one_cpu-30000-*", "other-*")
@pytest.mark.parametrize(
    ("target", "cells", "channels", "segments", "longest"),
    [
        ("one_cpu", 1_000_000, 1, 1, [1_000_000]),  # Few segments.
        ("one_cpu", 30_000, 8, 10_000, [400, 20_000, 3]),  # One among many is long, or none.
        ("one_cpu", 3000, 2, 10_000, [2000, 3]),
        ("several_cpus", 30_000, 8, 10_000, [400, 20_000, 3]),
        ("one_gpu", 30_000, 8, 100, [300, 25_000]),
        ("other", 1_000_000, 1, 100, [300, 900_000]),
    ],
)
def test_segments(cells, channels, segments, longest, on_target):
    @jax.jit
    def run(x, ids):
        averages = jax.jvp(lambda x: poolnn.segment_avg_pool(x, ids, segments), (x,), (x,))
        return poolnn.segment_sum_pool(x, ids, segments), averages

    for length in longest:
        ids = np.random.default_rng(0).integers(1, segments + 2, cells) - (segments == 1)
        ids[:length] = 0
        ids[-1] = -1
        x = dwarfed((cells, channels), [0])
        exact, sizes = np.zeros((segments + 3, channels)), np.bincount(ids[:-1], minlength=segments)
        np.add.at(exact, ids, x.astype(float))
        total, averages = run(x, ids)
        close(total, exact[:segments])
        for average in averages:
            close(average, exact[:segments] / sizes[:segments, None].clip(1))


@pytest.mark.slow_but_for("other")
@pytest.mark.parametrize("target", TARGETS)
def test_skewed_ids_and_those_at_regular_distances(on_target):
    ids = np.stack([np.random.default_rng(0).zipf(1.3, 2**16) - 2, np.arange(2**16) % 64])
    ids = ids.clip(max=2**31 - 1).astype("int32")
    sums = jax.jit(lambda x, ids: poolnn.segment_sum_pool(x, ids, 500))(tenths(2, 2**16, 8), ids)
    sizes = [np.bincount(own[(own >= 0) & (own < 500)], minlength=500) for own in ids]
    close(sums, np.array(sizes)[..., None] * TENTH)


@pytest.mark.slow
def test_segments_of_a_batch_of_complex_numbers_in_an_export():
    (length,), ids = jax.export.symbolic_shape("n"), np.zeros((2, 100_000), "int32")
    likes = jax.ShapeDtypeStruct((2, length, 8), "c8"), jax.ShapeDtypeStruct((2, length), "i4")
    exported = jax.export.export(jax.jit(poolnn.SegmentSumPool(50)))(*likes)
    close(exported.call(tenths(*ids.shape, 8) * 1j, ids)[:, 0], 1j * 100_000 * TENTH)


@pytest.mark.slow_but_for("shape4-*")
@optimized
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((2, 64, 100, 100), (2, 3)),
        ((1, 500_000, 2), (1,)),
        ((1, 1770, 4), (1,)),
        ((2, 3000, 16), (1,)),
        ((20_000, 2, 4), (0, 2)),
    ],
)
def test_whole_axes(shape, axes):
    x, ones = dwarfed(shape, axes), np.ones(shape, "float32")
    total, count = x.sum(axes, "float64"), np.prod([shape[dim] for dim in axes])
    signs = 1 - 2 * (np.indices(shape)[axes[-1]] % 2)
    signed = np.sqrt(x) * signs.astype("float32")

    def pools(x, ones, signed):
        weights = ones[..., :1] if x.ndim - 1 not in axes else ones
        return (
            poolnn.global_sum_pool(x * weights, axis=axes),  # XLA would take the product in.
            poolnn.global_avg_pool(x, weights=weights, axis=axes) * count,
            poolnn.global_lp_pool(signed, axis=axes) ** 2,
            poolnn.global_gem_pool(jnp.sqrt(x), 2, eps=0, axis=axes) ** 2 * count,
        ), [poolnn.global_std_pool(signed, weights=w, axis=axes) for w in (None, weights)]

    totals, deviations = jax.jit(pools)(x, ones, signed)
    for result in totals:
        close(result, total)
    for result in deviations:
        close(result, signed.std(axes, "float64"))


def test_an_unknown_compiler_is_left_no_long_reduce():
    """It might add the terms in one chain, which a CPU's would not show."""

    def pools(x):
        edges = training_step(poolnn.SumPool((401, 1), 1, "same", border="edge"))
        return poolnn.global_sum_pool(x), poolnn.global_lp_pool(x), edges(x)

    text = for_mps(pools, tenths(1, 500, 41, 2))
    assert "f64" not in text
    reduces = re.findall(r"stablehlo.reduce.*dimensions = \[(.*?)\] : \(tensor<(\S*)xf32>", text)
    lengths = [
        np.take(shape.split("x"), list(map(int, dims.split(",")))) for dims, shape in reduces
    ]
    assert 0 < max(length.astype(int).prod() for length in lengths) <= 16


@pytest.mark.parametrize("target", ["other"])
def test_whole_axes_in_blocks(on_target):
    x, axes = dwarfed((2000, 2, 11), (0, 2)), (0, 2)
    pools = jax.jit(
        lambda x: (
            poolnn.global_sum_pool(x, axis=axes),
            poolnn.global_lp_pool(x**0.5, axis=axes) ** 2,
        )
    )
    for result in pools(x):
        close(result, x.sum(axes, "float64"))


@in_turns(3)
def test_an_unknown_platform_gets_no_float64(call):
    assert "f64" not in for_mps(training_step(call), call.x)


@optimized
@pytest.mark.slow_but_for("8")
@pytest.mark.parametrize("channels", [1, 8])
def test_forward_mode(channels):
    x, tangent = tenths(1, 300, 301, channels), tenths(1, 300, 301, channels)
    close(pushed(poolnn.GlobalSumPool(), x, tangent), 300 * 301 * TENTH)
    close(pushed(poolnn.GlobalLpPool(), x, tangent), (300 * 301) ** 0.5 * TENTH)
    x = tangent = tenths(1, 100_001, channels)
    close(pushed(poolnn.AdaptiveAvgPool(3), x, tangent), TENTH)


def test_gradients_of_what_is_broadcast():
    x = tenths(100_000, 2, 4) * np.float32([[0], [1]])
    weighted = pulled(lambda w, x: poolnn.global_avg_pool(x, weights=w), np.float32([[1, 0]]), x)
    close(weighted[0, 1], 400_000 * TENTH * TENTH)
    by_p = [pulled(lambda p, x: poolnn.global_gem_pool(x, p), 2.5, x) for x in (x, x[:1])]
    close(by_p[0], 100_000 * by_p[1])


@pytest.mark.slow_but_for("edge-other")
@pytest.mark.parametrize("target", ["one_cpu", "other"])
@pytest.mark.parametrize("border", ["edge", "reflect"])
def test_a_border_longer_than_its_axis(border, on_target):
    layer = poolnn.AvgPool(100_001, 10_000, "same", border=border)
    close(jax.jit(lambda x: layer(x))(tenths(1, 20_000, 1)), TENTH)
    gradient = pulled(poolnn.SumPool(20_001, 1, "same", border=border), tenths(1, 1500, 1))
    np.testing.assert_allclose(np.sum(gradient.tolist()), 1500 * 20_001 * TENTH, rtol=2e-6)


def test_a_median_that_many_windows_share():
    x = np.arange(1501, dtype="float32").reshape(1, -1, 1)
    gradient = pulled(poolnn.MedianPool(1501, 1, "same", border="wrap"), x)
    np.testing.assert_allclose(gradient[0, 750], 1501 * TENTH, rtol=1e-6)


@pytest.mark.slow_but_for("other")
@pytest.mark.parametrize("target", TARGETS)
def test_unpooling_that_adds(on_target):
    unpool = jax.jit(lambda x, i: poolnn.max_unpool(x, i, (1, 200_000, 2), duplicates="add"))
    x = tenths(1, 100_000, 2)
    close(np.asarray(unpool(x, np.zeros(x.shape, "int32")))[0, 0], 100_000 * TENTH)


@pytest.mark.slow_but_for("one_cpu-8-None")
@pytest.mark.parametrize(
    ("target", "channels", "ratio"),
    [
        ("one_cpu", 8, None),
        ("one_cpu", 8, 300),
        ("one_gpu", 1, 300),
        ("other", 1, None),
        ("other", 1, 300),
    ],
)
def test_a_large_bin(ratio, channels, on_target):
    layer = poolnn.RoIAlign(1, sampling_ratio=ratio)
    close(jax.jit(lambda x: layer(x, [[(0, 0, 500, 500)]]))(tenths(1, 500, 500, channels)), TENTH)


BOX_LAYERS = {
    "adaptive": poolnn.RoIAlign(7),
    "fixed": poolnn.RoIAlign(7, sampling_ratio=2),
    "many samples": poolnn.RoIAlign(1, sampling_ratio=30),
    "max": poolnn.RoIMaxPool(7),
}


@pytest.mark.slow_but_for("other-2-1-fixed")
@pytest.mark.parametrize(
    ("target", "side", "channels", "name"),
    [
        ("one_cpu", 2, 8, "adaptive"),
        ("one_cpu", 2, 1, "max"),
        ("one_cpu", 2, 1, "many samples"),
        ("one_cpu", 300, 8, "fixed"),
        ("several_cpus", 2, 8, "fixed"),
        ("several_cpus", 2, 1, "adaptive"),
        ("several_cpus", 300, 8, "max"),
        ("one_gpu", 2, 8, "many samples"),
        ("one_gpu", 2, 1, "fixed"),
        ("one_gpu", 300, 8, "adaptive"),
        ("one_gpu", 300, 8, "max"),
        ("other", 2, 1, "fixed"),
        ("other", 2, 8, "adaptive"),
        ("other", 2, 1, "max"),
    ],
)
def test_a_cell_that_many_boxes_read(name, side, channels, on_target):
    layer = BOX_LAYERS[name]
    boxes = np.tile(np.float32([0.1, 0.1, 0.4, 0.4]), (1, 500, 1))
    gradient = pulled(layer, tenths(1, side, side, channels), boxes)
    close(gradient[0, 0, 0], 500 * layer.output_size**2 * TENTH)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["one_cpu", "other"])
def test_more_taps_than_there_are_spare_rows_for(on_target):
    boxes = np.tile(np.float32([0, 0, 16, 16]), (1, 2000, 1))
    close(pulled(poolnn.RoIAlign(1), tenths(1, 16, 16, 8), boxes), 2000 * TENTH / 256)


@pytest.mark.slow_but_for("one_cpu-2")
@pytest.mark.parametrize(
    ("target", "ratio"), [("one_cpu", 2), ("one_cpu", None), ("several_cpus", 2)]
)
def test_a_crowded_cell_of_a_large_map_with_one_channel(ratio, on_target):
    boxes = np.tile(np.float32([0.1, 0.1, 0.4, 0.4]), (1, 20_000, 1))
    gradient = pulled(poolnn.RoIAlign(1, sampling_ratio=ratio), tenths(1, 700, 700, 1), boxes)
    close(gradient[0, 0, 0], 20_000 * TENTH)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "turned", "ratio", "bins"),
    [
        ("one_cpu", False, None, 1),
        ("one_cpu", True, 1, 300),
        ("several_cpus", True, 300, 1),
        ("several_cpus", False, 3, 64),
        ("one_gpu", True, None, 1),
        ("one_gpu", False, 1, 300),
        ("other", False, None, 1),
    ],
)
def test_the_gradient_of_a_large_box(turned, ratio, bins, on_target):
    """On a ramp along x, every sample has the slope 1."""
    x = np.broadcast_to(np.float32(np.arange(400) - 200)[:, None], (1, 400, 400, 1))
    layer = poolnn.RoIAlign(bins, sampling_ratio=ratio, box_gradient=True)
    angles = np.float32([[0.3]]) if turned else None
    box = np.float32([[(99, 70, 301, 330)]])
    gradient = np.asarray(pulled(lambda box, x: layer(x, box, angles=angles), box, x))
    close(bins**-2 * gradient[..., ::2].sum(), TENTH)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "ratio"), [("one_cpu", None), ("one_gpu", 70)])
def test_a_large_bin_of_a_volume(ratio, on_target):
    layer = poolnn.RoIAlign(1, sampling_ratio=ratio)
    pool = jax.jit(lambda x: layer(x, [[(0, 0, 0, 70, 70, 70)]]))
    close(pool(tenths(1, 70, 70, 70, 1)), TENTH)


LONG = {
    "max, long border": poolnn.MaxPool(161, 1, "same", border="edge"),
    "average, long border": poolnn.AvgPool(161, 2, "same", border="reflect"),
    "norm, long border": poolnn.LpPool(161, 1, "same", border="wrap", p=3),
    "norm": lambda x: poolnn.global_lp_pool(jnp.tile(x, (1, 40, 1))),
}


@pytest.mark.slow_but_for("norm")
@pytest.mark.parametrize("pool", LONG.values(), ids=LONG)
def test_long_sums_have_all_derivatives_and_can_be_exported(pool):
    def loss(x):
        return (pool(x) ** 2).sum()

    def slope(x):
        return jax.jvp(loss, (x,), (jnp.ones_like(x),))[1]

    def first(x):
        return slope(x), jax.grad(loss)(x)

    def second(x):
        return jax.grad(slope)(x), jax.jvp(jax.grad(loss), (x,), (jnp.ones_like(x),))[1]

    x = normal(1, 5, 1)
    forward, reverse = jax.jit(first)(x)
    np.testing.assert_allclose(forward, reverse.sum(), rtol=1e-4)
    np.testing.assert_allclose(*jax.jit(second)(x), rtol=1e-3)
    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("1, n, 1"), "float32")
    exported = jax.export.export(jax.jit(first))(any_length).call(x)
    for actual, expected in zip(exported, (forward, reverse), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4)
    assert (
        "f64" not in jax.export.export(jax.jit(second), platforms=["tpu", "mps"])(x).mlir_module()
    )


@pytest.mark.slow_but_for("2")
@pytest.mark.parametrize("ratio", [None, 2])
def test_crowded_boxes_on_a_map_of_symbolic_size(ratio):
    def step(x, boxes):
        y, pull = jax.vjp(lambda x: poolnn.roi_align(x, boxes, 1, sampling_ratio=ratio), x)
        return y, pull(y)[0].sum((1, 2))

    shapes = jax.export.symbolic_shape("b, h, w, r")
    likes = (*shapes[:3], 8), (shapes[0], shapes[3], 4)
    exported = jax.export.export(jax.jit(step))(*(jax.ShapeDtypeStruct(s, "f4") for s in likes))
    y, total = exported.call(tenths(1, 50, 50, 8), np.tile(np.float32([0, 0, 50, 50]), (1, 200, 1)))
    close(y, TENTH)
    close(total, 200 * TENTH)
